package frameworks

import (
	"cmp"
	"maps"
	"slices"

	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// facts is what a build's own files say of it. A field is zero where they do not tell.
type facts struct {
	cuda, cudnn version.Version // what it was built with
	wheels      []wheel
	declares    bool     // wheels is all that it asks its installer for, even if that is nothing
	links       []string // the components that its binaries link
	sm          []nvidia.SM
	ptx         nvidia.SM
}

// parts lists a framework's own distribution, then those that hold parts of it, as jaxlib and the plugins do of JAX.
func (s *site) parts(name string) []Installed {
	var all []Installed
	if whole, ok := s.installed[name]; ok {
		all = append(all, whole)
	}
	for _, other := range slices.Sorted(maps.Keys(s.installed)) {
		if k := kinds()[other]; k.role == roleAlias && k.of == name {
			all = append(all, s.installed[other])
		}
	}
	return all
}

// factsOf reads the facts of the framework that some distributions make up.
func (s *site) factsOf(parts ...Installed) facts {
	var f facts
	var offered declaration // with every extra, installed or not
	var links, opens []nvidia.Soname
	kernels := 0
	for _, part := range parts {
		f.cuda, f.cudnn = cmp.Or(f.cuda, part.CUDA), cmp.Or(f.cudnn, part.CuDNN)
		links, opens = append(links, part.Links...), append(opens, part.Opens...)
		if part.Kernels > kernels {
			f.sm, f.ptx, kernels = part.SM, part.PTX, part.Kernels
		}
		asked, everything := s.askedBy(part)
		for _, w := range asked.wheels {
			f.wheels = joinWheel(f.wheels, w)
		}
		for _, w := range everything.wheels {
			offered.wheels = joinWheel(offered.wheels, w)
		}
		if len(asked.majors) > 0 {
			everything.majors = asked.majors
		}
		offered.addMajor(soleMajor(everything.majors))
		f.cuda = cmp.Or(f.cuda, asked.toolkit.Prefix(2))
		f.declares = f.declares || part.Conda != nil || len(everything.wheels) > 0
	}
	slices.SortFunc(f.wheels, func(a, b wheel) int { return cmp.Compare(a.component, b.component) })
	if i := indexOfWheel(offered.wheels, "cudart"); i >= 0 {
		f.cuda = cmp.Or(f.cuda, offered.wheels[i].pin.Prefix(2))
	}
	f.cuda = cmp.Or(f.cuda, minorOfSonames(links), minorOfSonames(opens))
	if major := cmp.Or(soleMajor(offered.majors), majorOfSonames(links), majorOfSonames(opens)); major != 0 {
		f.cuda = cmp.Or(f.cuda, version.New(int(major)))
	}
	f.cudnn = cmp.Or(f.cudnn.Prefix(2), cudnnOfWheels(offered.wheels), cudnnOfSonames(links), cudnnOfSonames(opens))
	if declared := cudnnOfWheels(offered.wheels); f.cudnn.Len() == 1 && declared.Major() == f.cudnn.Major() {
		f.cudnn = declared
	}
	f.links = linkedComponents(links)
	return f
}

// askedBy gives the wheels that a distribution asks for with the extras that are installed, and with all its extras.
func (s *site) askedBy(part Installed) (asked, everything declaration) {
	if part.Conda == nil {
		return s.declared(part.Name, s.installedExtras(part.Name)), s.declared(part.Name, s.extras(part.Name))
	}
	for _, component := range slices.Sorted(maps.Keys(part.Conda)) {
		asked.wheels = append(asked.wheels, wheel{component: component, declared: part.Conda[component]})
	}
	return asked, asked
}

// majorOfSonames gives the one CUDA major that has all of the toolkit's libraries among the names, or 0.
func majorOfSonames(names []nvidia.Soname) nvidia.Major {
	var toolkit []string
	for _, name := range names {
		public := name.Public()
		if component, ok := nvidia.OfLibrary(string(public)); ok && component.InToolkit() {
			toolkit = append(toolkit, string(public))
		}
	}
	return soleMajor(nvidia.MajorsOfAll(toolkit))
}

// minorOfSonames gives the minor of CUDA 9 or 10 that the names carry, or the zero version.
func minorOfSonames(names []nvidia.Soname) version.Version {
	var public []string
	for _, name := range names {
		public = append(public, string(name.Public()))
	}
	return nvidia.MinorOfAll(public)
}

// cudnnOfWheels takes the oldest cuDNN that a build accepts for the one that it was built with.
func cudnnOfWheels(wheels []wheel) version.Version {
	i := indexOfWheel(wheels, "cudnn")
	if i < 0 {
		return version.Version{}
	}
	oldest := cmp.Or(wheels[i].pin, wheels[i].declared.Floor())
	if oldest.Minor() == 0 {
		return oldest.Prefix(1)
	}
	return oldest.Prefix(2)
}

// cudnnOfSonames reads the major from a soname, and the minor too from the name of a private copy.
func cudnnOfSonames(names []nvidia.Soname) version.Version {
	for _, name := range names {
		component, _ := nvidia.OfLibrary(string(name.Public()))
		if component.Name == "cudnn" && !name.Version().IsZero() {
			return name.Version().Prefix(2)
		}
	}
	return version.Version{}
}

// linkedComponents leaves out private copies, and the libraries for several GPUs, which only optional modules link.
func linkedComponents(links []nvidia.Soname) []string {
	var all []string
	for _, name := range links {
		if component, ok := nvidia.OfLibrary(string(name)); ok && isCommon(component.Name) {
			all = append(all, component.Name)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// with returns a copy of the row in which measured facts replace the typed ones. Where the facts are zero, the row's
// stay.
func (r *row) with(f facts) *row {
	copied := *r
	copied.links, copied.unverified = f.links, slices.Clone(r.unverified)
	verify := func(field string) {
		copied.unverified = slices.DeleteFunc(copied.unverified, func(other string) bool { return other == field })
	}
	if !f.cuda.IsZero() {
		copied.cuda = moreExact(f.cuda, r.cuda)
		verify("cuda")
	}
	if !f.cudnn.IsZero() {
		copied.cudnn = moreExact(f.cudnn, r.cudnn)
		verify("cudnn")
	}
	if f.declares {
		copied.wheels, copied.bundled, copied.declares = f.wheels, false, true
	}
	if len(f.sm) > 0 {
		copied.sm, copied.ptx, copied.minSM = f.sm, f.ptx, 0
		verify("gpu")
	}
	return &copied
}

// moreExact is the measured version, unless the typed one only adds parts to it.
func moreExact(measured, typed version.Version) version.Version {
	if typed.Len() > measured.Len() && typed.HasPrefix(measured) {
		return typed
	}
	return measured
}
