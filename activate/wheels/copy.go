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
	component string
	release   version.Version // zero if it cannot be told, or its files disagree
	cuda      nvidia.Major    // 0 if it cannot be told
	owner     string          // what installed it, such as "nvidia-cudnn-cu12 8.7.0.84"; "" if nothing claims it
	Folder    string          // its real path
	names     []string

	info    string // the package's .dist-info
	whole   bool   // it has the main library and all that its RECORD lists, and none is a redirect
	inConda bool
	leadsTo string // the release that an outdated redirect gives
}

// Paths lists the copy's files.
func (c Copy) Paths() []string {
	var paths []string
	for _, name := range c.names {
		paths = append(paths, filepath.Join(c.Folder, name))
	}
	return paths
}

func (c Copy) String() string {
	text := strings.TrimPrefix(nvidia.Named(c.component).Title, "the ")
	if !c.release.IsZero() {
		text += " " + c.release.String()
	}
	if c.owner == "" {
		return text + " in " + c.Folder
	}
	name, _, _ := strings.Cut(c.owner, " ")
	return text + " of " + name
}

func (c Copy) isWheel() bool {
	name, _, _ := strings.Cut(c.owner, " ")
	_, _, ok := nvidia.OfWheel(name)
	return ok
}

// lacksPart reports whether a framework has bundled less than the release may have, such as cuDNN's dispatcher alone.
func (u Use) lacksPart() bool {
	sonames := u.of.Sonames()
	return !u.isWheel() && slices.ContainsFunc(sonames, func(soname string) bool {
		main, _, _ := strings.Cut(sonames[0], ".so")
		return strings.HasPrefix(soname, main) && !slices.Contains(u.names, soname)
	})
}

// isRelease compares as many parts as both have, from three on: a file tells 8.9.7 of 8.9.7.29.
func (c Copy) isRelease(locked lockfile.Component) bool {
	parts := max(min(c.release.Len(), locked.Version.Len()), min(3, locked.Version.Len()))
	return c.release.Len() >= parts && c.release.Prefix(parts).Compare(locked.Version.Prefix(parts)) == 0 &&
		(c.cuda == 0 || locked.CUDA == 0 || c.cuda == locked.CUDA)
}

func (c Copy) competesWith(locked lockfile.Component) bool {
	return c.component == locked.Name && slices.ContainsFunc(c.names, func(name string) bool { return competes(name, locked.Sonames()) })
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
	return filepath.Join(anchors, c.component+"-"+artifact.Sum([]byte(c.Folder + "\x00" + c.release.String())).String()[:24])
}

func (u Use) hasHeaders() bool {
	for name := range u.Files {
		if strings.HasPrefix(name, "include/") {
			return true
		}
	}
	return false
}
