// Package paths answers small questions about files, for callers to whom a failure only means "no".
package paths

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// Exists reports whether path leads to a file or a folder.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// IsFile reports whether path leads to a regular file.
func IsFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// IsProgram reports whether path leads to a regular file that somebody may run.
func IsProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// NamesIn lists a folder in order. One that cannot be read is empty.
func NamesIn(dir string) []string {
	folder, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(-1)
	slices.Sort(names)
	return names
}

// Real follows the links in path, or returns it as it is if they lead nowhere.
func Real(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	return path
}

// Inside reports whether path is folder or lies below it. Links are not followed.
func Inside(folder, path string) bool {
	relative, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(relative)
}
