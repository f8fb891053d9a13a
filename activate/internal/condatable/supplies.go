package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"gpuenv/activate/elffile"
	"gpuenv/activate/internal/paths"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// suppliesOf lists a package's components as NAME=VERSION.
func suppliesOf(r record) ([]string, error) {
	switch r.Name {
	case "cudnn":
		return []string{"cudnn=" + r.Version.String()}, nil
	case "nccl": // the fourth number counts NVIDIA's packagings, and is no part of its wheels' versions
		return []string{"nccl=" + r.Version.Prefix(3).String()}, nil
	}
	prefix, err := os.MkdirTemp("", "condatable")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(prefix)
	env := filepath.Join(prefix, "env")
	spec := fmt.Sprintf("%s=%s=%s", r.Name, r.Version, r.Build)
	if _, err := micromamba("create", "-y", "-q", "-p", env, "--no-deps", spec); err != nil {
		return nil, err
	}
	return measure(filepath.Join(env, "lib"), r.Version)
}

// measure reads the release of each component in a toolkit's lib folder. It holds every soname against gpuenv's tables.
func measure(lib string, toolkit version.Version) ([]string, error) {
	var supplies []string
	for _, name := range paths.NamesIn(lib) {
		component, known := nvidia.OfLibrary(name)
		if info, err := os.Lstat(filepath.Join(lib, name)); err != nil || info.Mode()&fs.ModeSymlink != 0 || !known {
			continue
		}
		file, err := elffile.Read(filepath.Join(lib, name))
		if err != nil {
			return nil, err
		}
		// NVTX, NVVM and the later CUPTIs have numbers of another kind in their names, and take the toolkit's.
		release := nvidia.Soname(name).Version()
		if component.ToolkitVersion && !release.HasPrefix(toolkit.Prefix(2)) {
			release = toolkit
		}
		sonames := component.Sonames(nvidia.Major(toolkit.Major()), release)
		if len(sonames) > 0 && !slices.Contains(sonames, file.Soname) {
			const format = "%s has the soname %s, and resolver/nvidia/data expects one of %s; correct that first"
			return nil, fmt.Errorf(format, name, file.Soname, sonames)
		}
		if nvidia.Soname(name).IsMain() {
			supplies = append(supplies, component.Name+"="+release.String())
		}
	}
	if len(supplies) == 0 {
		return nil, errors.New("it holds none of NVIDIA's libraries")
	}
	slices.Sort(supplies)
	return supplies, nil
}
