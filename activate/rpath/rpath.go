// Package rpath binds existing programs and libraries to a project's view, with patchelf.
//
// A bound file has the project's folder first in its DT_RPATH. DT_RUNPATH would not do:
// it does not reach the libraries that cuDNN 8's parts need, and it yields to LD_LIBRARY_PATH.
package rpath

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/elffile"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
)

// Edit is the change that one file needs.
type Edit struct {
	Name    string   // as it was given
	entries []string // the entries that it gets
	Done    bool     // it has them already

	file *elffile.File
}

// Plan checks the files and changes nothing. They are to search dir, and may not lie in any of the stores.
func Plan(names []string, dir string, stores []string) ([]Edit, error) {
	if strings.ContainsAny(dir, ":$") {
		return nil, problem.BadInput("%s cannot be in an RPATH, where : and $ have a meaning", dir).
			Hint("move the project to a path without them")
	}
	var edits []Edit
	for _, name := range names {
		file, err := read(name, stores)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(edits, func(e Edit) bool { return e.file.Path == file.Path }) {
			continue // a library and its links, as from lib*.so*
		}
		rpath := []string{dir}
		for _, entry := range searched(file) {
			isGpuenvs := isProjectDir(entry) || within(entry, stores)
			if entry != "" && !slices.Contains(rpath, entry) && !isGpuenvs {
				rpath = append(rpath, entry)
			}
		}
		edits = append(edits, Edit{Name: name, entries: rpath, Done: has(file, rpath), file: file})
	}
	hasWork := slices.ContainsFunc(edits, func(e Edit) bool { return !e.Done })
	if _, err := exec.LookPath("patchelf"); err != nil && hasWork {
		return nil, problem.BadInput("`gpuenv rpath` needs patchelf, which is not on PATH").
			Hint("install it, as with `apt install patchelf` or `conda install -c conda-forge patchelf`")
	}
	return edits, nil
}

func read(name string, stores []string) (*elffile.File, error) {
	real, err := filepath.Abs(name)
	if err == nil {
		real, err = filepath.EvalSymlinks(real)
	}
	if err != nil {
		return nil, problem.BadInput("%s cannot be read: %w", name, err).
			Hint("name programs or libraries that you built")
	}
	if within(real, stores) {
		return nil, problem.BadInput("%s belongs to gpuenv's store, whose files never change", name).
			Hint("bind the program that uses it")
	}
	file, err := elffile.Read(real)
	if err != nil {
		return nil, problem.BadInput("%w", err).
			Hint("name programs or libraries that you built; start a script with `gpuenv run`")
	}
	if component, ok := nvidia.OfLibrary(file.Soname); ok {
		return nil, problem.BadInput("%s is part of %s, and NVIDIA's licence forbids changing it",
			name, component.Title).
			Hint("bind the program that uses it")
	}
	if !file.Dynamic || file.StaticPIE() {
		return nil, problem.BadInput("%s is not linked dynamically, so it can have no RPATH", name).
			Hint("link it without -static, or start it with `gpuenv run`")
	}
	return file, nil
}

// searched returns the run path that the loader obeys.
func searched(file *elffile.File) []string {
	if file.RunPath != nil {
		return file.RunPath
	}
	return file.RPath
}

func has(file *elffile.File, rpath []string) bool {
	return file.RunPath == nil && slices.Equal(file.RPath, rpath)
}

// isProjectDir reports whether an entry is a project's .gpuenv/ENV/lib, from an earlier binding.
// Another lock's libraries could load through it.
func isProjectDir(entry string) bool {
	return filepath.Base(filepath.Dir(filepath.Dir(filepath.Clean(entry)))) == ".gpuenv"
}

func within(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool {
		real, err := filepath.EvalSymlinks(folder)
		return strings.HasPrefix(path, folder+"/") || err == nil && strings.HasPrefix(path, real+"/")
	})
}
