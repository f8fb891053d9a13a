package pydeps

import (
	"slices"
	"strings"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/pypi"
)

// installs is what a script's commands leave installed. A later command replaces what it contradicts.
// Commands in branches are alternatives, and the one with the best CUDA variant wins.
type installs struct {
	order  []string
	byName map[string]*installed
}

type installed struct {
	mentions    []frameworks.Package // they agree with each other
	conditional bool
	isOpen      bool // its branches disagree on the version, so any version is taken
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
			s.order = append(s.order, name)
			s.byName[name] = &installed{mentions: []frameworks.Package{p}, conditional: conditional}
		case old.isOpen && conditional:
		case old.variantScore() > 0 && packageScore(p) < 0:
			// A CPU build after a CUDA build is a fallback: it follows ||, or lies in a function or behind an exit.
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
			old.mentions = []frameworks.Package{
				{Name: first.Name, Extras: first.Extras, At: first.At, Direct: true, Foreign: first.Foreign},
			}
			old.isOpen = true
		}
	}
}

// variantScore is the score of the last mention that names a variant, or 0.
func (i *installed) variantScore() (best int) {
	for _, p := range i.mentions {
		if score := packageScore(p); score != 0 {
			best = score
		}
	}
	return best
}

// agreesWith reports whether one installed package can satisfy both p and the mentions so far.
func (i *installed) agreesWith(p frameworks.Package, conditional bool) bool {
	var all pypi.Specifier
	for _, mention := range i.mentions {
		all = all.And(mention.Specifier.Public())
	}
	if _, overlaps := all.And(p.Specifier.Public()).Example(); !overlaps {
		return false
	}
	old, added := i.variantScore(), packageScore(p)
	wasCPUBranch := i.conditional && old < 0
	isCPUAlternative := conditional && (added < 0 || wasCPUBranch)
	eitherNamesNone := old == 0 || added == 0
	return old == added || eitherNamesNone && !isCPUAlternative
}

// yieldsTo reports whether p is a better CUDA build of a framework, and may replace the mentions so far.
func (i *installed) yieldsTo(p frameworks.Package) bool {
	isAlternative := i.conditional || i.variantScore() <= 0
	return frameworks.Knows(p.Name) && isAlternative && packageScore(p) > i.variantScore()
}

func (s *installs) packages() []frameworks.Package {
	var all []frameworks.Package
	for _, name := range s.order {
		all = append(all, s.byName[name].mentions...)
	}
	return all
}

// packageScore is the variantScore of the first sign of a package's variant: its version, extras or indexes.
func packageScore(p frameworks.Package) int {
	exact, _ := p.Specifier.Exact()
	best := 0
	signs := slices.Concat([]string{exact.Local(), p.Variant, p.Index, strings.Join(p.Extras, " ")}, p.Offers)
	for _, sign := range signs {
		if score := variantScore(sign); best == 0 {
			best = score
		}
	}
	return best
}

// variantScore ranks a text that may name a variant. A text for other machines, such as "cpu", gets -1.
// A text with no CUDA version gets 0. Any other gets its cudaScore.
func variantScore(text string) int {
	if isForOtherMachines(text) {
		return -1
	} else if cudaOfName(text).IsZero() {
		return 0
	}
	return cudaScore(text, false)
}
