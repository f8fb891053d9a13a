package catalog

import (
	"errors"
	"slices"
	"strings"

	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/version"
)

// ToolkitProject is the Python project whose extras name the wheels of each CUDA release.
const ToolkitProject = "cuda-toolkit"

// Toolkit is a CUDA release, as its wheel of ToolkitProject describes it.
type Toolkit struct {
	Release version.Version
	holds   map[string]version.Version // by project
}

// ReadToolkit reads the METADATA of a wheel of ToolkitProject.
func ReadToolkit(metadata string) (Toolkit, error) {
	t := Toolkit{holds: map[string]version.Version{}}
	for line := range strings.Lines(metadata) {
		if strings.TrimSpace(line) == "" {
			break // the description follows
		}
		key, value, _ := strings.Cut(line, ":")
		switch value = strings.TrimSpace(value); key {
		case "Version":
			t.Release = version.Leading(value).Prefix(3)
		case "Requires-Dist":
			t.require(value)
		}
	}
	if t.Release.Len() < 3 {
		return t, errors.New("its metadata names no CUDA release")
	}
	return t, nil
}

// require notes the release that a requirement names. For nvJitLink that is the lower end of a range.
func (t Toolkit) require(text string) {
	text, _, _ = strings.Cut(text, ";")
	if r, err := pypi.ParseRequirement(text); err == nil {
		for _, operator := range []string{">=", "=="} {
			if _, number, ok := strings.Cut(text, operator); ok {
				t.holds[r.Name] = version.Leading(strings.TrimSpace(number))
			}
		}
	}
}

// HasWheelsOf reports whether the catalog knows which wheels a CUDA release holds.
func (c *Catalog) HasWheelsOf(release version.Version) bool {
	return slices.ContainsFunc(c.builds["cudart"], func(b Build) bool {
		return b.IsPackage() && slices.Contains(b.Toolkits, release.Prefix(3))
	})
}

// JoinToolkits gives the CUDA releases that hold either of two builds, oldest first.
// A guessed minor gives way to a known release.
func JoinToolkits(a, b []version.Version) []version.Version {
	all := slices.Concat(a, b)
	isGuess := func(v version.Version) bool { return v.Len() < 3 }
	if known := slices.DeleteFunc(slices.Clone(all), isGuess); len(known) > 0 {
		all = known
	}
	slices.SortFunc(all, version.Version.Compare)
	return slices.Compact(all)
}

// isInRelease is false for a build that came out between toolkits. Such a one has only a CUDA minor.
func (b Build) isInRelease() bool { return len(b.Toolkits) > 0 && b.Toolkits[0].Len() > 2 }

// guessMinor gives the CUDA minor of a toolkit's component that no known release holds, or the zero version.
// Known lists the builds of the same component, oldest first, and newest is the latest CUDA minor there is.
func guessMinor(b Build, known []Build, newest version.Version) version.Version {
	var older, newer Build
	for _, other := range known {
		switch {
		case !other.isInRelease():
		case other.Version.Less(b.Version):
			older = other
		case newer.Version.IsZero():
			newer = other
		}
	}
	switch minor := b.Version.Prefix(2); {
	case older.Version.HasPrefix(minor) && older.isInRelease():
		return older.Toolkits[len(older.Toolkits)-1].Prefix(2) // a patch of that release
	case nvidia.Named(b.Name).ToolkitVersion:
		return minor
	case newer.Version.HasPrefix(minor) && newer.isInRelease():
		return newer.Toolkits[0].Prefix(2)
	case newer.isInRelease() && older.isInRelease():
		return older.Toolkits[len(older.Toolkits)-1].Prefix(2)
	case newer.isInRelease():
		return newer.Toolkits[0].Prefix(2)
	}
	return newest
}
