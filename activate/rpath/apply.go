package rpath

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"gpuenv/activate/elffile"
	"gpuenv/resolver/problem"
)

// Apply patches copies of the files, and renames them into place once all have passed a check.
// So a failure changes nothing, and running programs and other hard links keep the old bytes.
func Apply(ctx context.Context, edits []Edit) error {
	copies := map[string]string{}
	defer func() {
		for _, patched := range copies {
			_ = os.Remove(patched) // gone already, if it was renamed
		}
	}()
	for _, edit := range edits {
		if edit.Done {
			continue
		}
		patched, err := os.CreateTemp(filepath.Dir(edit.file.Path), ".gpuenv-rpath-*")
		if err == nil {
			copies[edit.file.Path] = patched.Name()
			err = cmp.Or(edit.patch(ctx, patched), patched.Close())
		}
		if err != nil {
			return cmp.Or(ctx.Err(), error(problem.Failed("%s could not be bound: %w", edit.Name, err).
				Hint("no file was changed; check that its folder can be written, and that patchelf is recent")))
		}
	}
	for original, patched := range copies {
		if err := os.Rename(patched, original); err != nil {
			return err
		}
	}
	return nil
}

func (e Edit) patch(ctx context.Context, patched *os.File) error {
	original, err := os.Open(e.file.Path)
	if err != nil {
		return err
	}
	defer original.Close()
	if _, err := io.Copy(patched, original); err != nil {
		return err
	}
	// Older patchelf keeps a DT_RUNPATH that is there, whatever it is told.
	for _, args := range [][]string{{"--remove-rpath"}, {"--force-rpath", "--set-rpath", strings.Join(e.entries, ":")}} {
		if said, err := exec.CommandContext(ctx, "patchelf", append(args, patched.Name())...).CombinedOutput(); err != nil {
			return fmt.Errorf("patchelf: %w: %s", err, bytes.TrimSpace(said))
		}
	}
	if result, err := elffile.Read(patched.Name()); err != nil || !has(result, e.entries) {
		return errors.New("patchelf did not write the RPATH")
	}
	info, err := original.Stat()
	if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	mode := info.Mode()
	if os.Chown(patched.Name(), int(owner.Uid), int(owner.Gid)) != nil {
		mode = mode.Perm() // the copy is ours, and must not run as us
	}
	return cmp.Or(os.Chmod(patched.Name(), mode), patched.Sync())
}
