package frameworks

import (
	_ "embed"
	"sync"

	"gpuenv/resolver/table"
)

// Compiling describes a Python package that needs nvcc on the user's machine.
type Compiling struct {
	Package      string
	OnFirstUse   bool     // it compiles when it runs, and not when it is installed
	ImportsTorch bool     // its build must see the installed PyTorch, so it cannot be isolated
	Libraries    []string // the components that it includes or links, beyond those of nvcc and PyTorch
}

//go:embed data/compiling.tsv
var compilingTable string

var compilingPackages = sync.OnceValue(func() map[string]Compiling {
	all := map[string]Compiling{}
	for _, c := range table.Read(compilingTable, func(row table.Row) Compiling {
		return Compiling{
			Package: row.Text("package"), OnFirstUse: row.Text("when") == "first-use",
			ImportsTorch: row.Yes("torch"), Libraries: row.Words("libraries"),
		}
	}) {
		all[c.Package] = c
	}
	return all
})

// Compiles reports whether the package with this normalised name compiles CUDA code, and how.
func Compiles(name string) (Compiling, bool) {
	c, ok := compilingPackages()[name]
	return c, ok
}
