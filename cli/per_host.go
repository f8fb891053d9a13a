package cli

import (
	"fmt"
	"io"

	"gpuenv/resolver"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/perhost"
)

// listedPerHostPackage is a host compiler or a compatibility driver. Unlike a library, it needs all of its artifacts.
func listedPerHostPackage(lock *lockfile.Lock, s lockfile.PerHostPackage) listedComponent {
	l := listed(lock, s.Downloads[0])
	l.Name, l.Version, l.NeededBy, l.Hosts = s.Name, s.Version, []string{s.NeededBy}, s.Hosts
	for _, c := range s.Downloads[1:] {
		l.Artifacts = append(l.Artifacts, listed(lock, c).Artifacts...)
	}
	return l
}

func listedPerHostPackages(lock *lockfile.Lock, stack *lockfile.Stack) []listedComponent {
	all := []listedComponent{}
	for _, s := range stack.PerHostPackages() {
		all = append(all, listedPerHostPackage(lock, s))
	}
	return all
}

// printPerHostPackages adds rows to the table of `list`.
func printPerHostPackages(table io.Writer, stack *lockfile.Stack) {
	for _, s := range stack.PerHostPackages() {
		fmt.Fprintf(table, "%s\t%s\t\t%v (%s)\t%s, on %s\n",
			s.Name, s.Version, sizeOf(s.Downloads), s.Downloads[0].Provider, s.NeededBy, s.Hosts)
	}
}

// perHostReleases lists the host compilers for `search gcc`, and nothing for any other name.
func perHostReleases(name string, platform artifact.Platform) (releases []foundRelease) {
	if name != manifest.GCC {
		return nil
	}
	for _, g := range perhost.Compilers(platform) {
		size, kinds := sizeOf(g.Components()), []artifact.Kind{artifact.KindConda}
		releases = append(releases, foundRelease{Name: name, Version: g.Version, Size: size, Kinds: kinds})
	}
	return releases
}

func sizeOf(downloads []lockfile.Component) (size artifact.Size) {
	for _, c := range downloads {
		size += c.Artifacts()[0].Size
	}
	return size
}

// explainPerHostPackage is `why` for the per-host package of that name, if the stack has one.
func explainPerHostPackage(
	name string, request resolver.Request, lock *lockfile.Lock, stack *lockfile.Stack,
) []explanation {
	for _, s := range stack.PerHostPackages() {
		switch {
		case s.Name == manifest.GCC && name == s.Name:
			return []explanation{{listedPerHostPackage(lock, s), resolver.GCCBounds(request, stack)}}
		case s.Name == lockfile.CompatName && (name == s.Name || name == "compat"):
			return []explanation{{listedPerHostPackage(lock, s), resolver.CompatBounds(request, stack)}}
		}
	}
	return nil
}
