package frameworks

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/version"
)

// site is the distributions of one Python environment, by their normalised names.
type site struct {
	installed map[string]Installed
	parsed    map[string][]pypi.Requirement
	machine   string
}

func newSite(installed []Installed, platform artifact.Platform) *site {
	s := &site{installed: map[string]Installed{}, parsed: map[string][]pypi.Requirement{}, machine: Machine(platform)}
	for _, i := range slices.Backward(installed) {
		i.Name = pypi.Normalize(i.Name)
		s.installed[i.Name] = i
	}
	return s
}

// mayNameGPUPackage looks only at the name in a requirement. It saves parsing the many lines that name no GPU package,
// which took a fifth of a sync.
func mayNameGPUPackage(line string) bool {
	if end := strings.IndexAny(line, " \t[(<>=!~;@"); end > 0 {
		line = line[:end]
	}
	name := pypi.Normalize(line)
	_, isKnown := kinds()[name]
	return isKnown || name == toolkitPackage || strings.HasPrefix(name, "nvidia-")
}

// requirements lists the GPU packages that a distribution asks for here with some extras.
// Lines that do not parse are passed over.
func (s *site) requirements(name string, extras []string) []pypi.Requirement {
	const usualPython = "3.12"
	all, known := s.parsed[name]
	if !known {
		for _, line := range s.installed[name].Requires {
			if !mayNameGPUPackage(strings.TrimSpace(line)) {
				continue
			}
			if r, err := pypi.ParseRequirement(line); err == nil {
				all = append(all, r)
			}
		}
		s.parsed[name] = all
	}
	here := pypi.Environment{
		Machine: s.machine, Python: cmp.Or(s.installed[name].Python.String(), usualPython) + ".0", Extras: extras,
	}
	return slices.DeleteFunc(slices.Clone(all), func(r pypi.Requirement) bool { return !r.Marker.Holds(here) })
}

// extras lists the extras that a distribution's requirements name.
func (s *site) extras(name string) []string {
	pattern := regexp.MustCompile(`extra\s*==\s*['"]([^'"]+)`)
	var all []string
	for _, match := range pattern.FindAllStringSubmatch(strings.Join(s.installed[name].Requires, "\n"), -1) {
		all = append(all, pypi.Normalize(match[1]))
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (s *site) satisfies(r pypi.Requirement) bool {
	v, err := pypi.ParseVersion(s.installed[r.Name].Version)
	return err == nil && r.Specifier.Contains(v)
}

// declaration is the NVIDIA wheels that a distribution asks for: itself, or through
// cuda-toolkit, its own parts or NVIDIA's packages.
type declaration struct {
	wheels  []wheel
	majors  []nvidia.Major  // the CUDA majors that the wheels' names tell
	toolkit version.Version // the release of cuda-toolkit, if that is pinned
	unmet   bool            // something on the way is not installed as it was asked for
}

// route is how the walk through the requirements reached a package.
type route struct {
	loose    bool // through a package whose own version the installer picked, so what that one pins is no pin
	indirect bool // through one of NVIDIA's wheels
}

func (s *site) declared(name string, extras []string) declaration {
	var d declaration
	visited := map[string]bool{}
	var walk func(from string, extras []string, via route)
	walk = func(from string, extras []string, via route) {
		key := from + "[" + strings.Join(extras, ",")
		if visited[key] {
			return
		}
		visited[key] = true
		for _, r := range s.requirements(from, extras) {
			isPart := kinds()[r.Name].role == roleAlias && packageWithBuilds(r.Name) == packageWithBuilds(name)
			if !isPart && r.Name != toolkitPackage && !strings.HasPrefix(r.Name, "nvidia-") {
				continue
			}
			if via.loose {
				r.Specifier = pypi.Specifier{}
			}
			d.unmet = d.unmet || !s.satisfies(r)
			isWheel := d.addWheel(r, via)
			if r.Name == toolkitPackage {
				_, isInstalled := s.installed[r.Name]
				if d.addToolkit(r, isInstalled && s.satisfies(r)) {
					continue
				}
			}
			isInstallersPick := !isPart && pinOf(r.Specifier).IsZero()
			walk(r.Name, r.Extras, route{loose: via.loose || isInstallersPick, indirect: via.indirect || isWheel})
		}
	}
	walk(name, extras, route{})
	slices.SortFunc(d.wheels, func(a, b wheel) int { return strings.Compare(a.component, b.component) })
	return d
}

// addWheel reports whether the requirement is on one of NVIDIA's wheels.
func (d *declaration) addWheel(r pypi.Requirement, via route) bool {
	component, major, ok := nvidia.OfWheel(r.Name)
	if !ok {
		return false
	}
	if major == 0 && component.InToolkit() {
		major = firstUnsuffixed
	}
	// The headers that one of NVIDIA's wheels brings along are never loaded.
	if via.indirect && !component.HasLibraries() {
		return true
	}
	d.addMajor(major)
	w := wheel{component: component.Name, pin: pinOf(r.Specifier)}
	if w.pin.IsZero() {
		w.declared = rangeOf(r.Specifier)
	}
	d.wheels = joinWheel(d.wheels, w)
	return true
}

// addToolkit notes the release that is asked for. Where its metadata is not at hand, it takes the
// wheels from the table, and reports that it has.
func (d *declaration) addToolkit(r pypi.Requirement, isInstalled bool) (done bool) {
	d.toolkit = pinOf(r.Specifier)
	if example, ok := toolkitOf(Package{Specifier: r.Specifier}); ok {
		d.addMajor(nvidia.Major(example.Major()))
	}
	if isInstalled {
		return false
	}
	for _, w := range toolkitWheels(d.toolkit, r.Extras) {
		d.wheels = joinWheel(d.wheels, w)
	}
	return true
}

func (d *declaration) addMajor(major nvidia.Major) {
	if major != 0 && !slices.Contains(d.majors, major) {
		d.majors = append(d.majors, major)
	}
}

// toolkitWheels gives what some extras of cuda-toolkit bring. They have no versions where the table lacks the release.
func toolkitWheels(release version.Version, extras []string) []wheel {
	known := readWheels(wheelSets()[release.Prefix(3).String()])
	var all []wheel
	for _, extra := range extras {
		component, ok := nvidia.Lookup(extra)
		if i := indexOfWheel(known, component.Name); i >= 0 {
			all = append(all, known[i])
		} else if ok {
			all = append(all, wheel{component: component.Name})
		}
	}
	return all
}

// pinOf gives the one release that a specifier admits, or zero. cuda-toolkit writes its pins as ==13.0.96.*.
func pinOf(s pypi.Specifier) version.Version {
	for _, c := range s.Clauses() {
		v, ok := dotted(c.Version)
		namesOneRelease := !c.Prefix || v.Len() >= 3
		if ok && c.Operator == "==" && namesOneRelease {
			return v
		}
	}
	return version.Version{}
}

// installedExtras lists the extras that bring NVIDIA wheels, all of which are there.
// No installer records which were asked for.
func (s *site) installedExtras(name string) []string {
	always := s.declared(name, nil)
	return slices.DeleteFunc(s.extras(name), func(extra string) bool {
		with := s.declared(name, []string{extra})
		return with.unmet || len(with.wheels) == len(always.wheels)
	})
}

// Declared is a range that an installed package puts on one of NVIDIA's wheels.
type Declared struct {
	By        string // "cudf-cu12 25.10.0"
	Component string
	CUDA      nvidia.Major  // 0 if the wheel's name does not tell
	Range     version.Range // a pin is a floor here, as a later release may lift it
}

// Declarations lists the ranges of the packages that are neither frameworks, whose
// builds carry theirs, nor NVIDIA's wheels.
func Declarations(installed []Installed, platform artifact.Platform) []Declared {
	s := newSite(installed, platform)
	var all []Declared
	for _, i := range installed {
		name := pypi.Normalize(i.Name)
		_, _, isWheel := nvidia.OfWheel(name)
		isFramework := kinds()[name].hasBuilds() || kinds()[name].role == roleAlias
		if isWheel || name == toolkitPackage || isFramework {
			continue
		}
		d := s.declared(name, nil)
		for _, w := range d.wheels {
			if !w.pin.IsZero() {
				w.declared = version.AtLeast(w.pin)
			}
			if !w.declared.IsAny() {
				all = append(all, Declared{
					By: name + " " + i.Version, Component: w.component, CUDA: soleMajor(d.majors), Range: w.declared,
				})
			}
		}
	}
	return all
}

func soleMajor(majors []nvidia.Major) nvidia.Major {
	if len(majors) != 1 {
		return 0
	}
	return majors[0]
}
