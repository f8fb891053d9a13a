package frameworks

import (
	_ "embed"
	"fmt"
	"regexp"
	"slices"
	"sync"

	"gpuenv/resolver/pypi"
)

// dependency says that some releases of a package, with some extras, require some frameworks.
type dependency struct {
	of         pypi.Requirement
	frameworks []pypi.Requirement
}

var (
	//go:embed data/brings.tsv
	bringTable string
	//go:embed data/measured/brings.tsv
	measuredBringTable string
)

// dependencies are keyed by the package, and go from its newest release to its oldest.
var dependencies = sync.OnceValue(func() map[string][]dependency {
	all := map[string][]dependency{}
	for _, r := range slices.Concat(rowsOf(measuredBringTable), rowsOf(bringTable)) {
		brought := mustRequirements(r.Words("brings"))
		for _, of := range mustRequirements(r.Words("package")) {
			all[of.Name] = append(all[of.Name], dependency{of, brought})
		}
	}
	return all
})

func mustRequirements(words []string) []pypi.Requirement {
	all := make([]pypi.Requirement, len(words))
	for i, word := range words {
		var err error
		if all[i], err = pypi.ParseRequirement(word); err != nil {
			panic(err)
		}
	}
	return all
}

// Brings names the frameworks that a package is known to install or to need, with those extras.
func Brings(name string, extras []string) []string {
	if k := kinds()[name]; k.role == roleCompanion {
		return []string{k.of}
	}
	rows := dependenciesOf(Package{Name: name, Extras: extras})
	if len(rows) == 0 {
		return nil
	}
	var names []string
	for _, framework := range rows[0].frameworks {
		names = append(names, framework.Name)
	}
	return names
}

// IsCompiledFor reports whether a package's releases are known to pin one release of
// a framework each, as those of xformers do.
func IsCompiledFor(name, framework string) bool {
	return slices.ContainsFunc(dependencies()[name], func(row dependency) bool {
		return slices.ContainsFunc(row.frameworks, func(r pypi.Requirement) bool {
			_, isExact := r.Specifier.Exact()
			return isExact && r.Name == framework
		})
	})
}

// AsNamed returns the packages such that Find reads them as release 0.1.0 did, which did not look up what they bring.
func AsNamed(packages []Package) []Package {
	packages = slices.Clone(packages)
	for i := range packages {
		packages[i].asFirstRelease = true
	}
	return packages
}

// dependenciesOf lists the rows that may be true of a mention, newest first.
func dependenciesOf(p Package) []dependency {
	if built, ok := builtAgainst(p); ok {
		return []dependency{built}
	}
	var rows []dependency
	for _, row := range dependencies()[p.Name] {
		_, overlaps := row.of.Specifier.And(p.Specifier.Public()).Example()
		lacksExtra := slices.ContainsFunc(row.of.Extras, func(extra string) bool {
			return !slices.Contains(p.Extras, extra)
		})
		if overlaps && !lacksExtra {
			rows = append(rows, row)
		}
	}
	return rows
}

// These read the local versions of PyTorch's extensions, such as
// 2.8.3+cu128torch2.9.0cxx11abiFALSE and 2.1.2+pt21cu118.
var (
	localTorch = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?:torch|pt)([12])\.?(\d\d?)(?:\D|$)`)
	})
	localCUDA = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`cu\d{2,3}`) })
)

func localOf(p Package) string {
	exact, _ := p.Specifier.Exact()
	return exact.Local()
}

// builtAgainst reads the release of PyTorch that a wheel's own version says it was compiled for.
func builtAgainst(p Package) (dependency, bool) {
	if localOf(p) == "" || Framework(p.Name) == "torch" {
		return dependency{}, false
	}
	match := localTorch().FindStringSubmatch(localOf(p))
	if match == nil {
		return dependency{}, false
	}
	return dependency{frameworks: mustRequirements([]string{fmt.Sprintf("torch==%s.%s.*", match[1], match[2])})}, true
}

// bringers lists the packages for which the table must tell which frameworks they bring. A lockfile lists those itself.
func (f *finder) bringers() []Package {
	var all []Package
	for _, p := range f.packages {
		isUnresolved := f.site == nil && !p.Constraint && !p.Locked
		if isUnresolved && !p.asFirstRelease && len(dependenciesOf(p)) > 0 {
			all = append(all, p)
		}
	}
	return all
}

// bring adds the frameworks of a package that no file names.
func (f *finder) bring(p Package) {
	for _, framework := range dependenciesOf(p)[0].frameworks {
		name := framework.Name
		isRival := func(other *demand) bool {
			return other.name != name && !other.constraint && isBuildOfFamily(other.name, family(name))
		}
		if slices.Contains(f.disabled, name) || slices.ContainsFunc(f.sortedDemands(), isRival) {
			continue
		}
		if named, ok := f.demands[name]; ok {
			named.constraint = false
			// jax beside a package that asks for jax[cuda12] is that build.
			if named.variant == "" {
				named.variant = tagOfExtras(name, framework.Extras)
			}
			continue
		}
		brought := Package{Name: name, Extras: framework.Extras, Offers: p.Offers, Variant: p.Variant, At: p.At}
		if p.Foreign == Conda {
			brought.Foreign = Conda
		}
		d := demandOf(brought)
		d.implied, f.demands[name] = true, d
		f.note("%s: %s brings %s", p.At, p.Name, name)
	}
}

// bindBrought narrows a framework to what a package that brings it requires. If the files pin the package, that is a
// bound. If not, it is a preference: an installer takes the package's newest release that fits, and what that one
// requires.
func (f *finder) bindBrought(p Package) {
	_, isExact := p.Specifier.Exact()
	for _, row := range dependenciesOf(p) {
		required := row.frameworks[0]
		host, ok := f.demands[required.Name]
		if !ok || host.locked {
			return
		}
		host.offerVariantOf(p)
		if required.Specifier.IsAny() {
			return
		}
		admits := required.Specifier.Contains
		only, isPinned := required.Specifier.Exact()
		fits := slices.ContainsFunc(releasesOf(host.name), func(v pypi.Version) bool {
			return host.admits(v) && admits(v)
		})
		_, isSettled := host.specifier.Exact()
		switch {
		case isSettled:
			if _, agrees := host.specifier.And(required.Specifier).Example(); isExact && !agrees {
				const format = "%s %s needs %s %s, and %s asks for %s; change one of the two"
				text := cite(p.At, format, p.Name, p.Specifier, host.name, required.Specifier, host.at, host.specifier)
				f.cautions, f.mismatched = append(f.cautions, text), append(f.mismatched, p.Name)
			}
		case !isExact && !fits:
			continue
		case !isExact:
			host.preferred = append(host.preferred, required.Specifier)
		case fits || isPinned && host.admits(only):
			host.bounds = append(host.bounds, admits)
			host.boundedBy = append(host.boundedBy, &demand{name: p.Name, specifier: p.Specifier.Public()})
			if isPinned {
				host.specifier = pypi.Exactly(only)
			}
		}
		return
	}
}

// offerVariantOf takes PyTorch's variant from the CUDA that an extension's wheel was built with, if nothing else tells
// it.
func (d *demand) offerVariantOf(extension Package) {
	hasVariant := d.variant != "" || len(d.offered) > 0
	if d.name != "torch" || hasVariant || d.isSetByManifest() {
		return
	}
	t := tagOfIndex(extension.Index, kinds()[d.name].index)
	if local := localOf(extension); t == "" && local != "" {
		t = tagOf(localCUDA().FindString(local))
	}
	// flash-attn names minors that PyTorch was never built with.
	if !t.cuda().IsZero() && !slices.ContainsFunc(rowsByName()[d.name], func(r *row) bool { return r.variant == t }) {
		t = tagOfCUDA(t.cuda().Prefix(1))
	}
	d.offer(t)
}

// preferredFirst moves up the builds that most of the demand's preferences hold.
func (d *demand) preferredFirst(builds []Build) []Build {
	if len(d.preferred) == 0 {
		return builds
	}
	misses := func(b Build) (count int) {
		for _, preferred := range d.preferred {
			count += boolToInt(len(b.Faults) > 0 || !preferred.Contains(mustVersion(b.Version)))
		}
		return count
	}
	slices.SortStableFunc(builds, func(a, b Build) int { return misses(a) - misses(b) })
	return builds
}

// GPUTwin names the package that does on NVIDIA's GPUs what a CPU-only one does, if pip can install it.
func GPUTwin(name string) (string, bool) {
	k := kinds()[name]
	return k.of, k.role == roleCPU && kinds()[k.of].role == roleBuild
}
