// Package standin makes stand-ins for NVIDIA's libraries, for tests and the demo.
//
// A stand-in is a tiny shared library with the real one's soname, run path,
// symbol versions and dlopen habits, so the real loader treats it the same way.
// It computes nothing. Only a C compiler is needed, and builds are cached.
//
// A component is named by a spec, NAME[=VERSION][@CUDA]:
//
//	cudnn=8.9.7.29@12       that release, built for CUDA 12
//	cublas@12.4.1           the version in that toolkit release
//	cublas=12.6.4.1@12.6.3  any version, of any release
//	cuda=12.4.1             every component of that release
package standin

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"
)

// T is told of failures. A testing.TB, a testscript.TestScript and a log.Logger all serve.
type T interface {
	Fatalf(format string, args ...any)
}

func check(t T, err error) {
	if err != nil {
		t.Fatalf("standin: %v", err)
	}
}

// File is a regular file, or a symlink if Link is set.
type File struct {
	Data       []byte
	Executable bool
	Link       string
}

// Text is a plain file.
func Text(content string) File { return File{Data: []byte(content)} }

func script(body string) File { return File{Data: []byte("#!/bin/sh\n" + body), Executable: true} }

func (f File) mode() fs.FileMode {
	if f.Executable {
		return 0o755
	}
	return 0o644
}

// Tree holds files by their slash-separated paths.
type Tree map[string]File

func (tree Tree) names() []string { return slices.Sorted(maps.Keys(tree)) }

// Under moves every file into a folder.
func (tree Tree) Under(folder string) Tree {
	moved := Tree{}
	for name, file := range tree {
		moved[path.Join(folder, name)] = file
	}
	return moved
}

// Write puts the files below dir. One that exists is replaced, never written through.
func (tree Tree) Write(t T, dir string) {
	for name, file := range tree {
		check(t, file.write(filepath.Join(dir, name)))
	}
}

func (f File) write(name string) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	_ = os.Remove(name)
	if f.Link != "" {
		return os.Symlink(f.Link, name)
	}
	// A parallel test's fork would inherit the open file, and running it would fail: golang/go#22315.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(name, f.Data, f.mode())
}
