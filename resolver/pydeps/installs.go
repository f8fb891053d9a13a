package pydeps

import (
	"slices"
	"strings"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/pypi"
)

// installs is what a script's commands leave installed. A later command replaces what it contradicts,
// but commands in branches are alternatives, of which the one for the best CUDA counts.
type installs struct {
	order  []string
	byName map[string]*installed
}

type installed struct {
	mentions    []frameworks.Package // they agree with each other
	conditional bool
	isOpen      bool // its branches disagree, so further ones tell nothing
}

func (s *installs) add(packages []frameworks.Package, conditional bool) {
	const mostMentions = 8
	for _, p := range packages {
		name := p.Name
		if name == "pytorch" { // conda's name, where jaxlib, for one, is another package than jax
			name = "torch"
		}
		old, ok := s.byName[name]
		switch {
		case !ok:
			if s.byName == nil {
				s.byName = map[string]*installed{}
			}
			s.order, s.byName[name] = append(s.order, name), &installed{mentions: []frameworks.Package{p}, conditional: conditional}
		case old.isOpen && conditional:
		case old.variant() > 0 && variantOf(p) < 0: // a fallback, as after ||, in a function, or behind an exit
		case old.agreesWith(p, conditional):
			if len(old.mentions) < mostMentions {
				old.mentions = append(old.mentions, p)
			}
			old.conditional = old.conditional && conditional
		case !conditional, old.yieldsTo(p):
			*old = installed{mentions: []frameworks.Package{p}, conditional: conditional}
		case old.conditional && !frameworks.Knows(name):
			// Its branches are most likely one for each release of a framework, so no one version is right.
			first := old.mentions[0]
			old.mentions = []frameworks.Package{{Name: first.Name, Extras: first.Extras, At: first.At, Direct: true, Foreign: first.Foreign}}
			old.isOpen = true
		}
	}
}

func (i *installed) variant() (best int) {
	for _, p := range i.mentions {
		if merit := variantOf(p); merit != 0 {
			best = merit
		}
	}
	return best
}

func (i *installed) agreesWith(p frameworks.Package, conditional bool) bool {
	var all pypi.Specifier
	for _, mention := range i.mentions {
		all = all.And(mention.Specifier.Public())
	}
	if _, overlaps := all.And(p.Specifier.Public()).Example(); !overlaps {
		return false
	}
	old, added := i.variant(), variantOf(p)
	isCPUAlternative := conditional && added < 0 || i.conditional && conditional && old < 0
	return old == added || (old == 0 || added == 0) && !isCPUAlternative
}

func (i *installed) yieldsTo(p frameworks.Package) bool {
	isAlternative := i.conditional || i.variant() <= 0
	return frameworks.Knows(p.Name) && isAlternative && variantOf(p) > i.variant()
}

func (s *installs) packages() []frameworks.Package {
	var all []frameworks.Package
	for _, name := range s.order {
		all = append(all, s.byName[name].mentions...)
	}
	return all
}

// variantOf is the variantMerit of all that tells a package's variant.
func variantOf(p frameworks.Package) int {
	exact, _ := p.Specifier.Exact()
	best := 0
	for _, sign := range slices.Concat([]string{exact.Local(), p.Variant, p.Index, strings.Join(p.Extras, " ")}, p.Offers) {
		if merit := variantMerit(sign); best == 0 {
			best = merit
		}
	}
	return best
}

// variantMerit is negative for a text that is for other machines, 0 for one with no CUDA in it, and else its cudaMerit.
func variantMerit(text string) int {
	if isForOtherMachines(text) {
		return -1
	} else if cudaOfName(text).IsZero() {
		return 0
	}
	return cudaMerit(text, false)
}
