// Package atomicfile replaces gpuenv's own small files in one step: a reader sees all of the old content or of the new.
// Files that people edit go through package userfile.
package atomicfile

import (
	"errors"
	"os"
)

// Write replaces the file at path, and keeps its permissions. A link at path is replaced, not followed.
func Write(path string, data []byte) error {
	sweepBeside(path)
	temporary := draftOf(path)
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	if old, err := os.Lstat(path); err == nil && old.Mode().IsRegular() {
		_ = file.Chmod(old.Mode().Perm()) // some file systems have no modes
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		_ = os.Remove(temporary)
	}
	return err
}
