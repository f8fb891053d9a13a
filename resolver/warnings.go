package resolver

import (
	"fmt"
	"slices"
	"strings"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// Warnings go into the lock, so none of them names a line.
func (p *plan) warnings(stack lockfile.Stack) []string {
	all := slices.Concat(p.Found.Warnings, p.driverWarnings(stack), p.majorWarnings(stack), p.faultWarnings(),
		p.earlyWarnings())
	for _, o := range p.selected {
		all = append(all, p.optionWarnings(o)...)
	}
	for _, s := range p.slots {
		all = append(all, p.slotWarnings(s)...)
	}
	for _, s := range p.omitted {
		source := "the " + s.component.Wheel(s.cuda) + " wheel"
		if s.cuda.IsPerMinor() {
			source = "the machine"
		}
		all = append(all, fmt.Sprintf("%s is not locked, as no usable archive suits %s; it must come from %s",
			s.component.Title, s.users(), source))
	}
	for _, a := range p.archives() {
		if len(p.slotsOf(a.Name)) > 0 {
			all = append(all, fmt.Sprintf("%s is both an [[archive]] and a locked library; "+
				"where their files have one name, only one can load", a.Name))
		}
	}
	return all
}

func (p *plan) driverWarnings(stack lockfile.Stack) []string {
	_, _, isSaidOfCompiler := p.tooNewCompiler()
	switch driver := p.Env.Target.Driver; {
	case isBelow(driver, stack.MinDriver):
		return []string{fmt.Sprintf("driver %s is older than %s, "+
			"the oldest that this stack is documented to run on; update the driver", driver, stack.MinDriver)}
	case isBelow(driver, stack.FullDriver) && !isSaidOfCompiler:
		newest := slices.MaxFunc(p.releases(), version.Version.Compare).Prefix(2)
		return []string{fmt.Sprintf("driver %s runs CUDA %s only through minor-version compatibility: "+
			"machine code works, but PTX from this toolkit cannot be compiled (error 222) before driver %s",
			driver, newest, stack.FullDriver)}
	}
	return nil
}

// majorWarnings tells of a compiler or a toolkit of a major that no framework uses.
func (p *plan) majorWarnings(stack lockfile.Stack) []string {
	built := filter(p.selected, func(o *option) bool { return o.build != nil && o.setsMajor() })
	isUnused := func(cuda nvidia.Major) bool {
		return len(built) > 0 && !slices.ContainsFunc(p.selected, func(o *option) bool {
			return o.build != nil && o.cuda == cuda
		})
	}
	if nvcc, ok := stack.Compiler(); ok && isUnused(nvcc.CUDA) {
		return []string{fmt.Sprintf("%s cannot build extensions for %s, which is built for CUDA %s",
			nvcc, built[0].build, built[0].cuda)}
	}
	for _, o := range p.selected {
		if o.choice.isToolkit() && len(o.choice.library.Ranges) == 1 && isUnused(o.cuda) {
			return []string{fmt.Sprintf("%s does not apply to %s, which is built for CUDA %s; both majors are locked",
				o.choice, built[0].build, built[0].cuda)}
		}
	}
	return nil
}

func (p *plan) faultWarnings() []string {
	around := frameworks.Around{GPUs: p.targetGPUs()}
	for _, s := range p.slots {
		around.Stack = append(around.Stack, s.release(s.chosen))
	}
	for _, o := range p.selected {
		if o.build != nil {
			around.Builds = append(around.Builds, *o.build)
		}
	}
	var all []string
	for _, release := range around.Stack {
		for _, fault := range frameworks.Faults(release, around) {
			all = append(all, describeFault(fault))
		}
	}
	return all
}

func (p *plan) optionWarnings(o *option) []string {
	if o.build == nil {
		return nil
	}
	all := slices.Clone(o.build.Warnings)
	for _, m := range p.unverifiedMismatches(o) {
		all = append(all, fmt.Sprintf("unverified: %s: %s", m.verdict, m.reason))
	}
	for _, fault := range o.build.FaultsOn(p.targetGPUs()) {
		all = append(all, describeFault(fault))
	}
	for _, gpu := range p.Env.Target.GPUs {
		all = append(all, p.supportWarnings(*o.build, gpu)...)
	}
	return all
}

// supportWarnings tells of a GPU that a build reaches only through PTX, or of which nothing is known.
func (p *plan) supportWarnings(b frameworks.Build, gpu manifest.GPU) []string {
	support, first, cuda := b.SupportOf(gpu.SM), gpu.SM.FirstToolkitThatRuns(), b.CUDA.Prefix(2)
	switch {
	case support == frameworks.UnknownCode:
		const format = "gpuenv does not know whether %s has code for %s, which takes CUDA %s; " +
			"`gpuenv doctor` checks the installed build"
		return []string{fmt.Sprintf(format, b, frameworks.DescribeGPU(gpu), first)}
	case support != frameworks.OnlyPTX:
	case !p.compilesPTXOf(cuda):
		const format = "%s reaches %s only through PTX of CUDA %s, which driver %s cannot compile (error 222); " +
			"update to driver %s"
		full := nvidia.FullDriverOn(p.Platform, cuda)
		return []string{fmt.Sprintf(format, b, frameworks.DescribeGPU(gpu), cuda, p.Env.Target.Driver, full)}
	// A slow first start is no reason to warn on second-hand facts, unless the GPU came after the build's toolkit.
	case !b.UnverifiedGPU || cuda.Less(first):
		const format = "%s reaches %s only through PTX, which the driver compiles at first use, taking minutes; " +
			"its libraries are of CUDA %s or later"
		return []string{fmt.Sprintf(format, b, frameworks.DescribeGPU(gpu), first)}
	}
	return nil
}

// tooNewCompiler finds a locked compiler whose PTX a framework gives to a driver that cannot compile it.
// A framework that links PTX itself, as numba-cuda does, takes that work over from the others.
func (p *plan) tooNewCompiler() (*slot, demand, bool) {
	if slices.ContainsFunc(p.selected, func(o *option) bool { return o.build != nil && o.build.LinksPTX() }) {
		return nil, demand{}, false
	}
	for _, s := range p.slots {
		users := filter(s.demands, func(d demand) bool { return d.PTXToDriver })
		if len(users) > 0 && !p.compilesPTXOf(s.chosen.builtWith()) {
			return s, users[0], true
		}
	}
	return nil, demand{}, false
}

// compilerAdvice warns of a compiler that is too new for the driver. It offers the driver's own CUDA where that solves.
func (s *solver) compilerAdvice(p *plan) []string {
	compiler, user, found := p.tooNewCompiler()
	if !found {
		return nil
	}
	cuda, driver := compiler.chosen.builtWith(), s.Env.Target.Driver
	const format = "%s compiles with the NVVM of CUDA %s, whose PTX driver %s rejects (error 222); update to driver %s"
	text := fmt.Sprintf(format, user.requester, cuda, driver, nvidia.FullDriverOn(s.Platform, cuda))
	older, level := s.Request, nvidia.ToolkitOfDriver(driver)
	older.Copies, older.Declared, older.Previous = nil, nil, nil // the lock's warnings may not depend on the machine
	older.Env.Libraries = append(
		filter(older.Env.Libraries, func(l manifest.Library) bool { return l.Name != manifest.Toolkit }),
		manifest.Library{Name: manifest.Toolkit, Ranges: []version.Range{version.Within(level)}})
	if other := newSolver(older, s.available).search(); other != nil {
		other.pick()
		if _, _, remains := other.tooNewCompiler(); !remains {
			text += ", or run " + commands{env: s.Env.Name}.setLibrary(manifest.Toolkit, level)
		}
	}
	return []string{text}
}

func (p *plan) slotWarnings(s *slot) []string {
	var all []string
	chosen := s.component.Title + " " + s.chosen.version.String()
	for _, r := range s.rules {
		if r.soft && !r.isFault && !r.admits(s.chosen) {
			all = append(all, fmt.Sprintf("%s may not suit: %s", chosen, r.explain().text))
		}
	}
	if s.chosen.unpinned && s.copy == nil {
		const format = "%s must come from its wheel, as every archive that gpuenv knows has a fault on the target: " +
			"run `pip install %s==%s`, or `gpuenv lock --upgrade %s` to look for a newer archive"
		all = append(all, fmt.Sprintf(format, chosen, s.component.Wheel(s.cuda), s.chosen.version, s.component.Name))
	}
	if owner := p.unversionedOwner(s.component.Name); owner != nil && owner != s {
		for _, d := range s.demands {
			if d.Unversioned && d.user == nil {
				all = append(all, fmt.Sprintf("%s opens %s by its unversioned name, which leads to %s; "+
					"give it an environment of its own", d.requester, s.component.Title, owner.chosen.version))
			}
		}
	}
	return all
}

// users names who needs the slot.
func (s *slot) users() string {
	var names []string
	for _, d := range s.demands {
		if d.by != "" && !slices.Contains(names, d.name()) {
			names = append(names, d.name())
		}
	}
	return joinNames(names)
}

func joinNames(names []string) string {
	if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return strings.Join(names, "")
}

func (d demand) name() string {
	if d.requester == "" {
		return d.by
	}
	return d.requester
}
