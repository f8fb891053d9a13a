package doctor

import (
	_ "embed"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"gpuenv/activate/pyenv"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/table"
	"gpuenv/resolver/version"
)

// packageSet is the distributions that a row of a table is for.
type packageSet struct {
	names    []string
	versions version.Range
}

func packageSetOf(row table.Row) packageSet {
	return packageSet{row.Words("packages"), version.MustParseRange(row.Text("versions"))}
}

func (set packageSet) has(d pyenv.Distribution) bool {
	return matchesAny(set.names, d.Name) && set.versions.Contains(version.Leading(d.Version))
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := filepath.Match(pattern, name)
		return matched
	})
}

// profile is how a framework loads its libraries. data/packages.tsv explains the fields.
type profile struct {
	packageSet
	module                        string
	files, preloads, opens, flags []string
	opensByName                   bool
	cpu                           cpuUse

	framework, importName, importFirst, native, override string
	yieldsTo, buildInfo                                  []string
	isLikeWheel, takesNearest                            bool
}

// cpuUse is how common it is to run a framework without a GPU.
type cpuUse string

const (
	cpuFallback cpuUse = "runs"
	cpuUsual    cpuUse = "usual"
)

const (
	everyLibrary = "*" // in preloads and files
	onRetry      = "?" // in preloads
	cudaDigits   = "{cuda}"
)

//go:embed data/packages.tsv
var profileTable string

var profiles = sync.OnceValue(func() []profile {
	return table.Read(profileTable, func(row table.Row) profile {
		traits := map[string][]string{}
		for _, word := range row.Words("traits") {
			name, value, _ := strings.Cut(word, "=")
			traits[name] = strings.Split(value, ",")
		}
		one := func(name string) string { return strings.Join(traits[name], "") }
		return profile{
			packageSet: packageSetOf(row), module: row.Text("module"), files: row.Words("files"),
			preloads: row.Words("preloads"), opens: row.Words("opens"), opensByName: row.Text("by") == "dlopen",
			cpu: cpuUse(row.Text("cpu")), flags: traits["flags"], framework: one("framework"),
			importName: one("import"), importFirst: one("import-first"), native: one("native"),
			override: one("override"),
			yieldsTo: traits["yields-to"], buildInfo: traits["build-info"],
			isLikeWheel: traits["like-wheel"] != nil, takesNearest: traits["nearest"] != nil,
		}
	})
})

var nativeStems = sync.OnceValue(func() (stems []string) {
	for _, p := range profiles() {
		if p.native != "" {
			stems = append(stems, p.native)
		}
	}
	return stems
})

func profileOf(d pyenv.Distribution) (profile, bool) {
	found := first(profiles(), func(p profile) bool { return p.has(d) })
	return found, found.names != nil
}

// base is a framework that other packages are compiled against: a row of data/bases.tsv.
type base struct {
	name, title           string
	libraries, namespaces []string
}

//go:embed data/bases.tsv
var baseTable string

var bases = sync.OnceValue(func() []*base {
	return table.Read(baseTable, func(row table.Row) *base {
		return &base{row.Text("package"), row.Text("title"), row.Words("libraries"), row.Words("namespaces")}
	})
})

// baseOfLibrary returns the framework whose own library has that name, or nil.
func baseOfLibrary(name string) *base {
	stem := stemOf(name)
	return first(bases(), func(b *base) bool { return matchesAny(b.libraries, stem) })
}

// baseOfSymbol returns the framework in whose namespaces a symbol lies, or nil.
func baseOfSymbol(symbol string) *base {
	name := strings.TrimLeft(strings.TrimPrefix(symbol, "_Z"), "NKTVISH")
	return first(bases(), func(b *base) bool {
		return slices.ContainsFunc(b.namespaces, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	})
}

// lateCompiler is a tool that a package starts while it runs: a row of data/compilers.tsv.
type lateCompiler struct {
	packageSet
	tool           lateTool
	variables, own []string
	fromSM         nvidia.SM
	isStrict       bool
	unless         string
}

type lateTool string

const (
	xlaTools   lateTool = "xla"
	ownPtxas   lateTool = "ptxas"
	cCompiler  lateTool = "cc"
	driverLink lateTool = "-lcuda"
	nvvm       lateTool = "nvvm"
)

//go:embed data/compilers.tsv
var lateCompilerTable string

var lateCompilers = sync.OnceValue(func() []lateCompiler {
	return table.Read(lateCompilerTable, func(row table.Row) lateCompiler {
		fromSM, _ := strconv.Atoi(row.Text("from")) // most rows have none
		return lateCompiler{
			packageSet: packageSetOf(row), tool: lateTool(row.Text("tool")), variables: row.Words("variables"),
			own: row.Words("own"), fromSM: nvidia.SM(fromSM), isStrict: row.Yes("strict"), unless: row.Text("unless"),
		}
	})
})

// lateOpen is a row of data/opens.tsv.
type lateOpen struct {
	openers, optional []string
	versions          version.Range
	opens             string
	always            bool
}

//go:embed data/opens.tsv
var lateOpenTable string

var lateOpens = sync.OnceValue(func() []lateOpen {
	return table.Read(lateOpenTable, func(row table.Row) lateOpen {
		return lateOpen{
			openers: row.Words("opener"), optional: row.Words("optional"), opens: row.Text("opens"),
			versions: version.MustParseRange(row.Text("versions")), always: row.Yes("always"),
		}
	})
})

//go:embed data/driver.tsv
var driverTable string

// capabilities maps the stem of each of the driver's libraries to the container capability that mounts it.
var capabilities = sync.OnceValue(func() map[string]string {
	all := map[string]string{}
	table.Read(driverTable, func(row table.Row) bool {
		for _, stem := range row.Words("stems") {
			all[stem] = row.Text("capability")
		}
		return true
	})
	return all
})

// systemPackage is a row of data/system.tsv.
type systemPackage struct {
	stems         []string
	debian, title string
}

//go:embed data/system.tsv
var systemTable string

var systemPackages = sync.OnceValue(func() []systemPackage {
	return table.Read(systemTable, func(row table.Row) systemPackage {
		return systemPackage{row.Words("stems"), row.Text("debian"), row.Text("title")}
	})
})

//go:embed data/ptx.tsv
var ptxTable string

// toolkitOfISA is the oldest toolkit that can have written that version of PTX.
func toolkitOfISA(isa version.Version) (toolkit version.Version) {
	table.Read(ptxTable, func(row table.Row) bool {
		if !isa.Less(version.MustParse(row.Text("isa"))) {
			toolkit = version.MustParse(row.Text("toolkit"))
		}
		return true
	})
	return toolkit
}
