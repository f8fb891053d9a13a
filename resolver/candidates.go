package resolver

import (
	"cmp"
	"slices"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/catalog"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// candidate is a release that could fill a slot.
type candidate struct {
	version  version.Version
	cuda     nvidia.Major
	slot     string
	archive  artifact.Archive // zero if only packages have it
	packages []artifact.Artifact

	mustBeInstalled bool              // no artifact is known, so an installer must bring its wheel
	unpinned        bool              // nor does anybody pin that wheel, so no installer vouches for its partners
	toolkits        []version.Version // the CUDA releases that hold it, oldest first; a guess for a wheel
}

// builtWith is the CUDA major.minor that the candidate first came with, or the zero version.
func (c candidate) builtWith() version.Version {
	if len(c.toolkits) == 0 {
		return version.Version{}
	}
	return c.toolkits[0].Prefix(2)
}

// inToolkit reports whether a release in r holds the candidate. It is true where that is unknown.
func (c candidate) inToolkit(r version.Range) bool {
	return len(c.toolkits) == 0 || slices.ContainsFunc(c.toolkits, r.Contains)
}

// slotOf names the slot that a release fills: its soname, or for a component without one its name and CUDA major.
func slotOf(c nvidia.Component, cuda nvidia.Major, v version.Version) string {
	if soname := c.Soname(cuda, v); soname != "" {
		return soname
	}
	if c.InToolkit() {
		return c.Name + " of CUDA " + cuda.String()
	}
	return c.Name
}

// platformCatalog is the catalog as one platform sees it.
type platformCatalog struct {
	catalog  *catalog.Catalog
	platform artifact.Platform
	cache    map[releasesKey][]candidate
}

type releasesKey struct {
	name string
	cuda nvidia.Major
}

// releases lists what can be downloaded of a component for a CUDA major, oldest first.
// Callers must not change the list.
func (s *platformCatalog) releases(c nvidia.Component, cuda nvidia.Major) []candidate {
	key := releasesKey{c.Name, cuda}
	if known, ok := s.cache[key]; ok {
		return known
	}
	builds := filter(s.catalog.Builds(c.Name), func(b catalog.Build) bool {
		wrongCUDA := slices.ContainsFunc(c.Limits(b.Version), func(l nvidia.Limit) bool { return !l.AllowsCUDA(cuda) })
		// A build that names no major is for CUDA 11 or later.
		isForMajor := b.CUDA == cuda || b.CUDA == 0 && !cuda.IsPerMinor()
		isUsable := b.Unusable == "" && !wrongCUDA
		return b.Platform == s.platform && isForMajor && isUsable
	})
	var all []candidate
	for _, kind := range []artifact.Kind{artifact.KindArchive, artifact.KindWheel, artifact.KindConda} {
		for _, b := range builds {
			if cmp.Or(b.Kind, artifact.KindArchive) == kind {
				all = withBuild(all, c, cuda, b)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b candidate) int {
		if a.isConda() && b.isConda() && a.version == b.version { // cuDNN 7 has a build for each minor
			return a.builtWith().Compare(b.builtWith())
		}
		return a.version.Compare(b.version)
	})
	if s.cache == nil {
		s.cache = map[releasesKey][]candidate{}
	}
	s.cache[key] = slices.Clip(all)
	return s.cache[key]
}

// withBuild adds a build as a release of its own, or a wheel to the release that it repeats.
// conda-forge alters binaries, so its package counts only where NVIDIA has no artifact.
func withBuild(all []candidate, c nvidia.Component, cuda nvidia.Major, b catalog.Build) []candidate {
	release := candidate{
		version: b.Version, cuda: cuda, slot: slotOf(c, cuda, b.Version), archive: b.Archive, toolkits: b.Toolkits,
	}
	if len(release.toolkits) == 0 && c.InToolkit() {
		// A patch between toolkits is numbered after the toolkit that it mends.
		release.toolkits = []version.Version{b.Version.Prefix(2)}
	} else if len(release.toolkits) == 0 && cuda.IsPerMinor() {
		// NVIDIA's archives of cuDNN for CUDA 10 came after its last minor, and are built for that.
		release.toolkits = []version.Version{lastMinor(cuda)}
	}
	if !b.IsPackage() {
		return append(all, release)
	}
	release.archive, release.packages = artifact.Archive{}, []artifact.Artifact{{Kind: b.Kind, Archive: b.Archive}}
	twin := slices.IndexFunc(all, func(other candidate) bool { return other.version.Twin(b.Version) })
	switch {
	case twin < 0 || all[twin].provider() == lockfile.FromConda:
		return append(all, release)
	case b.Kind == artifact.KindWheel:
		all[twin].packages = slices.Concat(all[twin].packages, release.packages)
		all[twin].toolkits = catalog.JoinToolkits(all[twin].toolkits, b.Toolkits)
	}
	return all
}

func (c candidate) hasArchive() bool { return c.archive.Path != "" }

func (c candidate) provider() lockfile.Provider {
	switch {
	case c.hasArchive():
		return lockfile.FromArchive
	case len(c.packages) > 0 && c.packages[0].Kind == artifact.KindConda:
		return lockfile.FromConda
	}
	return lockfile.FromWheel
}

// majors lists the CUDA majors worth trying, newest first. Those before 11 count only where they can be had.
func (s *platformCatalog) majors() []nvidia.Major {
	newest := nvidia.NewestMajor()
	for _, b := range s.catalog.Builds("cudart") {
		newest = max(newest, b.CUDA)
	}
	var all []nvidia.Major
	for cuda := newest; cuda > 0; cuda-- {
		if !cuda.IsPerMinor() || len(s.releases(nvidia.Named("cudart"), cuda)) > 0 {
			all = append(all, cuda)
		}
	}
	return all
}

// slotsFor lists the slots that releases in r can fill, newest first, and whether the catalog has any such release.
// If it has none, the one slot is where such a release would go.
func (s *platformCatalog) slotsFor(
	c nvidia.Component, cuda nvidia.Major, r version.Range,
) (slots []string, matched bool) {
	return s.slotsForDemand(demand{Need: frameworks.Need{CUDA: cuda}, component: c}, r)
}

// unusable lists the archives of a component that cannot be locked.
func (s *platformCatalog) unusable(name string) []catalog.Build {
	return filter(s.catalog.Builds(name), func(b catalog.Build) bool {
		return b.Unusable != "" && b.Platform == s.platform
	})
}

func filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// prefer is filter, unless that would leave nothing.
func prefer[T any](items []T, keep func(T) bool) []T {
	if kept := filter(items, keep); len(kept) > 0 {
		return kept
	}
	return items
}
