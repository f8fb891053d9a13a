package frameworks

import (
	_ "embed"
	"slices"
	"strconv"
	"sync"

	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/table"
	"gpuenv/resolver/version"
)

// row is one variant of some releases of a package; data/builds.tsv explains the fields.
type row struct {
	name               string
	releases           []pypi.Version
	covers             pypi.Specifier // any, if it covers only its releases
	variant            tag
	isDefault, bundled bool
	hasNoPTX           bool
	cuda, cudnn        version.Version
	wheels             []wheel
	sm                 []nvidia.SM
	ptx, minSM         nvidia.SM
	hostCUDA           []string
	unverified         []string

	links    []string       // the components that its binaries link
	declares bool           // wheels is what its own metadata says
	measured bool           // it is from data/measured
	replaced []pypi.Version // the releases for which a measured row stands in its place
}

//go:embed data/builds.tsv
var buildTable string

var rowsByName = sync.OnceValue(func() map[string][]*row {
	all := map[string][]*row{}
	for _, r := range rowsOf(buildTable) {
		for _, name := range r.Words("packages") {
			all[name] = append(all[name], readRow(name, r))
		}
	}
	for _, r := range rowsOf(measuredBuildTable) {
		all[r.Text("package")] = addMeasured(all[r.Text("package")], r)
	}
	return all
})

func readRow(name string, cells table.Row) *row {
	r := &row{
		name: name, covers: mustSpecifier(cells.Text("covers")), variant: tag(cells.Text("variant")),
		isDefault: slices.Contains(cells.Words("flags"), "default"),
		bundled:   slices.Contains(cells.Words("flags"), "bundled"),
		wheels:    readWheels(cells.Words("wheels")), sm: readSMs(cells.Words("sm")),
		ptx: readSM(cells.Text("ptx")), minSM: readSM(cells.Text("min_sm")),
		hasNoPTX: slices.Contains(cells.Words("flags"), "no-ptx"),
		hostCUDA: cells.Words("beside"), unverified: cells.Words("unverified"),
	}
	r.cuda, _ = version.Parse(cells.Text("cuda"))
	r.cudnn, _ = version.Parse(cells.Text("cudnn"))
	for _, release := range cells.Words("releases") {
		r.releases = append(r.releases, mustVersion(release))
	}
	return r
}

func readSM(text string) nvidia.SM {
	number, _ := strconv.Atoi(text)
	return nvidia.SM(number)
}

func readSMs(words []string) []nvidia.SM {
	var all []nvidia.SM
	for _, word := range words {
		all = append(all, readSM(word))
	}
	return all
}

// holds reports whether the row's facts are those of release v. A post-release only repackages.
func (r *row) holds(v pypi.Version) bool {
	if !v.IsPrerelease() {
		v = v.Base()
	}
	if slices.ContainsFunc(r.replaced, func(measured pypi.Version) bool { return measured.Compare(v) == 0 }) {
		return false
	}
	return !r.covers.IsAny() && r.covers.Contains(v) || r.indexOf(v) >= 0
}

func (r *row) indexOf(v pypi.Version) int {
	return slices.IndexFunc(r.releases, func(release pypi.Version) bool { return release.Compare(v) == 0 })
}

// serves reports whether the row is of variant t. If one of the two gives only a CUDA major, the major decides.
func (r *row) serves(t tag) bool {
	if t.isPost() || r.cuda.IsZero() {
		return t == r.variant || r.cuda.IsZero()
	}
	return t == r.variant || !t.cuda().IsZero() && eitherIsPrefix(t.cuda(), r.variant.cuda())
}

// sharesVariant reports whether r and other are different wheels under one variant's name, as for torch 2.1.0+cu121.
func (r *row) sharesVariant(other *row) bool { return r != other && r.variant == other.variant }

// rowsAt lists the variants of one release, best first.
func rowsAt(name string, v pypi.Version) []*row {
	return slices.DeleteFunc(slices.Clone(rowsByName()[name]), func(r *row) bool { return !r.holds(v) })
}

// serving keeps the rows of one variant. If two rows share its name, an index of that variant has the one that is not
// the default.
func serving(rows []*row, t tag) []*row {
	if i := slices.IndexFunc(rows, func(r *row) bool { return r.variant == t && !r.isDefault }); i >= 0 {
		return rows[i : i+1]
	}
	return slices.DeleteFunc(slices.Clone(rows), func(r *row) bool { return !r.serves(t) })
}

// onePerVariant keeps the first row of each variant.
func onePerVariant(rows []*row) []*row {
	var kept []*row
	for _, r := range rows {
		if !slices.ContainsFunc(kept, r.sharesVariant) {
			kept = append(kept, r)
		}
	}
	return kept
}

// releasesOf lists the releases that the table names for some packages, newest first.
func releasesOf(names ...string) []pypi.Version {
	var all []pypi.Version
	for _, name := range names {
		for _, r := range rowsByName()[name] {
			all = append(all, r.releases...)
		}
	}
	slices.SortFunc(all, func(a, b pypi.Version) int { return b.Compare(a) })
	return slices.CompactFunc(all, func(a, b pypi.Version) bool { return a.Compare(b) == 0 })
}

// isChosenBy reports whether a demand for variant t gets the row. With no variant it gets the default one.
func (r *row) isChosenBy(t tag) bool {
	if t == "" {
		return r.isDefault
	}
	return r.serves(t)
}

func eitherIsPrefix(a, b version.Version) bool { return a.HasPrefix(b) || b.HasPrefix(a) }
