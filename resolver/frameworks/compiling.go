package frameworks

import (
	_ "embed"
	"slices"
	"strings"
	"sync"

	"gpuenv/resolver/table"
)

// Compiling describes a Python package that needs nvcc on the user's machine.
type Compiling struct {
	Package      string
	OnFirstUse   bool     // it compiles when it runs, and not when it is installed
	ImportsTorch bool     // its build must see the installed PyTorch, so it cannot be isolated
	Libraries    []string // the components that it includes or links, beyond those of nvcc and PyTorch

	prebuilt []string
}

// IsPrebuilt reports whether a mention of the package gets kernels that are compiled
// already. all is what is installed with it.
func (c Compiling) IsPrebuilt(p Package, all []Package) bool {
	isBinary := p.Foreign == Conda || strings.HasSuffix(p.Index, ".whl")
	if p.Foreign == Source || isBinary && !c.OnFirstUse {
		return isBinary
	}
	indexes := strings.Join(p.Offers, " ") + " " + p.Index
	return slices.ContainsFunc(c.prebuilt, func(word string) bool {
		return strings.Contains(indexes, word) || slices.ContainsFunc(all, func(other Package) bool {
			return other.Name == word
		})
	})
}

//go:embed data/compiling.tsv
var compilingTable string

var compilingPackages = sync.OnceValue(func() map[string]Compiling {
	all := map[string]Compiling{}
	for _, c := range table.Read(compilingTable, func(row table.Row) Compiling {
		return Compiling{
			Package: row.Text("package"), OnFirstUse: row.Text("when") == "first-use",
			ImportsTorch: row.Yes("torch"), Libraries: row.Words("libraries"), prebuilt: row.Words("prebuilt"),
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

// HasVariants reports whether it matters to gpuenv which index a package comes from.
func HasVariants(name string) bool {
	return Knows(name) || len(compilingPackages()[name].prebuilt) > 0
}
