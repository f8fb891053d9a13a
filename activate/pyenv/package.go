package pyenv

import (
	"path/filepath"
	"strings"

	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// Package is one of NVIDIA's components as a wheel or a conda package installed it.
type Package struct {
	Distribution
	Component nvidia.Component // zero for conda's cudatoolkit, which holds many
	Release   version.Version  // for cudatoolkit, the toolkit's release
	CUDA      nvidia.Major     // 0 if unknown
	FromConda bool

	claims func() []Claim
}

// Packages lists NVIDIA's wheels and conda packages in the environment. Sites that cannot be read are passed over.
func (e *Env) Packages() []Package {
	distributions, _ := e.Distributions()
	var all []Package
	for _, d := range distributions {
		if p, ok := wheelPackage(d); ok {
			all = append(all, p)
		}
	}
	conda := e.condaPackages()
	for _, p := range conda.ofNVIDIA() {
		component, _ := condaComponent(p.Name)
		cuda := nvidia.Major(conda.cuda().Major())
		// Before CUDA 13, NVVM and the CRT headers were parts of nvcc, which conda packs apart.
		if isPart := component.Name == "nvvm" || component.Name == "crt"; isPart && cuda < 13 {
			component = nvidia.Named("nvcc")
		}
		all = append(all, Package{p.Distribution, component, version.Leading(p.Version), cuda, true, p.claims})
	}
	return all
}

func wheelPackage(d Distribution) (Package, bool) {
	component, cuda, ok := nvidia.OfWheel(d.Name)
	if !ok {
		return Package{}, false
	}
	// A post-release is the same binaries, packed again.
	p := Package{Distribution: d, Component: component, Release: version.Leading(d.Version), CUDA: cuda}
	if cuda == 0 && component.ToolkitVersion {
		p.CUDA = nvidia.Major(p.Release.Major())
	}
	p.claims = func() []Claim {
		claims, _ := d.Record() // Libraries reports a RECORD that cannot be read
		return claims
	}
	return p, true
}

// Files maps paths in a toolkit, such as bin/ptxas or include/cudnn.h, to the package's files. It leaves out Python's.
func (p Package) Files() map[string]string {
	top := "nvidia" // a wheel's files lie in nvidia/NAME, and conda's in targets/PLATFORM
	if p.FromConda {
		top = "targets"
	}
	files := map[string]string{}
	for _, claim := range p.claims() {
		name := strings.TrimPrefix(claim.Path, p.Site+"/")
		parts := strings.SplitN(name, "/", 3)
		switch {
		case strings.HasPrefix(filepath.Ext(name), ".py"):
		case len(parts) == 3 && parts[0] == top:
			// conda links a target's libraries into lib, and finds their neighbours from there.
			if !p.FromConda || strings.HasPrefix(parts[2], "include/") {
				files[parts[2]] = claim.Path
			}
		case p.FromConda:
			files[name] = claim.Path
		}
	}
	return files
}
