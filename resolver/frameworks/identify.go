package frameworks

import (
	"cmp"
	"maps"
	"slices"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/version"
)

// Installed is a distribution in a Python environment. Only its name and version must be given.
type Installed struct {
	Name     string
	Version  string          // with its local part
	Requires []string        // its Requires-Dist lines
	Python   version.Version // the environment's major.minor, on which those lines may depend

	CUDA, CuDNN version.Version // what its own files say it was built with
	CPUOnly     bool            // they say that it was built without CUDA

	// Conda is nil unless conda installed it. It then has the ranges that conda's record puts on NVIDIA's components.
	Conda map[string]version.Range

	Links, Opens []nvidia.Soname // NVIDIA's libraries that its binaries link, and those that their strings name
	SM           []nvidia.SM     // the machine code of its main binary
	PTX          nvidia.SM       // the oldest PTX there
	Kernels      int             // how much machine code that has: its source files times its architectures
}

// IsCompiled reports whether a distribution's binaries can tell which build of a framework it is.
// Those of Triton or bitsandbytes cannot: they serve every CUDA release.
func IsCompiled(name string) bool {
	name = pypi.Normalize(name)
	k := kinds()[name]
	if k.role == roleUmbrella {
		return true // a build from source or from conda has this name, whatever its CUDA
	}
	hasCUDA := func(r *row) bool { return !r.cuda.IsZero() }
	return (k.hasBuilds() || k.role == roleAlias) && slices.ContainsFunc(rowsByName()[packageWithBuilds(name)], hasCUDA)
}

// Identify gives the builds that are installed, one for each Use. What a build's own files say outranks
// the table, which only adds what no file tells. The pins are those that the frameworks declare.
func Identify(installed []Installed, platform artifact.Platform) Found {
	s := newSite(installed, platform)
	f := newFinder(s.packages(), platform)
	f.site = s
	f.finish()
	f.versions = map[string]string{}
	for name, i := range s.installed {
		f.versions[name] = i.Version
	}
	for _, name := range slices.Sorted(maps.Keys(s.installed)) {
		k := kinds()[name]
		if k.hasBuilds() && (slices.Contains(f.CPUOnly, name) || slices.Contains(f.CPUOnly, k.follows)) {
			f.cpuBuilds = append(f.cpuBuilds, cpuBuild(name, s.installed[name].Version, FromFiles)...)
		}
	}
	for _, use := range f.Uses {
		for _, need := range use.Builds[0].Needs {
			if !need.Pin.IsZero() && !need.Bundled {
				f.Pins = append(f.Pins, Pin{Component: need.Component, CUDA: need.CUDA, Version: need.Pin, At: use.At})
			}
		}
	}
	return f.Found
}

// packages describes the distributions that gpuenv knows as a lockfile would.
func (s *site) packages() []Package {
	neededBy := map[string][]string{}
	names := slices.Sorted(maps.Keys(s.installed))
	for _, name := range names {
		for _, r := range s.requirements(name, nil) {
			neededBy[r.Name] = append(neededBy[r.Name], name)
		}
	}
	var all []Package
	for _, name := range names {
		if _, known := kinds()[name]; !known {
			continue
		}
		i := s.installed[name]
		p := Package{
			Name: name, At: problem.Position{File: name + " " + i.Version},
			Direct: len(neededBy[name]) == 0, Via: neededBy[name], Locked: true,
		}
		if v, err := pypi.ParseVersion(i.Version); err == nil {
			p.Specifier = pypi.Exactly(v)
		}
		if i.Conda != nil {
			p.Foreign = Conda
			// conda's PyTorch brings Triton without naming it in its own metadata.
			p.Direct = p.Direct && s.installed[kinds()[name].follows].Conda == nil
		} else if Knows(name) {
			p.Extras = s.installedExtras(name)
		}
		switch {
		case i.CPUOnly:
			p.Variant = string(cpu)
		case kinds()[name].role == roleVariant && len(s.parts(name)) > 1: // its parts tell whether it is for the GPU
		case IsCompiled(name):
			p.Variant = string(tagOfCUDA(s.factsOf(i).cuda))
		case kinds()[name].hasBuilds():
			p.Variant = string(tagOfCUDA(i.CUDA))
		}
		all = append(all, p)
	}
	return all
}

// measured turns the table's build for a demand into the one that is installed.
func (s *site) measured(d *demand, listed Build) Build {
	v := mustVersion(listed.Version)
	parts := s.parts(d.name)
	f := s.factsOf(parts...)
	tellsNothing := f.cuda.IsZero() && !f.declares && len(f.sm) == 0
	if !IsCompiled(d.name) || tellsNothing {
		listed.Basis = FromFiles
		return listed
	}
	own, _ := pypi.ParseVersion(parts[0].Version)
	isPlain := own.Local() == "" && d.origin == "" && !d.variant.isPost()
	setting := listed.setting
	setting.measured = f.declares
	b := rowFor(d.name, v, listed.row, f, isPlain).with(f).build(v, setting.bringing(d.name, f.wheels))
	b.Basis = FromFiles
	return b
}

// rowFor gives the row to which an installed build's facts are added. It is the table's own for release v, or else an
// empty one with its neighbour's variant.
func rowFor(name string, v pypi.Version, nearest *row, f facts, isPlain bool) *row {
	rows := rowsAt(name, v)
	// PyPI's wheel of a variant may ask for NVIDIA's wheels, where that of the makers' index bundles them.
	i := slices.IndexFunc(rows, func(r *row) bool { return r.isDefault && r.variant == nearest.variant })
	if i >= 0 && (isPlain || len(f.wheels) > 0) {
		return rows[i]
	}
	if slices.Contains(rows, nearest) {
		return nearest
	}
	hasDefault := slices.ContainsFunc(rowsByName()[name], func(r *row) bool { return r.isDefault })
	r := &row{name: name, variant: nearest.variant, isDefault: isPlain &&
		hasDefault, cudnn: nearest.cudnn, unverified: []string{"cuda", "cudnn", "gpu"}}
	r.cuda = cmp.Or(f.cuda, nearest.cuda)
	if r.variant.cuda().Len() > r.cuda.Len() && !isNamedFor(name, string(r.variant)) {
		r.variant = tagOfCUDA(r.cuda)
	}
	if !f.cudnn.IsZero() {
		r.cudnn = f.cudnn
	}
	return r
}

// bringing returns the setting under which a build of the package gets all of these wheels.
func (s setting) bringing(name string, wheels []wheel) setting {
	s.present = nil
	for _, w := range wheels {
		s.present = append(s.present, w.component)
	}
	if extra := kinds()[name].extra; len(wheels) > 0 && !s.bringsWheels(extra) {
		s.extras = []string{extra}
	}
	return s
}

// cpuBuild gives the build of a release that uses no GPU, or none if the version cannot be read.
func cpuBuild(name, release string, basis Basis) []Build {
	v, err := pypi.ParseVersion(release)
	if err != nil {
		return nil
	}
	return []Build{{
		Package: name, Version: v.Public().String(), Variant: string(cpu),
		Basis: basis, row: &row{name: name, variant: cpu},
	}}
}

// Machine is what Python's markers call a platform's processor.
func Machine(platform artifact.Platform) string {
	if platform == artifact.X86_64 {
		return "x86_64"
	}
	return "aarch64"
}
