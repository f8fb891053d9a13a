package frameworks

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"gpuenv/resolver/pypi"
)

// Requirement is what pip or uv must be told to install exactly one build.
type Requirement struct {
	Name    string
	Extras  []string
	Version pypi.Version // with its local part, where the makers' index has one

	// These are empty for a build that the default index has.
	IndexOption string // pip's: --index-url, --extra-index-url or --find-links
	Index       string
}

// Requirement is false for a build that no index has: one from source, or one without CUDA.
func (b Build) Requirement() (Requirement, bool) {
	v, err := pypi.ParseVersion(b.Version)
	if err != nil || b.IsCPU() {
		return Requirement{}, false
	}
	if b.row == nil {
		return Requirement{Name: b.Package, Version: v}, true
	}
	text, options, local := b.installWords(v)
	parsed, err := pypi.ParseRequirement(text + local)
	exact, isExact := parsed.Specifier.Exact()
	r := Requirement{Name: parsed.Name, Extras: parsed.Extras, Version: exact}
	r.IndexOption, r.Index, _ = strings.Cut(options, " ")
	return r, err == nil && isExact
}

// IsServedBy reports whether the address of an index or a wheel tells the build's variant.
func (b Build) IsServedBy(index string) bool {
	wanted := tagOfIndex(index, kinds()[b.Package].index)
	return wanted != "" && wanted.agrees(tag(b.Variant))
}

// Companions lists the packages that are built for one release of a framework, as torchvision is. It is sorted.
func Companions(framework string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(kinds())), func(name string) bool {
		return kinds()[name].role != roleCompanion || kinds()[name].of != framework
	})
}

// CompanionReleases gives the releases of a companion that pin release v of its
// framework, where that is known for sure.
func CompanionReleases(companion string, v pypi.Version) (pypi.Specifier, bool) {
	var found pypi.Specifier
	for _, p := range pairings()[companion] {
		if !p.verified || !p.frameworks.Contains(v.Base()) {
			continue
		}
		// torchvision 0.29.1 takes any PyTorch from 2.14 on, so more than one release fits, and vLLM pins its own.
		if _, pins := p.frameworks.Exact(); !pins {
			return pypi.Specifier{}, false
		} else if found.IsAny() {
			found = p.companions
		}
	}
	return found, !found.IsAny()
}

// CondaName is the name that conda has for a framework.
func CondaName(framework string) string { return cmp.Or(kinds()[framework].conda, framework) }
