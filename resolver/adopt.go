package resolver

import (
	"cmp"
	"slices"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// Copy is a release of a component that the Python environment has. A redirect does not change it.
type Copy struct {
	Component string
	Version   version.Version
	CUDA      nvidia.Major // 0 if nothing tells
	Soname    string       // of its main library; "" if it has none
	InConda   bool         // it lies in a conda environment's own lib
}

// fills reports whether the loader would take this copy for the slot of that name, in that CUDA major.
func (c Copy) fills(component, slot string, cuda nvidia.Major) bool {
	if c.Component != component {
		return false
	}
	return cmp.Or(c.Soname, slotOf(nvidia.Named(component), cmp.Or(c.CUDA, cuda), c.Version)) == slot
}

// is reports whether the copy is a release that was built for a CUDA major.
func (c Copy) is(v version.Version, cuda nvidia.Major) bool {
	return c.Version.Twin(v) && cmp.Or(c.CUDA, cuda) == cuda
}

// copyFor finds the installed copy that would load for a slot. If there are two, it takes that of the slot's CUDA
// major.
func copyFor(copies []Copy, component, slot string, cuda nvidia.Major) (Copy, bool) {
	all := filter(copies, func(c Copy) bool { return c.fills(component, slot, cuda) })
	if len(all) == 0 {
		return Copy{}, false
	}
	return prefer(all, func(c Copy) bool { return c.CUDA == cuda })[0], true
}

// copyOf is copyFor for a locked component.
func copyOf(copies []Copy, c lockfile.Component) (Copy, bool) {
	return copyFor(copies, c.Name, slotOf(nvidia.Named(c.Name), c.CUDA, c.Version), c.CUDA)
}

// releaseInPlace serves a library that an adopted build declares and does not load by soname. It returns the installed
// release, else the one that the last lock adopted. That release may have another soname than the build's CUDA minor
// has, as NVTX has from 12.9 on.
func releaseInPlace(r Request, d demand) version.Version {
	meets := func(component string, cuda nvidia.Major, v version.Version) bool {
		return component == d.Component && cmp.Or(cuda, d.CUDA) == d.CUDA && d.Range.Contains(v)
	}
	switch {
	case !d.OnlyDeclared:
	case d.basis == frameworks.FromFiles:
		for _, c := range r.Copies {
			if meets(c.Component, c.CUDA, c.Version) {
				return c.Version
			}
		}
	case d.basis == frameworks.FromLock && r.Previous != nil:
		for _, c := range r.Previous.Components {
			if c.Adopted && slices.Contains(c.NeededBy, d.by) && meets(c.Name, c.CUDA, c.Version) {
				return c.Version
			}
		}
	}
	return version.Version{}
}

// Recall gives the builds that a stack adopted, for frameworks.Adopt. With them a machine that
// has nothing installed solves for the same builds, though the tables may not have them.
func Recall(stack *lockfile.Stack) []frameworks.Build {
	var all []frameworks.Build
	for _, f := range stack.Frameworks {
		if !f.Adopted {
			continue
		}
		if b, ok := frameworks.Recall(recordedBuild(f), askedOf(stack, f.Name), stack.Platform); ok {
			all = append(all, b)
		}
	}
	return all
}

// recordedBuild is a build with only what the lock says of it.
func recordedBuild(f lockfile.Framework) frameworks.Build {
	b := frameworks.Build{
		Package: f.Name, Version: f.Version, Variant: f.Variant, CUDA: f.BuiltWith, SM: f.SM, PTX: f.PTX,
	}
	for _, need := range f.Needs {
		b.Needs = append(b.Needs, frameworks.Need{
			Component: need.Component, CUDA: f.CUDA, Pin: need.Pin, Range: need.Range,
		})
	}
	return b
}

// suitsEnvironment is false if the plan takes another build of a framework than the installed one. The installer will
// then replace that build's libraries too, so the installed ones should not be adopted.
func (p *plan) suitsEnvironment() bool {
	return !slices.ContainsFunc(p.selected, func(o *option) bool {
		return o.build != nil && o.choice.use.Installed != nil && o.build.Basis != frameworks.FromFiles
	})
}

// findCopy sets the slot's copy: the installed release if it may be adopted, else the one that the last lock adopted.
func (p *plan) findCopy(s *slot) {
	s.copy, s.isInstalled = nil, false
	pinnedByAbsent := s.any(func(d demand) bool { return !d.Pin.IsZero() && d.isFromAbsentFramework() })
	mayAdopt := p.partial || p.suitsEnvironment() && !pinnedByAbsent
	if c, ok := copyFor(p.Copies, s.component.Name, s.name, s.cuda); ok && mayAdopt {
		s.copy, s.isInstalled = &c, true
	} else if i := slices.IndexFunc(p.kept(), func(old lockfile.Component) bool {
		return old.Adopted && s.held(old)
	}); i >= 0 {
		old := p.kept()[i]
		s.copy = &Copy{Component: old.Name, Version: old.Version, CUDA: old.CUDA}
	}
	isOfOlderMajor := s.copy != nil && s.copy.CUDA != 0 && s.copy.CUDA < s.cuda
	if isOfOlderMajor && s.wasOverwrittenBy(*s.copy) {
		s.cuda = s.copy.CUDA
	}
}

// held reports whether a locked component filled this slot.
func (s *slot) held(old lockfile.Component) bool {
	return old.Name == s.component.Name && slotOf(s.component, old.CUDA, old.Version) == s.name
}

// wasOverwrittenBy reports whether a copy for an older CUDA major can fill the slot. The wheels of cuDNN and NCCL for
// two majors unpack into one folder, so the one that was installed last is on disk. If that one meets every demand, the
// environment works with it.
func (s *slot) wasOverwrittenBy(c Copy) bool {
	return s.any(func(d demand) bool { return d.CUDA == c.CUDA }) && !s.any(func(d demand) bool {
		hasOwnWheel := d.basis != frameworks.FromTable && (d.Floating || !d.Pin.IsZero())
		isUnmet := !d.Range.Contains(c.Version) || c.Version.Less(d.Pin)
		needsNewerMajor := d.CUDA > c.CUDA && d.user == nil && !hasOwnWheel
		return isUnmet || needsNewerMajor
	})
}

// declaredRules keep a slot within the ranges that other installed packages declare. A range counts only if the
// installed release meets it.
func (p *plan) declaredRules(s *slot) []rule {
	if !s.isInstalled || p.partial {
		return nil
	}
	var rules []rule
	for _, declared := range declaredFor(p.Declared, *s.copy) {
		need := frameworks.Need{Range: declared.Range, Why: "it is installed, and its metadata declares that range"}
		rules = append(rules, rangeRule(s, demand{Need: need, requester: declared.By}))
	}
	return rules
}

func declaredFor(all []frameworks.Declared, c Copy) []frameworks.Declared {
	return filter(all, func(d frameworks.Declared) bool {
		mayBeSameMajor := d.CUDA == 0 || c.CUDA == 0 || d.CUDA == c.CUDA
		return d.Component == c.Component && mayBeSameMajor && d.Range.Contains(c.Version)
	})
}

// installedIn finds the slot's installed release among some candidates, or returns -1.
func (s *slot) installedIn(from []candidate) int {
	if !s.isInstalled {
		return -1
	}
	return slices.IndexFunc(from, func(c candidate) bool { return s.copy.is(c.version, c.cuda) })
}

// yieldsToInstalled reports whether the lock should take the installed release in the place of the locked one. If not,
// the lock stays, and a sync redirects the installed copy.
func (p *plan) yieldsToInstalled(s *slot, old lockfile.Component) bool {
	if !s.isInstalled || s.copy.is(old.Version, old.CUDA) {
		return false
	}
	isNamed := s.any(func(d demand) bool { return d.by == manifest.Name })
	hasNewBuild := slices.ContainsFunc(p.selected, func(o *option) bool {
		return o.build != nil && o.build.Basis == frameworks.FromFiles && !lists(p.Previous, *o.build)
	})
	return hasNewBuild && !isNamed || whyFollowInstalled(p.Request, p.Previous, old) != ""
}

// isProvisional reports whether the slot's release is only a guess at what an installer will bring.
func (p *plan) isProvisional(s *slot) bool {
	if s.isInstalled || !s.isLeftToFrameworks() {
		return false
	}
	for _, old := range p.kept() {
		if s.held(old) && old.Version.Compare(s.chosen.version) == 0 {
			return old.Provisional
		}
	}
	return true
}

// isLeftToFrameworks reports whether nobody pins the slot, and only frameworks that are not installed yet need it.
func (s *slot) isLeftToFrameworks() bool {
	return !s.isPinned() && !s.any(func(d demand) bool {
		if d.user != nil {
			return !d.user.isForAbsentFrameworks()
		}
		return !d.isFromAbsentFramework()
	})
}

// isForAbsentFrameworks reports whether a framework that is not installed needs the slot, itself or through a library.
func (s *slot) isForAbsentFrameworks() bool {
	return s.any(func(d demand) bool {
		if d.user != nil {
			return d.user.isForAbsentFrameworks()
		}
		return d.isFromAbsentFramework()
	})
}

// floats reports whether a wheel asks for the slot's library by a range, so that an installer takes the newest in it.
func (s *slot) floats() bool {
	return s.any(func(d demand) bool {
		if d.order.NotOlder { // NVIDIA's wheels ask for nvJitLink at any version
			return d.user.any(func(user demand) bool { return user.Floating || !user.Pin.IsZero() && !user.Bundled })
		}
		return d.Floating
	})
}

// adoptsAll reports whether the environment has a copy for each of the option's demands.
func (s *solver) adoptsAll(o *option) bool {
	return (o.build == nil || o.followsMajor) && !slices.ContainsFunc(o.demands, func(d demand) bool {
		c, ok := copyFor(s.Copies, d.Component, d.slot, d.CUDA)
		return !ok || cmp.Or(c.CUDA, d.CUDA) != d.CUDA || !d.Range.Contains(c.Version)
	})
}

// moveCompilersTogether takes the installed run-time compilers along where one of them must leave its CUDA minor.
// One left behind would write PTX that the others reject, or reject theirs.
func (p *plan) moveCompilersTogether() {
	compilers := filter(p.slots, func(s *slot) bool {
		return s.isInstalled && (s.component.WritesPTX() || s.component.IsLinker())
	})
	for _, moved := range compilers {
		minor := moved.chosen.version.Prefix(2)
		if moved.copy.Version.HasPrefix(minor) {
			continue
		}
		for _, s := range compilers {
			pin, _ := s.topPin()
			if s.cuda != moved.cuda || s.installedIn([]candidate{s.chosen}) < 0 || pin.Pin.Twin(s.chosen.version) {
				continue
			}
			along := filter(s.fitting(), func(c candidate) bool { return c.version.HasPrefix(minor) })
			if len(along) > 0 && !s.chosen.version.HasPrefix(minor) {
				s.chosen = along[len(along)-1]
			}
		}
	}
}

// skipsOptional reports whether a demand is for an optional library that an installed build runs without today.
// Adopting an environment downloads nothing, so that library is locked only if it was before.
func (p *plan) skipsOptional(o *option, d demand) bool {
	hasCopy := func(d demand) bool {
		_, ok := copyFor(p.Copies, d.Component, d.slot, d.CUDA)
		return ok
	}
	wasLocked := p.Previous != nil && holds(p.Previous, d.Component, func(c lockfile.Component) bool {
		return c.CUDA == d.CUDA && !c.Provisional
	})
	isOptionalForAdopted := d.Optional && d.basis != frameworks.FromTable
	if !isOptionalForAdopted || hasCopy(d) || wasLocked {
		return false
	}
	lacks := func(other demand) bool { return !other.Optional && !other.Compile && !hasCopy(other) }
	return d.basis == frameworks.FromLock ||
		slices.ContainsFunc(o.demands, hasCopy) && !slices.ContainsFunc(o.demands, lacks)
}

// isLeftToInstaller reports whether the slot can stay out of the lock. That is so if a framework's installer brings the
// library in a range of which the catalog has nothing, and nobody else needs it.
func (s *slot) isLeftToInstaller() bool {
	isBeyondArchives := func(d demand) bool {
		return d.Floating && !slices.ContainsFunc(s.offered, func(c candidate) bool {
			return d.Range.Contains(c.version)
		})
	}
	return s.any(isBeyondArchives) && !s.any(func(d demand) bool {
		bringsWheel := s.any(func(same demand) bool { return same.by == d.by && same.Floating })
		return d.by != "" && !d.order.NotOlder && !bringsWheel
	})
}

// leftBeside lists other installed releases of the slot's soname that may stay as they are. One kind is another CUDA
// major's, which that major's framework uses. The other is conda's copy beside a wheel. None stays if [libraries] names
// the library.
func (p *plan) leftBeside(s *slot) []version.Version {
	isNamed := s.any(func(d demand) bool { return d.by == manifest.Name })
	if s.copy == nil || !s.copy.is(s.chosen.version, s.cuda) || isNamed {
		return nil
	}
	for _, old := range p.kept() {
		if !s.held(old) || !s.copy.is(old.Version, old.CUDA) {
			continue
		}
		// With nothing installed, only the last lock can tell. A lock of release 0.1.0 has redirected any other copy.
		if !s.isInstalled || ListsNoNeeds(p.Previous) {
			return old.Left
		}
	}
	hasCondaBuild := slices.ContainsFunc(p.selected, func(o *option) bool {
		return o.build != nil && o.build.IsFromConda()
	})
	var left []version.Version
	for _, c := range p.Copies {
		ofItsMajor := filter(s.demands, func(d demand) bool { return d.CUDA == c.CUDA })
		isAnotherMajors := c.CUDA != s.cuda && len(ofItsMajor) > 0 &&
			!slices.ContainsFunc(ofItsMajor, func(d demand) bool { return !d.Range.Contains(c.Version) })
		isCondas := c.InConda && !s.copy.InConda && !hasCondaBuild
		isOtherRelease := c.fills(s.component.Name, s.name, s.cuda) && !c.Version.Twin(s.chosen.version)
		if isOtherRelease && (isAnotherMajors || isCondas) {
			left = append(left, c.Version)
		}
	}
	return left
}
