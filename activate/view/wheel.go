package view

import (
	"path"
	"slices"
	"strings"

	"gpuenv/store"
)

// fromWheel gives a wheel's files the paths that they have in NVIDIA's archive.
func fromWheel(files []store.File) []store.File {
	var moved []store.File
	for _, file := range files {
		if file.Path = pathInWheel(file.Path); file.Path == "" {
			continue
		}
		moved = append(moved, file)
		// CUDA 13's wheel has NVVM in lib, and compilers look for it below CUDA_HOME.
		if name := path.Base(file.Path); isLibrary(file.Path) && stemOf(name) == "libnvvm" {
			for _, alias := range []string{name, unversionedOf(name)} {
				moved = append(moved, store.File{Path: "nvvm/lib64/" + alias, Link: "../../lib/" + name})
			}
		}
	}
	return moved
}

// pathInWheel drops the Python package's own folders, such as nvidia/cublas. It gives "" for what only Python needs.
func pathInWheel(name string) string {
	parts := strings.Split(name, "/")
	base := parts[len(parts)-1]
	toolkit := slices.IndexFunc(parts[:len(parts)-1], func(folder string) bool {
		return slices.Contains([]string{"bin", "include", "lib", "lib64", "nvvm"}, folder)
	})
	switch {
	case base == "__init__.py":
		return ""
	case toolkit > 0 && !strings.HasSuffix(parts[0], ".dist-info"):
		return path.Join(parts[toolkit:]...)
	case isLicence(base), isLibrary("lib/" + base):
		return base
	}
	return ""
}
