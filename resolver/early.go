package resolver

// This file holds what is special about the early releases, CUDA 9.2 to 11.3, which NVIDIA never split into archives.
// conda-forge's packages supply their libraries, with no headers and no nvcc.

import (
	"fmt"
	"slices"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// firstArchives is the first CUDA release that NVIDIA split into archives.
const firstArchives = "11.4.2"

// isEarly reports whether a CUDA release is of a minor before the first archives.
// A major alone is not, if it has later minors.
func isEarly(release version.Version) bool {
	isBefore := release.Len() > 1 && release.Less(version.MustParse(firstArchives).Prefix(2))
	return isBefore || nvidia.Major(release.Major()).IsPerMinor()
}

// lastMinor is the final minor of CUDA 9 or 10.
func lastMinor(cuda nvidia.Major) version.Version { return version.New(int(cuda), 2) }

func (c candidate) isConda() bool { return c.provider() == lockfile.FromConda }

func isNVIDIAs(c candidate) bool { return !c.isConda() }

// isOfMinor reports whether the candidate serves a CUDA minor. Everything serves the zero version.
func (c candidate) isOfMinor(minor version.Version) bool {
	return minor.IsZero() || c.inToolkit(version.Within(minor))
}

// isOnlyInConda reports whether a toolkit release comes from conda-forge.
func (s *platformCatalog) isOnlyInConda(release version.Version) bool {
	return slices.ContainsFunc(s.releases(nvidia.Named("cudart"), nvidia.Major(release.Major())),
		func(c candidate) bool {
			return c.isConda() && slices.Contains(c.toolkits, release)
		})
}

// isTooEarly reports whether an early release is of an older minor than some framework was built with.
func (p *plan) isTooEarly(release version.Version) bool {
	return isEarly(release) && release.Less(p.builtWith(nvidia.Major(release.Major())).Prefix(2))
}

// whyNoEarly says why the catalog has none of the early releases, or gives "" if it has them.
func (s *platformCatalog) whyNoEarly() string {
	const cause = "NVIDIA has no per-library archives before CUDA " + firstArchives
	switch {
	case slices.ContainsFunc(s.releases(nvidia.Named("cudart"), 10), candidate.isConda):
		return ""
	case s.platform != artifact.X86_64:
		return fmt.Sprintf("%s, and gpuenv knows conda-forge's packages only for %s", cause, artifact.X86_64)
	}
	return cause + "; conda-forge has CUDA 9.2 to 11.3, but beside your own index its channel must be named too, " +
		"in GPUENV_CONDA or [source] conda"
}

// minorsFor lists the minors of CUDA 9 or 10 that an option could be for, newest first.
func (c *choice) minorsFor(o option, s *platformCatalog) []version.Version {
	if o.build != nil && o.build.CUDA.Len() > 1 {
		return []version.Version{o.build.CUDA.Prefix(2)}
	}
	var minors []version.Version
	for _, runtime := range slices.Backward(s.releases(nvidia.Named("cudart"), o.cuda)) {
		if !c.isToolkit() || runtime.inToolkit(c.wanted) {
			minors = append(minors, runtime.builtWith())
		}
	}
	if len(minors) > 0 {
		return slices.Compact(minors)
	}
	if floor := c.wanted.Floor(); c.isToolkit() && floor.Len() > 1 && floor.Major() == int(o.cuda) {
		return []version.Version{floor.Prefix(2)}
	}
	return []version.Version{lastMinor(o.cuda)}
}

// sharesCUDA reports whether two options are for one CUDA major and, before CUDA 11, for one minor.
func (o *option) sharesCUDA(other *option) bool {
	return o.cuda == other.cuda && o.minor == other.minor
}

// cudaName is the option's major, or its minor where that stands alone.
func (o *option) cudaName() string {
	if o.minor.IsZero() {
		return o.cuda.String()
	}
	return o.minor.String()
}

// minor is the one that the slot is held to before CUDA 11, or the zero version.
func (s *slot) minor() version.Version {
	if i := slices.IndexFunc(s.demands, func(d demand) bool { return d.CUDA == s.cuda }); i >= 0 {
		return s.demands[i].minor
	}
	return version.Version{}
}

// withJIT gives NVVM to a framework that compiles at run time, where its CUDA has no nvcc.
// The driver then does the work of ptxas.
func (s *platformCatalog) withJIT(d demand) demand {
	wantsAnyJIT := d.Component == "nvcc" && d.JITOnly && d.Pin.IsZero()
	if !wantsAnyJIT || len(s.releases(nvidia.Named("nvcc"), d.CUDA)) > 0 {
		return d
	}
	if slices.ContainsFunc(s.releases(nvidia.Named("nvvm"), d.CUDA), candidate.isConda) {
		// A conda environment has its own NVVM, where gpuenv does not see it as a release.
		d.Component, d.Optional = "nvvm", d.Range.IsAny()
	}
	return d
}

// standsInForNVCC reports whether a component is the NVVM that withJIT gives.
func standsInForNVCC(c lockfile.Component, need frameworks.Need) bool {
	isCondasNVVM := c.Name == "nvvm" && c.Provider == lockfile.FromConda
	return need.Component == "nvcc" && need.JITOnly && isCondasNVVM
}

// slotsForDemand is slotsFor, limited to the sonames that the requester can open. Up to CUDA 11.8 some sonames change
// within a major, and a build knows only those of its own minor.
func (s *platformCatalog) slotsForDemand(d demand, r version.Range) (slots []string, matched bool) {
	from := filter(s.releases(d.component, d.CUDA), func(c candidate) bool {
		return r.Contains(c.version) && c.isOfMinor(d.minor)
	})
	if d.component.InToolkit() && !d.builtWith.IsZero() {
		if d.builtWith.Len() > 1 && !d.Unversioned && !d.Compile {
			from = prefer(from, func(c candidate) bool { return c.isOfMinor(d.builtWith.Prefix(2)) })
		}
		from = prefer(from, isNVIDIAs)
	}
	switch {
	case len(from) > 0:
		return slotsOfAll(from), true
	case d.component.InToolkit() && !d.minor.IsZero():
		return []string{slotOf(d.component, d.CUDA, d.minor)}, false
	}
	return []string{slotOf(d.component, d.CUDA, r.Floor())}, false
}

// slotsOfAll lists the slots of some releases, newest first.
func slotsOfAll(releases []candidate) (slots []string) {
	for _, c := range slices.Backward(releases) {
		if !slices.Contains(slots, c.slot) {
			slots = append(slots, c.slot)
		}
	}
	return slots
}

// slotsForDependency lists where a library's need of another can go, the best first. That is the soname
// of the toolkit that is asked for, or that of a conda package which must be downloaded anyway.
func (p *plan) slotsForDependency(d demand) []string {
	slots, _ := p.available.slotsForDemand(d, version.Range{})
	if len(slots) == 1 {
		return slots
	}
	from := filter(p.available.releases(d.component, d.CUDA), func(c candidate) bool {
		return slices.Contains(slots, c.slot)
	})
	for _, r := range p.toolkitRules(&slot{component: d.component, cuda: d.CUDA}) {
		from = prefer(from, r.admits)
	}
	for _, other := range p.slots {
		able := filter(p.available.releases(other.component, other.cuda), func(c candidate) bool {
			return c.slot == other.name
		})
		isOnlyInConda := len(able) == 1 && able[0].isConda()
		if isOnlyInConda && !p.compiles(d.CUDA) && !p.isTooEarly(able[0].builtWith()) {
			from = prefer(from, func(c candidate) bool { return slices.Equal(c.packages, able[0].packages) })
		}
	}
	return append(slotsOfAll(from), slots...)
}

// onlyCondaFits reports whether nothing but conda-forge's packages are in the ranges of a slot that nobody pins.
func (p *plan) onlyCondaFits(s *slot) bool {
	if s.isPinned() || s.copy != nil {
		return false
	}
	fitting := filter(p.available.releases(s.component, s.cuda), s.isInRange)
	return len(fitting) > 0 && !slices.ContainsFunc(fitting, isNVIDIAs)
}

func (s *slot) isInRange(c candidate) bool {
	return !s.any(func(d demand) bool { return !d.Range.Contains(c.version) })
}

// withoutNeedlessConda drops two kinds of conda package: those for another CUDA minor than the slot's, and those of a
// pinned release, whose wheel or framework brings NVIDIA's own files.
func (s *slot) withoutNeedlessConda(offered []candidate, pins []demand) []candidate {
	isNamed := s.isNamedLibrary()
	return filter(offered, func(c candidate) bool {
		isPinned := slices.ContainsFunc(pins, func(d demand) bool { return !d.Pin.IsZero() && d.Pin.Twin(c.version) })
		isOfOtherMinor := c.cuda == s.cuda && !s.any(func(d demand) bool {
			return d.CUDA == c.cuda && c.isOfMinor(d.minor)
		})
		comesAsWheel := isPinned && !isNamed
		return !c.isConda() || !isOfOtherMinor && !comesAsWheel
	})
}

// earlyRules hold a slot to its demands' minor before CUDA 11, and to a release
// with headers where it is compiled against.
func (p *plan) earlyRules(s *slot) []rule {
	var rules []rule
	for _, d := range filter(s.demands, func(d demand) bool { return !d.minor.IsZero() }) {
		rules = append(rules, rule{
			admits: func(c candidate) bool { return c.cuda != d.CUDA || c.isOfMinor(d.minor) },
			explain: func() line {
				if d.requester == "" {
					return line{d.at, fmt.Sprintf("asks for %s, for CUDA %s", s.component.Name, d.minor)}
				}
				return line{d.at, fmt.Sprintf("%s needs %s of CUDA %s: before CUDA 11, no other minor serves",
					d.requester, s.component.Name, d.minor)}
			},
		})
	}
	nvidiaHasOne := slices.ContainsFunc(filter(s.offered, isNVIDIAs), s.isInRange)
	if p.needsHeaders(s) && slices.ContainsFunc(s.offered, candidate.isConda) && nvidiaHasOne {
		rules = append(rules, rule{
			admits: isNVIDIAs,
			explain: func() line {
				return line{text: "the project compiles, and conda-forge's toolkit has no headers"}
			},
		})
	}
	return rules
}

func (p *plan) needsHeaders(s *slot) bool {
	compiles := slices.ContainsFunc(p.slots, func(nvcc *slot) bool { return nvcc.isCompiler() && nvcc.cuda == s.cuda })
	isCompiledAgainst := s.any(func(d demand) bool { return d.Compile || d.by == manifest.Name })
	return compiles && s.component.InToolkit() && isCompiledAgainst
}

// nearestCompiler gives the minor of the oldest nvcc of a major, if the wanted releases are early ones that have none.
func (s *platformCatalog) nearestCompiler(cuda nvidia.Major, wanted version.Range) version.Version {
	all := s.releases(nvidia.Named("nvcc"), cuda)
	if len(all) == 0 || slices.ContainsFunc(all, func(c candidate) bool { return c.inToolkit(wanted) }) {
		return version.Version{}
	}
	if nearest := all[0].builtWith(); wantsEarlyBefore(wanted, nearest) {
		return nearest
	}
	return version.Version{}
}

// wantsEarlyBefore reports whether a range has an early release of the same major as a later one.
func wantsEarlyBefore(wanted version.Range, later version.Version) bool {
	for minor := range later.Minor() {
		if release := version.New(later.Major(), minor); isEarly(release) && mayBeInToolkit(release, wanted) {
			return true
		}
	}
	return false
}

// compiles reports whether the project asks for a whole nvcc of a major.
// While choices are open, it is whether it still may.
func (p *plan) compiles(cuda nvidia.Major) bool {
	isCompiler := func(o *option) bool { return o.cuda == cuda && o.isCompiler() }
	return slices.ContainsFunc(p.selected, isCompiler) ||
		p.partial && slices.ContainsFunc(p.choices, func(c *choice) bool {
			return slices.ContainsFunc(c.options, isCompiler)
		})
}

func (o *option) isCompiler() bool {
	return slices.ContainsFunc(o.demands, demand.wantsWholeNVCC)
}

// movesToCompiler reports whether a candidate may replace one of a toolkit release that has no nvcc. An nvcc of the
// nearest minor may. If the project compiles, so may that minor's libraries, as only they have headers.
func (p *plan) movesToCompiler(toolkit *option, s *slot, c candidate) bool {
	isOfCompilersMinor := !toolkit.compiler.IsZero() && c.isOfMinor(toolkit.compiler)
	return isOfCompilersMinor && (s.component.Name == "nvcc" || p.compiles(toolkit.cuda))
}

// toolkitWanted is the releases that the toolkit's libraries should come from, for an entry `cuda`.
func (p *plan) toolkitWanted(toolkit *option) version.Range {
	if !toolkit.compiler.IsZero() && p.compiles(toolkit.cuda) {
		return version.Within(toolkit.compiler)
	}
	return toolkit.choice.wanted
}

// hasMovedToCompiler reports whether a CUDA release is that of the stack's nvcc, in the place of an early one.
func hasMovedToCompiler(stack *lockfile.Stack, release version.Version, wanted version.Range) bool {
	return wantsEarlyBefore(wanted, release) && holds(stack, "nvcc", func(nvcc lockfile.Component) bool {
		return !nvcc.JITOnly && nvcc.Version.HasPrefix(release.Prefix(2))
	})
}

// checkCompiler refuses an nvcc for CUDA 9 or 10. An entry for nvcc with no version means the CUDA that the project
// uses, unless the lock has a compiler already.
func (p *plan) checkCompiler() *deadEnd {
	setters := filter(p.selected, (*option).setsMajor)
	usesOnlyOld := !p.partial && len(setters) > 0 && !slices.ContainsFunc(setters, func(o *option) bool {
		return !o.cuda.IsPerMinor()
	})
	wasLocked := slices.ContainsFunc(p.kept(), func(c lockfile.Component) bool {
		return c.Name == "nvcc" && !c.JITOnly
	})
	for _, o := range filter(p.selected, (*option).isCompiler) {
		old := o
		if usesOnlyOld && o.choice.wanted.IsAny() && !wasLocked {
			old = setters[0]
		}
		if old.cuda.IsPerMinor() && len(p.available.releases(nvidia.Named("nvcc"), old.cuda)) == 0 {
			const cause = "before CUDA 11, nvcc and the headers come only with NVIDIA's installer, " +
				"and the libraries need an nvcc of their own minor"
			const format = "take %s out of %s and compile with a CUDA %s that is installed on the machine, " +
				"or move to CUDA 11"
			remedy := fmt.Sprintf(format, o.choice.library.Name, manifest.Name, old.cudaName())
			return &deadEnd{
				kind: noRelease, verdict: "there is no nvcc for CUDA " + old.cudaName() + " to lock",
				lines: []line{{text: cause}, {text: remedy}},
			}
		}
	}
	return nil
}

// preferSource prefers NVIDIA's own files for a library outside the toolkit. If the toolkit itself comes from
// conda-forge, it prefers a build that is not for a later CUDA instead.
func (p *plan) preferSource(s *slot, from []candidate, baseRelease version.Version) []candidate {
	switch {
	case s.component.InToolkit():
		return from
	case !baseRelease.IsZero() && p.available.isOnlyInConda(baseRelease):
		return prefer(from, func(c candidate) bool { return !baseRelease.Less(c.builtWith()) })
	}
	return prefer(from, isNVIDIAs)
}

// earlyWarnings tell of a compiler that is not of the project's own minor, and of libraries that it has no headers for.
func (p *plan) earlyWarnings() []string {
	var all []string
	for _, nvcc := range filter(p.slots, (*slot).isCompiler) {
		for _, o := range filter(p.selected, func(o *option) bool { return o.cuda == nvcc.cuda }) {
			switch minor := nvcc.chosen.builtWith(); {
			case !o.compiler.IsZero():
				all = append(all, fmt.Sprintf("%s has no nvcc and no headers to download, "+
					"so those of CUDA %s are locked, with its libraries", o.choice, minor))
			case o.build != nil && !p.available.nearestCompiler(o.cuda, version.Within(o.release().Prefix(2))).IsZero():
				all = append(all, fmt.Sprintf("%s is built for CUDA %s, which has no nvcc to download, "+
					"so that of CUDA %s is locked", o.build, o.release().Prefix(2), minor))
			}
		}
	}
	for _, s := range p.slots {
		if p.needsHeaders(s) && s.chosen.isConda() {
			all = append(all, fmt.Sprintf("%s %s comes from conda-forge's toolkit, which has no headers",
				s.component.Title, s.chosen.version))
		}
	}
	return all
}

// earlyBounds explains what holds a locked component to its CUDA minor, where no range does.
func earlyBounds(r Request, stack *lockfile.Stack, c lockfile.Component) []string {
	if c.CUDA.IsPerMinor() && !c.Toolkit.IsZero() {
		return []string{fmt.Sprintf("its users are of CUDA %s, and before CUDA 11 no other minor serves",
			c.Toolkit.Prefix(2))}
	}
	var bounds []string
	for _, library := range filter(r.Env.Libraries, namesRelease) {
		for _, wanted := range library.Ranges {
			isOfOtherRelease := nvidia.Named(c.Name).InToolkit() && !mayBeInToolkit(c.Toolkit, wanted)
			if isOfOtherRelease && hasMovedToCompiler(stack, c.Toolkit, wanted) {
				bounds = append(bounds, fmt.Sprintf("%s: asks for cuda %s, and CUDA %s is the nearest with an nvcc",
					library.At, wanted, c.Toolkit.Prefix(2)))
			}
		}
	}
	return bounds
}
