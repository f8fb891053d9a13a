package resolver

import (
	"cmp"
	"slices"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
)

// demand is what one entry, framework or library asks of a slot.
type demand struct {
	frameworks.Need // with CUDA always set
	component       nvidia.Component
	slot            string

	by        string // as in the lock's needed_by
	requester string // as in a sentence: "torch 2.2.1+cu118"; "" for the project's own files
	at        problem.Position

	builtWith  version.Version // the CUDA release of the build that pins
	minor      version.Version // before CUDA 11, the one minor that serves
	inPlace    version.Version // the release that meets it today, where any soname will do
	basis      frameworks.Basis
	isPick     bool // the pin is what a resolver picked from a range: it is preferred, and nothing more
	softPin    bool // the pin is second-hand: it is tried, but it is no floor
	projectPin bool // the pin is in the project's files, and outranks the built-in ones
	static     bool
	// fillsToolkit is set for what the entry `toolkit` takes if its release has it.
	fillsToolkit bool
	order        nvidia.Dependency // for a component's need of another
	user         *slot             // that component
}

// isBuildsOwn reports whether the build itself cannot run without what is demanded.
func (d demand) isBuildsOwn() bool { return !d.Compile && !d.Optional && d.Extension == "" }

// A choice is one entry of the project's files, with the ways in which it can be met.
type choice struct {
	use     *frameworks.Use
	pin     *frameworks.Pin
	library *manifest.Library
	wanted  version.Range // which of the library's ranges
	at      problem.Position
	options []*option
}

// An option meets a choice with one CUDA major and, for a framework, one build.
type option struct {
	choice       *choice
	build        *frameworks.Build
	cuda         nvidia.Major    // 0 for a build that uses no CUDA library
	minor        version.Version // set only before CUDA 11, where each minor has options of its own
	demands      []demand
	followsMajor bool // its major must be one that [libraries] cuda or a framework brings
	matched      bool // the catalog has a release in each of its ranges

	compiler version.Version // for an entry `cuda` whose releases have no nvcc: the nearest minor that has one
}

func (c *choice) isToolkit() bool { return c.library != nil && namesRelease(*c.library) }

// setsMajor reports whether the option decides a CUDA major, which entries without one of their own then follow.
func (o *option) setsMajor() bool {
	return o.choice.isToolkit() || o.isBuildOfOwnMajor() && o.cuda != 0
}

// choicesOf lists a request's choices in an order that does not depend on the order of its input.
func choicesOf(r Request, s *platformCatalog) []*choice {
	var all []*choice
	for _, use := range r.Found.Uses {
		all = append(all, frameworkChoice(&use, r, s))
	}
	for _, pin := range r.Found.Pins {
		if pin.Direct {
			all = append(all, pinChoice(&pin, s))
		}
	}
	declared := slices.ContainsFunc(r.Env.Libraries, namesRelease)
	for _, library := range r.Env.Libraries {
		for _, wanted := range library.Ranges {
			c := &choice{library: &library, wanted: wanted, at: library.At}
			if c.isToolkit() {
				c.addToolkitOptions(s)
			} else {
				c.addLibraryOptions(s, declared)
			}
			all = append(all, c)
		}
	}
	slices.SortStableFunc(all, func(a, b *choice) int {
		return cmp.Or(cmp.Compare(a.priority(), b.priority()), cmp.Compare(a.String(), b.String()))
	})
	return all
}

// priority orders the choices. One that follows a CUDA major is made after those that set it.
func (c *choice) priority() int {
	matched := prefer(c.options, func(o *option) bool { return o.matched })
	hasOtherCUDA := func(o *option) bool { return !o.sharesCUDA(matched[0]) }
	switch {
	case len(matched) == 0 || !matched[0].followsMajor && !slices.ContainsFunc(matched, hasOtherCUDA):
		return 0
	case c.use != nil && matched[0].setsMajor():
		return 1
	case c.isToolkit():
		return 2
	case c.use != nil:
		return 3
	}
	return 4
}

func (c *choice) String() string {
	switch {
	case c.use != nil:
		return c.use.Package + " " + c.use.Asked
	case c.pin != nil:
		return describePin(*c.pin)
	}
	return c.library.Name + " " + c.wanted.String()
}

func describePin(pin frameworks.Pin) string {
	name := pin.Component
	if wheel := nvidia.Named(name).Wheel(pin.CUDA); pin.CUDA != 0 && wheel != "" {
		name = wheel
	}
	if pin.Version.IsZero() {
		return name + " " + pin.Range.String()
	}
	return name + " " + pin.Version.String()
}

func frameworkChoice(use *frameworks.Use, r Request, s *platformCatalog) *choice {
	c := &choice{use: use, at: use.At}
	for i := range use.Builds {
		build := &use.Builds[i]
		own := nvidia.Major(build.CUDA.Major())
		followsMajor := own == 0 && slices.ContainsFunc(build.Needs, func(n frameworks.Need) bool {
			return n.CUDA == 0
		})
		majors := []nvidia.Major{own}
		if followsMajor {
			majors = s.majors()
		}
		for _, cuda := range majors {
			var demands []demand
			for _, need := range build.Needs {
				need.CUDA = cmp.Or(need.CUDA, cuda)
				d := demand{
					Need: need, by: build.Package, requester: build.String(), at: use.At,
					builtWith: build.CUDA, basis: build.Basis, softPin: build.Unverified,
				}
				if need.Extension != "" {
					d.by, d.requester = need.Extension, need.Extension
				}
				d.inPlace = releaseInPlace(r, d)
				demands = append(demands, s.withJIT(d))
			}
			c.addOptions(option{build: build, cuda: cuda, followsMajor: followsMajor, matched: true}, demands, s)
		}
	}
	return c
}

func pinDemand(pin frameworks.Pin, cuda nvidia.Major) demand {
	// A compiler's wheel serves run-time compilers; only [libraries] asks for the whole of it.
	need := frameworks.Need{Component: pin.Component, CUDA: cuda, Range: pin.Range, Pin: pin.Version, JITOnly: true}
	return demand{Need: need, by: pin.At.File, at: pin.At, projectPin: true}
}

func pinChoice(pin *frameworks.Pin, s *platformCatalog) *choice {
	c := &choice{pin: pin, at: pin.At}
	for _, cuda := range majorsOr(pin.CUDA, s) {
		c.addOptions(option{cuda: cuda, followsMajor: pin.CUDA == 0, matched: true}, []demand{pinDemand(*pin, cuda)}, s)
	}
	return c
}

func majorsOr(given nvidia.Major, s *platformCatalog) []nvidia.Major {
	if given != 0 {
		return []nvidia.Major{given}
	}
	return s.majors()
}

func (c *choice) libraryDemand(name string, cuda nvidia.Major, wanted version.Range) []demand {
	if c.library.Name == manifest.WholeToolkit {
		return []demand{{Need: frameworks.Need{Component: "nvcc", CUDA: cuda}, by: manifest.Name, at: c.at}}
	}
	need := frameworks.Need{Component: name, CUDA: cuda, Range: wanted}
	return []demand{{Need: need, by: manifest.Name, at: c.at, static: c.library.Static}}
}

func (c *choice) addLibraryOptions(s *platformCatalog, toolkitDeclared bool) {
	// A toolkit library's version tells its major, so on its own it may bring a new one. So may a list.
	mayBringMajor := !toolkitDeclared && nvidia.Named(c.library.Name).InToolkit() || len(c.library.Ranges) != 1
	followsMajor := c.library.CUDA == 0 && !mayBringMajor
	for _, cuda := range majorsOr(c.library.CUDA, s) {
		c.addOptions(option{cuda: cuda, followsMajor: followsMajor, matched: true},
			c.libraryDemand(c.library.Name, cuda, c.wanted), s)
	}
}

func (c *choice) addToolkitOptions(s *platformCatalog) {
	majors := s.majors()
	if lastEarly := nvidia.Major(10); !slices.Contains(majors, lastEarly) {
		majors = append(majors, lastEarly) // so that `cuda = "<11"` is told why it cannot be had
	}
	if named := nvidia.Major(c.wanted.Floor().Major()); named != 0 && !slices.Contains(majors, named) {
		majors = append(majors, named)
	}
	const mostMinors = 20
	majors = prefer(majors, func(cuda nvidia.Major) bool {
		for minor := range mostMinors {
			if mayBeInToolkit(version.New(int(cuda), minor), c.wanted) {
				return true
			}
		}
		return int(cuda) == c.wanted.Floor().Major()
	})
	for _, cuda := range majors {
		matched := slices.ContainsFunc(s.releases(nvidia.Named("cudart"), cuda), func(a candidate) bool {
			return a.inToolkit(c.wanted)
		})
		o := option{cuda: cuda, matched: matched, compiler: s.nearestCompiler(cuda, c.wanted)}
		c.addOptions(o, c.libraryDemand("cudart", cuda, version.Range{}), s)
	}
}

// addOptions adds an option for each way to place the demands in slots. For example, cudnn = "*" gets one for
// libcudnn.so.8 and one for libcudnn.so.9.
func (c *choice) addOptions(o option, demands []demand, s *platformCatalog) {
	if o.cuda.IsPerMinor() && o.minor.IsZero() {
		for _, o.minor = range c.minorsFor(o, s) {
			c.addOptions(o, demands, s)
		}
		return
	}
	if len(demands) == 0 {
		o.choice, o.demands = c, slices.Concat(o.demands, c.restOfToolkit(o.cuda, s))
		c.options = append(c.options, &o)
		return
	}
	d := demands[0]
	d.component, d.minor = nvidia.Named(d.Component), o.minor
	slots, matched := slotsOf(d, o.demands, demands, s)
	o.matched = o.matched && (matched || o.isBuildOfOwnMajor())
	placed := slices.Clip(o.demands)
	for _, d.slot = range slots {
		o.demands = append(placed, d)
		c.addOptions(o, demands[1:], s)
	}
}

// slotsOf lists where a demand can go. A build may have several needs of one component, and they go together.
func slotsOf(d demand, placed, pending []demand, s *platformCatalog) (slots []string, matched bool) {
	if i := slices.IndexFunc(placed, func(other demand) bool { return other.Component == d.Component }); i >= 0 {
		return []string{placed[i].slot}, true
	}
	var hard, all version.Range
	for _, other := range filter(pending, func(other demand) bool { return other.Component == d.Component }) {
		if !other.Pin.IsZero() {
			return []string{slotOf(d.component, d.CUDA, other.Pin)}, true
		}
		if all = all.And(other.Range); !other.Unverified {
			hard = hard.And(other.Range)
		}
	}
	if !d.inPlace.IsZero() {
		return []string{slotOf(d.component, d.CUDA, d.inPlace)}, true
	}
	if slots, matched = s.slotsForDemand(d, all); matched {
		return slots, true
	}
	slots, _ = s.slotsForDemand(d, hard)
	return slots, false
}

// isBuildOfOwnMajor reports whether the option is a framework's build that takes its CUDA major from no other entry.
func (o *option) isBuildOfOwnMajor() bool { return o.build != nil && !o.followsMajor }

// isFromAbsentFramework reports whether the demand is that of a framework's build which is not installed.
func (d demand) isFromAbsentFramework() bool {
	return d.requester != "" && d.basis == frameworks.FromTable
}

// wantsWholeNVCC reports whether the demand is for nvcc as a compiler, and not only for its ptxas or its headers.
func (d demand) wantsWholeNVCC() bool { return d.Component == "nvcc" && !d.JITOnly && !d.Compile }
