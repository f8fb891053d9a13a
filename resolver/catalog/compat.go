package catalog

import (
	"cmp"
	"slices"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/version"
)

const compatName = "cuda-compat"

// CompatDrivers lists the forward-compatibility drivers of the manifests that were read, oldest first.
// They are kept apart from the builds, as no library can ask for one.
func (c *Catalog) CompatDrivers() []Build {
	if c.compat == nil {
		return nil
	}
	return c.compat.Builds(compatName)
}

// AddCompatDriver puts in a driver that a lock names, unless its path is known.
func (c *Catalog) AddCompatDriver(release version.Version, platform artifact.Platform, archive artifact.Archive) {
	if !slices.ContainsFunc(c.CompatDrivers(), func(b Build) bool { return b.Archive.Path == archive.Path }) {
		c.compat = cmp.Or(c.compat, &Catalog{})
		c.compat.Add(Build{Name: compatName, Version: release, Platform: platform, Archive: archive})
	}
}

// addCompat passes over Jetson's, which are numbered like CUDA and have no matrix of kernel modules.
func (c *Catalog) addCompat(id ManifestID, release version.Version, component object) {
	c.compat = cmp.Or(c.compat, &Catalog{})
	for _, platform := range []artifact.Platform{artifact.X86_64, artifact.SBSA} {
		c.compat.addEntries(id, Build{Name: compatName, Version: release, Platform: platform},
			asObject(component[string(platform)]))
	}
}
