package nvidia

import (
	_ "embed"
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

// Limits lists the limits of release v of the component.
func (c Component) Limits(v version.Version) []Limit {
	var all []Limit
	for _, l := range limits() {
		if l.component == c.Name && l.versions.Contains(v) {
			all = append(all, l)
		}
	}
	return all
}

// AllowsGPU reports whether the release runs on sm.
func (l Limit) AllowsGPU(sm SM) bool { return sm >= l.minSM && (l.maxSM == 0 || sm <= l.maxSM) }

// AllowsCUDA reports whether the release works with a CUDA major.
func (l Limit) AllowsCUDA(cuda Major) bool { return l.cuda.Contains(version.New(int(cuda))) }
