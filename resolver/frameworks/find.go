package frameworks

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pypi"
)

// finder holds the state of one Find.
type finder struct {
	Found
	platform   artifact.Platform
	packages   []Package
	dependents map[string][]string // package -> what needs it
	demands    map[string]*demand
	disabled   []string // packages, and the families of those with builds
	pins       []ownPin

	site     *site   // for Identify: the environment that the packages are installed in
	existing []Build // for Adopt: the builds that are installed, then those of the lock
	answer   Answer  // for AdoptAnswer
}

// Find gives the builds that a project's packages and the manifest's [frameworks] come to on one platform.
func Find(packages []Package, overrides []manifest.Framework, platform artifact.Platform) (Found, error) {
	return Adopt(packages, overrides, platform, Found{}, nil)
}

func newFinder(packages []Package, platform artifact.Platform) *finder {
	f := &finder{
		platform: platform, packages: packages, dependents: map[string][]string{}, demands: map[string]*demand{},
	}
	var aliases []Package
	for _, p := range packages {
		f.dependents[p.Name] = append(f.dependents[p.Name], p.Via...)
		switch k, known := kinds()[p.Name]; {
		case k.role == roleAlias:
			aliases = append(aliases, p)
		case known && k.role != roleManifest:
			f.mention(demandOf(p))
		}
	}
	for _, p := range aliases {
		f.mentionPart(p)
	}
	f.readPins()
	return f
}

func (f *finder) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(f.Notes, text) {
		f.Notes = append(f.Notes, text)
	}
}

func (f *finder) warn(format string, args ...any) {
	f.Warnings = append(f.Warnings, fmt.Sprintf(format, args...))
}

func (f *finder) mention(d *demand) {
	first, ok := f.demands[d.name]
	if !ok {
		f.demands[d.name] = d
		return
	}
	if first.merge(d) || !Knows(d.name) {
		return
	}
	kept, dropped := first, d
	onlyBounds := first.constraint && !d.constraint
	isOnlyForCPU := first.variant == cpu && d.variant != cpu
	if onlyBounds || isOnlyForCPU {
		kept, dropped = d, first
	}
	f.demands[d.name] = kept
	f.note("%s asks for %s %s and %s for %s; took the first of these: name %s under [frameworks] to choose otherwise",
		kept.at, d.name, kept.asked(), dropped.at, dropped.asked(), d.name)
}

// mentionPart merges the mention of an alias into its framework's demand. Their versions may differ, as jaxlib's can
// from jax's.
func (f *finder) mentionPart(p Package) {
	part := demandOf(p)
	whole, ok := f.demands[part.name]
	if !ok {
		f.demands[part.name] = part
		return
	}
	if exact, _ := p.Specifier.Exact(); !whole.merge(part) {
		if exact.Local() != "" {
			whole.specifier, whole.at = part.specifier, part.at
		}
		whole.absorb(part)
	}
}

// override lays [frameworks] over the files. An entry other than "auto" replaces all that they say of its family.
func (f *finder) override(entries []manifest.Framework) error {
	var named []*demand
	for _, entry := range entries {
		if err := checkName(entry); err != nil {
			return err
		}
		name := pypi.Normalize(entry.Package)
		k := kinds()[name]
		if k.role == roleAlias {
			name = k.of
		}
		if strings.EqualFold(strings.TrimSpace(entry.Spec), Auto) && !entry.Disabled {
			f.nameAuto(name, entry.At)
			continue
		}
		var d *demand
		if !entry.Disabled {
			var err error
			if d, err = demandOfEntry(entry); err != nil {
				return err
			}
			named = append(named, d)
		} else {
			f.disabled = append(f.disabled, name)
		}
		maps.DeleteFunc(f.demands, func(other string, old *demand) bool {
			if d == nil {
				return other == name
			}
			keepsExtras := len(d.extras) == 0 && kinds()[name].extra != ""
			if other == name && keepsExtras {
				d.extras = old.extras
			}
			return other == name || kinds()[name].hasBuilds() && isBuildOfFamily(other, family(name))
		})
	}
	for _, d := range named {
		f.mention(d)
	}
	return nil
}

// nameAuto handles an entry "auto": the framework counts, with whatever the files say of it. It does nothing if the
// files name another member of its family.
func (f *finder) nameAuto(name string, at problem.Position) {
	d, ok := f.demands[name]
	if !ok {
		for other, rival := range f.demands {
			if kinds()[other].hasBuilds() && family(other) == family(name) && !rival.constraint {
				return
			}
		}
		d = demandOf(Package{Name: name, At: at})
		f.demands[name] = d
	}
	d.named, d.auto, d.direct, d.constraint = true, true, true, false
}

func (f *finder) sortedDemands() []*demand {
	return slices.SortedFunc(maps.Values(f.demands), func(a, b *demand) int { return cmp.Compare(a.name, b.name) })
}

func (f *finder) finish() {
	bringers := f.bringers()
	for _, d := range f.sortedDemands() {
		f.imply(d)
	}
	for _, p := range bringers {
		f.bring(p)
	}
	for _, d := range f.demands {
		d.ownSpecifier = d.specifier
	}
	for _, d := range f.sortedDemands() {
		f.bind(d)
	}
	for _, p := range bringers {
		f.bindBrought(p)
	}
	for _, d := range f.sortedDemands() {
		if f.counts(d) {
			f.use(d)
		}
	}
	f.Uses = slices.DeleteFunc(f.Uses, func(u Use) bool {
		return slices.Contains(f.CPUOnly, kinds()[u.Package].follows)
	})
	f.pair()
	f.noteCPUTwins()
	for _, p := range f.pins {
		f.Pins = append(f.Pins, p.Pin)
	}
	// Jetson's own builds are sure to use the GPU, and its index tells their CUDA.
	isGuessed := func(u Use) bool { return u.Builds[0].Basis == FromTable && u.Builds[0].setting.jetsonIndex == "" }
	if f.platform != artifact.X86_64 && slices.ContainsFunc(f.Uses, isGuessed) {
		f.warn("the framework facts are for x86-64, so on %s only the project's own nvidia-* pins are certain; "+
			"some Arm wheels, such as older ones of PyTorch, use no GPU", f.platform)
	}
	slices.Sort(f.CPUOnly)
}

// counts reports whether a demand is for a framework that runs on the GPU, by its role in data/packages.tsv. It records
// those that are CPU-only.
func (f *finder) counts(d *demand) bool {
	k := kinds()[d.name]
	switch {
	case d.constraint:
		return false
	case k.role == roleCPU:
		f.CPUOnly = append(f.CPUOnly, d.name)
		return false
	case !k.hasBuilds() || d.named:
		return k.hasBuilds()
	case k.role == roleDirect:
		return d.direct && !f.isOnlyForAnother(d)
	case k.role == roleUmbrella:
		return !slices.ContainsFunc(f.sortedDemands(), func(other *demand) bool {
			return other != d && !other.constraint && isBuildOfFamily(other.name, k.of)
		})
	case k.role == roleVariant && d.variant == "" && len(d.offered) == 0:
		f.CPUOnly = append(f.CPUOnly, d.name)
		if d.direct && !slices.ContainsFunc(d.extras, func(extra string) bool { return tagOf(extra) == cpu }) {
			if tagOfExtras(d.name, []string{"cuda12"}) != "" {
				f.LacksExtra = append(f.LacksExtra, d.name)
			}
			f.note("%s: %s names no CUDA variant, so it counts as CPU-only; if you install a CUDA build, "+
				"run `gpuenv add '%s%s'`", d.at, d.name, d.name, d.specifier)
		}
		return false
	}
	return true
}

// isOnlyForAnother reports whether a package is probably named only to pin it for one
// that runs it on the CPU, as librosa does Numba.
func (f *finder) isOnlyForAnother(d *demand) bool {
	for _, other := range f.sortedDemands() {
		if k := kinds()[other.name]; k.role == roleUser && k.of == d.name && !other.constraint {
			f.note("%s: %s counts as installed for %s, which runs it on the CPU; if you run it on the GPU, "+
				"run `gpuenv add '%s%s'`", d.at, d.name, other.name, d.name, d.specifier)
			return true
		}
	}
	return false
}

func (f *finder) use(d *demand) {
	builds, open := f.choose(d)
	if len(builds) == 0 {
		f.CPUOnly = append(f.CPUOnly, d.name)
		return
	}
	if f.site != nil {
		builds, open = []Build{f.site.measured(d, builds[0])}, false
	}
	use := Use{
		Package: d.name, Asked: d.asked(), AskedItself: d.askedItself(), At: d.at, Open: open,
		Implied: d.implied, Builds: d.preferredFirst(builds), demand: d,
	}
	f.adopt(d, &use)
	f.Uses, builds = append(f.Uses, use), use.Builds
	if d.origin != "" && !builds[0].CUDA.IsZero() && !builds[0].setting.measured {
		f.warn("%s %s, and gpuenv goes by what its makers' wheel needs; `gpuenv doctor` checks the installed build",
			d.name, d.origin)
	}
	usesCUDA := len(builds[0].Needs) > 0 || !builds[0].CUDA.IsZero()
	if kinds()[d.name].role == roleDirect && !d.named && usesCUDA {
		f.note("%s: %s counts as running on the GPU; if it does not, write %s = false under [frameworks]",
			d.at, d.name, d.name)
	}
}

// noteCPUTwins adds a note for a CPU-only package that overwrites the files of the GPU one beside it.
func (f *finder) noteCPUTwins() {
	for _, name := range f.CPUOnly {
		k := kinds()[name]
		gpu, ok := f.demands[k.of]
		isInFiles := ok && !gpu.named && !gpu.constraint
		if k.role == roleCPU && isInFiles {
			f.note("%s (%s) and %s (%s) install the same files, and the later one wins; locked for %s",
				name, f.demands[name].at, k.of, gpu.at, k.of)
		}
	}
}
