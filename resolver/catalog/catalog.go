// Package catalog lists the files that can be locked: those built into gpuenv, the archives in
// the manifests of any index shaped like NVIDIA's, and the wheels that a Python package index lists.
package catalog

import (
	"cmp"
	"maps"
	"slices"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// Build is one artifact: a release of a component for one platform and CUDA major.
type Build struct {
	Name     string
	Version  version.Version
	CUDA     nvidia.Major // 0 if the manifest names none
	Platform artifact.Platform
	Kind     artifact.Kind // "" for an archive of NVIDIA's index
	Archive  artifact.Archive
	// The CUDA releases that hold it, oldest first; outside the toolkit, the one that it is built for.
	Toolkits []version.Version
	Unusable string // why it must not be locked, if so
}

// IsPackage reports whether the build is a wheel or a conda package.
func (b Build) IsPackage() bool { return b.Kind != "" && b.Kind != artifact.KindArchive }

// Catalog is a set of builds. The zero value is empty and ready to use.
type Catalog struct {
	builds    map[string][]Build // by name, in the order of compareBuilds
	manifests map[ManifestID]bool
	compat    *Catalog
}

// Builds lists a component's builds, oldest first.
func (c *Catalog) Builds(name string) []Build { return c.builds[name] }

// Names lists the components, sorted.
func (c *Catalog) Names() []string { return slices.Sorted(maps.Keys(c.builds)) }

// Has reports whether a manifest was read already.
func (c *Catalog) Has(id ManifestID) bool { return c.manifests[id] }

// Add puts in a build, or joins it to the same archive of another release.
// Two digests for one path make both unusable, since at most one can be right.
func (c *Catalog) Add(b Build) {
	builds := c.builds[b.Name]
	for i := range builds {
		if other := &builds[i]; other.Archive.Path == b.Archive.Path && other.Archive != b.Archive {
			b.Unusable = "the index lists two digests for " + b.Archive.Path + ", and at most one can be right"
			other.Unusable = b.Unusable
		}
	}
	c.join(b)
}

func (c *Catalog) join(b Build) {
	if c.builds == nil {
		c.builds = map[string][]Build{}
	}
	builds := c.builds[b.Name]
	at, found := slices.BinarySearchFunc(builds, b, compareBuilds)
	if !found {
		c.builds[b.Name] = slices.Insert(builds, at, b)
		return
	}
	builds[at].Toolkits = JoinToolkits(builds[at].Toolkits, b.Toolkits)
}

func compareBuilds(a, b Build) int {
	if order := a.Version.Compare(b.Version); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.CUDA, b.CUDA), cmp.Compare(a.Platform, b.Platform),
		cmp.Compare(a.Archive.Path, b.Archive.Path))
}

func (c *Catalog) markRead(id ManifestID) {
	if c.manifests == nil {
		c.manifests = map[ManifestID]bool{}
	}
	c.manifests[id] = true
}
