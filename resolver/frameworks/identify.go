package frameworks

import (
	"slices"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/version"
)

// Installed is a distribution in a Python environment.
type Installed struct {
	Name     string
	Version  string          // with its local part
	Requires []string        // its Requires-Dist lines
	CUDA     version.Version // what its own files say it was built with, if they were read
}

// Identify gives the builds that are installed, one for each Use.
// The pins are those that the frameworks declare, else the NVIDIA wheels that are there.
func Identify(installed []Installed, platform artifact.Platform) Found {
	var packages []Package
	index := map[string]int{}
	for _, i := range installed {
		p := Package{Name: pypi.Normalize(i.Name), Variant: string(tagOfCUDA(i.CUDA)), Direct: true, Locked: true}
		p.At = problem.Position{File: p.Name + " " + i.Version}
		if v, err := pypi.ParseVersion(i.Version); err == nil {
			p.Specifier = pypi.Exactly(v)
		}
		index[p.Name] = len(packages)
		packages = append(packages, p)
	}
	env := pypi.Environment{Machine: Machine(platform), Python: "3.12.0"}
	declared := map[string]bool{}
	for n, i := range installed {
		name := packages[n].Name
		env.Extras = installedExtras(name, i.Requires, index, env)
		packages[n].Extras = env.Extras
		for _, line := range i.Requires {
			r, err := pypi.ParseRequirement(line)
			// All that cuda-toolkit requires is behind its extras.
			if err != nil || name != toolkitPackage && !r.Marker.Holds(env) {
				continue
			}
			_, _, isWheel := nvidia.OfWheel(r.Name)
			_, isExact := r.Specifier.Exact()
			if (isWheel || r.Name == toolkitPackage) && isExact && Knows(name) {
				packages = append(packages, Package{Name: r.Name, Extras: r.Extras, Specifier: r.Specifier, At: packages[n].At, Via: []string{name}, Locked: true})
				// The pins tell more than the CUDA version does: PyTorch has two wheels for some.
				declared[r.Name], packages[n].Variant = true, ""
			} else if at, ok := index[r.Name]; ok {
				packages[at].Direct, packages[at].Via = false, append(packages[at].Via, name)
			}
		}
	}
	packages = append(slices.DeleteFunc(slices.Clone(packages[:len(installed)]), func(p Package) bool { return declared[p.Name] }), packages[len(installed):]...)
	f := newFinder(packages, platform)
	f.finish()
	for i := range f.Uses {
		f.Uses[i].Open, f.Uses[i].Builds = false, f.Uses[i].Builds[:1]
	}
	return f.Found
}

// installedExtras finds the extra that brings a framework's wheels, which counts if all of them are there.
func installedExtras(name string, requires []string, index map[string]int, env pypi.Environment) []string {
	extra := kinds()[name].extra
	if extra == "" {
		return nil
	}
	without := env
	without.Extras, env.Extras = nil, []string{extra}
	var extras []string
	for _, line := range requires {
		if r, err := pypi.ParseRequirement(line); err == nil && r.Marker.Holds(env) && !r.Marker.Holds(without) {
			if _, ok := index[r.Name]; !ok {
				return nil
			}
			extras = env.Extras
		}
	}
	return extras
}

// Machine is what Python's markers call a platform's processor.
func Machine(platform artifact.Platform) string {
	if platform == artifact.X86_64 {
		return "x86_64"
	}
	return "aarch64"
}
