package resolver

import (
	"fmt"
	"math"
	"slices"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
)

// deadEndKind orders dead ends by how far the attempt got. The one that got furthest explains a conflict best.
type deadEndKind int

const (
	otherMajor deadEndKind = iota
	nothingInRange
	unfitForTarget
	noRelease
)

// deadEnd is why some options do not make a stack.
type deadEnd struct {
	kind    deadEndKind
	verdict string
	lines   []line

	plan *plan // with slot, for a conflict whose lines are still to be written
	slot *slot
}

func (p *plan) slotDeadEnd(s *slot) *deadEnd { return &deadEnd{kind: noRelease, plan: p, slot: s} }

func (c *deadEnd) cites(at problem.Position) bool {
	return slices.ContainsFunc(c.lines, func(r line) bool { return r.at == at })
}

// write words the dead end of a slot: who needs the library, and each rule that rejects a release of it.
func (c *deadEnd) write() {
	s, p := c.slot, c.plan
	if s == nil {
		return
	}
	c.verdict = fmt.Sprintf("no release of %s for CUDA %s suits this project", s.component.Title, s.cuda)
	own := filter(s.offered, func(o candidate) bool { return o.cuda == s.cuda })
	for _, r := range s.rules {
		if !r.soft && (len(own) == 0 || slices.ContainsFunc(own, func(o candidate) bool { return !r.admits(o) })) {
			c.lines = append(c.lines, r.explain())
		}
	}
	for _, d := range s.demands {
		if d.user != nil && len(c.lines) == 0 {
			c.lines = append(c.lines, line{text: fmt.Sprintf("%s needs it, for %s", d.requester, d.user.users())})
		}
	}
	c.lines = append(c.lines, p.describeAvailable(s)...)
}

func (p *plan) describeAvailable(s *slot) []line {
	var lines []line
	add := func(format string, args ...any) { lines = append(lines, line{text: fmt.Sprintf(format, args...)}) }
	all := p.available.releases(s.component, s.cuda)
	own, packages, noun := filter(all, isNVIDIAs), filter(all, candidate.isConda), "archives"
	hasWheels := slices.ContainsFunc(own, func(c candidate) bool { return !c.hasArchive() })
	if p.needsArchive(s) {
		own = filter(own, candidate.hasArchive)
	} else if hasWheels {
		noun = "releases"
	}
	switch last := len(own) - 1; {
	case len(own) == 0 && len(packages) == 0:
		add("there is no archive of %s for CUDA %s on %s", s.component.Title, s.cuda, p.Platform)
	case len(own) == 0:
	case s.component.Name == "cudart":
		newest := slices.MaxFunc(own[last].toolkits, version.Version.Compare)
		add("the %s for %s are of CUDA %s", noun, p.Platform, between(own[0].toolkits[0], newest))
	default:
		add("the %s for CUDA %s on %s are of %s %s",
			noun, s.cuda, p.Platform, s.component.Title, between(own[0].version, own[last].version))
	}
	couldUseConda := len(own) == 0 || p.predatesArchives(s) || s.wantsOlderThan(own[0].version)
	if len(packages) > 0 && couldUseConda {
		add("conda-forge has %s %s", s.component.Title, describePackages(packages, s.component))
	}
	for _, b := range p.available.unusable(s.component.Name) {
		isWheelEnough := !p.needsArchive(s) && slices.ContainsFunc(own, func(c candidate) bool {
			return c.version.Twin(b.Version)
		})
		if !isWheelEnough && s.isInRange(candidate{version: b.Version}) {
			add("%s %s cannot be locked: %s", s.component.Title, b.Version, b.Unusable)
		}
	}
	mayHaveWheels := !s.cuda.IsPerMinor() && p.Platform != artifact.Jetson
	if s.component.WheelFirst && !hasWheels && mayHaveWheels {
		add(`a wheel that you install can serve instead, by exact version: %s = { version = "X.Y.Z", wheel = true }`,
			s.component.Name)
	}
	if why := p.available.whyNoEarly(); why != "" && p.predatesArchives(s) {
		add("%s", why)
	}
	if p.Platform == artifact.Jetson && s.cuda >= 13 {
		add("from CUDA 13, Jetson uses the %s archives", artifact.SBSA)
	}
	return lines
}

func (s *slot) wantsOlderThan(v version.Version) bool {
	return s.any(func(d demand) bool { return !d.Range.IsAny() && d.Range.Floor().Less(v) })
}

// describePackages lists conda packages, each with its CUDA minor where its version does not tell that.
func describePackages(packages []candidate, c nvidia.Component) string {
	var all []string
	for _, release := range packages {
		if minor := release.builtWith(); minor.IsZero() || c.ToolkitVersion {
			all = append(all, release.version.String())
		} else {
			all = append(all, fmt.Sprintf("%s for CUDA %s", release.version, minor))
		}
	}
	return joinNames(all)
}

func between(first, last version.Version) string {
	if first == last {
		return first.String()
	}
	return first.String() + " to " + last.String()
}

// predatesArchives reports whether the slot is held to a CUDA release from before the archives.
func (p *plan) predatesArchives(s *slot) bool {
	isOnlyEarly := len(filter(s.offered, isNVIDIAs)) == 0 && s.any(func(d demand) bool { return isEarly(d.builtWith) })
	return s.cuda.IsPerMinor() || isOnlyEarly || slices.ContainsFunc(p.selected, func(o *option) bool {
		isSlotsToolkit := o.choice.isToolkit() && o.cuda == s.cuda
		return isSlotsToolkit && !o.matched && isEarly(o.choice.wanted.Floor())
	})
}

// mayBeInIndex reports whether a release that the catalog lacks could meet every rule of the slot.
func (c *deadEnd) mayBeInIndex() bool {
	s := c.slot
	if s == nil || c.plan.predatesArchives(s) {
		return false
	}
	// NVIDIA adds new releases, not old ones.
	floor, known := version.New(0), c.plan.available.releases(s.component, s.cuda)
	if len(known) > 0 {
		floor = known[0].version
	} else if s.component.ToolkitVersion {
		floor = version.New(int(s.cuda))
	}
	for _, r := range s.rules {
		if !r.soft && floor.Less(r.floor) {
			floor = r.floor
		}
	}
	const late = 9999
	guesses := []version.Version{
		floor, version.New(floor.Major(), floor.Minor(), late),
		version.New(floor.Major(), floor.Minor()+1), version.New(floor.Major() + 1),
	}
	return slices.ContainsFunc(guesses, func(v version.Version) bool {
		guess := candidate{version: v, cuda: s.cuda, archive: artifact.Archive{Path: "any"}}
		if s.component.ToolkitVersion {
			guess.toolkits = []version.Version{v}
		} else if next := slices.IndexFunc(known, func(c candidate) bool { return !c.version.Less(v) }); next >= 0 {
			guess.toolkits = known[next].toolkits
		}
		return len(admit([]candidate{guess}, s.rules)) > 0
	})
}

// explain builds the conflict of a request that has no solution. It first drops every choice without which the conflict
// remains, so that only the entries at fault are named.
func (s *solver) explain() error {
	if s.trials > maxTrials {
		return problem.Refused("there are too many combinations of open versions to try").
			Hint("give the frameworks in %s narrower ranges", manifest.Name)
	}
	core := s
	for _, spare := range slices.Backward(s.choices) {
		smaller := s.with(filter(core.choices, func(c *choice) bool { return c != spare }))
		if smaller.search() == nil {
			core = smaller
		}
	}
	worst, attempt, lacking := core.firstDeadEnd()
	worst.write()
	var lines []line
	for _, o := range attempt {
		if !worst.cites(o.choice.at) {
			lines = append(lines, o.line())
		}
	}
	lines = append(lines, worst.lines...)
	for _, o := range attempt {
		if use := o.choice.use; use != nil && len(use.Builds) > 1 {
			lines = append(lines, line{text: fmt.Sprintf("none of the %d known builds of %s fits",
				len(use.Builds), o.choice)})
		}
	}
	level := nvidia.ToolkitOfDriver(s.Env.Target.Driver)
	if worst.kind == unfitForTarget && nvidia.Major(level.Major()).IsPerMinor() {
		lines = append(lines, line{text: fmt.Sprintf("driver %s runs CUDA %s at most", s.Env.Target.Driver, level)})
		if why := s.available.whyNoEarly(); why != "" {
			lines = append(lines, line{text: why})
		}
	}
	for _, use := range s.Found.Uses {
		if len(use.Builds) == 1 {
			for _, fault := range use.Builds[0].Faults {
				lines = append(lines, line{text: "also: " + fault})
			}
		}
	}
	failure := s.newConflict(worst.verdict, lines...)
	failure.fixes, failure.mayBeInIndex = s.fixes(attempt, worst), lacking
	return failure
}

// partConflict tells of two parts of a framework that the project pins to different releases.
func (s *solver) partConflict(m frameworks.Mismatch) *Conflict {
	failure := s.newConflict(fmt.Sprintf("%s and %s are not built for each other", m.Core, m.Part),
		line{m.Core.At, "asks for " + m.Core.String()},
		line{m.Part.At, "asks for " + m.Part.String()},
		line{text: m.Core.Name + " does not use one of another version than its own"})
	failure.fixes = []fix{matchPart{m}}
	return failure
}

// firstDeadEnd takes the best option that works for each choice in turn, until a choice has none. It returns the most
// telling failure of that choice, the options that led there, and whether a newer release could help.
func (s *solver) firstDeadEnd() (worst *deadEnd, attempt []*option, lacking bool) {
	var selected []*option
	for _, c := range s.choices {
		options := s.ranked(selected, c)
		if i := slices.IndexFunc(options, func(o *option) bool { return s.allows(selected, o) }); i >= 0 {
			selected = append(selected, options[i])
			continue
		}
		for _, o := range options {
			tried := append(slices.Clip(selected), o)
			_, failure := s.try(tried)
			if failure == nil {
				continue
			}
			mayBlameRange := failure.kind == noRelease || failure.kind != otherMajor && len(options) > 1
			if !o.matched && mayBlameRange {
				failure.kind = nothingInRange
			}
			lacking = lacking || failure.mayBeInIndex()
			isFurther := worst == nil || failure.kind > worst.kind
			if isFurther || failure.kind == worst.kind && s.explainsMore(failure.kind, o, attempt[len(selected)]) {
				worst, attempt = failure, tried
			}
		}
		break
	}
	if worst == nil {
		worst = &deadEnd{verdict: "no combination of builds suits this project"}
	}
	return worst, attempt, lacking
}

// minorsAway counts the minor releases between the version that an entry of [libraries] asks for, and the nearest
// that the option's CUDA major has. It is math.MaxInt where no release has that version's major.
func (s *solver) minorsAway(o *option) int {
	least, wanted := math.MaxInt, o.choice.wanted.Floor()
	if o.choice.library == nil {
		return least
	}
	for _, c := range s.available.releases(nvidia.Named(o.choice.library.Name), o.cuda) {
		if gap := c.version.Minor() - wanted.Minor(); c.version.Major() == wanted.Major() {
			least = min(least, max(gap, -gap))
		}
	}
	return least
}

// explainsMore reports whether an option's dead end tells the user more than another's of the same kind.
func (s *solver) explainsMore(kind deadEndKind, o, other *option) bool {
	switch kind {
	case unfitForTarget:
		// Of the majors that a machine is too old for, the oldest says the most, unless it is too old for the GPUs.
		isOlder := !o.setsMajor() && o.cuda < other.cuda
		return isOlder && (!o.cuda.IsPerMinor() || s.drivesGPUs(o))
	case nothingInRange:
		return s.minorsAway(o) < s.minorsAway(other)
	}
	return false
}
