package catalog

import (
	_ "embed"
	"slices"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/table"
)

//go:embed data/wheels.tsv
var wheelTable string

// addWheelTable reads what EncodeWheels wrote.
func (c *Catalog) addWheelTable(text string) {
	added := map[string]bool{}
	for _, b := range table.Read(text, decodeWheel) {
		c.builds[b.Name], added[b.Name] = append(c.builds[b.Name], b), true
	}
	for name := range added {
		slices.SortFunc(c.builds[name], compareBuilds)
	}
}

func decodeWheel(row table.Row) Build {
	b := decodeRelease(row)
	b.Kind, b.Archive.Path = artifact.KindWheel, row.Text("file")
	return b
}

// EncodeWheels gives the table from which Builtin reads the wheels.
func (c *Catalog) EncodeWheels() string {
	lines := []string{
		"# Generated from PyPI by `make wheels`. Do not edit. A toolkit of two parts is a guess, " +
			"for a wheel that came out between releases.",
		"name\tversion\tcuda\tplatform\ttoolkits\tsize\tsha256\tfile",
	}
	for _, name := range c.Names() {
		for _, b := range c.builds[name] {
			if b.Kind == artifact.KindWheel {
				lines = append(lines, encodeRelease(b)+"\t"+b.Archive.Path)
			}
		}
	}
	return strings.Join(lines, "\n") + "\n"
}
