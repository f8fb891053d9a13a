package frameworks

import (
	"cmp"
	"slices"
	"strings"

	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/version"
)

// toolkitPackage is NVIDIA's package whose extras bring the wheels of one CUDA release.
const toolkitPackage = "cuda-toolkit"

// firstUnsuffixed is the CUDA major from which the toolkit's wheels have no -cuNN in their names.
const firstUnsuffixed nvidia.Major = 13

// ownPin is a pin with the package that it was read from.
type ownPin struct {
	Pin
	from string
}

func (f *finder) readPins() {
	unsuffixed := f.unsuffixedMajor()
	for _, p := range f.packages {
		component, major, ok := nvidia.OfWheel(p.Name)
		if !ok {
			continue
		}
		pin := Pin{Component: component.Name, CUDA: major, Direct: p.Direct &&
			!p.Constraint, Resolved: p.Locked, At: p.At}
		if major == 0 && component.InToolkit() {
			pin.CUDA = unsuffixed
		}
		exact, isExact := p.Specifier.Exact()
		if !isExact {
			pin.Range = rangeOf(p.Specifier)
		} else if pin.Version, ok = dotted(exact); !ok {
			continue
		}
		f.addPin(ownPin{pin, p.Name})
	}
	for _, p := range f.packages {
		if p.Name == toolkitPackage && !p.Constraint {
			f.readToolkit(p)
		}
	}
	slices.SortStableFunc(f.pins, func(a, b ownPin) int {
		return cmp.Or(cmp.Compare(a.Component, b.Component), cmp.Compare(a.CUDA, b.CUDA))
	})
}

// addPin keeps one pin for a component and major: the highest exact one, else all the ranges together.
func (f *finder) addPin(added ownPin) {
	i := slices.IndexFunc(f.pins, func(p ownPin) bool { return p.Component == added.Component && p.CUDA == added.CUDA })
	if i < 0 {
		f.pins = append(f.pins, added)
		return
	}
	p := &f.pins[i]
	p.Direct = p.Direct || added.Direct
	if !p.Version.IsZero() && !added.Version.IsZero() && !p.Version.Twin(added.Version) {
		f.note("%s pins %s at %s and %s at %s; took the higher: name %s under [libraries] to choose otherwise",
			p.At, p.from, p.Version, added.At, added.Version, p.Component)
	}
	switch {
	case p.Version.Less(added.Version):
		p.Version, p.Range, p.At = added.Version, version.Range{}, added.At
	case p.Version.IsZero() && p.Range.String() != added.Range.String():
		p.Range = p.Range.And(added.Range)
	}
}

// readToolkit reads cuda-toolkit[cublas,cudart]==12.8.1, in files that do not list those wheels too.
func (f *finder) readToolkit(p Package) {
	release, ok := toolkitOf(p)
	if !ok {
		return
	}
	for _, w := range toolkitWheels(release, p.Extras) {
		pin := Pin{
			Component: w.component, CUDA: nvidia.Major(release.Major()),
			Version: w.pin, Direct: p.Direct, Tabled: true, At: p.At,
		}
		isSameWheel := func(old ownPin) bool { return old.Component == pin.Component && old.CUDA == pin.CUDA }
		if !slices.ContainsFunc(f.pins, isSameWheel) {
			f.pins = append(f.pins, ownPin{pin, p.Name})
		}
	}
}

func toolkitOf(p Package) (version.Version, bool) {
	example, _ := p.Specifier.Example()
	return dotted(example)
}

// unsuffixedMajor reads the CUDA major from the wheels whose versions start with it.
func (f *finder) unsuffixedMajor() nvidia.Major {
	for _, p := range f.packages {
		exact, _ := p.Specifier.Exact()
		tellsMajor := slices.Contains([]string{"nvidia-cuda-runtime", "nvidia-cublas", "nvidia-cuda-nvrtc"}, p.Name)
		if v, ok := dotted(exact); ok && tellsMajor {
			return nvidia.Major(v.Major())
		}
	}
	return firstUnsuffixed
}

// dotted gives NVIDIA's version of a wheel. It is false for a placeholder, which is numbered 0.0 or by its date.
func dotted(v pypi.Version) (version.Version, bool) {
	converted, err := version.Parse(v.Base().String())
	return converted, err == nil && converted.Major() < 1000 && converted.Major()+converted.Minor() > 0
}

func rangeOf(s pypi.Specifier) version.Range {
	var all version.Range
	for _, c := range s.Clauses() {
		bound := c.Version.Base().String()
		// A version.Range compares only the numbers that a bound has, and PEP 440 pads it with zeros.
		if !c.Prefix && c.Operator != ">=" && c.Operator != "<" {
			bound += strings.Repeat(".0", max(0, 4-len(c.Version.Release())))
		}
		if r, err := version.ParseRange(c.Operator + bound); err == nil {
			all = all.And(r)
		}
	}
	return all
}

// pinsOf lists the pins that a framework brings. With loose, it adds those for which the files do not say what brings
// them.
func (f *finder) pinsOf(name string, loose bool) []Pin {
	var pins []Pin
	for _, p := range f.pins {
		if f.brings(name, p.from) || loose && len(f.dependents[p.from]) == 0 {
			pins = append(pins, p.Pin)
		}
	}
	return pins
}

// brings reports whether a framework needs a package, itself or through its own parts or NVIDIA's.
func (f *finder) brings(name, needed string) bool {
	seen := map[string]bool{needed: true}
	for queue := []string{needed}; len(queue) > 0; queue = queue[1:] {
		for _, dependent := range f.dependents[queue[0]] {
			if k := kinds()[dependent]; dependent == name || k.role == roleAlias && k.of == name {
				return true
			}
			_, _, isWheel := nvidia.OfWheel(dependent)
			if !seen[dependent] && (isWheel || dependent == toolkitPackage) {
				seen[dependent] = true
				queue = append(queue, dependent)
			}
		}
	}
	return false
}

func majorOfPins(pins []Pin) nvidia.Major {
	var major nvidia.Major
	for _, p := range pins {
		if p.Component == "cudart" || p.Component == "cudnn" {
			major = max(major, p.CUDA)
		}
	}
	return major
}

// cudaOf gives the CUDA release of the pinned runtime, in the wanted major if that is not zero.
func (f *finder) cudaOf(pins []Pin, wanted version.Version) version.Version {
	var cuda version.Version
	for _, p := range pins {
		if p.Component == "cudart" && !p.Version.IsZero() && p.Version.HasPrefix(wanted) {
			cuda = p.Version.Prefix(2)
		}
	}
	for _, p := range f.packages {
		if p.Name != toolkitPackage || !cuda.IsZero() {
			continue
		}
		if release, ok := toolkitOf(p); ok && release.Len() > 1 && release.HasPrefix(wanted) {
			cuda = release
		}
	}
	return cuda
}

// dropReplacedPins forgets the pins that came with a build which the manifest replaces or disables.
func (f *finder) dropReplacedPins(before []Use) {
	var gone, kept []Use
	for _, use := range before {
		if f.selectsSameBuild(use) {
			kept = append(kept, use)
		} else {
			gone = append(gone, use)
		}
	}
	f.pins = slices.DeleteFunc(f.pins, func(p ownPin) bool {
		cameWith := func(use Use) bool {
			shipped := slices.ContainsFunc(use.Builds[0].Needs, func(n Need) bool {
				isSameWheel := n.Component == p.Component && n.CUDA == p.CUDA
				return isSameWheel && !n.Pin.IsZero() && n.Pin.Twin(p.Version)
			})
			return shipped || !p.Direct && f.brings(use.Package, p.from)
		}
		return slices.ContainsFunc(gone, cameWith) && !slices.ContainsFunc(kept, cameWith)
	})
}

// selectsSameBuild reports whether, with [frameworks] applied, the demands still select the build that the files alone
// gave.
func (f *finder) selectsSameBuild(use Use) bool {
	d, ok := f.demands[use.Package]
	if !ok || !d.named || d.auto {
		return ok
	}
	old := use.Builds[0]
	exact, isExact := d.specifier.Exact()
	return isExact && exact.Compare(mustVersion(old.Version)) == 0 && old.row.isChosenBy(d.variant)
}
