package resolver

import (
	"fmt"
	"slices"
	"strings"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/version"
)

// Warnings go into the lock, so none of them names a line.
func (p *plan) warnings(stack lockfile.Stack) []string {
	all := slices.Concat(p.Found.Warnings, p.driverWarnings(stack), p.compilerWarnings(stack), p.faultWarnings())
	for _, o := range p.made {
		all = append(all, p.optionWarnings(o)...)
	}
	for _, s := range p.slots {
		all = append(all, p.slotWarnings(s)...)
	}
	for _, s := range p.omitted {
		all = append(all, fmt.Sprintf("%s is not locked, as no usable archive suits %s; it must come from the %s wheel",
			s.component.Title, s.users(), s.component.Wheel(s.cuda)))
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

func (p *plan) compilerWarnings(stack lockfile.Stack) []string {
	nvcc, ok := stack.Compiler()
	built := filter(p.made, func(o *option) bool { return o.build != nil && o.leads() })
	if !ok || len(built) == 0 || slices.ContainsFunc(built, func(o *option) bool { return o.cuda == nvcc.CUDA }) {
		return nil
	}
	return []string{fmt.Sprintf("%s cannot build extensions for %s, which is built for CUDA %s", nvcc, built[0].build, built[0].cuda)}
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
			all = append(all, "known fault: "+fault.Summary+" ("+fault.Source+")")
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
	return strings.Join(names, " and ")
}

func (d demand) name() string {
	if d.who == "" {
		return d.by
	}
	return d.who
}

// sharedSonames lists the slots that serve two CUDA majors with one build.
func (p *plan) sharedSonames() []*slot {
	return filter(p.slots, func(s *slot) bool { return s.any(func(d demand) bool { return d.CUDA != s.cuda }) })
}

// twins lists the slots of libraries, such as cuDNN, that are locked in two majors of their own.
func (p *plan) twins() []*slot {
	return filter(p.slots, func(s *slot) bool {
		return !s.component.InToolkit() && len(p.slotsOf(s.component.Name)) > 1 && s.any(func(d demand) bool { return d.who != "" })
	})
}

// adviceOnMajors explains what is locked twice or shared, and names the smallest change of a framework that would end it.
func (s *solver) adviceOnMajors(p *plan) []string {
	var advice []string
	if shared := p.sharedSonames(); len(shared) > 0 {
		var sonames []string
		for _, slot := range shared {
			sonames = append(sonames, slot.name)
		}
		older := filter(shared[0].demands, func(d demand) bool { return d.CUDA != shared[0].cuda })[0]
		advice = append(advice, fmt.Sprintf("CUDA %s and %s share %s, so %s gets the CUDA %s build%s",
			older.CUDA, shared[0].cuda, strings.Join(sonames, ", "), older.name(), shared[0].cuda, s.wayOut(p, (*plan).sharedSonames)))
	}
	if twins := p.twins(); len(twins) > 0 {
		var each []string
		for _, slot := range twins {
			each = append(each, fmt.Sprintf("%s %d for %s", slot.component.Title, slot.chosen.version.Major(), slot.users()))
		}
		advice = append(advice, "two majors are locked side by side: "+strings.Join(each, ", and ")+s.wayOut(p, (*plan).twins))
	}
	return advice
}

// wayOut looks for one other build with which the trouble is gone. It starts with the framework of the oldest major.
func (s *solver) wayOut(p *plan, trouble func(*plan) []*slot) string {
	var suspects []demand
	for _, slot := range trouble(p) {
		suspects = append(suspects, slot.demands...)
	}
	slices.SortStableFunc(suspects, func(a, b demand) int { return int(a.CUDA - b.CUDA) })
	var tried []*option
	for _, d := range suspects {
		for _, o := range p.made {
			if o.build == nil || o.build.Package != d.by || slices.Contains(tried, o) {
				continue
			}
			tried = append(tried, o)
			if build, ok := s.otherBuild(*o.build, func(other *plan) bool { return len(trouble(other)) == 0 }); ok {
				return fmt.Sprintf("; %s would avoid that", build)
			}
		}
	}
	return ""
}

// otherBuild finds the nearest build to put in the place of one, with which the whole request solves and is good.
func (s *solver) otherBuild(old frameworks.Build, good func(*plan) bool) (frameworks.Build, bool) {
	for _, build := range frameworks.Alternatives(old) {
		r := s.Request
		r.Found.Uses = slices.Clone(r.Found.Uses)
		for i, use := range r.Found.Uses {
			if use.Package == old.Package {
				r.Found.Uses[i] = frameworks.Use{Package: build.Package, At: use.At, Builds: []frameworks.Build{build}}
			}
		}
		p := newSolver(r, s.shelf).search()
		if p != nil && good(p) && !slices.ContainsFunc(p.made, func(o *option) bool {
			return o.build != nil && o.build.Package == build.Package && len(p.doubts(o)) > 0
		}) {
			return build, true
		}
	}
	return frameworks.Build{}, false
}
