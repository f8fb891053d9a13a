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

// Copy is one component's shared libraries, or its run-time compiler's files, in one folder of a Python environment.
type Copy struct {
	component string
	release   version.Version // zero if it cannot be told, or its files disagree
	cuda      nvidia.Major    // 0 if it cannot be told
	owner     string          // what installed it, such as "nvidia-cudnn-cu12 8.7.0.84"; "" if nothing claims it
	Folder    string          // its real path
	names     []string

	soname  nvidia.Soname   // of its main library; "" if it lacks that
	sonames []string        // of all its files, which may have other names
	toolkit version.Version // of the conda package that holds all of a CUDA release, if it is from that
	info    string          // the package's .dist-info
	whole   bool            // it has the main library and all that its RECORD lists, and none is a redirect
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
	if folder := c.toolFolder(); folder != "" {
		return text + " in " + folder + " of " + name
	}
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
	isPackaged := u.isWheel() || u.inConda && u.owner != ""
	return !isPackaged && slices.ContainsFunc(sonames, func(soname string) bool {
		return strings.HasPrefix(soname, nvidia.Soname(sonames[0]).Stem()) && !slices.Contains(u.names, soname)
	})
}

func (c Copy) isRelease(locked lockfile.Component) bool {
	if c.release.IsZero() {
		return !c.toolkit.IsZero() && c.toolkit.Twin(locked.Toolkit)
	}
	mayBeSameCUDA := c.cuda == 0 || locked.CUDA == 0 || c.cuda == locked.CUDA
	return c.release.Twin(locked.Version) && mayBeSameCUDA
}

// competesWith reports whether a program that wants the locked component could get this copy.
func (c Copy) competesWith(locked lockfile.Component) bool {
	if c.toolFolder() != "" {
		return c.component == locked.Name && c.release.Major() == locked.Version.Major()
	}
	isCompeting := func(name string) bool { return competes(name, locked.Sonames()) }
	return c.component == locked.Name && slices.ContainsFunc(slices.Concat(c.names, c.sonames), isCompeting)
}

// competes reports whether the loader could take a file of that name for one of the sonames,
// or for a part of the first.
func competes(name string, sonames []string) bool {
	own := nvidia.Soname(name)
	return slices.ContainsFunc(sonames, func(other string) bool {
		soname := nvidia.Soname(other)
		isPart := other == sonames[0] && strings.HasPrefix(own.Stem(), soname.Stem()+"_")
		hasVersion := own.Version().Len() >= soname.Version().Len() && own.Version().HasPrefix(soname.Version())
		return (isPart || own.Stem() == soname.Stem()) && hasVersion
	})
}

// anchor is the path of the link, in the folder anchors, through which views reach this copy. See Request.Anchors.
func (c Copy) anchor(anchors string) string {
	digest := artifact.Sum([]byte(c.Folder + "\x00" + c.release.String()))
	return filepath.Join(anchors, c.component+"-"+digest.String()[:24])
}

func (u Use) hasHeaders() bool {
	for name := range u.Files {
		if strings.HasPrefix(name, "include/") {
			return true
		}
	}
	return false
}
