package resolver

import (
	"slices"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// maxTrials ends a search that only a hostile input could make that long.
const maxTrials = 100_000

type solver struct {
	Request
	shelf   *shelf
	choices []*choice
	pins    map[string][]demand // by slot: the pins of every option
	trials  int
}

func newSolver(r Request, s *shelf) *solver {
	base := &solver{Request: r, shelf: s}
	return base.with(base.withoutDoubtfulPicks(choicesOf(r, s)))
}

// with returns a solver of the same request that has only these choices to make.
func (s *solver) with(choices []*choice) *solver {
	next := &solver{Request: s.Request, shelf: s.shelf, choices: choices, pins: map[string][]demand{}}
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

// extend is a depth-first search that tries the best option first. It turns back
// as soon as one of the open choices has no option left, whichever that is.
func (s *solver) extend(made []*option, open []*choice) *plan {
	if len(open) == 0 {
		p, _ := s.try(made)
		return p
	}
	for _, c := range open[1:] {
		if !slices.ContainsFunc(c.options, func(o *option) bool { return s.allows(made, o) }) {
			return nil
		}
	}
	for _, o := range s.ranked(made, open[0]) {
		if !s.allows(made, o) {
			continue
		}
		if p := s.extend(append(slices.Clip(made), o), open[1:]); p != nil {
			return p
		}
	}
	return nil
}

func (s *solver) allows(made []*option, o *option) bool {
	if s.trials++; s.trials > maxTrials {
		return false
	}
	_, failure := s.try(append(slices.Clip(made), o))
	return failure == nil
}

// try makes the plan for some options. While choices are open it fails only if no way to make them could help.
func (s *solver) try(made []*option) (*plan, *deadEnd) {
	p := &plan{solver: s, made: made, partial: len(made) < len(s.choices)}
	for _, step := range []func() *deadEnd{p.checkMajors, p.checkCompanions, p.checkTarget, p.checkCompiler, p.fillSlots} {
		if failure := step(); failure != nil {
			return nil, failure
		}
	}
	return p, nil
}

// ranked sorts a choice's options, best first. Among equals the first stays first: the newest.
func (s *solver) ranked(made []*option, c *choice) []*option {
	mostShared := map[*frameworks.Build]int{}
	for _, o := range c.options {
		mostShared[o.build] = max(mostShared[o.build], sharedSlots(made, o))
	}
	ranks := map[*option][]bool{}
	for _, o := range c.options {
		sameMajor := func(test func(*option) bool) bool {
			return slices.ContainsFunc(made, func(m *option) bool { return m.sharesCUDA(o) && test(m) })
		}
		ranks[o] = []bool{
			o.build != nil && o.build.Basis == frameworks.FromFiles && !s.Upgrade.covers(o.build.Package),
			o.build != nil && s.keptBuild(*o.build),
			o.build == nil || len(s.doubts(o)) == 0,
			o.build == nil || o.build.Basis == frameworks.FromTable || !s.Upgrade.covers(o.build.Package) || !c.hasNewerThan(*o.build),
			sameMajor(func(m *option) bool { return m.choice.isToolkit() }),
			o.build != nil && o.build.Agreement >= frameworks.OtherVariant,
			o.build != nil && o.build.Agreement == frameworks.Picked,
			sameMajor((*option).leads),
			o.matched,
			o.leads() || sharedSlots(made, o) == mostShared[o.build],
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
func sharedSlots(made []*option, o *option) (count int) {
	for _, d := range o.demands {
		if slices.ContainsFunc(made, func(m *option) bool {
			sameEntry := m.choice.library != nil && m.choice.library == o.choice.library
			return !sameEntry && slices.ContainsFunc(m.demands, func(other demand) bool { return other.slot == d.slot && other.CUDA == d.CUDA })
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
	return filter(s.Previous.Components, func(c lockfile.Component) bool { return !c.IsCustom() && !s.Upgrade.covers(c.Name) })
}

func (s *solver) keptBuild(b frameworks.Build) bool {
	return s.Previous != nil && !s.Upgrade.covers(b.Package) && lists(s.Previous, b)
}

// keptSlots reports whether the previous lock filled all of the option's slots, and for the same entries.
func (s *solver) keptSlots(o *option) bool {
	if o.build != nil && !o.follows {
		return false
	}
	kept := s.kept()
	return !slices.ContainsFunc(o.demands, func(d demand) bool {
		return !slices.ContainsFunc(kept, func(c lockfile.Component) bool {
			return c.Name == d.Component && c.CUDA == d.CUDA && slices.Contains(c.NeededBy, d.by) && slotOf(d.component, c.CUDA, c.Version) == d.slot
		})
	})
}

func (s *solver) keptMajor(c *choice, cuda nvidia.Major) bool {
	upgraded := c.use != nil && s.Upgrade.covers(c.use.Package) || c.isToolkit() && s.Upgrade.covers("cudart")
	return !upgraded && slices.ContainsFunc(s.kept(), func(c lockfile.Component) bool { return c.CUDA == cuda })
}

// suitsAll reports whether every choice can be met within one CUDA major.
func (s *solver) suitsAll(cuda nvidia.Major) bool {
	return !slices.ContainsFunc(s.choices, func(c *choice) bool {
		return !slices.ContainsFunc(c.options, func(o *option) bool { return o.matched && (o.cuda == cuda || o.cuda == 0) })
	})
}

// hasNewerThan reports whether the choice has a later release than a build, or a GPU build in the place of a CPU one.
func (c *choice) hasNewerThan(b frameworks.Build) bool {
	return slices.ContainsFunc(c.use.Builds, func(other frameworks.Build) bool {
		return b.IsCPU() && !other.IsCPU() || version.Leading(b.Version).Less(version.Leading(other.Version))
	})
}
