package frameworks

import (
	"cmp"
	"slices"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/pypi"
)

// choose lists the builds that meet a demand, best first. There are none if it is for a CPU-only build.
func (f *finder) choose(d *demand) (builds []Build, open bool) {
	if d.variant == cpu {
		return nil, false
	}
	s := setting{platform: f.platform, extras: d.extras, companions: d.companions, conda: d.origin == Conda}
	if f.platform == artifact.Jetson {
		s.jetsonIndex = d.jetsonIndex
	}
	for _, p := range f.pins {
		s.present = append(s.present, p.Component)
	}
	if exact, ok := d.specifier.Exact(); ok {
		builds = f.chooseVariant(d, exact, s)
		return builds, len(builds) > 1
	}
	tags := d.offered
	if d.variant != "" {
		tags = []tag{d.variant}
	}
	for _, t := range tags {
		if t == cpu {
			return nil, false
		}
		if builds = d.candidates(t, s); len(builds) > 0 {
			return builds, true
		}
	}
	if d.variant == "" {
		builds = d.candidates("", s)
	}
	if len(builds) == 0 {
		builds = f.chooseVariant(d, d.example(), s)
	}
	return builds, true
}

// example returns a version for an open demand that admits no listed release of its variant.
func (d *demand) example() pypi.Version {
	if i := slices.IndexFunc(releasesOf(d.name), d.admits); i >= 0 {
		return releasesOf(d.name)[i]
	}
	v, _ := d.specifier.Example()
	for len(v.Release()) < 3 && v.Compare(v.Base()) == 0 {
		v = mustVersion(v.String() + ".0")
	}
	return v
}

// candidates lists the listed releases that the demand admits, in one variant or in all.
func (d *demand) candidates(t tag, s setting) []Build {
	var builds []Build
	for _, v := range releasesOf(d.name) {
		if !d.admits(v) || v.IsPrerelease() {
			continue
		}
		for _, r := range rowsOfVariant(d.name, v, t) {
			if r.indexOf(v) >= 0 {
				builds = append(builds, r.buildAs(v, t, s))
			}
		}
	}
	// What a plain install can give comes first, and what is faulty last.
	rank := func(b Build) int {
		isDefault := func(r *row) bool { return r.isDefault }
		switch {
		case len(b.Faults) > 0:
			return 2
		case t == "" && !slices.ContainsFunc(rowsAt(b.Package, mustVersion(b.Version)), isDefault):
			return 1
		}
		return 0
	}
	var ranked [3][]Build
	for _, b := range builds {
		ranked[rank(b)] = append(ranked[rank(b)], b)
	}
	builds = slices.Concat(ranked[:]...)
	// A build whose facts can refuse nothing must not be what is left when every other has.
	if sure := slices.DeleteFunc(slices.Clone(builds), Build.hasUnverifiedVersions); len(sure) > 0 {
		return sure
	}
	return builds
}

func (b Build) hasUnverifiedVersions() bool {
	return slices.Contains(b.row.unverified, "cuda") || slices.Contains(b.row.unverified, "cudnn")
}

func rowsOfVariant(name string, v pypi.Version, t tag) []*row {
	if t == "" || t == anyCUDA {
		return onePerVariant(rowsAt(name, v))
	}
	return onePerVariant(serving(rowsAt(name, v), t))
}

// buildAs is row.build, except that a row with no CUDA of its own takes that of variant t.
func (r *row) buildAs(v pypi.Version, t tag, s setting) Build {
	if r.cuda.IsZero() && !t.cuda().IsZero() && kinds()[r.name].follows == "" {
		copied := *r
		copied.variant, copied.cuda, copied.isDefault = t, t.cuda(), false
		r = &copied
	}
	b := r.build(v, s)
	b.Unverified = b.Unverified && t.cuda().IsZero()
	return b
}

// chooseVariant gives the build of release v that the demand's indexes serve, or all of them where nothing tells.
func (f *finder) chooseVariant(d *demand, v pypi.Version, s setting) []Build {
	known := rowsAt(d.name, v)
	t := d.variant
	for _, offered := range d.offered {
		mayHaveRelease := offered == cpu || len(known) == 0 || len(serving(known, offered)) > 0
		if t == "" && mayHaveRelease {
			t = offered
		}
	}
	if t == cpu {
		return nil
	}
	rows := rowsOfVariant(d.name, v, t)
	switch {
	case len(rows) == 0:
		return []Build{f.guess(d, v, t, s)}
	case t == "" && !d.variantOpen:
		rows = f.plainRows(d, known)
		if len(d.offered) > 0 && len(rows) == 1 {
			f.note("%s: gpuenv knows no %s build of %s %s, so it took the default one; if there is one, "+
				"write %s = \"%s+%s\" under [frameworks]",
				d.at, joinTags(d.offered), d.name, v, d.name, v, d.offered[0])
		}
	case t != "" && (t != anyCUDA || !d.named):
		rows = rows[:1]
	}
	builds := make([]Build, len(rows))
	for i, r := range rows {
		builds[i] = r.buildAs(v, t, s)
	}
	if len(builds) == 1 {
		builds[0].addWheelsOf(f.pinsOf(d.name, false))
	}
	return builds
}

// plainRows chooses among the variants of a release when no file names one. It takes the variant whose wheels the
// project pins, else the default one, else all.
func (f *finder) plainRows(d *demand, rows []*row) []*row {
	pins := f.pinsOf(d.name, true)
	matches := func(r *row) int {
		count := 0
		for _, w := range r.wheels {
			if slices.ContainsFunc(pins, func(p Pin) bool {
				isSameWheel := p.Component == w.component && int(p.CUDA) == r.cuda.Major()
				return isSameWheel && !w.pin.IsZero() && p.Version.Twin(w.pin)
			}) {
				count++
			}
		}
		// A few equal pins may be there for another framework.
		if r.bundled || count*2 <= len(r.wheels) {
			return 0
		}
		return count
	}
	best := slices.MaxFunc(rows, func(a, b *row) int { return cmp.Compare(matches(a), matches(b)) })
	if matches(best) > 0 {
		return []*row{best}
	}
	if major := majorOfPins(f.pinsOf(d.name, false)); major != 0 {
		same := slices.DeleteFunc(slices.Clone(rows), func(r *row) bool { return r.cuda.Major() != int(major) })
		if len(same) > 0 {
			rows = same[:1]
		}
	}
	if i := slices.IndexFunc(rows, func(r *row) bool { return r.isDefault }); i >= 0 {
		return rows[i : i+1]
	}
	return rows
}
