package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// publishJSON replaces path in one step, through a file in the session's folder.
func (se *session) publishJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	draft := se.newName()
	if err := os.WriteFile(draft, data, 0o666); err != nil {
		return err
	}
	if err := syncPath(draft); err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	return syncPath(filepath.Dir(path))
}

func readJSON(path string, value any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}

func holdsJSON(path string, value any) bool {
	want, _ := json.Marshal(value)
	got, err := os.ReadFile(path)
	return err == nil && bytes.Equal(got, want)
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	// Some network file systems cannot sync a folder.
	if err := file.Sync(); err != nil && !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

// syncAll syncs many at once, which lets the file system serve them with a few journal commits.
func syncAll(paths []string) error {
	var group errgroup.Group
	group.SetLimit(16)
	for _, path := range paths {
		group.Go(func() error { return syncPath(path) })
	}
	return group.Wait()
}

// namesIn lists a folder; one that does not exist is empty.
func namesIn(folder string) ([]string, error) {
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

// moveToTrash frees a folder's name by renaming it to trash.
// overlayfs cannot rename a folder of a lower layer, so such a folder is deleted in place.
func moveToTrash(folder, trash string) error {
	switch err := os.Rename(folder, trash); {
	case errors.Is(err, syscall.EXDEV):
		return os.RemoveAll(folder)
	case isAbsent(err):
		return nil
	default:
		return err
	}
}

// linkCount is how many names a file has.
func linkCount(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Nlink) }

// realPath follows the links in the part of path that exists.
func realPath(path string) string {
	existing := nearestExisting(path)
	if real, err := filepath.EvalSymlinks(existing); err == nil {
		return filepath.Join(real, path[len(existing):])
	}
	return path
}
