package frameworks

import (
	"slices"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/version"
)

// Auto, as an entry of [frameworks], names a framework and leaves its build to the
// dependency files and the Python environment.
const Auto = "auto"

// Adopt is Find for a project that has builds already. Those that its files allow come first among each Use's builds.
// installed is what Identify gave for its Python environment, and recalled is from Recall.
func Adopt(
	packages []Package, overrides []manifest.Framework, platform artifact.Platform, installed Found, recalled []Build,
) (Found, error) {
	return AdoptAnswer(packages, overrides, platform, installed, recalled, Answer{})
}

// AdoptAnswer is Adopt with what an installer would install. The frameworks that come through other packages
// count too, and the installer's picks come before the table's builds.
func AdoptAnswer(
	packages []Package, overrides []manifest.Framework, platform artifact.Platform,
	installed Found, recalled []Build, answer Answer,
) (Found, error) {
	required := Requirements(packages, overrides)
	if len(answer.Picks) > 0 {
		packages = slices.Concat(packages, answer.brought(required))
	}
	f := newFinder(packages, platform)
	f.takeAnswer(answer)
	if len(overrides) > 0 {
		if err := f.override(overrides); err != nil {
			return Found{}, err
		}
		fromFiles := newFinder(packages, platform)
		fromFiles.finish()
		f.dropReplacedPins(fromFiles.Uses)
	}
	f.versions = installed.versions
	for _, use := range installed.Uses {
		f.existing = append(f.existing, use.Builds[0])
	}
	f.existing = slices.Concat(f.existing, installed.cpuBuilds, recalled)
	f.finish()
	f.required, f.picks, f.turnedOff = required, answer.Picks, f.disabled
	f.addExtensionNeeds()
	return f.Found, nil
}

// WithoutCPUBuildsOf returns what Identify found, less some frameworks' builds that use no GPU.
func (f Found) WithoutCPUBuildsOf(isDropped func(name string) bool) Found {
	f.cpuBuilds = slices.DeleteFunc(slices.Clone(f.cpuBuilds), func(b Build) bool { return isDropped(b.Package) })
	return f
}

// adopt puts first the installed and locked builds that the demand allows. Each replaces the table's entry for the same
// build.
func (f *finder) adopt(d *demand, use *Use) {
	f.preferPick(d, use)
	var adopted []Build
	for _, b := range f.existing {
		if b.Package != d.name {
			continue
		}
		if b.Basis == FromFiles {
			use.Installed = &b
		}
		if f.allows(d, b) && !f.answer.replaces(b) && !slices.ContainsFunc(adopted, b.isSame) {
			if i := slices.IndexFunc(use.Builds, b.isSame); i >= 0 {
				b.Agreement = use.Builds[i].Agreement
			}
			b.setting.companions = d.companions
			adopted = append(adopted, b)
		}
	}
	use.Builds = slices.Concat(adopted, slices.DeleteFunc(use.Builds, func(b Build) bool {
		return slices.ContainsFunc(adopted, b.isSame)
	}))
	if b := use.Builds[0]; b.IsCPU() && b.Basis == FromFiles && kinds()[d.name].follows == "" {
		kind := "a CPU build"
		_, local, _ := strings.Cut(f.versions[d.name], "+")
		if strings.HasPrefix(local, "rocm") || strings.HasPrefix(local, "xpu") {
			kind = "for another maker's GPU"
		}
		f.note("the installed %s %s is %s, which needs no library of NVIDIA's; to use NVIDIA's GPUs, "+
			"run `gpuenv add %[1]s` and install the build that it names",
			b.Package, b.Version, kind)
	}
}

// allows reports whether the project's files leave room for a build.
func (f *finder) allows(d *demand, b Build) bool {
	// To name a framework in the manifest is to ask for it on the GPU.
	if b.IsCPU() && d.isSetByManifest() || !d.allowsItself(b.Version, b.Variant) {
		return false
	}
	// A lock that was solved for this very demand outranks the table's pairs. So do the installed companions.
	wasSolvedForDemand := b.Basis == FromLock && slices.Contains(b.solvedFor, d.asked())
	return wasSolvedForDemand || d.admits(mustVersion(b.Version)) || f.hasCompanions(d)
}

// hasCompanions reports whether every package that bounds the demand is installed, in a release that the project
// allows.
func (f *finder) hasCompanions(d *demand) bool {
	for _, companion := range d.boundedBy {
		v, err := pypi.ParseVersion(f.versions[companion.name])
		if err != nil || !companion.specifier.Contains(v) {
			return false
		}
	}
	return true
}

// allowsItself reports whether the project's own range and variant for the package allow a release. It ignores the
// companions.
func (d *demand) allowsItself(release, variant string) bool {
	v, err := pypi.ParseVersion(release)
	if err != nil {
		return false
	}
	isInRange := d.ownSpecifier.Contains(v) || d.ownSpecifier.Contains(v.Base())
	return isInRange && d.variant.agrees(tag(variant))
}

// IsRebuilt reports whether the framework is not its makers' wheel, so that the tables may be wrong about it.
func (u Use) IsRebuilt() bool { return u.demand != nil && u.demand.origin != "" }

// Stated is the range that the project's own files give.
func (u Use) Stated() pypi.Specifier {
	if u.demand == nil {
		return pypi.Specifier{}
	}
	return u.demand.ownSpecifier
}

// RuledOutBy names the other requirements that bound the framework, if they leave no room for a release.
func (u Use) RuledOutBy(release string) (names []string) {
	v, err := pypi.ParseVersion(release)
	rejects := func(admits func(pypi.Version) bool) bool { return !admits(v) }
	if u.demand == nil || err != nil || !slices.ContainsFunc(u.demand.bounds, rejects) {
		return nil
	}
	for _, other := range u.demand.boundedBy {
		names = append(names, other.name)
	}
	return names
}

// Allows reports whether the project's files allow a release and variant of the framework.
func (u Use) Allows(release, variant string) bool {
	return u.demand == nil || u.demand.allowsItself(release, variant)
}

// WasAsked reports whether a lock's recorded demand, asked, still means the same as this Use, given the release that
// the lock holds. The two texts can differ because the table of pairs has changed, and that makes no lock stale.
func (u Use) WasAsked(asked, release string) bool {
	if u.demand == nil || asked == u.Asked {
		return asked == u.Asked
	}
	alone := *u.demand
	alone.specifier, alone.boundedBy = alone.ownSpecifier, nil
	v, err := pypi.ParseVersion(release)
	suitsCompanions := err == nil && u.demand.admits(v)
	_, companions, wasBound := cutBounds(asked)
	_, companionsNow, isBound := cutBounds(u.Asked)
	if wasBound {
		return isBound && companions == companionsNow && suitsCompanions
	}
	return asked == alone.asked() && suitsCompanions
}

// IsCPU reports whether the build uses no NVIDIA GPU.
func (b Build) IsCPU() bool { return tag(b.Variant) == cpu }

// Is reports whether a release and a variant name this build.
// One of two names for a variant may be more exact, as cu125 is than cu12.
func (b Build) Is(release, variant string) bool {
	own, errOwn := pypi.ParseVersion(b.Version)
	other, errOther := pypi.ParseVersion(release)
	areEqual := errOwn == nil && errOther == nil && own.Compare(other) == 0
	sameRelease := b.Version == release || areEqual
	return sameRelease && tag(b.Variant).agrees(tag(variant))
}

func (b Build) isSame(other Build) bool { return b.Is(other.Version, other.Variant) }

// Recall makes a build again from what a lock recorded of it: its name, CUDA release, needs and GPUs, and the demands
// that it was locked for. It is false for a framework that gpuenv does not know.
func Recall(recorded Build, solvedFor []string, platform artifact.Platform) (Build, bool) {
	v, err := pypi.ParseVersion(recorded.Version)
	if err != nil || !kinds()[recorded.Package].hasBuilds() {
		return Build{}, false
	}
	b := cpuBuild(recorded.Package, recorded.Version, FromLock)[0]
	if !recorded.IsCPU() {
		f := facts{cuda: recorded.CUDA, declares: true, sm: recorded.SM, ptx: recorded.PTX}
		for _, need := range recorded.Needs {
			f.wheels = joinWheel(f.wheels, wheel{need.Component, need.Pin, need.Range})
		}
		f.cudnn = cudnnOfWheels(f.wheels)
		r := &row{name: recorded.Package, variant: tag(recorded.Variant), unverified: []string{"gpu"}}
		neighbour, _ := nearest(r.name, v, version.Version{})
		r.isDefault = neighbour.isDefault && neighbour.variant.agrees(r.variant)
		rows := rowsAt(r.name, v)
		if i := slices.IndexFunc(rows, func(listed *row) bool { return listed.variant == r.variant }); i >= 0 {
			r = rows[i]
		}
		b = r.with(f).build(v, setting{platform: platform, measured: true, unpaired: true}.bringing(r.name, f.wheels))
	}
	b.Basis, b.solvedFor = FromLock, solvedFor
	return b, true
}

// IsFromConda reports whether conda installs the build, or has installed it.
func (b Build) IsFromConda() bool { return b.setting.conda }
