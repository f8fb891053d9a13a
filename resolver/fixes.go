package resolver

import (
	"slices"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/version"
)

// fixes finds changes that end a conflict. Each was solved again with the whole request.
// Changes to the project come before changes to the machines.
func (s *solver) fixes(attempt []*option, failure *deadEnd) []fix {
	all, target := s.projectFixes(attempt), s.Env.Target
	for _, pin := range s.Found.Pins {
		if failure.cites(pin.At) {
			all = append(all, s.pinFix(pin)...)
		}
	}
	if !target.Driver.IsZero() {
		all = slices.Concat(all, s.compatFix(), s.driverFix())
	}
	for _, gpu := range target.GPUs {
		all = append(all, s.gpuFix(gpu)...)
	}
	if len(all) == 0 && !target.Driver.IsZero() {
		for _, f := range newSolver(s.withDriver(version.Version{}), s.available).projectFixes(attempt) {
			all = append(all, withNewerDriver{f, target})
		}
	}
	if len(all) == 0 {
		return []fix{advice("no single change is known to end this; loosen the entries above, " +
			"or put them in separate environments ([env.NAME] in " + manifest.Name + ")")}
	}
	return all
}

func (s *solver) projectFixes(attempt []*option) []fix {
	var libraries, builds []fix
	for _, o := range slices.Backward(attempt) {
		if o.choice.library != nil {
			libraries = append(libraries, s.libraryFix(*o.choice.library, o)...)
		} else if o.build != nil {
			builds = append(builds, s.buildFix(o)...)
		}
	}
	if len(libraries)+len(builds) == 0 {
		return s.jointFix()
	}
	return append(libraries, builds...)
}

// jointFix changes several frameworks at once, as where vLLM and its PyTorch are both too new for the driver.
func (s *solver) jointFix() []fix {
	open := s.Request
	open.Found.Uses = slices.Clone(open.Found.Uses)
	for i, use := range open.Found.Uses {
		if len(use.Builds) > 0 {
			open.Found.Uses[i].Builds = slices.Concat(use.Builds, frameworks.Alternatives(use.Builds[0]))
		}
	}
	p := newSolver(open, s.available).search()
	if p == nil {
		return nil
	}
	var changes changeBuilds
	for _, o := range p.selected {
		isOwn := func(use frameworks.Use) bool { return offers(use, *o.build) }
		if o.build == nil || slices.ContainsFunc(s.Found.Uses, isOwn) {
			continue
		}
		if !s.isKnownToRun(o) {
			return nil
		}
		changes = append(changes, changeBuild{build: *o.build, installed: o.choice.use.Installed, at: o.choice.at})
	}
	return []fix{changes}
}

func offers(use frameworks.Use, build frameworks.Build) bool {
	return slices.ContainsFunc(use.Builds, func(b frameworks.Build) bool { return b.String() == build.String() })
}

func (s *solver) isSolvable(r Request) bool { return newSolver(r, s.available).search() != nil }

func (s *solver) solves(r Request) (lockfile.Stack, bool) {
	if p := newSolver(r, s.available).search(); p != nil {
		return p.stack(), true
	}
	return lockfile.Stack{}, false
}

func (s *solver) libraryFix(library manifest.Library, o *option) []fix {
	with := func(ranges ...version.Range) Request {
		r := s.Request
		r.Env.Libraries = filter(r.Env.Libraries, func(l manifest.Library) bool { return l.Name != library.Name })
		if changed := library; len(ranges) > 0 {
			changed.Ranges = ranges
			r.Env.Libraries = append(r.Env.Libraries, changed)
		}
		return r
	}
	// The nearest range is tried first: the same minor, the same major, the next major, then any version.
	// An entry that lists several majors has no one replacement.
	var widenings []version.Range
	if floor := o.choice.wanted.Floor(); len(library.Ranges) == 1 {
		nextMajor := version.New(floor.Major() + 1)
		widenings = []version.Range{
			version.Within(floor.Prefix(2)), version.Within(floor.Prefix(1)), version.Within(nextMajor), {},
		}
	}
	for _, wider := range widenings {
		stack, _ := s.solves(with(wider))
		for _, c := range stack.Components {
			minor := c.Version.Prefix(2)
			if c.Name != o.demands[0].Component || !slices.Contains(c.NeededBy, manifest.Name) {
				continue
			}
			if s.isSolvable(with(version.Within(minor))) {
				return []fix{changeLibrary{library.Name, minor}}
			}
		}
	}
	if s.isSolvable(with()) {
		return []fix{removeLibrary{library.Name}}
	}
	return nil
}

func (s *solver) buildFix(o *option) []fix {
	for _, build := range frameworks.Alternatives(*o.build) {
		if !offers(*o.choice.use, build) && s.solveWith(s.Request, o.build.Package, build) != nil {
			use := o.choice.use
			return []fix{changeBuild{build, use.Installed, o.choice.at, use.RuledOutBy(build.Version)}}
		}
	}
	return nil
}

func (s *solver) pinFix(pin frameworks.Pin) []fix {
	r := s.Request
	r.Found.Pins = filter(r.Found.Pins, func(other frameworks.Pin) bool { return other.At != pin.At })
	if !s.isSolvable(r) {
		return nil
	}
	return []fix{removePin{pin}}
}

func (s *solver) driverFix() []fix {
	stack, ok := s.solves(s.withDriver(version.Version{}))
	if !ok || !s.isSolvable(s.withDriver(stack.MinDriver.Prefix(1))) {
		return nil
	}
	return []fix{raiseDriver{stack.MinDriver, s.Env.Target.DriverAt}}
}

func (s *solver) gpuFix(gpu manifest.GPU) []fix {
	r := s.Request
	r.Env.Target.GPUs = filter(r.Env.Target.GPUs, func(other manifest.GPU) bool { return other.SM != gpu.SM })
	if len(r.Env.Target.GPUs) == 0 || !s.isSolvable(r) {
		return nil
	}
	return []fix{separateGPU{gpu}}
}
