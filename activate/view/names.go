package view

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// isLibrary reports whether a path of the view is a shared library on the run path.
func isLibrary(name string) bool {
	file, inLib := strings.CutPrefix(name, "lib/")
	return inLib && !strings.Contains(file, "/") && nvidia.Soname(file).IsLibrary()
}

// stemOf gives libcudnn for lib/libcudnn.so.8.
func stemOf(name string) string { return nvidia.Soname(path.Base(name)).Stem() }

// versionOf gives 8 for lib/libcudnn.so.8.
func versionOf(name string) version.Version { return nvidia.Soname(path.Base(name)).Version() }

// unversionedOf gives libcudnn.so for lib/libcudnn.so.8.
func unversionedOf(name string) string { return string(nvidia.Soname(path.Base(name)).Unversioned()) }

// unversioned maps each name such as libcudnn.so to the library's shortest other name. That is usually its soname.
func (s fileSet) unversioned() map[string]string {
	names := map[string]string{}
	for name := range s {
		if !isLibrary(name) {
			continue
		}
		plain, base := unversionedOf(name), path.Base(name)
		if s.leadsTo(name, "lib/"+plain) {
			continue
		}
		if best, ok := names[plain]; !ok || cmp.Or(len(base)-len(best), strings.Compare(base, best)) < 0 {
			names[plain] = base
		}
	}
	return names
}

// leadsTo reports whether following links from name passes through other.
func (s fileSet) leadsTo(name, other string) bool {
	for name != other && s[name].Link != "" && !path.IsAbs(s[name].Link) {
		name = path.Join(path.Dir(name), s[name].Link)
	}
	return name == other
}

// aliases maps each further name by which a library may be opened to a name that it has already.
// cuDNN 9 tries .so.9.10.2 and .so.9.10 over the whole path before .so.9, so without them the host's copy would win.
func (s fileSet) aliases(c lockfile.Component) map[string]string {
	all := map[string]string{}
	sonames := c.Sonames()
	for plain, target := range s.unversioned() {
		names := versionedNames(target, c.Version)
		if own := versionOf(target); own.Len() >= 3 { // the archive has no link for the soname
			names = append(names, plain+"."+own.Prefix(1).String())
			isOtherLibrary := func(soname string) bool { return stemOf(soname) != stemOf(plain) }
			names = append(names, slices.DeleteFunc(slices.Clone(sonames), isOtherLibrary)...)
		}
		for _, name := range names {
			if !isAnothersSoname(name, sonames) {
				all[name] = target
			}
		}
	}
	return all
}

// isAnothersSoname reports whether a short name would lead to the wrong library. cuBLAS 10.0 is
// libcublas.so.10.0, and whoever opens libcublas.so.10 wants that of CUDA 10.1 or 10.2.
func isAnothersSoname(name string, own []string) bool {
	isShorter := slices.ContainsFunc(own, func(soname string) bool { return strings.HasPrefix(soname, name+".") })
	return isShorter && len(nvidia.MajorsOfSoname(name)) > 0
}

// versionedNames lists the names of a library for each prefix of its release, if its soname follows the release.
func versionedNames(soname string, release version.Version) []string {
	var names []string
	for n := 1; n <= release.Len() && versionOf(soname).Major() == release.Major(); n++ {
		names = append(names, string(nvidia.Soname(soname).With(release.Prefix(n))))
	}
	return names
}

// Masks lists, sorted, every name of the parts that a locked library may open and its locked release lacks.
// onHost are the names of the host's libraries, which may include parts that are newer than gpuenv's tables.
func (l *Layout) Masks(onHost []string) []string {
	var masks []string
	for _, share := range l.Shares {
		c := share.Component
		sonames := c.Sonames()
		if len(sonames) == 0 || !l.has("lib/"+sonames[0]) {
			continue
		}
		main := stemOf(sonames[0])
		for _, name := range onHost {
			if strings.HasPrefix(name, main+"_") && name == stemOf(name)+strings.TrimPrefix(sonames[0], main) {
				sonames = append(sonames, name)
			}
		}
		for _, part := range sonames {
			if strings.HasPrefix(part, main) && !l.has("lib/"+part) {
				masks = append(append(masks, part, unversionedOf(part)), versionedNames(part, c.Version)...)
			}
		}
	}
	slices.Sort(masks)
	return slices.DeleteFunc(slices.Compact(masks), func(name string) bool { return l.has("lib/" + name) })
}
