package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// WriteIn is Write below a root, for a folder that is not trusted. The name, too, is on disk when it returns.
func WriteIn(root *os.Root, name string, data []byte) error {
	sweepBesideIn(root, name)
	draft := draftOf(name)
	file, err := root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = root.Rename(draft, name)
	}
	if err != nil {
		_ = root.Remove(draft)
		return err
	}
	return Sync(root, filepath.Dir(name))
}

// Sync puts a folder's names on disk, where its file system can.
func Sync(root *os.Root, folder string) error {
	file, err := root.Open(folder)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := file.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

// Symlink makes name a link to target, and its folder if need be. It writes nothing if it is that link already.
func Symlink(target, name string) error {
	if now, _ := os.Readlink(name); now == target {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	sweepBeside(name)
	draft := draftOf(name)
	if err := os.Symlink(target, draft); err != nil {
		return err
	}
	defer os.Remove(draft)
	return os.Rename(draft, name)
}
