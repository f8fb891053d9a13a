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

// restOfToolkit is what the entry `toolkit` asks for beside nvcc. Some sonames change within a major, and nvcc's minor
// is not known yet. So it asks for every soname, and dropOtherReleases later removes the needless ones.
func (c *choice) restOfToolkit(cuda nvidia.Major, s *platformCatalog) []demand {
	if c.library == nil || c.library.Name != manifest.WholeToolkit {
		return nil
	}
	var demands []demand
	for _, component := range nvidia.BuildComponents() {
		if component.Name == "nvcc" {
			continue
		}
		for _, slot := range slotsOfAll(filter(s.releases(component, cuda), isNVIDIAs)) {
			demands = append(demands, demand{
				Need:      frameworks.Need{Component: component.Name, CUDA: cuda, Optional: true},
				component: component, slot: slot,
				by: manifest.Name, at: c.at,
				static: c.library.Static && !component.ComesWithCompiler(), fillsToolkit: true,
			})
		}
	}
	return demands
}

// onlyFillsToolkit reports whether nothing but the entry `toolkit` asks for the
// slot, itself or through another such slot.
func (s *slot) onlyFillsToolkit() bool {
	return !s.any(func(d demand) bool { return !d.fillsToolkit && (d.user == nil || !d.user.onlyFillsToolkit()) })
}

// dropOtherReleases leaves out the slots that the entry `toolkit` has added and that nvcc's release does not have:
// a part that came later, as nvFatbin did in 12.4, or another soname of a part.
func (p *plan) dropOtherReleases() {
	for _, nvcc := range filter(p.slots, (*slot).isCompiler) {
		minor := nvcc.chosen.builtWith()
		p.slots = filter(p.slots, func(s *slot) bool {
			hasOtherUser := s.any(func(d demand) bool { return !d.fillsToolkit })
			if s.cuda != nvcc.cuda || hasOtherUser || s.chosen.inToolkit(version.Within(minor)) {
				return true
			}
			isOnlySoname := len(slotsOfAll(filter(p.available.releases(s.component, s.cuda), isNVIDIAs))) == 1
			return isOnlySoname && !minor.Less(s.admitted[0].builtWith())
		})
	}
}
