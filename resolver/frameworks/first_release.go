package frameworks

import (
	_ "embed"
	"slices"

	"gpuenv/resolver/table"
)

//go:embed data/first_release.tsv
var firstReleaseTable string

// IsLaterAddition reports whether release 0.1.0 passed over the framework's package.
func (u Use) IsLaterAddition() bool {
	rows := table.Read(firstReleaseTable, func(row table.Row) []string { return row.Words("names") })
	return !slices.Contains(slices.Concat(rows...), u.Package)
}
