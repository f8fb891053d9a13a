package transfer

import (
	"archive/tar"
	_ "embed"
	"path"
	"slices"
	"strings"
	"sync"

	"gpuenv/resolver/table"
)

//go:embed data/default_static.tsv
var defaultStaticTable string

var defaultStatic = sync.OnceValue(func() []string {
	return table.Read(defaultStaticTable, func(row table.Row) string { return row.Text("name") })
})

const smallLibrary = 1 << 20

// IsOptional reports whether an entry is a static library that is left out unless asked for:
// the static twin of a shared library, or any other that is large.
func IsOptional(header *tar.Header) bool {
	name := path.Base(header.Name)
	return path.Ext(name) == ".a" && !slices.Contains(defaultStatic(), name) &&
		(strings.Contains(name, "_static") || header.Size > smallLibrary)
}
