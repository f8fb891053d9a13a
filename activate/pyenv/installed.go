package pyenv

import (
	"path/filepath"
	"strings"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/version"
)

// Installed describes what Python would import, for frameworks.Identify. Sites that cannot be read are passed over.
func (e *Env) Installed() []frameworks.Installed {
	distributions, _ := e.Distributions()
	var all []frameworks.Installed
	seen := map[string]bool{}
	for _, d := range distributions {
		if !seen[d.Name] {
			all = append(all, frameworks.Installed{Name: d.Name, Version: d.Version, Requires: d.Requires, CUDA: d.builtWith()})
		}
		seen[d.Name] = true
	}
	return all
}

// builtWith reads `cuda = '11.8'` from PyTorch's version.py. A conda or source build has no +cu118 to tell it.
func (d Distribution) builtWith() version.Version {
	if d.Name != "torch" {
		return version.Version{}
	}
	text, _ := readLimited(filepath.Join(d.Site, d.Name, "version.py"), 64<<10)
	for line := range strings.Lines(text) {
		if name, value, _ := strings.Cut(line, "="); strings.HasPrefix(name, "cuda ") || strings.HasPrefix(name, "cuda:") {
			v, _ := version.Parse(strings.Trim(value, " '\"\r\n"))
			return v
		}
	}
	return version.Version{}
}
