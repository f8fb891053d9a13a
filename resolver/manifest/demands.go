package manifest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpuenv/resolver/internal/tomltree"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/version"
)

// Toolkit is the name in [libraries] that stands for the CUDA toolkit's release.
const Toolkit = "cuda"

// WholeToolkit is the name in [libraries] for nvcc with every library and header of its release.
const WholeToolkit = "toolkit"

// GCC is the name in [libraries] that forces a host compiler.
const GCC = "gcc"

// libraryName gives the short name for any spelling of a library, and whether gpuenv knows it.
func libraryName(key string) (string, bool) {
	switch c, known := nvidia.Lookup(key); {
	case known:
		return c.Name, true
	case slices.Contains([]string{Toolkit, "cuda-toolkit", "cudatoolkit"}, pypi.Normalize(key)):
		return Toolkit, true
	case pypi.Normalize(key) == WholeToolkit:
		return WholeToolkit, true
	case slices.Contains([]string{GCC, "g++", "gxx"}, pypi.Normalize(key)):
		return GCC, true
	}
	return nvidia.Named(key).Name, false
}

// IsLibrary reports whether name is a spelling of a library that gpuenv knows.
func IsLibrary(name string) bool {
	_, known := libraryName(name)
	return known
}

// NearestLibrary returns the library that name most likely misspells.
func NearestLibrary(name string) (string, bool) {
	names := []string{Toolkit, WholeToolkit}
	for _, c := range nvidia.Components() {
		names = append(names, c.Name)
	}
	return problem.Nearest(name, names)
}

func (r *reader) frameworks(inherited []Framework, table *node) []Framework {
	all, lines := slices.Clone(inherited), map[string]int{}
	for _, n := range r.entries(table) {
		f := Framework{Package: pypi.Normalize(keyOf(n)), Disabled: isFalse(n), At: position(n)}
		r.checkUnique(lines, f.Package, n)
		if n.Kind == tomltree.Bool {
			f.Spec = "*"
		} else {
			f.Spec, _ = r.text(n)
		}
		all = append(slices.DeleteFunc(all, func(old Framework) bool { return old.Package == f.Package }), f)
	}
	slices.SortFunc(all, func(a, b Framework) int { return strings.Compare(a.Package, b.Package) })
	return all
}

// checkUnique refuses a second spelling of one name in a table. lines holds the names so far, and gains this one.
func (r *reader) checkUnique(lines map[string]int, name string, n *node) {
	if line, taken := lines[name]; taken {
		r.fail(n, `keep one entry; a list such as ["8", "9"] asks for several majors`,
			"%s names %s, which line %d gives already", n.Key, name, line)
	}
	lines[name] = position(n).Line
}

func (r *reader) libraries(inherited []Library, table *node) []Library {
	all, lines := slices.Clone(inherited), map[string]int{}
	for _, n := range r.entries(table) {
		name, known := libraryName(keyOf(n))
		// A name that is like no known one is left to the catalog, as an index may have newer components.
		if nearest, ok := NearestLibrary(name); !known && ok {
			r.fail(n, fmt.Sprintf("did you mean %q?", nearest), "unknown library %q", n.Key)
		} else if !nvidia.IsName(name) {
			r.fail(n, "`gpuenv search` lists the libraries", "unknown library %q", n.Key)
		}
		r.checkUnique(lines, name, n)
		all = slices.DeleteFunc(all, func(old Library) bool { return old.Name == name })
		if isFalse(n) {
			continue
		}
		library := r.library(name, n)
		isOnlyOneVersion := len(library.Ranges) <= 1 && !library.Static && library.CUDA == 0
		if name == GCC && !isOnlyOneVersion {
			r.fail(n, `write it as gcc = "13"`, "gcc takes one version, and nothing else")
		}
		all = append(all, library)
	}
	slices.SortFunc(all, func(a, b Library) int { return strings.Compare(a.Name, b.Name) })
	return all
}

func (r *reader) library(name string, n *node) Library {
	library := Library{Name: name, Ranges: []version.Range{{}}, At: position(n)}
	_, library.CUDA, _ = nvidia.OfWheel(keyOf(n))
	if n.Kind != tomltree.Table {
		library.Ranges = r.ranges(n)
		return library
	}
	for _, field := range r.entries(n, "version", "static", "cuda", "wheel") {
		switch keyOf(field) {
		case "version":
			library.Ranges = r.ranges(field)
		case "static":
			library.Static = r.flag(field)
		case "wheel":
			library.Wheel = r.flag(field)
		case "cuda":
			library.CUDA, _ = parsed(r, field, parseMajor, `write the CUDA major, as in cuda = "12"`)
		}
	}
	if library.Wheel && !canPinWheel(library) {
		r.fail(n, `write it as nccl = { version = "2.27.3", wheel = true }`,
			"wheel = true needs a library that has a wheel, one exact version, and no static")
	}
	return library
}

func canPinWheel(library Library) bool {
	hasOneExactVersion := len(library.Ranges) == 1 && isExact(library.Ranges[0])
	return hasOneExactVersion && !library.Static && nvidia.Named(library.Name).Wheel(library.CUDA) != ""
}

func isExact(r version.Range) bool { return r.Floor().Len() >= 3 && r.String() == r.Floor().String() }

func (r *reader) ranges(n *node) []version.Range {
	const hint = `write a version such as "12.4", a range such as ">=8.9,<9", or "*" for any`
	const mostMajors = 4
	if count := len(items(n)); count == 0 || count > mostMajors {
		r.fail(n, hint, "%s must list 1 to %d versions, one for each major", n.Key, mostMajors)
		return nil
	}
	var ranges []version.Range
	for _, item := range items(n) {
		if parsedRange, ok := parsed(r, item, version.ParseRange, hint); ok {
			ranges = append(ranges, parsedRange)
		}
	}
	slices.SortFunc(ranges, func(a, b version.Range) int { return strings.Compare(a.String(), b.String()) })
	return ranges
}

func parseMajor(text string) (nvidia.Major, error) {
	major, err := strconv.Atoi(text)
	if err != nil || major < 1 {
		return 0, fmt.Errorf("%q is not a CUDA major", text)
	}
	return nvidia.Major(major), nil
}

// Canonical gives the one spelling of a library's or a framework's name that a lock uses.
func Canonical(name string) string {
	if short, known := libraryName(name); known {
		return short
	}
	return pypi.Normalize(name)
}
