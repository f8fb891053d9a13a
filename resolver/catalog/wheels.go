package catalog

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/version"
)

// WheelBuilds says what a wheel's file name tells, for each platform that it serves. It gives nothing for
// a file that cannot be locked: one of an unknown project or another system, a pre-release, or a placeholder.
func WheelBuilds(file string) []Build {
	name, err := artifact.ParseWheelName(file)
	project, isKnown := ProjectNamed(name.Project)
	wheel := artifact.Artifact{Kind: artifact.KindWheel, Archive: artifact.Archive{Path: file}}
	if err != nil || !isKnown || wheel.Check() != nil {
		return nil
	}
	b := Build{
		Name: project.Component, Version: releaseOf(name.Version), CUDA: project.CUDA,
		Kind: artifact.KindWheel, Archive: artifact.Archive{Path: file},
	}
	if b.Version.IsZero() {
		return nil
	}
	var builds []Build
	for _, b.Platform = range platformsOf(name.Platforms) {
		builds = append(builds, b)
	}
	return builds
}

// releaseOf reads a wheel's version, or gives the zero version for one that is no release of NVIDIA's.
// A .postN is the same release, packed again. The placeholders are numbered 0.0.N, or after their date.
func releaseOf(text string) version.Version {
	const firstYear = 2000
	number, _, _ := strings.Cut(text, ".post")
	v, err := version.Parse(number)
	_, notPython := pypi.ParseVersion(text)
	isPlaceholder := v.Less(version.New(0, 1)) || v.Major() >= firstYear
	if err != nil || notPython != nil || isPlaceholder {
		return version.Version{}
	}
	return v
}

// platformsOf gives none for a wheel that is not for Linux with glibc.
// NVIDIA's Arm wheels are for servers, and not for Jetson.
func platformsOf(tags []string) []artifact.Platform {
	for _, tag := range tags {
		switch {
		case tag == "any":
			return []artifact.Platform{artifact.X86_64, artifact.SBSA}
		case !strings.HasPrefix(tag, "manylinux") && !strings.HasPrefix(tag, "linux_"):
		case strings.HasSuffix(tag, "_x86_64"):
			return []artifact.Platform{artifact.X86_64}
		case strings.HasSuffix(tag, "_aarch64"):
			return []artifact.Platform{artifact.SBSA}
		}
	}
	return nil
}

// AddWheels puts in the wheels that can be locked, each in the place of any file of its name.
// Which CUDA releases hold a wheel is told by toolkits, by this catalog and by the built-in one.
// Where none tells, its CUDA minor is guessed.
func (c *Catalog) AddWheels(files []artifact.Archive, toolkits []Toolkit) {
	var wheels []Build
	for _, file := range files {
		for _, b := range WheelBuilds(file.Path) {
			b.Archive = file
			wheels = append(wheels, b)
		}
	}
	if len(wheels) == 0 {
		return
	}
	known := Builtin()
	for _, builds := range c.builds {
		for _, b := range builds {
			known.join(b)
		}
	}
	for i := range wheels {
		wheels[i] = known.placed(wheels[i], toolkits)
		known.join(wheels[i])
	}
	for _, b := range wheels {
		if len(b.Toolkits) == 0 && nvidia.Named(b.Name).InToolkit() {
			b = known.guessed(b)
		}
		c.replace(b)
	}
}

// placed completes a wheel with the CUDA releases that are known to hold it, and its size.
func (c *Catalog) placed(b Build, toolkits []Toolkit) Build {
	name, _ := artifact.ParseWheelName(b.Archive.Path)
	for _, t := range toolkits {
		if t.holds[name.Project].Twin(b.Version) {
			b.Toolkits = append(b.Toolkits, t.Release)
		}
	}
	for _, other := range c.builds[b.Name] {
		if other.Version.Twin(b.Version) && other.isInRelease() && b.mayBeFor(other.CUDA) {
			b.Toolkits = append(b.Toolkits, other.Toolkits...)
		}
		if other.Archive.Digest == b.Archive.Digest {
			b.Archive.Size = cmp.Or(b.Archive.Size, other.Archive.Size)
		}
	}
	slices.SortFunc(b.Toolkits, version.Version.Compare)
	if b.Toolkits = slices.Compact(b.Toolkits); len(b.Toolkits) > 0 {
		b.CUDA = nvidia.Major(b.Toolkits[0].Major())
	}
	return b
}

// firstUnsuffixed is the first CUDA major whose toolkit's wheels have no -cuNN in their names.
const firstUnsuffixed nvidia.Major = 13

func (b Build) mayBeFor(cuda nvidia.Major) bool {
	return b.CUDA == cuda || b.CUDA == 0 && cuda >= firstUnsuffixed
}

// guessed gives a CUDA minor to a wheel of the toolkit that no known release holds.
func (c *Catalog) guessed(b Build) Build {
	var newest version.Version
	for _, runtime := range c.builds["cudart"] {
		if b.mayBeFor(max(runtime.CUDA, nvidia.Major(runtime.Version.Major()))) {
			newest = runtime.Version.Prefix(2)
		}
	}
	ofMajor := slices.DeleteFunc(slices.Clone(c.builds[b.Name]), func(other Build) bool {
		return !b.mayBeFor(other.CUDA)
	})
	if minor := guessMinor(b, ofMajor, newest); !minor.IsZero() {
		b.CUDA, b.Toolkits = cmp.Or(b.CUDA, nvidia.Major(minor.Major())), []version.Version{minor}
	}
	return b
}

func (c *Catalog) replace(b Build) {
	if builds, ok := c.builds[b.Name]; ok {
		c.builds[b.Name] = slices.DeleteFunc(builds, func(other Build) bool {
			return other.Platform == b.Platform && other.Archive.Path == b.Archive.Path
		})
	}
	c.join(b)
}

// RemoveWheels takes out the wheels whose file names drop picks.
func (c *Catalog) RemoveWheels(drop func(file string) bool) {
	for name, builds := range c.builds {
		c.builds[name] = slices.DeleteFunc(builds, func(b Build) bool {
			return b.Kind == artifact.KindWheel && drop(b.Archive.Path)
		})
		if len(c.builds[name]) == 0 {
			delete(c.builds, name)
		}
	}
}

// WithoutWheels gives a copy of the catalog that has none.
func (c *Catalog) WithoutWheels() *Catalog {
	rest := &Catalog{builds: map[string][]Build{}, manifests: maps.Clone(c.manifests)}
	for name, builds := range c.builds {
		rest.builds[name] = slices.Clone(builds)
	}
	rest.RemoveWheels(func(string) bool { return true })
	return rest
}
