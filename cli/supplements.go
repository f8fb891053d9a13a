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

// listedSupplement is a host compiler or a compatibility driver. Unlike a library, it needs all of its artifacts.
func listedSupplement(lock *lockfile.Lock, s lockfile.Supplement) listedComponent {
	l := listed(lock, s.Downloads[0])
	l.Name, l.Version, l.NeededBy, l.Hosts = s.Name, s.Version, []string{s.NeededBy}, s.Hosts
	for _, c := range s.Downloads[1:] {
		l.Artifacts = append(l.Artifacts, listed(lock, c).Artifacts...)
	}
	return l
}

func listedSupplements(lock *lockfile.Lock, stack *lockfile.Stack) []listedComponent {
	all := []listedComponent{}
	for _, s := range stack.Supplements() {
		all = append(all, listedSupplement(lock, s))
	}
	return all
}

// printSupplements adds rows to the table of `list`.
func printSupplements(table io.Writer, stack *lockfile.Stack) {
	for _, s := range stack.Supplements() {
		fmt.Fprintf(table, "%s\t%s\t\t%v (%s)\t%s, on %s\n", s.Name, s.Version, sizeOf(s.Downloads), s.Downloads[0].Provider, s.NeededBy, s.Hosts)
	}
}

// supplementReleases lists the host compilers for `search gcc`, and nothing for any other name.
func supplementReleases(name string, platform artifact.Platform) (releases []foundRelease) {
	if name != manifest.GCC {
		return nil
	}
	for _, g := range perhost.Compilers(platform) {
		releases = append(releases, foundRelease{Name: name, Version: g.Version, Size: sizeOf(g.Components()), Kinds: []artifact.Kind{artifact.KindConda}})
	}
	return releases
}

func sizeOf(downloads []lockfile.Component) (size artifact.Size) {
	for _, c := range downloads {
		size += c.Artifacts()[0].Size
	}
	return size
}

// explainSupplement is `why` for the supplement of that name, if the stack has one.
func explainSupplement(name string, request resolver.Request, lock *lockfile.Lock, stack *lockfile.Stack) []explanation {
	for _, s := range stack.Supplements() {
		switch {
		case s.Name == manifest.GCC && name == s.Name:
			return []explanation{{listedSupplement(lock, s), resolver.GCCBounds(request, stack)}}
		case s.Name == lockfile.CompatName && (name == s.Name || name == "compat"):
			return []explanation{{listedSupplement(lock, s), resolver.CompatBounds(request, stack)}}
		}
	}
	return nil
}
