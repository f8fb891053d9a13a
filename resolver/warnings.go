package resolver

import (
	"fmt"
	"slices"
	"strings"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// Warnings go into the lock, so none of them names a line.
func (p *plan) warnings(stack lockfile.Stack) []string {
	all := slices.Concat(p.Found.Warnings, p.driverWarnings(stack), p.majorWarnings(stack), p.faultWarnings(), p.earlyWarnings())
	for _, o := range p.made {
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
		all = append(all, fmt.Sprintf("%s is not locked, as no usable archive suits %s; it must come from %s", s.component.Title, s.users(), source))
	}
	for _, a := range p.archives() {
		if len(p.slotsOf(a.Name)) > 0 {
			all = append(all, fmt.Sprintf("%s is both an [[archive]] and a locked library; where their files have one name, only one can load", a.Name))
		}
	}
	return all
}

func (p *plan) driverWarnings(stack lockfile.Stack) []string {
	switch driver := p.Env.Target.Driver; {
	case isBelow(driver, stack.MinDriver):
		return []string{fmt.Sprintf("driver %s is older than %s, the oldest that this stack is documented to run on; update the driver", driver, stack.MinDriver)}
	case isBelow(driver, stack.FullDriver):
		newest := slices.MaxFunc(p.releases(), version.Version.Compare).Prefix(2)
		return []string{fmt.Sprintf("driver %s runs CUDA %s only through minor-version compatibility: machine code works, but PTX from this toolkit cannot be compiled (error 222) before driver %s",
			driver, newest, stack.FullDriver)}
	}
	return nil
}

// majorWarnings tells of a compiler or a toolkit of a major that no framework uses.
func (p *plan) majorWarnings(stack lockfile.Stack) []string {
	built := filter(p.made, func(o *option) bool { return o.build != nil && o.leads() })
	isUnused := func(cuda nvidia.Major) bool {
		return len(built) > 0 && !slices.ContainsFunc(p.made, func(o *option) bool { return o.build != nil && o.cuda == cuda })
	}
	if nvcc, ok := stack.Compiler(); ok && isUnused(nvcc.CUDA) {
		return []string{fmt.Sprintf("%s cannot build extensions for %s, which is built for CUDA %s", nvcc, built[0].build, built[0].cuda)}
	}
	for _, o := range p.made {
		if o.choice.isToolkit() && len(o.choice.library.Ranges) == 1 && isUnused(o.cuda) {
			return []string{fmt.Sprintf("%s does not apply to %s, which is built for CUDA %s; both majors are locked", o.choice, built[0].build, built[0].cuda)}
		}
	}
	return nil
}

func (p *plan) faultWarnings() []string {
	var around frameworks.Around
	for _, s := range p.slots {
		around.Stack = append(around.Stack, s.release(s.chosen))
	}
	for _, o := range p.made {
		if o.build != nil {
			around.Builds = append(around.Builds, *o.build)
		}
	}
	for _, gpu := range p.Env.Target.GPUs {
		around.GPUs = append(around.GPUs, gpu.SM)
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
	for _, m := range p.doubts(o) {
		all = append(all, fmt.Sprintf("unverified: %s: %s", m.verdict, m.reason))
	}
	for _, gpu := range p.Env.Target.GPUs {
		if codeFor(*o.build, gpu.SM) == onlyPTX {
			all = append(all, fmt.Sprintf("%s reaches %s only through PTX, which the driver compiles at first use, taking minutes; its libraries are of CUDA %s or later",
				o.build, describeGPU(gpu), firstLibraries(gpu.SM)))
		}
	}
	return all
}

func (p *plan) slotWarnings(s *slot) []string {
	var all []string
	chosen := s.component.Title + " " + s.chosen.version.String()
	for _, r := range s.rules {
		if r.soft && !r.isFault && !r.admits(s.chosen) {
			all = append(all, fmt.Sprintf("%s may not suit: %s", chosen, r.says().text))
		}
	}
	if s.chosen.unpinned && s.copy == nil {
		const format = "%s must come from its wheel, as every archive that gpuenv knows has a fault on the target: run `pip install %s==%s`, or `gpuenv lock --upgrade %s` to look for a newer archive"
		all = append(all, fmt.Sprintf(format, chosen, s.component.Wheel(s.cuda), s.chosen.version, s.component.Name))
	}
	if owner := p.unversionedOwner(s.component.Name); owner != nil && owner != s {
		for _, d := range s.demands {
			if d.Unversioned && d.user == nil {
				all = append(all, fmt.Sprintf("%s opens %s by its unversioned name, which leads to %s; give it an environment of its own", d.who, s.component.Title, owner.chosen.version))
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
	if d.who == "" {
		return d.by
	}
	return d.who
}
