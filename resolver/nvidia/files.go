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

// holder is a component that has a file in the release that was read for a CUDA major.
type holder struct {
	component string
	cuda      Major
}

//go:embed data/files.tsv
var fileTable string

var holders = sync.OnceValue(func() map[string][]holder {
	all := map[string][]holder{}
	for _, row := range table.Read(fileTable, func(row table.Row) table.Row { return row }) {
		cuda, _ := strconv.Atoi(row.Text("cuda"))
		for _, name := range row.Words("names") {
			all[name] = append(all[name], holder{row.Text("component"), Major(cuda)})
		}
	}
	return all
})

// Supplier is the component that gives a build something that it names.
type Supplier struct {
	Component
	Versions version.Range // the releases that have it
	Static   bool          // it is a static library, and those are kept only where they are asked for
}

// SupplierOf finds who has a header as #include names it, a linker flag such as -lcublas, or a CMake target such as
// CUDA::curand. Some files have moved, so the answer is for a CUDA major; for 0 it is their first home.
func SupplierOf(name string, cuda Major) (Supplier, bool) {
	if parts := strings.SplitAfterN(name, "/", 3); len(parts) == 3 {
		name = parts[0] + parts[1]
	}
	// NVIDIA's wheels leave most static libraries out, but each is named after the shared one.
	flag := strings.Replace(name, "CUDA::", "-l", 1)
	shared, _, isStatic := strings.Cut(name, "_static")
	found := slices.Concat(holders()[name], holders()[flag], holders()[shared])
	// OpenCL is every vendor's, and programs take it from the system.
	if len(found) == 0 || slices.ContainsFunc(found, func(h holder) bool { return h.component == "opencl" }) {
		return Supplier{}, false
	}
	i := max(0, slices.IndexFunc(found, func(h holder) bool { return h.cuda == cuda }))
	s := Supplier{Component: Named(found[i].component)}
	s.Static = isStatic && strings.HasPrefix(flag, "-l") && s.Name != "cudart" // nvcc links that one by default
	stem := "lib" + strings.TrimSuffix(strings.TrimPrefix(flag, "-l"), ".h")
	for _, l := range libraries() {
		if slices.Contains(l.stems, stem) {
			s.Versions = l.versions
		}
	}
	return s, true
}

// Spec is the component as `gpuenv add` takes it.
func (s Supplier) Spec() string {
	if s.Versions.IsAny() {
		return s.Name
	}
	return "'" + s.Name + s.Versions.String() + "'"
}

// BuildComponents lists the parts of the toolkit that have a header or a library.
func BuildComponents() []Component {
	hasFiles := map[string]bool{}
	for _, row := range table.Read(fileTable, func(row table.Row) string { return row.Text("component") }) {
		hasFiles[row] = true
	}
	return slices.DeleteFunc(slices.Clone(components()), func(c Component) bool {
		return !c.InToolkit() || !hasFiles[c.Name]
	})
}

// ComesWithCompiler reports whether the component is nvcc, or one that nvcc brings.
func (c Component) ComesWithCompiler() bool {
	return c.Name == "nvcc" || slices.ContainsFunc(dependencies(), func(d Dependency) bool {
		return d.user == "nvcc" && d.Name == c.Name
	})
}
