package frameworks

import (
	_ "embed"
	"slices"
	"sync"

	"gpuenv/resolver/pypi"
	"gpuenv/resolver/version"
)

// pairing says that some releases of a companion go with some releases of a framework.
type pairing struct {
	frameworks, companions pypi.Specifier
	verified               bool
}

var (
	//go:embed data/pairs.tsv
	pairTable string
	//go:embed data/measured/pairs.tsv
	measuredPairTable string
)

// pairings are keyed by the companion, which has one framework.
var pairings = sync.OnceValue(func() map[string][]pairing {
	all := map[string][]pairing{}
	for _, r := range slices.Concat(rowsOf(measuredPairTable), rowsOf(pairTable)) {
		for _, word := range r.Words("companions") {
			companion, err := pypi.ParseRequirement(word)
			if err != nil {
				panic(err)
			}
			all[companion.Name] = append(all[companion.Name], pairing{
				mustSpecifier(r.Text("versions")), companion.Specifier, r.Yes("verified"),
			})
		}
	}
	return all
})

// pairingsOf lists the pairings of the companion's releases in a range.
func pairingsOf(companion string, releases pypi.Specifier) []pairing {
	return slices.DeleteFunc(slices.Clone(pairings()[companion]), func(p pairing) bool {
		_, overlap := p.companions.And(releases).Example()
		return !overlap
	})
}

func anyAdmits(pairs []pairing, framework pypi.Version) bool {
	return slices.ContainsFunc(pairs, func(p pairing) bool { return p.frameworks.Contains(framework.Base()) })
}

// hostOf names the framework that a package runs on top of, if any.
func hostOf(name string) string {
	if k := kinds()[name]; k.role == roleCompanion || k.role == roleUser {
		return k.of
	}
	return kinds()[name].follows
}

// imply adds the framework that d runs on, if no file names it.
func (f *finder) imply(d *demand) {
	k, name := kinds()[d.name], hostOf(d.name)
	host, named := f.demands[name]
	switch {
	case name == "", d.constraint, slices.Contains(f.disabled, name):
	case k.role == roleDirect, kinds()[name].role == roleDirect: // these count only where the project names them
	case named:
		host.constraint = false
	case d.locked, k.role == roleUser: // the frameworks of a user are in brings.tsv
	default:
		implied := demandOf(Package{Name: name, Offers: d.offers, At: d.at})
		implied.variantOpen = k.role != roleCompanion && len(implied.offered) == 0
		implied.origin, implied.implied = d.origin, true
		f.demands[name] = implied
	}
}

// bind narrows a framework to the releases, and the variant, that go with d.
func (f *finder) bind(d *demand) {
	k := kinds()[d.name]
	host, ok := f.demands[hostOf(d.name)]
	if !ok || k.role == roleUser || d.constraint {
		return
	}
	if k.role == roleCompanion {
		host.companions = append(host.companions, d.name)
		isVariantOpen := host.variant == "" && !host.locked
		if isVariantOpen && (!host.isSetByManifest() || d.named) {
			host.variant = d.variant
		}
	}
	pairs := pairingsOf(d.name, d.specifier)
	isUnbounded := d.specifier.IsAny() && k.role != roleCompanion
	isResolved := d.locked && host.locked && !host.isSetByManifest()
	if len(pairs) == 0 || isUnbounded || isResolved {
		return
	}
	admits := func(v pypi.Version) bool { return anyAdmits(pairs, v) }
	if exact, ok := host.specifier.Exact(); ok {
		if k.role == roleCompanion && !admits(exact) && anyAdmits(pairings()[d.name], exact) {
			suiting := suitingRelease(d.name, Build{Package: host.name, Version: exact.String()})
			f.warn("%s %s does not go with %s %s; install %s", d.name, d.specifier, host.name, exact, suiting)
			f.mismatched = append(f.mismatched, d.name)
		}
		return
	}
	if !slices.ContainsFunc(releasesOf(host.name), func(v pypi.Version) bool { return host.admits(v) && admits(v) }) {
		return
	}
	if len(pairs) == len(pairings()[d.name]) {
		return
	}
	host.bounds = append(host.bounds, admits)
	host.boundedBy = append(host.boundedBy, d)
	// An exact companion that pins its framework leaves pip no choice either.
	_, isExact := d.specifier.Exact()
	if only, ok := pairs[0].frameworks.Exact(); ok && isExact && len(pairs) == 1 {
		host.specifier = pypi.Exactly(only)
	}
}

// Compatible reports whether two builds work together, as vLLM and bitsandbytes do with only some builds of PyTorch.
func Compatible(a, b Build) bool { return a.runsOn(b) && b.runsOn(a) }

func (b Build) runsOn(host Build) bool {
	if b.row == nil || kinds()[b.Package].follows != host.Package {
		return true
	}
	// A build with a CUDA of its own links that major, whatever else is let pass.
	// The installer's pick of it was built for the installer's pick of its framework, and not for another variant.
	areVerified := !b.Unverified && !host.Unverified
	isCertain := areVerified || b.Agreement == Picked && host.Agreement == OtherVariant
	majorsDiffer := !b.CUDA.IsZero() && !host.CUDA.IsZero() && b.CUDA.Major() != host.CUDA.Major()
	if majorsDiffer && isCertain {
		return false
	}
	if b.setting.unpaired {
		return true
	}
	supports := func(cuda string) bool { return host.CUDA.HasPrefix(version.MustParse(cuda)) }
	if len(b.row.hostCUDA) > 0 && !slices.ContainsFunc(b.row.hostCUDA, supports) {
		return false
	}
	if b.Agreement != OtherRelease && host.Agreement != OtherRelease {
		return true // the installer has read their metadata, which outranks the table
	}
	release, err := pypi.ParseVersion(host.Version)
	pairs := b.pairings()
	return err != nil || len(pairs) == 0 || anyAdmits(pairs, release)
}

func (b Build) pairings() []pairing {
	v := mustVersion(b.Version).Base()
	var pairs []pairing
	for _, p := range pairings()[b.Package] {
		if p.companions.Contains(v) {
			pairs = append(pairs, p)
		}
	}
	return pairs
}

// pair handles a package such as vLLM of which no build goes with any build of its framework. If it is certain not to
// load, the solver will refuse it. Otherwise this lets the pair pass, with a warning.
func (f *finder) pair() {
	for _, use := range f.Uses {
		i := slices.IndexFunc(f.Uses, func(host Use) bool { return host.Package == kinds()[use.Package].follows })
		hasHost := func(b Build) bool { return slices.ContainsFunc(f.Uses[i].Builds, b.runsOn) }
		if i < 0 || slices.ContainsFunc(use.Builds, hasHost) {
			continue
		}
		b, host := use.Builds[0], f.Uses[i].Builds[0]
		resolved := f.demands[b.Package].locked && f.demands[host.Package].locked
		hasVerifiedPair := slices.ContainsFunc(b.pairings(), func(p pairing) bool { return p.verified })
		certain := hasVerifiedPair && !b.Unverified && !host.Unverified
		if !b.CUDA.IsZero() && certain && !resolved {
			continue
		}
		for j := range use.Builds {
			use.Builds[j].setting.unpaired = true
		}
		switch {
		case b.CUDA.IsZero() && len(b.row.hostCUDA) > 0:
			const format = "%s has no binary for CUDA %s, which %s is built with; use another release of it%s"
			f.warn(format, b, host.CUDA.Prefix(2), host, exampleBeside(b, host))
		case !b.CUDA.IsZero() && !resolved:
			f.warn("%s was probably built for another release of %s than %s", b, host.Package, host.Version)
		}
	}
}

// exampleBeside words the nearest release of b that runs on the host, if there is one.
func exampleBeside(b, host Build) string {
	for _, other := range Alternatives(b) {
		if other.runsOn(host) {
			return ", such as " + other.Version
		}
	}
	return ""
}
