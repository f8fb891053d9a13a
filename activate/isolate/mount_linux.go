package isolate

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"gpuenv/activate/environ"
	"gpuenv/resolver/problem"
)

// scratch is where a tmpfs is mounted for a moment, to hold the generated files while they are bound into place.
// This folder always exists and no library lies below it, so no folder of the host has to be writable.
const scratch = "/proc/sys"

// mountAll turns the thread's new mount namespace into the jail.
func (j Jail) mountAll(env []string) error {
	p, err := j.plan(environ.Parse(env))
	if err != nil {
		return err
	}
	// MS_SLAVE lets the host's later mounts in, such as an automounted home, and lets none of ours out.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return denied(err)
	}
	if err = p.bindFiles(); err == nil {
		err = j.replaceToolkit("/usr/local")
	}
	if err != nil {
		return problem.Failed("--isolate could not set up its namespace: %w", err).
			Hint("nothing outside it has changed; run without --isolate")
	}
	return nil
}

func (p plan) bindFiles() error {
	if err := mount("gpuenv", scratch, "tmpfs", 0); err != nil {
		return err
	}
	empty, cache, conf := scratch+"/empty", scratch+"/cache", scratch+"/conf"
	err := errors.Join(
		os.WriteFile(empty, nil, 0o444), os.WriteFile(cache, p.cache, 0o444), os.WriteFile(conf, p.conf, 0o444))
	if err != nil {
		return err
	}
	for target, cover := range p.covers {
		if err := bind(cmp.Or(cover, empty), target); err != nil {
			return err
		}
	}
	if err := bind(conf, confPath); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := bind(cache, cachePath); err != nil {
		return err
	}
	return unix.Unmount(scratch, unix.MNT_DETACH)
}

// replaceToolkit makes local/cuda the view. That name may be missing, or a link,
// so a tmpfs goes over the whole folder and the other entries are bound back.
func (j Jail) replaceToolkit(local string) error {
	old, err := os.Open(local)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer old.Close()
	entries, err := old.ReadDir(-1)
	if err != nil {
		return err
	}
	// A forward-compatible driver lives in the toolkit, and must stay.
	compat, noCompat := os.Open(filepath.Join(local, "cuda/compat"))
	if noCompat == nil {
		defer compat.Close()
	}

	if err := mount("gpuenv", local, "tmpfs", 0); err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Name() == "cuda" {
			continue
		}
		from, to := filepath.Join(pathOf(old), entry.Name()), filepath.Join(local, entry.Name())
		if err := rebind(from, to, entry.Type()); err != nil {
			return err
		}
	}
	if noCompat == nil {
		if err := rebind(pathOf(compat), filepath.Join(local, "cuda/compat"), fs.ModeDir); err != nil {
			return err
		}
	}
	if err := linkEntries(j.View, filepath.Join(local, "cuda")); err != nil {
		return err
	}
	// The folder becomes read-only, as anything written to the tmpfs would vanish with the namespace.
	return mount("", local, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY)
}

// pathOf names an open folder even after a mount has covered it.
func pathOf(folder *os.File) string { return fmt.Sprint("/proc/self/fd/", folder.Fd()) }

// rebind makes a file, folder or link that the tmpfs has covered appear in it again.
func rebind(from, to string, kind fs.FileMode) error {
	var err error
	switch kind {
	case fs.ModeSymlink:
		target, err := os.Readlink(from)
		return cmp.Or(err, os.Symlink(target, to))
	case fs.ModeDir:
		err = os.MkdirAll(to, 0o755)
	default:
		err = os.WriteFile(to, nil, 0o444)
	}
	if err != nil {
		return err
	}
	return bind(from, to)
}

func linkEntries(from, to string) error {
	entries, err := os.ReadDir(from)
	if err = cmp.Or(err, os.MkdirAll(to, 0o755)); err != nil {
		return err
	}
	for _, entry := range entries {
		err := os.Symlink(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name()))
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

func bind(source, target string) error { return mount(source, target, "", unix.MS_BIND|unix.MS_REC) }

func mount(source, target, kind string, flags uintptr) error {
	if err := unix.Mount(source, target, kind, flags, "mode=755"); err != nil {
		return &fs.PathError{Op: "mount over", Path: target, Err: err}
	}
	return nil
}
