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

	"gpuenv/activate/elffile"
	"gpuenv/activate/internal/userfile"
	"gpuenv/resolver/problem"
)

// Apply patches copies of the files, and renames them into place once all have passed a check.
// So a failure changes nothing, and running programs and other hard links keep the old bytes.
func Apply(ctx context.Context, edits []Edit) error {
	claims, copies := map[string]*userfile.Claim{}, map[string]string{}
	for _, edit := range edits {
		dir := filepath.Dir(edit.file.Path)
		// A file that is bound already gets a claim too, as taking one removes the copies that a killed run has left.
		if claims[dir] == nil {
			claim, err := userfile.Scratch(ctx, dir)
			if err != nil {
				return err
			}
			defer claim.Release()
			claims[dir] = claim
		}
		if edit.Done {
			continue
		}
		patched, err := claims[dir].Draft()
		if err == nil {
			copies[edit.file.Path], err = patched, edit.patch(ctx, patched)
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

func (e Edit) patch(ctx context.Context, path string) error {
	original, err := os.Open(e.file.Path)
	if err != nil {
		return err
	}
	defer original.Close()
	patched, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer patched.Close()
	if _, err := io.Copy(patched, original); err != nil {
		return err
	}
	// Older patchelf keeps a DT_RUNPATH that is there, whatever it is told.
	runPath := strings.Join(e.entries, ":")
	for _, args := range [][]string{{"--remove-rpath"}, {"--force-rpath", "--set-rpath", runPath}} {
		output, err := exec.CommandContext(ctx, "patchelf", append(args, patched.Name())...).CombinedOutput()
		if err != nil {
			return fmt.Errorf("patchelf: %w: %s", err, bytes.TrimSpace(output))
		}
	}
	if result, err := elffile.Read(patched.Name()); err != nil || !has(result, e.entries) {
		return errors.New("patchelf did not write the RPATH")
	}
	info, err := original.Stat()
	if err != nil {
		return err
	}
	userfile.Imitate(patched, info)
	return patched.Sync()
}
