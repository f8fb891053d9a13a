package resolver

import (
	"slices"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// namesRelease reports whether an entry says which CUDA release the project uses.
// `toolkit = "*"` does not: it follows the project's CUDA, as nvcc does.
func namesRelease(l manifest.Library) bool {
	isBounded := slices.ContainsFunc(l.Ranges, func(r version.Range) bool { return !r.IsAny() })
	return l.Name == manifest.Toolkit || l.Name == manifest.WholeToolkit && isBounded
}

// wholeToolkitDemands asks for nvcc, and for whatever headers and libraries its release has.
func (c *choice) wholeToolkitDemands(cuda nvidia.Major) []demand {
	demands := []demand{{Need: frameworks.Need{Component: "nvcc", CUDA: cuda}, by: manifest.Name, at: c.at}}
	for _, component := range nvidia.BuildComponents() {
		if !component.ComesWithCompiler() {
			need := frameworks.Need{Component: component.Name, CUDA: cuda, Optional: true}
			demands = append(demands, demand{Need: need, by: manifest.Name, at: c.at, static: c.library.Static, fillsToolkit: true})
		}
	}
	return demands
}

// onlyFillsToolkit reports whether nothing but the entry `toolkit` asks for the slot, itself or through another such slot.
func (s *slot) onlyFillsToolkit() bool {
	return !s.any(func(d demand) bool { return !d.fillsToolkit && (d.user == nil || !d.user.onlyFillsToolkit()) })
}

// dropLaterParts leaves out the parts that the toolkit gained after the release of its nvcc, as nvFatbin in 12.4.
func (p *plan) dropLaterParts() {
	p.slots = filter(p.slots, func(s *slot) bool {
		isOlder := func(nvcc *slot) bool {
			return nvcc.isCompiler() && nvcc.cuda == s.cuda && nvcc.chosen.builtWith().Less(s.admitted[0].builtWith())
		}
		return s.any(func(d demand) bool { return !d.fillsToolkit }) || !slices.ContainsFunc(p.slots, isOlder)
	})
}
