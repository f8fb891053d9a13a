package frameworks

import (
	"cmp"
	"slices"

	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/pypi"
)

// Answer is what an installer would install for a project that has no lockfile. Its picks are preferred, and
// are never demands: the project's files still say which builds are allowed.
type Answer struct {
	Picks    []pypi.Pick
	Replaces []pypi.Pick // releases that the installer would not keep
}

// Agreement is how near a build is to the installer's pick.
type Agreement int

const (
	OtherRelease Agreement = iota // or there is no pick
	OtherVariant
	Picked
)

// Requirements gives a project's packages with the entries of [frameworks] in the place of what the files say of them.
func Requirements(packages []Package, entries []manifest.Framework) []Package {
	all := slices.Clone(packages)
	for _, entry := range entries {
		name := pypi.Normalize(entry.Package)
		if entry.Disabled || !IsPublished(name) {
			continue
		}
		named := Package{Name: cmp.Or(Framework(name), name), At: entry.At, Direct: true}
		// "auto" leaves the files as they are, and Adopt reports a bad entry.
		if d, err := demandOfEntry(entry); err == nil {
			named.Specifier, named.Extras = d.specifier, d.extras
			for i, p := range all {
				if cmp.Or(Framework(p.Name), p.Name) == named.Name {
					all[i].Specifier = pypi.Specifier{}
				}
			}
		}
		all = append(all, named)
	}
	return all
}

// Relevant keeps the picks that bear on the GPU stack, and those that bring them.
func Relevant(picks []pypi.Pick) []pypi.Pick {
	var names []string
	for _, p := range picks {
		if _, _, isWheel := nvidia.OfWheel(p.Name); isWheel || Knows(p.Name) || len(extensions()[p.Name]) > 0 {
			names = append(names, p.Name)
		}
	}
	names = pypi.Needers(picks, names...)
	return slices.DeleteFunc(slices.Clone(picks), func(p pypi.Pick) bool { return !slices.Contains(names, p.Name) })
}

// Bringer finds the requirement through which a package is installed. It is false if no other package brings it.
func (a Answer) Bringer(name string, requirements []Package) (Package, bool) {
	for _, dependent := range pypi.Needers(a.Picks, name)[1:] {
		isDependent := func(p Package) bool { return p.Name == dependent && !p.Constraint }
		if i := slices.IndexFunc(requirements, isDependent); i >= 0 {
			return requirements[i], true
		}
	}
	return Package{}, false
}

// brought lists the known packages that come with the requirements, each at any version.
func (a Answer) brought(requirements []Package) []Package {
	var all []Package
	for _, pick := range a.Picks {
		if _, known := kinds()[pick.Name]; !known {
			continue
		}
		if by, ok := a.Bringer(pick.Name, requirements); ok {
			all = append(all, Package{
				Name: pick.Name, Extras: pick.Extras, At: by.At, Offers: by.Offers, FirstOfferWins: by.FirstOfferWins,
			})
		}
	}
	return all
}

// asLockfile reads the picks as if a lockfile listed them.
func (a Answer) asLockfile(f *finder) *finder {
	var packages []Package
	for _, p := range a.Picks {
		packages = append(packages, Package{
			Name: p.Name, Extras: p.Extras, Specifier: pypi.Exactly(p.Version), Via: p.Via, Locked: true,
		})
	}
	return newFinder(packages, f.platform)
}

// takeAnswer notes the picks, and which of NVIDIA's wheels they hold.
func (f *finder) takeAnswer(a Answer) {
	if f.answer = a; len(a.Picks) == 0 {
		return
	}
	for _, p := range a.asLockfile(f).pins {
		if !p.Tabled {
			f.PickedWheels = append(f.PickedWheels, p.Pin)
		}
	}
}

func (a Answer) replaces(b Build) bool {
	return slices.ContainsFunc(a.Replaces, func(old pypi.Pick) bool {
		return old.Name == b.Package && old.Is(b.Version)
	})
}

// preferPick puts the builds of the picked release first, whether or not the table has it.
func (f *finder) preferPick(d *demand, use *Use) {
	if rest := slices.DeleteFunc(slices.Clone(use.Builds), f.answer.replaces); len(rest) > 0 {
		use.Builds = rest
	}
	pick, ok := pypi.FindPick(f.answer.Picks, d.name)
	if !ok || d.origin != "" || !d.allowsItself(pick.Version.Public().String(), "") {
		return
	}
	use.Pick = pick
	picked := f.buildsOfPick(d, pick, use.Builds)
	for i := range picked {
		picked[i].Agreement = OtherVariant
	}
	if len(picked) > 0 {
		picked[0].Agreement = Picked
	}
	use.Builds = append(picked, slices.DeleteFunc(use.Builds, func(b Build) bool {
		return slices.ContainsFunc(picked, b.isSame)
	})...)
	use.Open = use.Open || len(use.Builds) > 1
}

// buildsOfPick lists the variants of a picked release that the demand allows, with the one that the installer picked
// first. listed is what the table gave for the demand.
func (f *finder) buildsOfPick(d *demand, pick pypi.Pick, listed []Build) []Build {
	v, s := pick.Version.Public(), listed[0].setting
	// The files' indexes were not always asked, and the variant that they serve holds all the same.
	wanted := d.variant
	isServed := func(t tag) bool { return t != cpu && listed[0].row.serves(t) }
	if i := slices.IndexFunc(d.offered, isServed); wanted == "" && i >= 0 {
		wanted = d.offered[i]
	}
	own := tagOf(pick.Version.Local())
	if own == cpu || !wanted.agrees(own) {
		own = ""
	}
	first := cmp.Or(own, wanted)
	if len(rowsAt(d.name, v)) == 0 || own != "" && len(rowsOfVariant(d.name, v, own)) == 0 {
		return f.guessPick(d, v, first, own != "", s)
	}
	var builds []Build
	if _, isExact := d.ownSpecifier.Exact(); isExact && own == "" {
		return slices.Clone(listed)
	}
	rows := rowsOfVariant(d.name, v, wanted)
	isFirst := func(r *row) bool { return r.isChosenBy(first) }
	for _, comesFirst := range []bool{true, false} {
		for _, r := range rows {
			if isFirst(r) == comesFirst {
				builds = append(builds, r.buildAs(v, wanted, s))
			}
		}
	}
	return builds
}

// guessPick makes the build of a picked release that the table lacks. Variant t is assumed to exist only if the pick is
// of that variant, or the nearest known release has it.
func (f *finder) guessPick(d *demand, v pypi.Version, t tag, isOwnVariant bool, s setting) []Build {
	if t == anyCUDA {
		t = ""
	}
	neighbour, release := nearest(d.name, v, tag("").cuda())
	_, isExact := d.ownSpecifier.Exact()
	mustBeKnown := t != "" && !isOwnVariant && !isExact
	if mustBeKnown && len(serving(rowsAt(d.name, release), t)) == 0 {
		return nil
	}
	// The picked wheels are those of the picked variant, and tell nothing of another.
	locked := f.answer.asLockfile(f)
	if t != "" && !isOwnVariant {
		locked.pins, locked.packages = nil, nil
	}
	// An answer does not tell a pin from a pick in a range. NVIDIA's own wheels leave the linker and the headers open.
	locked.pins = slices.DeleteFunc(locked.pins, func(p ownPin) bool {
		c := nvidia.Named(p.Component)
		return c.IsLinker() || !c.HasLibraries() && indexOfWheel(neighbour.wheels, p.Component) < 0
	})
	b := locked.guess(d, v, t, s)
	if len(locked.pinsOf(d.name, false)) > 0 && neighbour.pinsWheels() {
		b.Needs = slices.DeleteFunc(b.Needs, func(n Need) bool {
			isPicked := slices.ContainsFunc(f.PickedWheels, func(p Pin) bool { return p.Component == n.Component })
			return !isPicked && !n.Compile && !n.Optional
		})
	}
	return []Build{b}
}

// VariantAt gives the variant of a framework that an index serves, if its address tells one.
func VariantAt(name, index string) string { return string(tagOfIndex(index, kinds()[name].index)) }

// IsPublished reports whether an installer knows a framework by its name. OpenCV for the GPU is only built from source.
func IsPublished(name string) bool { return kinds()[name].role != roleManifest }
