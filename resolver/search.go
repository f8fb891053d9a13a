package resolver

import (
	"slices"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// maxTrials bounds the search. Only a hostile project could reach it.
const maxTrials = 100_000

type solver struct {
	Request
	available *platformCatalog
	choices   []*choice
	pins      map[string][]demand // by slot: the pins of every option
	trials    int
}

func newSolver(r Request, s *platformCatalog) *solver {
	base := &solver{Request: r, available: s}
	return base.with(base.withoutUnsuitedPicks(choicesOf(r, s)))
}

// with returns a solver of the same request that has only these choices to make.
func (s *solver) with(choices []*choice) *solver {
	next := &solver{Request: s.Request, available: s.available, choices: choices, pins: map[string][]demand{}}
	for _, c := range choices {
		for _, o := range c.options {
			for _, d := range o.demands {
				samePin := func(other demand) bool { return other.Pin == d.Pin && other.CUDA == d.CUDA }
				if !d.Pin.IsZero() && !slices.ContainsFunc(next.pins[d.slot], samePin) {
					next.pins[d.slot] = append(next.pins[d.slot], d)
				}
			}
		}
	}
	return next
}

// search returns the best plan, or nil if there is none.
func (s *solver) search() *plan { return s.extend(nil, s.choices) }

// extend is a depth-first search that tries the best option first. It backtracks as soon as any open choice has no
// option left.
func (s *solver) extend(selected []*option, open []*choice) *plan {
	if len(open) == 0 {
		p, _ := s.try(selected)
		return p
	}
	for _, c := range open[1:] {
		if !slices.ContainsFunc(c.options, func(o *option) bool { return s.allows(selected, o) }) {
			return nil
		}
	}
	for _, o := range s.ranked(selected, open[0]) {
		if !s.allows(selected, o) {
			continue
		}
		if p := s.extend(append(slices.Clip(selected), o), open[1:]); p != nil {
			return p
		}
	}
	return nil
}

func (s *solver) allows(selected []*option, o *option) bool {
	if s.trials++; s.trials > maxTrials {
		return false
	}
	_, failure := s.try(append(slices.Clip(selected), o))
	return failure == nil
}

// try makes the plan for some options. While choices are still open, it fails only if no way of making them could help.
func (s *solver) try(selected []*option) (*plan, *deadEnd) {
	p := &plan{solver: s, selected: selected, partial: len(selected) < len(s.choices)}
	steps := []func() *deadEnd{p.checkMajors, p.checkCompanions, p.checkTarget, p.checkCompiler, p.fillSlots}
	for _, step := range steps {
		if failure := step(); failure != nil {
			return nil, failure
		}
	}
	return p, nil
}

// ranked sorts a choice's options, best first, by a list of tests in which an earlier one outweighs all later ones.
// Options that tie keep their order, which is newest first.
func (s *solver) ranked(selected []*option, c *choice) []*option {
	mostShared := map[*frameworks.Build]int{}
	for _, o := range c.options {
		mostShared[o.build] = max(mostShared[o.build], sharedSlots(selected, o))
	}
	ranks := map[*option][]bool{}
	for _, o := range c.options {
		sameMajor := func(test func(*option) bool) bool {
			return slices.ContainsFunc(selected, func(m *option) bool { return m.sharesCUDA(o) && test(m) })
		}
		ranks[o] = []bool{
			o.build != nil && o.build.Basis == frameworks.FromFiles && !s.Upgrade.covers(o.build.Package),
			o.build != nil && s.keptBuild(*o.build),
			o.build == nil || len(s.unverifiedMismatches(o)) == 0,
			!s.isUpgradedAway(o),
			sameMajor(func(m *option) bool { return m.choice.isToolkit() }),
			o.build != nil && o.build.Agreement >= frameworks.OtherVariant,
			o.build != nil && o.build.Agreement == frameworks.Picked,
			sameMajor((*option).setsMajor),
			o.matched,
			o.setsMajor() || sharedSlots(selected, o) == mostShared[o.build],
			s.keptSlots(o),
			s.adoptsAll(o),
			sameMajor(func(*option) bool { return true }),
			s.keptMajor(c, o.cuda),
			s.suitsAll(o.cuda),
		}
	}
	return slices.SortedStableFunc(slices.Values(c.options), func(a, b *option) int {
		return slices.CompareFunc(ranks[a], ranks[b], trueFirst)
	})
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// sharedSlots counts the option's slots that other entries fill already.
func sharedSlots(selected []*option, o *option) (count int) {
	for _, d := range o.demands {
		if slices.ContainsFunc(selected, func(m *option) bool {
			sameEntry := m.choice.library != nil && m.choice.library == o.choice.library
			return !sameEntry && slices.ContainsFunc(m.demands, func(other demand) bool {
				return other.slot == d.slot && other.CUDA == d.CUDA
			})
		}) {
			count++
		}
	}
	return count
}

// kept lists the components of the previous lock that are not being upgraded.
func (s *solver) kept() []lockfile.Component {
	if s.Previous == nil {
		return nil
	}
	return filter(s.Previous.Components, func(c lockfile.Component) bool {
		return !c.IsCustom() && !s.Upgrade.covers(c.Name)
	})
}

func (s *solver) keptBuild(b frameworks.Build) bool {
	return s.Previous != nil && !s.Upgrade.covers(b.Package) && lists(s.Previous, b)
}

// keptSlots reports whether the previous lock filled all of the option's slots, and for the same entries.
func (s *solver) keptSlots(o *option) bool {
	if o.build != nil && !o.followsMajor {
		return false
	}
	kept := s.kept()
	return !slices.ContainsFunc(o.demands, func(d demand) bool {
		return !slices.ContainsFunc(kept, func(c lockfile.Component) bool {
			isSameLibrary := c.Name == d.Component && c.CUDA == d.CUDA
			return isSameLibrary && slices.Contains(c.NeededBy, d.by) &&
				slotOf(d.component, c.CUDA, c.Version) == d.slot
		})
	})
}

func (s *solver) keptMajor(c *choice, cuda nvidia.Major) bool {
	upgradesFramework := c.use != nil && s.Upgrade.covers(c.use.Package)
	upgraded := upgradesFramework || c.isToolkit() && s.Upgrade.covers("cudart")
	return !upgraded && slices.ContainsFunc(s.kept(), func(c lockfile.Component) bool { return c.CUDA == cuda })
}

// suitsAll reports whether every choice can be met within one CUDA major.
func (s *solver) suitsAll(cuda nvidia.Major) bool {
	return !slices.ContainsFunc(s.choices, func(c *choice) bool {
		return !slices.ContainsFunc(c.options, func(o *option) bool {
			return o.matched && (o.cuda == cuda || o.cuda == 0)
		})
	})
}

// hasNewerThan reports whether the choice has a later release than a build, or a GPU build in the place of a CPU one.
func (c *choice) hasNewerThan(b frameworks.Build) bool {
	return slices.ContainsFunc(c.use.Builds, func(other frameworks.Build) bool {
		return b.IsCPU() && !other.IsCPU() || version.Leading(b.Version).Less(version.Leading(other.Version))
	})
}

// isUpgradedAway reports whether the option is an adopted build that --upgrade can replace with a newer one.
func (s *solver) isUpgradedAway(o *option) bool {
	isAdopted := o.build != nil && o.build.Basis != frameworks.FromTable
	return isAdopted && s.Upgrade.covers(o.build.Package) && o.choice.hasNewerThan(*o.build)
}
