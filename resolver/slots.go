package resolver

import (
	"cmp"
	"maps"
	"slices"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// plan is what follows from a set of options: the slots, and the releases that each may take.
type plan struct {
	*solver
	selected []*option
	partial  bool // choices are still open
	slots    []*slot
	omitted  []*slot // left to the wheels, as no archive can fill them
}

// slot is one soname, which one release must provide for everybody.
type slot struct {
	name      string
	component nvidia.Component
	cuda      nvidia.Major // the newest of its demands'
	demands   []demand

	copy        *Copy // the release that is installed, or that the last lock adopted
	isInstalled bool  // it is the former

	offered  []candidate
	rules    []rule
	admitted []candidate // those offered that meet every hard rule, oldest first
	chosen   candidate
}

func (s *slot) any(test func(demand) bool) bool { return slices.ContainsFunc(s.demands, test) }

// isCompiler reports whether the slot is an nvcc that is wanted whole.
func (s *slot) isCompiler() bool {
	return s.component.Name == "nvcc" && s.any(func(d demand) bool { return !d.JITOnly })
}

// isDownloaded reports whether the slot has a release that gpuenv can download. It is false if an installer must bring
// the pinned wheel.
func (s *slot) isDownloaded() bool {
	pin, _ := s.topPin()
	return len(s.admitted) > 0 && !slices.ContainsFunc(s.admitted, func(c candidate) bool {
		return c.mustBeInstalled && c.version == pin.Pin
	})
}

func (p *plan) fillSlots() *deadEnd {
	p.gatherSlots()
	for _, s := range p.slots {
		p.attachProjectPins(s)
		s.offered = p.offers(s)
		s.rules = p.rulesFor(s)
		s.admitted = admit(s.offered, s.rules)
	}
	for _, s := range p.slots {
		for _, d := range s.demands {
			if r, coupled := couplingRule(s, d); coupled && len(s.admitted) > 0 {
				d.user.rules = append(d.user.rules, r)
				d.user.admitted = filter(d.user.admitted, r.admits)
			}
		}
	}
	for _, s := range slices.Clone(p.slots) {
		switch {
		case len(s.admitted) > 0:
		case !s.any(func(d demand) bool { return !d.Optional && d.by != "" }):
			p.slots = filter(p.slots, func(other *slot) bool { return other != s })
		case s.component.WheelFirst && !s.isPinned() && !s.isNamedLibrary():
			p.omit(s)
		case !s.any(func(d demand) bool { return d.by != "" && (d.user == nil || d.user.isDownloaded()) }):
			p.omit(s) // only wheels need it, and pip installs what they need
		case !p.MayAskIndex && s.isLeftToInstaller():
			p.omit(s)
		default:
			return p.slotDeadEnd(s)
		}
	}
	return nil
}

func (p *plan) omit(s *slot) {
	p.slots = filter(p.slots, func(other *slot) bool { return other != s })
	p.omitted = append(p.omitted, s)
}

// gatherSlots groups the demands by soname, and adds what the components themselves need. A slot that moves to a newer
// CUDA major then needs that major's libraries, so this repeats until nothing changes.
func (p *plan) gatherSlots() {
	var roots []demand
	compilers := map[nvidia.Major]bool{}
	for _, o := range p.selected {
		for _, d := range o.demands {
			compilers[d.CUDA] = compilers[d.CUDA] || d.wantsWholeNVCC()
			if !p.skipsOptional(o, d) {
				roots = append(roots, d)
			}
		}
	}
	roots = filter(roots, func(d demand) bool {
		isWanted := !d.Compile || compilers[d.CUDA]
		mayBeLeftOut := d.Optional || d.Extension != ""
		return isWanted && (!mayBeLeftOut || p.exists(d))
	})
	p.slots = p.group(roots)
	for settled := p.partial; !settled; {
		next := p.group(slices.Concat(roots, p.dependencies()))
		settled = slices.EqualFunc(p.slots, next, func(a, b *slot) bool { return a.name == b.name && a.cuda == b.cuda })
		if settled {
			// The new demands point at the slots of the last round, so those stay.
			for i, s := range p.slots {
				s.demands = next[i].demands
			}
		} else {
			p.slots = next
		}
	}
}

// exists reports whether an archive or a wheel could meet a demand.
func (p *plan) exists(d demand) bool {
	_, isInstalled := copyFor(p.Copies, d.Component, d.slot, d.CUDA)
	isPinned := !d.Pin.IsZero() || slices.ContainsFunc(p.Found.Pins, func(pin frameworks.Pin) bool {
		return pin.Component == d.Component && !pin.Version.IsZero()
	})
	return isPinned || isInstalled || len(p.available.releases(d.component, d.CUDA)) > 0
}

func (p *plan) group(demands []demand) []*slot {
	slots := groupBySlot(demands)
	for _, s := range slots {
		p.findCopy(s)
	}
	return slots
}

func groupBySlot(demands []demand) []*slot {
	slots := map[string]*slot{}
	for _, d := range demands {
		s := slots[d.slot]
		if s == nil {
			s = &slot{name: d.slot, component: d.component}
			slots[d.slot] = s
		}
		s.cuda, s.demands = max(s.cuda, d.CUDA), append(s.demands, d)
	}
	return slices.SortedFunc(maps.Values(slots), func(a, b *slot) int {
		return cmp.Or(cmp.Compare(a.component.Name, b.component.Name), cmp.Compare(a.cuda, b.cuda),
			cmp.Compare(a.name, b.name))
	})
}

func (p *plan) dependencies() []demand {
	var all []demand
	for _, s := range p.slots {
		for _, dependency := range s.component.Dependencies(s.cuda) {
			if dependency.How == nvidia.Compile && !s.isCompiler() {
				continue
			}
			if dependency.How == nvidia.InConda && !p.onlyCondaFits(s) {
				continue
			}
			d := demand{
				Need: frameworks.Need{
					Component: dependency.Name, CUDA: s.cuda, Unversioned: dependency.How == nvidia.Unversioned,
				},
				component: nvidia.Named(dependency.Name), by: s.component.Name,
				requester: s.component.Title, order: dependency, user: s, minor: s.minor(),
			}
			d.slot = prefer(p.slotsForDependency(d), func(name string) bool {
				return slices.ContainsFunc(p.slots, func(other *slot) bool { return other.name == name })
			})[0]
			all = append(all, d)
		}
	}
	return all
}

// attachProjectPins adds the pins of the project's lockfiles to a slot. They replace the pins that the tables give.
func (p *plan) attachProjectPins(s *slot) {
	for _, pin := range p.Found.Pins {
		cuda := cmp.Or(pin.CUDA, s.cuda)
		isDemanded := pin.Component == s.component.Name && s.any(func(d demand) bool { return d.CUDA == cuda })
		if !isDemanded || !p.pinsSlot(pin, cuda, s) {
			continue
		}
		pinnedByBuild := s.any(func(d demand) bool { return !d.projectPin && !d.Pin.IsZero() && d.CUDA == cuda })
		for i, d := range s.demands {
			pinsAnother := !pin.Version.IsZero() && !d.Pin.Twin(pin.Version)
			if pinsAnother && !d.projectPin && d.CUDA == cuda {
				s.demands[i].Pin = version.Version{}
			}
		}
		if d := pinDemand(pin, cuda); !pin.Direct {
			d.by, d.isPick = "", pin.Resolved && !pinnedByBuild
			s.demands = append(s.demands, d)
		}
	}
}

func (p *plan) pinsSlot(pin frameworks.Pin, cuda nvidia.Major, s *slot) bool {
	if !pin.Version.IsZero() {
		return slotOf(s.component, cuda, pin.Version) == s.name
	}
	slots, _ := p.available.slotsFor(s.component, cuda, pin.Range)
	return slices.Contains(slots, s.name)
}

// offers lists the releases that could fill a slot. These are the catalog's, and some wheels that the catalog may lack:
// each pinned one, the installed one, the one that was locked, and one that mends a fault of every archive.
func (p *plan) offers(s *slot) []candidate {
	majors, pins := []nvidia.Major{s.cuda}, s.demands
	if p.partial {
		// An open choice may yet move the slot to a newer major, or bring a wheel.
		majors = append(majors, filter(p.available.majors(), func(cuda nvidia.Major) bool { return cuda > s.cuda })...)
		pins = slices.Concat(pins, p.pins[s.name])
	}
	var offered []candidate
	for _, cuda := range majors {
		offered = append(offered, filter(p.available.releases(s.component, cuda), func(c candidate) bool {
			return c.slot == s.name
		})...)
	}
	offered = s.withoutNeedlessConda(offered, pins)
	mended := p.mendingWheel(s, offered)
	addWheel := func(v version.Version, cuda nvidia.Major, builtWith version.Version, isPin bool) {
		known := slices.ContainsFunc(offered, func(c candidate) bool { return c.cuda == cuda && c.version.Twin(v) })
		if v.IsZero() || known || !slices.Contains(majors, cuda) {
			return
		}
		wheel := candidate{version: v, cuda: cuda, slot: s.name, mustBeInstalled: true, unpinned: !isPin}
		if s.component.ToolkitVersion {
			wheel.toolkits = []version.Version{v.Prefix(2)}
		} else if s.component.InToolkit() && builtWith.Len() > 1 {
			wheel.toolkits = []version.Version{builtWith.Prefix(2)}
		}
		offered = append(offered, wheel)
	}
	for _, d := range pins {
		addWheel(d.Pin, d.CUDA, d.builtWith, true)
	}
	if c := s.copy; c != nil {
		cuda := cmp.Or(c.CUDA, s.cuda)
		addWheel(c.Version, cuda, p.toolkitNear(s.component, cuda, c.Version), false)
	}
	for _, old := range p.kept() {
		awaitsInstaller := s.isUnpinnedWheel() && !s.isInstalled
		if s.held(old) && !old.IsDownloadable() && awaitsInstaller {
			addWheel(old.Version, old.CUDA, p.toolkitNear(s.component, old.CUDA, old.Version), false)
		}
	}
	addWheel(mended, s.cuda, p.toolkitNear(s.component, s.cuda, mended), false)
	slices.SortStableFunc(offered, func(a, b candidate) int { return a.version.Compare(b.version) })
	return offered
}

// toolkitNear guesses the CUDA release of a version that no archive has: that of an archive of the same
// minor, else that of the installed runtime, else that of the newest older archive.
func (p *plan) toolkitNear(component nvidia.Component, cuda nvidia.Major, v version.Version) version.Version {
	var older candidate
	for _, c := range p.available.releases(component, cuda) {
		if c.version.HasPrefix(v.Prefix(2)) || c.version.Less(v) {
			older = c
		}
	}
	i := slices.IndexFunc(p.Copies, func(c Copy) bool {
		return c.Component == "cudart" && c.Version.Major() == int(cuda)
	})
	if i >= 0 && !older.version.HasPrefix(v.Prefix(2)) && older.builtWith().Less(p.Copies[i].Version) {
		return p.Copies[i].Version
	}
	return older.builtWith()
}

// isNamedLibrary reports whether an entry of [libraries] asks for the slot, other than one with wheel = true.
func (s *slot) isNamedLibrary() bool {
	return s.any(func(d demand) bool { return d.by == manifest.Name && !d.projectPin })
}
