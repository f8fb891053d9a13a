package frameworks

import (
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/table"
	"gpuenv/resolver/version"
)

//go:embed data/measured/builds.tsv
var measuredBuildTable string

// addMeasured puts a row of data/measured/builds.tsv among a package's rows. It takes the place of the typed row
// for the same build, if there is one, and keeps of that only what no file tells.
func addMeasured(rows []*row, cells table.Row) []*row {
	v := mustVersion(cells.Text("release"))
	base := &row{name: cells.Text("package"), variant: tag(cells.Text("variant")), isDefault: cells.Yes("default")}
	at := slices.IndexFunc(rows, func(r *row) bool {
		isSameVariant := r.variant.agrees(base.variant) && r.isDefault == base.isDefault
		return !r.measured && r.holds(v) && isSameVariant
	})
	switch {
	case at >= 0:
		base = rows[at]
		base.replaced = append(base.replaced, v)
	case base.isDefault:
		at = 0
	default:
		at = len(rows)
	}
	f := facts{
		wheels: readWheels(cells.Words("wheels")), declares: cells.Yes("declares"), links: cells.Words("links"),
		sm: readSMs(cells.Words("sm")), ptx: readSM(cells.Text("ptx")),
	}
	f.cuda, _ = version.Parse(cells.Text("cuda"))
	f.cudnn, _ = version.Parse(cells.Text("cudnn"))
	r := base.with(f)
	r.releases, r.covers, r.replaced, r.measured = []pypi.Version{v}, pypi.Specifier{}, nil, true
	return slices.Insert(rows, at, r)
}

// Measure gives the rows that an x86-64 environment of PyPI's wheels adds to each
// table of data/measured, by the table's name.
// A row lacks its last cell, the source. What conda installed, or another index served, is left out.
func Measure(installed []Installed) map[string][][]string {
	s := newSite(installed, artifact.X86_64)
	tables := map[string][][]string{}
	for _, use := range Identify(installed, artifact.X86_64).Uses {
		if b := use.Builds[0]; IsCompiled(b.Package) && s.isFromPyPI(b.Package) {
			tables["builds"] = append(tables["builds"], s.buildRow(b))
		}
	}
	if toolkit, ok := s.installed[toolkitPackage]; ok {
		wheels := s.declared(toolkitPackage, s.extras(toolkitPackage)).wheels
		tables["wheels"] = [][]string{{version.Leading(toolkit.Version).Prefix(3).String(), words(wheels)}}
	}
	for _, name := range slices.Sorted(maps.Keys(s.installed)) {
		if Knows(name) && s.isFromPyPI(name) {
			tables["pairs"] = append(tables["pairs"], s.pairRows(name)...)
		}
	}
	return tables
}

func (s *site) isFromPyPI(name string) bool {
	v, err := pypi.ParseVersion(s.installed[name].Version)
	return err == nil && v.Local() == "" && s.installed[name].Conda == nil
}

func (s *site) buildRow(b Build) []string {
	f := s.factsOf(s.parts(b.Package)...)
	yes := map[bool]string{true: "yes", false: "no"}
	var ptx string
	if f.ptx != 0 {
		ptx = fmt.Sprint(int(f.ptx))
	}
	return []string{
		b.Package, b.Version, b.Variant, yes[b.row.isDefault], f.cuda.String(), f.cudnn.String(), yes[f.declares],
		words(f.wheels), words(f.links), strings.ReplaceAll(words(f.sm), "sm_", ""), ptx,
	}
}

// pairRows reads which releases of its framework a package asks for, and which of its followers a framework does.
func (s *site) pairRows(name string) [][]string {
	var rows [][]string
	release := "==" + s.installed[name].Version
	for _, r := range s.requirements(name, nil) {
		switch {
		case r.Specifier.IsAny():
		case hostOf(name) == r.Name:
			rows = append(rows, []string{r.Name, name + release, r.Specifier.String(), "yes"})
		case hostOf(r.Name) == name:
			rows = append(rows, []string{name, r.Name + r.Specifier.String(), release, "yes"})
		}
	}
	slices.SortFunc(rows, func(a, b []string) int { return cmp.Compare(a[1], b[1]) })
	return rows
}

func words[T any](items []T) string { return strings.Trim(fmt.Sprint(items), "[]") }
