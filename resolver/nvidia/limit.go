package nvidia

import (
	_ "embed"
	"slices"
	"sync"

	"gpuenv/resolver/table"
	"gpuenv/resolver/version"
)

// Limit narrows the GPUs and CUDA majors that some releases of a component serve.
type Limit struct {
	Reason       string
	Verified     bool // an unverified limit may warn but never refuse
	component    string
	versions     version.Range
	minSM, maxSM SM
	cuda         version.Range
}

//go:embed data/limits.tsv
var limitTable string

var limits = sync.OnceValue(func() []Limit {
	return table.Read(limitTable, func(row table.Row) Limit {
		return Limit{
			Reason: row.Text("reason"), Verified: row.Yes("verified"), component: row.Text("component"),
			versions: version.MustParseRange(row.Text("versions")), cuda: version.MustParseRange(row.Text("cuda")),
			minSM: smCell(row, "min_sm"), maxSM: smCell(row, "max_sm"),
		}
	})
})

// AllLimits lists the limits of all releases of the component.
func (c Component) AllLimits() []Limit {
	return slices.DeleteFunc(slices.Clone(limits()), func(l Limit) bool { return l.component != c.Name })
}

// Limits lists the limits of release v of the component.
func (c Component) Limits(v version.Version) []Limit {
	return slices.DeleteFunc(c.AllLimits(), func(l Limit) bool { return !l.Covers(v) })
}

// Covers reports whether the limit applies to release v.
func (l Limit) Covers(v version.Version) bool { return l.versions.Contains(v) }

// AllowsGPU reports whether the release runs on sm.
func (l Limit) AllowsGPU(sm SM) bool { return sm >= l.minSM && (l.maxSM == 0 || sm <= l.maxSM) }

// AllowsCUDA reports whether the release works with a CUDA major.
func (l Limit) AllowsCUDA(cuda Major) bool { return l.cuda.Contains(version.New(int(cuda))) }
