package project

import (
	"path/filepath"
	"slices"

	"gpuenv/activate/pyenv"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// installed turns an environment's GPU frameworks into entries, with the pins that those entries would not bring.
func (p *Project) installed(env *pyenv.Env, wanted func(frameworks.Build) bool) []manifest.Entry {
	packages, platform := env.Installed(), p.Env.Target.Platforms[0]
	found := frameworks.Identify(packages, platform)
	comment := "installed in " + filepath.Base(env.Prefix)
	var entries []manifest.Entry
	var needs, brought []frameworks.Need
	for _, use := range found.Uses {
		build := use.Builds[0]
		if !wanted(build) || slices.ContainsFunc(p.Env.Frameworks, func(f manifest.Framework) bool { return f.Package == use.Package && f.Disabled }) {
			continue
		}
		name, spec := build.Spec()
		entries, needs = append(entries, manifest.Entry{Framework: true, Name: name, Versions: []string{spec}, Comment: comment}), append(needs, build.Needs...)
		if named, err := frameworks.Find(nil, []manifest.Framework{{Package: name, Spec: spec}}, platform); err == nil && len(named.Uses) > 0 {
			brought = append(brought, named.Uses[0].Builds[0].Needs...)
		}
	}
	for _, need := range needs {
		pin := highestPin(need, needs, found.Pins, packages)
		isTaken := slices.ContainsFunc(entries, func(e manifest.Entry) bool { return e.Name == need.Component }) ||
			slices.ContainsFunc(p.Env.Libraries, func(l manifest.Library) bool { return l.Name == need.Component && !l.Wheel })
		if !pin.IsZero() && !isTaken && need.CUDA != 0 && !need.Bundled && highestPin(need, brought, nil, nil).Less(pin) {
			entries = append(entries, manifest.Entry{Name: need.Component, Versions: []string{pin.String()}, WheelOf: need.CUDA, Comment: comment})
		}
	}
	return entries
}

// highestPin is the newest version that anybody pins for a need's soname. For a library
// with few archives the installed wheel counts too, as nothing could be put in its place.
func highestPin(need frameworks.Need, needs []frameworks.Need, pins []frameworks.Pin, packages []frameworks.Installed) version.Version {
	component := nvidia.Named(need.Component)
	var highest version.Version
	consider := func(name string, cuda nvidia.Major, v version.Version) {
		sameSoname := need.Pin.IsZero() || component.Soname(cuda, v) == component.Soname(cuda, need.Pin)
		if name == component.Name && cuda == need.CUDA && sameSoname && v.Len() >= 3 && highest.Less(v) {
			highest = v
		}
	}
	for _, other := range needs {
		consider(other.Component, other.CUDA, other.Pin)
	}
	for _, pin := range pins {
		if !need.Pin.IsZero() {
			consider(pin.Component, pin.CUDA, pin.Version)
		}
	}
	for _, installed := range packages {
		if c, cuda, ok := nvidia.OfWheel(installed.Name); ok && c.WheelFirst {
			v, _ := version.Parse(installed.Version)
			consider(c.Name, cuda, v)
		}
	}
	return highest
}
