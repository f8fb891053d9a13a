// Command facts writes the measured tables of frameworks from Python environments on disk.
//
//	facts TABLES-FOLDER ENVIRONMENT...
//
// A build that is measured again replaces its row.
// The other rows stay, so the environments need not all be there at once.
package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/host"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
)

// source is the last cell of every row.
const source = "measured"

// keyCells is how many leading cells of each table name a row.
var keyCells = map[string]int{"builds": 3, "wheels": 1, "pairs": 3}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprint(os.Stderr, "facts: "+problem.Explain(err))
		os.Exit(int(problem.StatusOf(err)))
	}
}

func run(args []string) error {
	if len(args) < 2 {
		return problem.BadInput("no environment is named").Hint("run `make facts ENVS='VIRTUALENV...'`")
	}
	if host.Platform() != artifact.X86_64 {
		return problem.BadInput("the tables are for %s", artifact.X86_64).Hint("run this on such a machine")
	}
	for _, prefix := range args[1:] {
		// Without variables, only the environment's own packages are seen.
		env, err := pyenv.Open(prefix, func(string) string { return "" })
		if err != nil {
			return err
		}
		tables := frameworks.Measure(env.Measured())
		for name, rows := range tables {
			if err := merge(filepath.Join(args[0], name+".tsv"), keyCells[name], rows); err != nil {
				return err
			}
		}
		fmt.Printf("%s: %d builds, %d toolkits, %d pairs\n",
			prefix, len(tables["builds"]), len(tables["wheels"]), len(tables["pairs"]))
	}
	return nil
}

// merge puts rows into a table's file, below its comments and its header, and sorts them.
func merge(path string, keys int, added [][]string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	lines := strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
	header := slices.IndexFunc(lines, func(line string) bool { return !strings.HasPrefix(line, "#") })
	var rows [][]string
	for _, row := range added {
		for i, cell := range row {
			row[i] = cmp.Or(cell, "-")
		}
		rows = append(rows, append(row, source))
	}
	for _, line := range lines[header+1:] {
		rows = append(rows, strings.Split(line, "\t"))
	}
	slices.SortStableFunc(rows, func(a, b []string) int { return slices.CompareFunc(a[:keys], b[:keys], compareCells) })
	lines = lines[:header+1]
	for _, row := range slices.CompactFunc(rows, func(a, b []string) bool { return slices.Equal(a[:keys], b[:keys]) }) {
		lines = append(lines, strings.Join(row, "\t"))
	}
	return os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o666)
}

// compareCells puts 2.9.0 before 2.10.0.
func compareCells(a, b string) int {
	return cmp.Or(version.Leading(a).Compare(version.Leading(b)), strings.Compare(a, b))
}
