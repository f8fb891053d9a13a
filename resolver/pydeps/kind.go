package pydeps

import (
	"path"
	"slices"
	"strings"
)

// Kind is the format of a file in from, which tells what can install it.
type Kind int

const (
	Requirements Kind = iota // pip and uv take it with -r
	Pyproject                // or any other TOML file
	Setuptools               // setup.py or setup.cfg: pip and uv take its folder
	Lockfile                 // of uv or Poetry, or a pylock.toml
	Conda
	Pixi // pixi.toml or pixi.lock; groups names the environment
	// Script is a Dockerfile, or an install script in shell or Python.
	// No installer reads it, so only Project.Packages can be installed.
	Script
)

// KindOf tells a file's kind by its name.
func KindOf(name string) Kind {
	base := strings.ToLower(path.Base(name))
	switch extension := path.Ext(base); {
	case base == "setup.py" || base == "setup.cfg":
		return Setuptools
	case base == "pixi.toml" || base == "pixi.lock":
		return Pixi
	case slices.Contains(lockfiles(), base) || strings.HasPrefix(base, "pylock.") && extension == ".toml":
		return Lockfile
	case extension == ".toml":
		return Pyproject
	case extension == ".yml" || extension == ".yaml":
		return Conda
	case isDockerfile(base), extension == ".sh", extension == ".bash", extension == ".py":
		return Script
	}
	return Requirements
}

func isDockerfile(name string) bool {
	base := path.Base(name)
	isAboutOne := slices.Contains([]string{".txt", ".in", ".md", ".dockerignore"}, path.Ext(base))
	return hasWord(base, "dockerfile containerfile") && !isAboutOne
}
