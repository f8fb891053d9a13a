package userfile

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"gpuenv/activate/report"
)

// ErrChanged means that a program that takes no claim, such as an editor or git,
// has changed a file since gpuenv read it.
var ErrChanged = errors.New("another program has changed it meanwhile")

// Replace puts what write produces in the place of path, which lies in the claim's folder.
// A reader sees all of the old file or all of the new. A link at path is replaced and not followed; see Target.
// check, unless it is nil, runs just before the rename, and its error stops that.
func (c *Claim) Replace(path string, write func(io.Writer) error, check func() error) error {
	draft, err := c.Draft()
	if err != nil {
		return err
	}
	old, err := os.Lstat(path)
	hasOld, mode := err == nil && old.Mode().IsRegular(), fs.FileMode(0o666)
	if hasOld {
		mode = 0o600 // the old file may be private, and so must its draft be
	}
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if err = write(file); hasOld {
		Imitate(file, old)
	} else if folder, err := os.Stat(c.dir); err == nil && os.Geteuid() == 0 {
		owner := folder.Sys().(*syscall.Stat_t) // what root makes in a user's folder is that user's
		_ = file.Chown(int(owner.Uid), -1)
	}
	if err := cmp.Or(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if check != nil {
		if err := check(); err != nil {
			return err
		}
	}
	return os.Rename(draft, path)
}

// Imitate gives a draft the owner, group and mode of the file that it is to replace, as far as
// this user and the file system may.
func Imitate(draft *os.File, old fs.FileInfo) {
	owner, mode := old.Sys().(*syscall.Stat_t), old.Mode()
	if draft.Chown(int(owner.Uid), int(owner.Gid)) != nil {
		_ = draft.Chown(-1, int(owner.Gid))
		mode = mode.Perm() // the draft stays this user's, so it must not get the set-user-ID bit
	}
	_ = draft.Chmod(mode)
}

// Write makes data the content of path, if the check still passes once that is ready.
func Write(ctx context.Context, path string, data []byte, to *report.Reporter, check func() error) error {
	c, err := Hold(ctx, filepath.Dir(path), filepath.Base(path), to)
	if err != nil {
		return err
	}
	defer c.Release()
	return c.Replace(path, writing(data), check)
}

func writing(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}

// Update replaces a file with what change makes of its content, which is empty if there is no such file.
func Update(ctx context.Context, path string, to *report.Reporter, change func(old []byte) ([]byte, error)) error {
	c, err := Hold(ctx, filepath.Dir(path), filepath.Base(path), to)
	if err != nil {
		return err
	}
	defer c.Release()
	old, err := contentOf(path)
	if err != nil {
		return err
	}
	data, err := change(old)
	if err != nil {
		return err
	}
	return c.Replace(path, writing(data), func() error {
		now, err := contentOf(path)
		if err == nil && !bytes.Equal(now, old) {
			return ErrChanged
		}
		return err
	})
}

func contentOf(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// Target gives the absolute path that a write to path must replace if every link is to stay. That file need not exist.
func Target(path string) (string, error) {
	if !filepath.IsAbs(path) {
		here, err := os.Getwd()
		if err != nil {
			return "", err
		}
		path = here + "/" + path
	}
	// Paths are not cleaned here, as link/.. is not the folder that holds the link.
	const maxLinks = 40
	missing := ""
	for links := 0; links < maxLinks; {
		real, err := filepath.EvalSymlinks(path)
		if !errors.Is(err, fs.ErrNotExist) {
			return filepath.Join(real, missing), err
		}
		dir, name := filepath.Split(path)
		switch target, err := os.Readlink(path); {
		case err != nil:
			path, missing = cmp.Or(dir[:len(dir)-1], "/"), filepath.Join(name, missing)
		case filepath.IsAbs(target):
			path, links = target, links+1
		default:
			path, links = dir+target, links+1
		}
	}
	return "", &fs.PathError{Op: "open", Path: path, Err: syscall.ELOOP}
}
