// Package table reads the embedded tables of facts.
//
// A table is text with one row a line and a tab between cells. Lines that
// start with # are comments, the first other line names the columns, and "-"
// is an empty cell. Tables are part of the program, so a malformed one panics.
package table

import (
	"fmt"
	"slices"
	"strings"
)

// Row is one line of a table.
type Row struct{ columns, cells []string }

// Read converts every row of text.
func Read[T any](text string, convert func(Row) T) []T {
	var columns []string
	var rows []T
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\r\n")
		if line == "" || line[0] == '#' {
			continue
		}
		cells := strings.Split(line, "\t")
		switch {
		case columns == nil:
			columns = cells
		case len(cells) != len(columns):
			panic(fmt.Sprintf("table row has %d cells, not %d: %s", len(cells), len(columns), line))
		default:
			rows = append(rows, convert(Row{columns, cells}))
		}
	}
	return rows
}

// Text returns the cell in the named column.
func (r Row) Text(column string) string {
	i := slices.Index(r.columns, column)
	if i < 0 {
		panic("table has no column " + column)
	}
	if r.cells[i] == "-" {
		return ""
	}
	return r.cells[i]
}

// Words splits a cell at spaces.
func (r Row) Words(column string) []string { return strings.Fields(r.Text(column)) }

// Yes reports whether a cell says "yes".
func (r Row) Yes(column string) bool { return r.Text(column) == "yes" }
