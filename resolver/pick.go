package resolver

import (
	"cmp"
	"fmt"
	"slices"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// pick gives every slot its best release. A slot such as nvJitLink's, which must suit the releases of its users, is
// picked after those.
func (p *plan) pick() {
	baseReleases := map[nvidia.Major]version.Version{}
	for _, s := range p.slots {
		if _, known := baseReleases[s.cuda]; !known {
			baseReleases[s.cuda] = p.baseRelease(s.cuda)
		}
	}
	isPartner := func(s *slot) bool {
		return s.any(func(d demand) bool { return d.order.NotOlder || d.order.SameMinor })
	}
	for _, s := range p.slots {
		if !isPartner(s) {
			s.chosen = p.best(s, s.admitted, baseReleases[s.cuda])
		}
	}
	for _, s := range filter(p.slots, isPartner) {
		fitting := s.fitting()
		if len(fitting) == 0 {
			// Its user is a wheel that is newer than every archive, and an older partner would break it.
			p.omit(s)
			continue
		}
		s.chosen = p.best(s, fitting, baseReleases[s.cuda])
	}
	p.moveCompilersTogether()
	p.dropOtherReleases()
}

// fitting lists the admitted releases that suit what was chosen for the slot's users.
func (s *slot) fitting() []candidate {
	return filter(s.admitted, func(c candidate) bool {
		return !s.any(func(d demand) bool { return d.user != nil && !d.inOrder(d.user.chosen, c) })
	})
}

func (p *plan) best(s *slot, from []candidate, baseRelease version.Version) candidate {
	if c, ok := p.fixedRelease(s, from); ok {
		return c
	}
	best := p.preferred(s, from, baseRelease)
	// An upgrade never goes below what is installed.
	if i := s.installedIn(from); i >= 0 && !p.followsRuntime(s) && best.version.Less(from[i].version) {
		return from[i]
	}
	return best
}

func (p *plan) preferred(s *slot, from []candidate, baseRelease version.Version) candidate {
	from = prefer(from, func(c candidate) bool { return !c.mustBeInstalled || c.unpinned && s.copy == nil })
	for _, r := range s.rules {
		from = prefer(from, r.admits)
	}
	pin, pinned := s.topPin()
	if i := slices.IndexFunc(from, p.isPicked(s)); i >= 0 && !pinned && !p.wholeToolchain(s) {
		return from[i]
	}
	from = p.preferSource(s, from, baseRelease)
	switch {
	case pinned && !p.wholeToolchain(s):
		from = nearestMinor(from, pin.Pin, func(c candidate) version.Version { return c.version })
	case s.floats() && !s.isInstalled && !p.wholeToolchain(s):
	case s.component.InToolkit() && !baseRelease.IsZero() && !from[0].mustBeInstalled:
		from = prefer(from, func(c candidate) bool { return slices.Contains(c.toolkits, baseRelease) })
		from = nearestMinor(from, baseRelease, func(c candidate) version.Version {
			return c.toolkits[len(c.toolkits)-1]
		})
		// A patch between toolkits is taken only where it is asked for.
		from = prefer(from, func(c candidate) bool { return c.toolkits[0].Len() > 2 })
	case !s.builtAgainst().IsZero():
		from = nearestMinor(from, s.builtAgainst(), func(c candidate) version.Version { return c.version })
	}
	return from[len(from)-1]
}

// isPicked tells the release that the installer would bring for a slot.
func (p *plan) isPicked(s *slot) func(candidate) bool {
	return func(c candidate) bool {
		return slices.ContainsFunc(p.Found.PickedWheels, func(pick frameworks.Pin) bool {
			return pick.Component == s.component.Name && cmp.Or(pick.CUDA, c.cuda) == c.cuda &&
				pick.Version.Twin(c.version)
		})
	}
}

// fixedRelease returns a release that is decided without any preference. That is the one that is locked already, else
// the project's own pin, else the installed one, else the highest pin. A framework's new pin beats the lock, so that
// the stack follows a framework down as well as up.
func (p *plan) fixedRelease(s *slot, from []candidate) (candidate, bool) {
	pin, pinned := s.topPin()
	atPin := slices.IndexFunc(from, func(c candidate) bool { return pinned && c.version.Twin(pin.Pin) })
	atCopy := s.installedIn(from)
	if p.followsRuntime(s) {
		atPin, atCopy = -1, -1
	}
	for _, old := range p.kept() {
		atOld := slices.IndexFunc(from, func(c candidate) bool {
			return old.Name == s.component.Name && old.CUDA == s.cuda && old.Version.Compare(c.version) == 0
		})
		suitsPin := atPin < 0 || atPin == atOld || slices.Contains(old.Overrides, pin.describePin())
		if atOld < 0 || !suitsPin {
			continue
		}
		if atCopy < 0 || !p.yieldsToInstalled(s, old) {
			return from[atOld], true
		}
	}
	pinnedByProject := atPin >= 0 && s.any(func(d demand) bool { return d.projectPin && d.Pin.Twin(pin.Pin) })
	switch {
	case atCopy >= 0 && !pinnedByProject && !p.Upgrade.covers(s.component.Name):
		return from[atCopy], true
	case atPin >= 0:
		return from[atPin], true
	}
	return candidate{}, false
}

// followsRuntime reports whether the slot is a part of a whole nvcc, which must suit
// the runtime whatever is pinned or installed.
func (p *plan) followsRuntime(s *slot) bool {
	return p.wholeToolchain(s) && s.component.Name != "cudart"
}

// topPin returns the demand with the highest pin.
// Of equal ones it is a framework's, which explains more than a lock file's.
func (s *slot) topPin() (top demand, ok bool) {
	for _, d := range s.demands {
		isHigher := !ok || !isAtLeast(top.Pin, d.Pin)
		if !d.Pin.IsZero() && isHigher {
			top, ok = d, true
		}
	}
	return top, ok
}

func (d demand) describePin() string {
	if d.requester == "" {
		return fmt.Sprintf("%s pins %s", d.at.File, d.Pin)
	}
	return fmt.Sprintf("%s pins %s", d.requester, d.Pin)
}

// builtAgainst is the newest minor that a framework names as its floor.
// It is the release that the framework was tested with.
func (s *slot) builtAgainst() version.Version {
	var newest version.Version
	for _, d := range s.demands {
		if floor := d.Range.Floor(); d.requester != "" && floor.Len() > 1 && newest.Less(floor) {
			newest = floor
		}
	}
	return newest
}

// nearestMinor keeps the items of the lowest minor that is not below wanted's. Items are sorted, oldest first.
func nearestMinor[T any](items []T, wanted version.Version, versionOf func(T) version.Version) []T {
	for _, item := range items {
		if minor := versionOf(item).Prefix(2); !minor.Less(wanted.Prefix(2)) {
			return filter(items, func(other T) bool { return versionOf(other).HasPrefix(minor) })
		}
	}
	return items
}

// baseRelease is the toolkit release from which the unpinned components of a CUDA major come. Each step below narrows
// the releases, unless it would leave none.
func (p *plan) baseRelease(cuda nvidia.Major) version.Version {
	slots := filter(p.slots, func(s *slot) bool {
		return s.cuda == cuda && s.component.InToolkit() && !s.onlyFillsToolkit()
	})
	slices.SortStableFunc(slots, func(a, b *slot) int {
		return trueFirst(a.component.Name == "cudart", b.component.Name == "cudart")
	})
	releases := p.releasesOf(cuda, slots)
	if len(releases) == 0 {
		return version.Version{}
	}
	holding := func(from ...candidate) func(version.Version) bool {
		return func(release version.Version) bool {
			return slices.ContainsFunc(from, func(c candidate) bool { return slices.Contains(c.toolkits, release) })
		}
	}
	for _, o := range p.selected {
		if o.choice.isToolkit() && o.cuda == cuda {
			releases = prefer(releases, p.toolkitWanted(o).Contains)
		}
	}
	// A runtime that is pinned or locked decides; else what all components can share; then the others' pins.
	if runtime, ok := p.fixedRelease(slots[0], slots[0].admitted); ok && slots[0].component.Name == "cudart" {
		releases = prefer(releases, holding(runtime))
	}
	releases = prefer(releases, func(release version.Version) bool {
		return !p.available.isOnlyInConda(release) || !p.isTooEarly(release)
	})
	for _, s := range slots {
		releases = prefer(releases, holding(s.admitted...))
	}
	for _, s := range slots {
		if c, ok := p.fixedRelease(s, s.admitted); ok {
			releases = prefer(releases, holding(c))
		}
	}
	releases = prefer(releases, func(release version.Version) bool { return !p.available.isOnlyInConda(release) })
	for _, gpu := range p.Env.Target.GPUs {
		first, _ := gpu.SM.Toolkits()
		releases = prefer(releases, func(release version.Version) bool { return !release.Less(first) })
	}
	if built := p.builtWith(cuda); !built.IsZero() {
		releases = nearestMinor(releases, built, func(release version.Version) version.Version { return release })
	}
	releases = prefer(releases, p.compilesPTXOf)
	return releases[len(releases)-1]
}

// releasesOf lists the toolkit releases that hold any archive of the slots, oldest first.
func (p *plan) releasesOf(cuda nvidia.Major, slots []*slot) []version.Version {
	var releases []version.Version
	for _, s := range slots {
		for _, c := range p.available.releases(s.component, cuda) {
			releases = append(releases, filter(c.toolkits, func(release version.Version) bool {
				return release.Len() > 2
			})...)
		}
	}
	slices.SortFunc(releases, version.Version.Compare)
	return slices.Compact(releases)
}

// builtWith is the newest CUDA minor that a framework of this major was built on, or the zero version.
func (p *plan) builtWith(cuda nvidia.Major) version.Version {
	var newest version.Version
	for _, o := range p.selected {
		if o.cuda == cuda && o.release().Len() > 1 && newest.Less(o.release()) {
			newest = o.release()
		}
	}
	return newest
}

// compilesPTXOf reports whether the target's driver supports a toolkit release in full. No driver stands for any.
func (r Request) compilesPTXOf(release version.Version) bool {
	return !isBelow(r.Env.Target.Driver, nvidia.FullDriverOn(r.Platform, release))
}

// isBelow reports whether a target's driver is older than a minimum, on as many parts as the target gives. It is false
// for a target that names no driver.
func isBelow(driver, minimum version.Version) bool {
	return !driver.IsZero() && driver.Less(minimum.Prefix(driver.Len()))
}

func (s *slot) isPinned() bool {
	_, pinned := s.topPin()
	return pinned
}
