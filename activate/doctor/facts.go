package doctor

import (
	_ "embed"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"gpuenv/activate/pyenv"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/table"
	"gpuenv/resolver/version"
)

// habit is how a framework loads its libraries. data/packages.tsv explains the fields.
type habit struct {
	packages, files, preloads, opens, flags []string
	versions                                version.Range
	module, advises, by, jit, cpu           string
}

//go:embed data/packages.tsv
var habitTable string

var habits = sync.OnceValue(func() []habit {
	return table.Read(habitTable, func(row table.Row) habit {
		return habit{
			packages: row.Words("packages"), files: row.Words("files"), preloads: row.Words("preloads"), opens: row.Words("opens"),
			flags: row.Words("flags"), versions: version.MustParseRange(row.Text("versions")), module: row.Text("module"),
			advises: row.Text("advises"), by: row.Text("by"), jit: row.Text("jit"), cpu: row.Text("cpu"),
		}
	})
})

func habitOf(d pyenv.Distribution) (habit, bool) {
	for _, h := range habits() {
		if slices.ContainsFunc(h.packages, func(pattern string) bool { return matches(pattern, d.Name) }) && h.versions.Contains(version.Leading(d.Version)) {
			return h, true
		}
	}
	return habit{}, false
}

func matches(pattern, name string) bool {
	matched, _ := filepath.Match(pattern, name)
	return matched
}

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
		return lateOpen{row.Words("opener"), row.Words("optional"), version.MustParseRange(row.Text("versions")), row.Text("opens"), row.Yes("always")}
	})
})

//go:embed data/driver.tsv
var driverTable string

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

//go:embed data/ptx.tsv
var ptxTable string

// toolkitOfISA is the oldest toolkit that can have written that version of PTX.
func toolkitOfISA(isa version.Version) (toolkit version.Version) {
	for _, pair := range table.Read(ptxTable, func(row table.Row) [2]version.Version {
		return [2]version.Version{version.MustParse(row.Text("isa")), version.MustParse(row.Text("toolkit"))}
	}) {
		if !isa.Less(pair[0]) {
			toolkit = pair[1]
		}
	}
	return toolkit
}

// stemOf gives libcudnn for /any/folder/libcudnn-463fd6d5.so.9.1.0.
func stemOf(name string) string {
	return nvidia.Soname(filepath.Base(name)).Public().Stem()
}

// suffixOf gives 9.1.0 for the same, and zero for an unversioned name.
func suffixOf(name string) version.Version {
	return nvidia.Soname(filepath.Base(name)).Version()
}

func componentOf(name string) (nvidia.Component, bool) {
	return nvidia.OfLibrary(pyenv.PublicName(filepath.Base(name)))
}

func isMain(name string) bool { return nvidia.Soname(filepath.Base(name)).Public().IsMain() }

func isPrivate(name string) bool { return pyenv.PublicName(filepath.Base(name)) != filepath.Base(name) }

func isDriver(name string) bool { return capabilities()[stemOf(name)] != "" }

func isTensorRT(name string) bool { return strings.HasPrefix(stemOf(name), "libnvinfer") }

// isGPU reports whether a name is that of one of NVIDIA's libraries.
func isGPU(name string) bool {
	_, known := componentOf(name)
	return known || isDriver(name) || isTensorRT(name)
}

// isTorch reports whether a name is that of one of PyTorch's own libraries, which extensions link.
func isTorch(name string) bool {
	stem, _, _ := strings.Cut(stemOf(name), "_")
	return stem == "libtorch" || stem == "libc10"
}
