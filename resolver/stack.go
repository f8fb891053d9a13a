package resolver

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// stack picks the releases and writes the result down.
func (p *plan) stack() lockfile.Stack {
	p.pick()
	stack := lockfile.Stack{
		Env: p.Env.Name, Platform: p.Platform, Demands: p.demands(), Frameworks: p.frameworks(), Answer: p.Answer,
	}
	for _, s := range p.slots {
		stack.Components = append(stack.Components, p.component(s))
	}
	for _, a := range p.archives() {
		stack.Components = append(stack.Components, lockfile.Component{
			Name: a.Name, Version: a.Version, Provider: lockfile.FromArchive,
			URL: a.URL, Static: a.Static, NeededBy: []string{manifest.Name},
			Archive: artifact.Archive{
				Path:   "archives/" + a.Digest.String() + "/" + manifest.ArchiveFile(a.URL),
				Digest: a.Digest, Size: a.Size,
			},
		})
	}
	slices.SortFunc(stack.Components, func(a, b lockfile.Component) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), a.Version.Compare(b.Version), cmp.Compare(a.CUDA, b.CUDA))
	})
	stack.MinDriver, stack.FullDriver = p.drivers()
	if fitting := filter(nvidia.Architectures(), p.runsOn); len(fitting) > 0 && !stack.MinDriver.IsZero() {
		stack.MinSM = fitting[0]
		if last := fitting[len(fitting)-1]; last != slices.Max(nvidia.Architectures()) {
			stack.MaxSM = last
		}
	}
	stack.Warnings = p.warnings(stack)
	return stack
}

func (r Request) archives() []manifest.Archive {
	return filter(r.Env.Archives, func(a manifest.Archive) bool { return a.Platform == "" || a.Platform == r.Platform })
}

func (p *plan) frameworks() []lockfile.Framework {
	var all []lockfile.Framework
	for _, o := range p.selected {
		b := o.build
		if b == nil {
			continue
		}
		f := lockfile.Framework{
			Name: b.Package, Version: b.Version, Variant: b.Variant,
			CUDA: o.cuda, Chosen: o.choice.use.Open, Needs: p.needsOf(o),
		}
		if f.Chosen {
			f.Install = b.Install()
		}
		// The lock does not tell which extras or packager it came with.
		if f.Chosen && b.Basis == frameworks.FromLock && p.Previous != nil {
			if old, ok := frameworkOf(p.Previous, f.Name); ok && old.Chosen {
				f.Install = old.Install
			}
		}
		if f.Adopted = b.Basis != frameworks.FromTable; f.Adopted && !b.Unverified {
			f.BuiltWith = b.CUDA
		}
		if f.Adopted && !b.UnverifiedGPU {
			f.SM, f.PTX = b.SM, b.PTX
		}
		all = append(all, f)
	}
	slices.SortFunc(all, func(a, b lockfile.Framework) int { return strings.Compare(a.Name, b.Name) })
	return all
}

// needsOf lists what a build is sure to need of the locked components, so that the
// lock can be checked without the tables.
func (p *plan) needsOf(o *option) []lockfile.Need {
	var all []lockfile.Need
	for _, d := range o.demands {
		isLocked := slices.ContainsFunc(p.slots, func(s *slot) bool { return s.name == d.slot })
		if !d.isBuildsOwn() || !isLocked {
			continue
		}
		i := slices.IndexFunc(all, func(n lockfile.Need) bool { return n.Component == d.Component })
		if i < 0 {
			i, all = len(all), append(all, lockfile.Need{Component: d.Component})
		}
		if !d.softPin && !d.Pin.IsZero() {
			all[i].Pin, all[i].Range = d.Pin, version.Range{}
		} else if !d.Unverified && all[i].Pin.IsZero() {
			all[i].Range = all[i].Range.And(d.Range)
		}
	}
	slices.SortFunc(all, func(a, b lockfile.Need) int { return strings.Compare(a.Component, b.Component) })
	return all
}

func (p *plan) component(s *slot) lockfile.Component {
	c := lockfile.Component{
		Name: s.component.Name, Version: s.chosen.version, CUDA: s.cuda,
		Provider: s.chosen.provider(), Archive: s.chosen.archive,
		Static: s.any(func(d demand) bool { return d.static }), JITOnly: s.component.Name == "nvcc" && !s.isCompiler(),
		Unversioned: p.unversionedOwner(s.component.Name) == s, Provisional: p.isProvisional(s),
		Adopted: s.copy != nil && s.copy.is(s.chosen.version, s.cuda), Left: p.leftBeside(s),
	}
	if !p.needsArchive(s) {
		c.Packages = s.chosen.packages
	}
	if len(s.chosen.toolkits) > 0 && !s.chosen.mustBeInstalled {
		c.Toolkit = s.chosen.toolkits[0]
	}
	var overridden []version.Version
	for _, d := range s.demands {
		if d.by != "" {
			c.NeededBy = append(c.NeededBy, d.by)
		}
		// A lock file's pin that repeats a framework's says nothing new.
		repeated := d.projectPin && slices.ContainsFunc(overridden, d.Pin.Twin)
		if !d.Pin.IsZero() && !d.Pin.Twin(c.Version) && !repeated {
			overridden, c.Overrides = append(overridden, d.Pin), append(c.Overrides, d.describePin())
		}
	}
	slices.Sort(c.NeededBy)
	slices.Sort(c.Overrides)
	c.NeededBy, c.Overrides = slices.Compact(c.NeededBy), slices.Compact(c.Overrides)
	return c
}

func (p *plan) slotsOf(name string) []*slot {
	return filter(p.slots, func(s *slot) bool { return s.component.Name == name })
}

// unversionedOwner says which of a component's slots gets the name without a version, such as libcudnn.so. It is nil if
// that does not matter. A framework that can open no other name comes before a library that cannot.
func (p *plan) unversionedOwner(name string) *slot {
	slots := p.slotsOf(name)
	asking := filter(slots, func(s *slot) bool { return s.any(func(d demand) bool { return d.Unversioned }) })
	if len(slots) < 2 || len(asking) == 0 {
		return nil
	}
	asking = prefer(asking, func(s *slot) bool {
		return s.any(func(d demand) bool { return d.Unversioned && d.user == nil })
	})
	return asking[len(asking)-1]
}

// releases lists the CUDA version of everything in the plan.
func (p *plan) releases() []version.Version {
	var all []version.Version
	for _, o := range p.selected {
		if o.cuda != 0 {
			all = append(all, o.release())
		}
	}
	for _, s := range p.slots {
		all = append(all, version.New(int(s.cuda)))
		// nvJitLink gives the driver machine code, and headers give it nothing.
		reachesDriver := !s.component.IsLinker() && (s.component.HasLibraries() || s.component.WritesPTX())
		if len(s.chosen.toolkits) > 0 && reachesDriver {
			all = append(all, s.chosen.toolkits[0])
		}
	}
	return all
}

func (p *plan) drivers() (floor, full version.Version) {
	if len(p.releases()) == 0 {
		return floor, full
	}
	newest := slices.MaxFunc(p.releases(), version.Version.Compare)
	floor = nvidia.DriverFloor(newest)
	return floor, slices.MaxFunc([]version.Version{floor, nvidia.FullDriverOn(p.Platform, newest)},
		version.Version.Compare)
}

// runsOn reports whether no verified fact keeps the stack off a GPU.
func (p *plan) runsOn(sm nvidia.SM) bool {
	unfitOption := func(o *option) bool {
		isVerified := func(m mismatch) bool { return m.verified }
		lacksCode := o.build != nil && slices.ContainsFunc(buildMismatches(*o.build, manifest.GPU{SM: sm}), isVerified)
		return lacksCode || o.toolkitMismatch(sm) != ""
	}
	unfitSlot := func(s *slot) bool {
		return !s.chosen.inToolkit(version.AtLeast(sm.FirstToolkitThatRuns())) ||
			slices.ContainsFunc(s.component.Limits(s.chosen.version), func(l nvidia.Limit) bool {
				return l.Verified && !l.AllowsGPU(sm)
			})
	}
	return !slices.ContainsFunc(p.selected, unfitOption) && !slices.ContainsFunc(p.slots, unfitSlot)
}

// demands writes down all that the stack depends on, without positions, so that an unrelated edit changes nothing.
func (r Request) demands() []string {
	var all []string
	add := func(format string, args ...any) { all = append(all, strings.TrimSpace(fmt.Sprintf(format, args...))) }
	for _, library := range r.Env.Libraries {
		for _, wanted := range library.Ranges {
			text := "library " + library.Name + " " + wanted.String()
			if library.CUDA != 0 {
				text += " for CUDA " + library.CUDA.String()
			}
			if library.Static {
				text += " static"
			}
			add("%s", text)
		}
	}
	for _, use := range r.Found.Uses {
		add("%s%s", frameworkDemand(use.Package), use.Asked)
	}
	for _, pin := range r.Found.Pins {
		add("%s", pinDemandText(pin))
	}
	for _, a := range r.archives() {
		add("archive %s %s %s %s size=%d static=%t", a.Name, a.Version, a.URL, a.Digest, int64(a.Size), a.Static)
	}
	if driver := r.Env.Target.Driver; !driver.IsZero() {
		add("driver %s", driver)
	}
	if r.GCC != nil {
		add("gcc %s", r.wantedGCC())
	}
	if r.Env.Target.Compat {
		add("compat")
	}
	for _, gpu := range r.Env.Target.GPUs {
		add("gpu %s", gpu.SM)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// frameworkDemand is how the lock's demand on a framework starts.
func frameworkDemand(name string) string { return "framework " + name + " " }

// askedOf lists what a stack's demands ask of a framework.
func askedOf(stack *lockfile.Stack, name string) []string {
	var all []string
	for _, demand := range stack.Demands {
		if asked, ok := strings.CutPrefix(demand, frameworkDemand(name)); ok {
			all = append(all, asked)
		}
	}
	return all
}

func pinDemandText(pin frameworks.Pin) string {
	if pin.Direct {
		return "wheel " + describePin(pin)
	}
	return "pin " + describePin(pin)
}
