// Package state keeps the parts of an activation that are outside its view: stamps, and layers of links and text.
//
// They live in GPUENV_HOME/activation-v1 or, where that cannot be written, in a private
// temporary folder. Any of it may be deleted while no job runs; the next command makes it again.
package state

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"gpuenv/resolver/problem"
)

// Home is a GPUENV_HOME.
type Home string

func (h Home) folder() string { return filepath.Join(string(h), "activation-v1") }

// Anchors is the folder of the links to wheels that are used in place. Views name it, so it has no fallback.
func (h Home) Anchors() string { return filepath.Join(h.folder(), "wheels") }

// Temporary is the Home that stands for the private temporary folder alone.
const Temporary Home = ""

func temporaryFolder() string {
	return filepath.Join(os.TempDir(), "gpuenv-"+strconv.Itoa(os.Getuid()))
}

// isPrivate guards against another user's planting a stamp or a library in a shared /tmp.
func isPrivate(folder string) bool {
	info, err := os.Lstat(folder)
	if err != nil || !info.IsDir() {
		return false
	}
	isOwn := int(info.Sys().(*syscall.Stat_t).Uid) == os.Getuid()
	return isOwn && info.Mode().Perm()&0o077 == 0
}

// find returns the first of the folders for which found is true.
func (h Home) find(found func(folder string) bool) (string, bool) {
	if h != Temporary && found(h.folder()) {
		return h.folder(), true
	}
	folder := temporaryFolder()
	return folder, isPrivate(folder) && found(folder)
}

// write tries the home, then the temporary folder, and returns the one that worked.
func (h Home) write(into func(folder string) error) (string, error) {
	if h != Temporary && into(h.folder()) == nil {
		return h.folder(), nil
	}
	folder := temporaryFolder()
	err := os.Mkdir(folder, 0o700)
	if isPrivate(folder) {
		err = into(folder)
	} else if err == nil || os.IsExist(err) {
		err = fmt.Errorf("%s is not a folder that only you can use", folder)
	}
	if err != nil {
		return "", problem.Failed("neither GPUENV_HOME nor a temporary folder can be written: %w", err).
			Hint("free some space, or set TMPDIR to a folder that you can write")
	}
	return folder, nil
}
