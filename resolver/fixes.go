package resolver

import (
	"fmt"
	"slices"
	"strings"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/version"
)

// fixes offers changes that end a conflict. Each was solved again with the whole request.
// Changes to the project come before changes to the machines.
func (s *solver) fixes(attempt []*option, c *conflict) []string {
	hints := s.projectFixes(attempt)
	for _, pin := range s.Found.Pins {
		if slices.ContainsFunc(c.lines, func(l line) bool { return l.at == pin.At }) {
			hints = append(hints, s.pinFix(pin)...)
		}
	}
	if !s.Env.Target.Driver.IsZero() {
		hints = slices.Concat(hints, s.compatFix(), s.driverFix())
	}
	for _, gpu := range s.Env.Target.GPUs {
		hints = append(hints, s.gpuFix(gpu)...)
	}
	if len(hints) == 0 && !s.Env.Target.Driver.IsZero() {
		anyDriver := s.Request
		anyDriver.Env.Target.Driver = version.Version{}
		for _, hint := range newSolver(anyDriver, s.shelf).projectFixes(attempt) {
			hints = append(hints, fmt.Sprintf("with a newer driver in the place of %s (%s), %s", s.Env.Target.Driver, s.Env.Target.DriverAt, hint))
		}
	}
	if len(hints) == 0 {
		return []string{"no single change ends this; loosen the entries above, or put them in separate environments ([env.NAME] in " + manifest.Name + ")"}
	}
	return slices.Compact(hints)
}

func (s *solver) projectFixes(attempt []*option) []string {
	var libraries, builds []string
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
func (s *solver) jointFix() []string {
	open := s.Request
	open.Found.Uses = slices.Clone(open.Found.Uses)
	for i, use := range open.Found.Uses {
		if len(use.Builds) > 0 {
			open.Found.Uses[i].Builds = slices.Concat(use.Builds, frameworks.Alternatives(use.Builds[0]))
		}
	}
	p := newSolver(open, s.shelf).search()
	if p == nil {
		return nil
	}
	var names, places, commands []string
	for _, o := range p.made {
		isOwn := func(use frameworks.Use) bool { return offers(use, *o.build) }
		if o.build == nil || slices.ContainsFunc(s.Found.Uses, isOwn) {
			continue
		}
		if len(s.doubts(o)) > 0 {
			return nil
		}
		names, places, commands = append(names, o.build.String()), append(places, o.choice.at.String()), append(commands, o.build.Install()...)
	}
	return []string{withInstall(fmt.Sprintf("%s fit together; name them at %s", joinNames(names), joinNames(places)), commands)}
}

func offers(use frameworks.Use, build frameworks.Build) bool {
	return slices.ContainsFunc(use.Builds, func(b frameworks.Build) bool { return b.String() == build.String() })
}

func withInstall(hint string, commands []string) string {
	if len(commands) == 0 {
		return hint
	}
	return strings.Join(append([]string{hint + ", and run `gpuenv install`, or by hand:"}, commands...), "\n        ")
}

func (s *solver) isSolvable(r Request) bool { return newSolver(r, s.shelf).search() != nil }

func (s *solver) solves(r Request) (lockfile.Stack, bool) {
	if p := newSolver(r, s.shelf).search(); p != nil {
		return p.stack(), true
	}
	return lockfile.Stack{}, false
}

func (s *solver) command(verb, argument string) string {
	if s.Env.Name != manifest.DefaultEnv {
		verb += " -e " + s.Env.Name
	}
	return "`gpuenv " + verb + " " + argument + "`"
}

func (s *solver) libraryFix(library manifest.Library, o *option) []string {
	with := func(ranges ...version.Range) Request {
		r := s.Request
		r.Env.Libraries = filter(r.Env.Libraries, func(l manifest.Library) bool { return l.Name != library.Name })
		if changed := library; len(ranges) > 0 {
			changed.Ranges = ranges
			r.Env.Libraries = append(r.Env.Libraries, changed)
		}
		return r
	}
	// The nearest first: the same minor, the same major, the next one, then any. A list of majors has no one replacement.
	var widenings []version.Range
	if floor := o.choice.wanted.Floor(); len(library.Ranges) == 1 {
		widenings = []version.Range{version.Within(floor.Prefix(2)), version.Within(floor.Prefix(1)), version.Within(version.New(floor.Major() + 1)), {}}
	}
	for _, wider := range widenings {
		stack, _ := s.solves(with(wider))
		for _, c := range stack.Components {
			minor := c.Version.Prefix(2)
			if c.Name != o.demands[0].Component || !slices.Contains(c.NeededBy, manifest.Name) {
				continue
			}
			if s.isSolvable(with(version.Within(minor))) {
				return []string{fmt.Sprintf("%s %s fits everything else: %s", library.Name, minor, s.command("add", library.Name+"@"+minor.String()))}
			}
		}
	}
	if s.isSolvable(with()) {
		return []string{fmt.Sprintf("the rest fits without %s: %s", library.Name, s.command("remove", library.Name))}
	}
	return nil
}

func (s *solver) buildFix(o *option) []string {
	for _, build := range frameworks.Alternatives(*o.build) {
		if !offers(*o.choice.use, build) && s.solveWith(s.Request, o.build.Package, build) != nil {
			fix := fmt.Sprintf("%s fits everything else; name it at %s", build, o.choice.at)
			if others := o.choice.use.RuledOutBy(build.Version); len(others) > 0 {
				fix += ", with a release of " + strings.Join(others, " and ") + " that accepts it"
			}
			return []string{withInstall(fix, build.Install())}
		}
	}
	return nil
}

func (s *solver) pinFix(pin frameworks.Pin) []string {
	r := s.Request
	r.Found.Pins = filter(r.Found.Pins, func(other frameworks.Pin) bool { return other.At != pin.At })
	if !s.isSolvable(r) {
		return nil
	}
	return []string{fmt.Sprintf("the rest fits without %s at %s", describePin(pin), pin.At)}
}

func (s *solver) driverFix() []string {
	r := s.Request
	r.Env.Target.Driver = version.Version{}
	stack, ok := s.solves(r)
	if !ok {
		return nil
	}
	r.Env.Target.Driver = stack.MinDriver.Prefix(1)
	if !s.isSolvable(r) {
		return nil
	}
	return []string{fmt.Sprintf("driver %s runs it all: once every machine has that, write driver = \"%s\" at %s", stack.MinDriver, r.Env.Target.Driver, s.Env.Target.DriverAt)}
}

func (s *solver) gpuFix(gpu manifest.GPU) []string {
	r := s.Request
	r.Env.Target.GPUs = filter(r.Env.Target.GPUs, func(other manifest.GPU) bool { return other.SM != gpu.SM })
	if len(r.Env.Target.GPUs) == 0 || !s.isSolvable(r) {
		return nil
	}
	return []string{fmt.Sprintf("the other GPUs fit: take %s out of %s, and give it an environment of its own", gpu.Name, gpu.At)}
}
