// Package nvidia holds the facts about NVIDIA's components, drivers and GPUs
// that its manifests leave out. They are rows in data/, each with its source.
package nvidia

import (
	_ "embed"
	"slices"
	"strconv"
	"strings"
	"sync"

	"gpuenv/resolver/table"
	"gpuenv/resolver/version"
)

// Index is the folder of NVIDIA's server that the built-in catalog describes.
const Index = "https://developer.download.nvidia.com/compute"

// Major is a CUDA major version. 0 means unknown, or any.
type Major int

func (m Major) String() string { return strconv.Itoa(int(m)) }

// IsPerMinor reports whether each minor release of the major stands alone, as before CUDA 11:
// what is built with one needs that one's libraries, and its driver.
func (m Major) IsPerMinor() bool { return m > 0 && m < 11 }

// Component is one thing that can be locked.
type Component struct {
	Name    string   // the short name: "cudart"
	Title   string   // as written in a sentence: "cuDNN"
	Product string   // its folder of the index; "cuda" for the toolkit
	Keys    []string // its names in NVIDIA's manifests
	Folder  string   // its folder below site-packages/nvidia in CUDA 11 and 12 wheels

	ToolkitVersion bool // its version starts with its toolkit's major.minor
	WheelFirst     bool // most of its releases have no usable archive

	wheel   string
	aliases []string
	traits  []string
}

//go:embed data/components.tsv
var componentTable string

var components = sync.OnceValue(func() []Component {
	return table.Read(componentTable, func(row table.Row) Component {
		traits := row.Words("traits")
		return Component{
			Name: row.Text("name"), Title: row.Text("title"), Product: row.Text("product"), Keys: row.Words("keys"),
			Folder: row.Text("folder"), wheel: row.Text("wheel"), aliases: row.Words("aliases"),
			traits: traits, ToolkitVersion: slices.Contains(traits, "toolkit-version"),
			WheelFirst: slices.Contains(traits, "wheel-first"),
		}
	})
})

var componentsBySpelling = sync.OnceValue(func() map[string]Component {
	all := map[string]Component{}
	for _, c := range components() {
		for _, spelling := range slices.Concat([]string{c.Name, "lib" + c.Name, c.wheel}, c.Keys, c.aliases) {
			all[normalize(spelling)] = c
		}
	}
	delete(all, "")
	return all
})

func normalize(name string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "_", "-")
}

// IsName reports whether name has the form of a component's or an environment's, and so is safe in a path.
func IsName(name string) bool {
	const letters = "abcdefghijklmnopqrstuvwxyz0123456789"
	hasValidLength := name != "" && len(name) <= 64
	return hasValidLength && strings.Contains(letters, name[:1]) && strings.Trim(name, letters+"._-") == ""
}

// Components lists every known component.
func Components() []Component { return components() }

// Lookup finds a component by its short name, its name in NVIDIA's manifests or its wheel's name.
func Lookup(name string) (Component, bool) {
	if c, ok := componentsBySpelling()[normalize(name)]; ok {
		return c, true
	}
	c, _, ok := OfWheel(name)
	return c, ok
}

// Named is Lookup for a name that may be newer than these tables: such a component has only its name.
func Named(name string) Component {
	if c, ok := Lookup(name); ok {
		return c
	}
	return Component{Name: normalize(name), Title: name}
}

// OfWheel finds the component in a Python distribution such as nvidia-cudnn-cu12.
// The major is 0 for a name without -cuNN, which is how the toolkit's wheels are named from CUDA 13.
func OfWheel(distribution string) (Component, Major, bool) {
	name, ok := strings.CutPrefix(normalize(distribution), "nvidia-")
	if !ok {
		return Component{}, 0, false
	}
	var major int
	if i := strings.LastIndex(name, "-cu"); i >= 0 && len(name) == i+len("-cu12") {
		if number, err := strconv.Atoi(name[i+len("-cu"):]); err == nil {
			name, major = name[:i], number
		}
	}
	c, ok := componentsBySpelling()[name]
	if !ok || c.wheel != name {
		return Component{}, 0, false
	}
	return c, Major(major), true
}

// Wheel is the name of the component's Python distribution for a CUDA major, or "" if it has none.
func (c Component) Wheel(cuda Major) string {
	switch {
	case c.wheel == "":
		return ""
	case c.InToolkit() && cuda >= 13:
		return "nvidia-" + c.wheel
	}
	return "nvidia-" + c.wheel + "-cu" + cuda.String()
}

// InToolkit reports whether the component is released with the CUDA toolkit.
func (c Component) InToolkit() bool { return c.Product == "cuda" }

// WritesPTX reports whether the component compiles source code while a program runs, as NVRTC and NVVM do.
func (c Component) WritesPTX() bool { return slices.Contains(c.traits, "writes-ptx") }

// IsLinker reports whether the component links what the others write.
// It rejects the PTX of a later CUDA minor than its own.
func (c Component) IsLinker() bool { return slices.Contains(c.traits, "links-ptx") }

// HasDriverStub reports whether the component's archive has a library to link against in the driver's place.
// Its wheel lacks that.
func (c Component) HasDriverStub() bool { return slices.Contains(c.traits, "driver-stub") }

// HasCMakePackage reports whether the component's archive has files for CMake's find_package that its wheel lacks.
func (c Component) HasCMakePackage() bool { return slices.Contains(c.traits, "cmake-package") }

// How is the way in which one component needs another. "link" and "dlopen" need no special care, and have no constant.
type How string

const (
	Unversioned How = "unversioned" // opened at run time, by the name that ends in .so
	Compile     How = "compile"     // needed to build programs
	JIT         How = "jit"         // needed to build programs, and by run-time compilers
	InConda     How = "conda"       // linked by conda-forge's build, and not by NVIDIA's
)

// Dependency is a component that another needs, from the same CUDA major.
type Dependency struct {
	Name      string
	How       How
	NotOlder  bool // it must be from the same toolkit minor as its user, or a later one
	SameMinor bool // it must be from the same toolkit minor
	user      string
	cuda      version.Range
}

//go:embed data/needs.tsv
var needTable string

var dependencies = sync.OnceValue(func() []Dependency {
	return slices.Concat(table.Read(needTable, func(row table.Row) (all []Dependency) {
		for _, name := range row.Words("needs") {
			all = append(all, Dependency{
				Name: name, How: How(row.Text("how")),
				NotOlder: row.Text("order") == "newer", SameMinor: row.Text("order") == "same",
				user: row.Text("component"), cuda: version.MustParseRange(row.Text("cuda")),
			})
		}
		return all
	})...)
})

// Dependencies lists what the component's build for a CUDA major needs.
func (c Component) Dependencies(cuda Major) []Dependency {
	var all []Dependency
	for _, d := range dependencies() {
		if d.user == c.Name && d.cuda.Contains(version.New(int(cuda))) {
			all = append(all, d)
		}
	}
	return all
}
