package wheels

import (
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// Copy is one component's shared libraries in one folder of a Python environment.
type Copy struct {
	Component string
	Version   version.Version // zero if it cannot be told, or its files disagree
	CUDA      nvidia.Major    // 0 if it cannot be told
	Package   string          // what installed it, such as "nvidia-cudnn-cu12 8.7.0.84"; "" if nothing claims it
	Folder    string          // its real path
	Names     []string

	info    string // the package's .dist-info
	whole   bool   // it has the main library and all that its RECORD lists, and none is a redirect
	inConda bool
	leadsTo string // the release that an outdated redirect gives
}

// Paths lists the copy's files.
func (c Copy) Paths() []string {
	var paths []string
	for _, name := range c.Names {
		paths = append(paths, filepath.Join(c.Folder, name))
	}
	return paths
}

func (c Copy) String() string {
	text := strings.TrimPrefix(nvidia.Named(c.Component).Title, "the ")
	if !c.Version.IsZero() {
		text += " " + c.Version.String()
	}
	if c.Package == "" {
		return text + " in " + c.Folder
	}
	name, _, _ := strings.Cut(c.Package, " ")
	return text + " of " + name
}

func (c Copy) isWheel() bool {
	name, _, _ := strings.Cut(c.Package, " ")
	_, _, ok := nvidia.OfWheel(name)
	return ok
}

// lacksPart reports whether a framework has bundled less than the release may have, such as cuDNN's dispatcher alone.
func (u Use) lacksPart() bool {
	sonames := u.Of.Sonames()
	return !u.isWheel() && slices.ContainsFunc(sonames, func(soname string) bool {
		main, _, _ := strings.Cut(sonames[0], ".so")
		return strings.HasPrefix(soname, main) && !slices.Contains(u.Names, soname)
	})
}

// isRelease compares as many parts as both have, from three on: a file tells 8.9.7 of 8.9.7.29.
func (c Copy) isRelease(locked lockfile.Component) bool {
	parts := max(min(c.Version.Len(), locked.Version.Len()), min(3, locked.Version.Len()))
	return c.Version.Len() >= parts && c.Version.Prefix(parts).Compare(locked.Version.Prefix(parts)) == 0 &&
		(c.CUDA == 0 || locked.CUDA == 0 || c.CUDA == locked.CUDA)
}

func (c Copy) competesWith(locked lockfile.Component) bool {
	return c.Component == locked.Name && slices.ContainsFunc(c.Names, func(name string) bool { return competes(name, locked.Sonames()) })
}

// competes reports whether the loader could take a file of that name for one of the sonames, or for a part of the first.
func competes(name string, sonames []string) bool {
	for _, soname := range sonames {
		if strings.HasPrefix(name+".", soname+".") {
			return true
		}
	}
	if len(sonames) == 0 {
		return false
	}
	main, suffix, _ := strings.Cut(sonames[0], ".so")
	return strings.HasPrefix(name, main+"_") && strings.Contains(name+".", ".so"+suffix+".")
}

func (c Copy) anchor(anchors string) string {
	return filepath.Join(anchors, c.Component+"-"+artifact.Sum([]byte(c.Folder + "\x00" + c.Version.String())).String()[:24])
}

func (u Use) hasHeaders() bool {
	for name := range u.Files {
		if strings.HasPrefix(name, "include/") {
			return true
		}
	}
	return false
}
