package frameworks

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pypi"
)

// demand is all that a project says of one package.
type demand struct {
	name         string
	specifier    pypi.Specifier // without local versions
	ownSpecifier pypi.Specifier // the same, before a companion narrowed it
	extras       []string
	variant      tag   // set only where a file leaves no doubt
	offered      []tag // the variants of other indexes that are searched, best first
	offers       []string
	jetsonIndex  string // the index of Jetson's own builds, if it is searched
	at           problem.Position
	origin       Origin

	direct, locked bool
	named          bool // by the manifest
	auto           bool // the manifest names it, and leaves the build open
	constraint     bool // nothing asks for it yet
	variantOpen    bool // another package brings it, in whichever variant suits that one
	implied        bool // no file names it

	bounds     []func(pypi.Version) bool // from its companions
	boundedBy  []*demand
	companions []string
	preferred  []pypi.Specifier // what the newest releases of open packages require
}

// demandOf reads one mention. The demand is for the package that an alias stands for.
func demandOf(p Package) *demand {
	k := kinds()[p.Name]
	if p.asFirstRelease {
		p = withoutJetsonIndex(p)
	}
	d := &demand{
		name: p.Name, specifier: p.Specifier.Public(), extras: p.Extras, offers: p.Offers, at: p.At, origin: p.Foreign,
		direct: p.Direct, locked: p.Locked, constraint: p.Constraint,
	}
	if k.role == roleAlias {
		d.name = k.of
	}
	exact, _ := p.Specifier.Exact()
	word := kinds()[packageWithBuilds(p.Name)].index
	d.variant = cmp.Or(tagOf(exact.Local()), postTag(d.name, exact), k.variant, tagOfIndex(p.Index, word),
		tagOfExtras(d.name, p.Extras), tagOf(p.Variant))
	if number, ok := condaBuild(d.name, exact); ok {
		if d.origin = Conda; number < firstCondaCUDABuild {
			d.variant = cpu
		}
	}
	if exact.Local() != "" && tagOf(exact.Local()) == "" {
		d.origin = Source
	}
	for _, url := range append([]string{p.Index}, p.Offers...) {
		if d.jetsonIndex == "" && word != "" && isJetsonIndex(url) {
			d.jetsonIndex = artifact.NewAddress(url).String()
		}
	}
	for _, url := range p.Offers {
		if len(d.offered) == 0 || !p.FirstOfferWins {
			d.offer(tagOfIndex(url, word))
		}
	}
	return d
}

// withoutJetsonIndex is the mention as release 0.1.0 read it, which saw no variant in that index's address.
func withoutJetsonIndex(p Package) Package {
	if isJetsonIndex(p.Index) {
		p.Index = ""
	}
	p.Offers = slices.DeleteFunc(slices.Clone(p.Offers), isJetsonIndex)
	return p
}

// offer adds a variant that an index serves. They are kept in pip's order, which takes the local version that sorts
// last, so "cu118" wins over "cpu".
func (d *demand) offer(t tag) {
	if t != "" && !slices.Contains(d.offered, t) {
		d.offered = append(d.offered, t)
		slices.SortFunc(d.offered, func(a, b tag) int { return cmp.Compare(b, a) })
	}
}

// postTag reads Paddle's way of naming a variant: 2.4.1.post117.
func postTag(name string, v pypi.Version) tag {
	if !slices.ContainsFunc(rowsByName()[name], func(r *row) bool { return r.variant.isPost() }) {
		return ""
	}
	return tagOf("post" + strconv.Itoa(v.Post()))
}

// conda-forge puts its build number in PyTorch's version, as in 2.3.1.post300, and counts from 200 for CUDA.
const (
	firstCondaBuild     = 100
	firstCondaCUDABuild = 200
)

func condaBuild(name string, v pypi.Version) (number int, ok bool) {
	return v.Post(), v.Post() >= firstCondaBuild && postTag(name, v) == ""
}

// anyCUDA is the variant of jax[cuda], which asks for a GPU build without saying which.
const anyCUDA tag = "cuda"

// tagOfExtras reads the extras of a package that has no default variant for the GPU.
func tagOfExtras(name string, extras []string) tag {
	if slices.ContainsFunc(rowsByName()[name], func(r *row) bool { return r.isDefault }) {
		return ""
	}
	var found tag
	for _, extra := range extras {
		if t := tagOf(extra); t != "" && t != cpu {
			return t
		}
		if strings.HasPrefix(extra, string(anyCUDA)) {
			found = anyCUDA
		}
	}
	return found
}

// merge adds a later mention. It is false, and changes nothing, if no build meets both.
func (d *demand) merge(other *demand) bool {
	both := d.specifier.And(other.specifier)
	if _, ok := both.Example(); !ok || !d.variant.agrees(other.variant) {
		return false
	}
	_, wasExact := d.specifier.Exact()
	_, isExact := other.specifier.Exact()
	isFirstBound := d.specifier.IsAny() && !other.specifier.IsAny()
	if isExact && !wasExact || isFirstBound {
		d.at = other.at
	}
	d.specifier = both
	if exact, ok := both.Exact(); ok {
		d.specifier = pypi.Exactly(exact)
	}
	d.absorb(other)
	return true
}

// absorb takes all but the version from another mention.
func (d *demand) absorb(other *demand) {
	if d.variant == "" || d.variant == anyCUDA && other.variant != "" {
		d.variant = other.variant
	}
	for _, t := range other.offered {
		d.offer(t)
	}
	d.extras = slices.Compact(slices.Sorted(slices.Values(slices.Concat(d.extras, other.extras))))
	d.origin, d.jetsonIndex = cmp.Or(d.origin, other.origin), cmp.Or(d.jetsonIndex, other.jetsonIndex)
	d.direct = d.direct || other.direct
	d.locked = d.locked || other.locked
	d.constraint = d.constraint && other.constraint
}

// agrees reports whether two variants can be the same one. The empty tag agrees with any, and cu12 agrees with cu124.
func (t tag) agrees(other tag) bool {
	if t == "" || other == "" || t == other {
		return true
	}
	return t != cpu && other != cpu && eitherIsPrefix(t.cuda(), other.cuda())
}

func (d *demand) admits(v pypi.Version) bool {
	return d.specifier.Contains(v) && !slices.ContainsFunc(d.bounds, func(admits func(pypi.Version) bool) bool {
		return !admits(v)
	})
}

// askedItself is asked without the companions that bound the demand.
func (d *demand) askedItself() string {
	text := cmp.Or(d.specifier.String(), "*")
	extra := kinds()[d.name].extra
	if extra != "" && (setting{extras: d.extras}).bringsWheels(extra) != (setting{}).bringsWheels(extra) {
		text += " [" + strings.TrimPrefix(extra, "!") + "]"
	}
	if d.variant != "" {
		text += " from " + string(d.variant)
	} else if len(d.offered) > 0 {
		text += " from " + joinTags(d.offered)
	}
	return text
}

// asked is the demand in a canonical form.
func (d *demand) asked() string {
	text := d.askedItself()
	var companions []string
	for _, companion := range d.boundedBy {
		companions = append(companions, companion.name+companion.specifier.String())
	}
	if len(companions) > 0 {
		text += boundsWord + strings.Join(companions, " and ")
	}
	return text
}

const boundsWord = " for "

// cutBounds splits a demand's canonical form before the companions that bound it.
func cutBounds(asked string) (own, companions string, found bool) {
	return strings.Cut(asked, boundsWord)
}

func joinTags(tags []tag) string {
	words := make([]string, len(tags))
	for i, t := range tags {
		words[i] = string(t)
	}
	return strings.Join(words, " or ")
}

// demandOfEntry reads an entry of [frameworks]: a version or a range, then perhaps "+variant" and "[extra]".
func demandOfEntry(entry manifest.Framework) (*demand, error) {
	p := Package{Name: pypi.Normalize(entry.Package), At: entry.At, Direct: true}
	text := strings.TrimSpace(entry.Spec)
	if before, rest, ok := strings.Cut(text, "["); ok && strings.Contains(rest, "]") {
		list, after, _ := strings.Cut(rest, "]")
		for extra := range strings.SplitSeq(list, ",") {
			p.Extras = append(p.Extras, pypi.Normalize(extra))
		}
		text = strings.TrimSpace(before + after)
	}
	if tagOf(text) != "" {
		text = "+" + text
	}
	text, variant, hasVariant := strings.Cut(text, "+")
	// As in [libraries], a bare "2.15" is a prefix.
	if v, err := pypi.ParseVersion(text); err == nil && len(v.Release()) < 3 && v.Compare(v.Base()) == 0 {
		text = v.String() + ".*"
	}
	var err error
	if p.Specifier, err = pypi.ParsePoetry(strings.Replace(text, ".x", ".*", 1)); err != nil {
		return nil, badEntry(entry, err.Error())
	}
	if _, ok := p.Specifier.Example(); !ok {
		return nil, badEntry(entry, "no version is in that range")
	}
	d := demandOf(p)
	d.named = true
	if hasVariant {
		// People also write cu11.8.
		d.variant = cmp.Or(tagOf(strings.ReplaceAll(strings.TrimSpace(variant), ".", "")), tagOf(variant))
		if d.variant == "" {
			return nil, badEntry(entry, "+"+variant+" is not a variant such as +cu124 or +cpu")
		}
	}
	return d, nil
}

func badEntry(entry manifest.Framework, reason string) error {
	return problem.BadInput("%s: %s = %q: %s", entry.At, entry.Package, entry.Spec, reason).
		Hint(`write a version such as "2.5.1" or "2.5.1+cu124", a range such as ">=2.4,<3", "*", "auto" or false`)
}

// checkName refuses a key of [frameworks] that leads to no GPU build.
func checkName(entry manifest.Framework) error {
	name := pypi.Normalize(entry.Package)
	k, known := kinds()[name]
	switch {
	case Knows(name) || known && entry.Disabled:
		return nil
	case k.role == roleCPU:
		return problem.BadInput("%s: %s never uses the GPU", entry.At, name).
			Hint("name %s, the build for NVIDIA GPUs, or remove the entry", k.of)
	case k.role == roleUser:
		return notAFramework(entry, k.of)
	case len(Brings(name, nil)) > 0:
		return notAFramework(entry, Brings(name, nil)[0])
	}
	failure := problem.BadInput("%s: %q is not a framework that gpuenv knows", entry.At, entry.Package)
	if members := membersOf(name); len(members) > 0 {
		failure.Hint("name its package: %s", strings.Join(members, ", "))
	} else if nearest, ok := problem.Nearest(name, append(Names(), "pytorch", "onnxruntime", "paddlepaddle")); ok {
		failure.Hint("did you mean %s?", cmp.Or(packageWithBuilds(nearest), nearest))
	}
	return failure.Hint("`gpuenv search` lists the frameworks; for any other program, " +
		"name what it loads under [libraries], or run `gpuenv add --from PATH`")
}

func notAFramework(entry manifest.Framework, host string) error {
	return problem.BadInput("%s: %s is not a framework, but runs on %s", entry.At, pypi.Normalize(entry.Package), host).
		Hint("name %s instead", host)
}

// membersOf lists the packages with builds in a family.
func membersOf(familyName string) []string {
	return slices.DeleteFunc(Names(), func(name string) bool {
		return !kinds()[name].hasBuilds() || family(name) != strings.TrimPrefix(familyName, "nvidia-")
	})
}

// isSetByManifest reports whether [frameworks] says which builds are allowed, in the place of the dependency files.
func (d *demand) isSetByManifest() bool { return d.named && !d.auto }
