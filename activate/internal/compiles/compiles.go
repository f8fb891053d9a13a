// Package compiles sees whether a project compiles CUDA code, and which of NVIDIA's libraries it includes and links.
//
// It reads text and runs nothing, so its answer is a guess. It follows no link. It looks at no more than 100,000
// names, 10,000 of them in one folder and none deeper than 16 folders, and reads the first 256 KiB of a file and
// 128 MiB in all. The top of the tree is read first, so those limits cut off what matters least.
package compiles

import (
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
)

// Project is what is known before the scan.
type Project struct {
	Files        fs.FS
	Packages     []frameworks.Package // what its default install requires
	Dependencies []string             // the files that list those
	Frameworks   []frameworks.Use
}

// hasFramework reports whether the project has a use for gpuenv without a compiler. Then only what it builds by default
// counts. In a project with no framework, an optional CUDA build is the very reason to run gpuenv.
func (p Project) hasFramework() bool { return len(p.Frameworks) > 0 }

// needsPTXAssembler reports whether the project has XLA or Numba.
// conda's users install nvcc for those, though they compile nothing.
func (p Project) needsPTXAssembler() bool {
	return slices.ContainsFunc(p.Frameworks, func(use frameworks.Use) bool {
		return slices.ContainsFunc(use.Builds[0].Needs, func(need frameworks.Need) bool {
			return need.JITOnly && !need.Optional
		})
	})
}

// Need is a component that the project's build needs, and where that shows.
type Need struct {
	Component string
	Versions  version.Range // those that the build can use, where it shows
	Static    bool
	At        problem.Position
	Why       string // completes a sentence that starts with At: "includes curand.h"
}

func (n Need) String() string { return n.At.String() + " " + n.Why }

// Scan gives nvcc and then the libraries by name, or nothing if the project does not compile CUDA code.
// It leaves out what nvcc brings.
func Scan(p Project) []Need {
	s := &scan{Project: p, walk: newWalk(p.Files), options: map[string]state{}, ownHeaders: map[string]bool{}}
	s.readDependencies()
	s.readFolders()
	// A tree that is nothing but examples is there to build them.
	if _, compiles := s.compiler(); !compiles && !p.hasFramework() && len(p.Packages) == 0 {
		s.walk.takeExamples()
		s.readFolders()
	}
	compiler, compiles := s.compiler()
	if !compiles {
		return nil
	}
	// A framework decides the release of its compiler.
	if s.release.Component != "" && !p.hasFramework() {
		compiler = s.release
	}
	return append([]Need{compiler}, s.libraries()...)
}

// state says whether a part of a build is taken by default. Of nested parts, the greater state holds.
type state int

const (
	on      state = iota
	unknown       // it depends on the machine, or on something that the scan does not follow
	off
)

// evidence is a kind of sign that a project compiles, the strongest first.
type evidence int

const (
	buildRule       evidence = iota // a build file or a call that compiles CUDA code
	requiredPackage                 // a package that compiles, or conda's compiler
	toolkitUse                      // a build file that links a library of NVIDIA's, or looks for nvcc
	anyExtension                    // a call that compiles whichever sources it is given
	hostSource                      // a CUDA source that only nvcc can compile
	deviceSource                    // one that NVRTC could compile too
	kindsOfEvidence
)

// scan holds the state of one Scan.
type scan struct {
	Project
	walk *walk

	firstEvidence [kindsOfEvidence]Need // the first of each kind
	release       Need                  // an nvcc with the bound that the build sets, if it sets one
	uses          []use
	options       map[string]state // CMake's, by their defaults
	ownHeaders    map[string]bool  // by their last names

	usesNVRTC      bool
	hasUnusedBuild bool // a CUDA build is off by default, which explains the sources
}

// use is a header, a library or a target of NVIDIA's that the project names.
type use struct {
	Need
	name   string // the header, linker flag, CMake target or package, as the project writes it
	header string // the last part of a header's name; "" for the others
	state  state
}

// place is a line of a file, and whether the build takes it by default.
type place struct {
	problem.Position
	state state
}

func (s *scan) counts(at place) bool { return at.state != off || !s.hasFramework() }

// addEvidence records evidence that the project compiles.
func (s *scan) addEvidence(kind evidence, at place, why string) {
	if !s.counts(at) {
		s.hasUnusedBuild = true
	} else if s.firstEvidence[kind].Component == "" {
		s.firstEvidence[kind] = Need{Component: "nvcc", At: at.Position, Why: why}
	}
}

// compiler gives the need for nvcc, with the strongest evidence that nothing else explains.
func (s *scan) compiler() (Need, bool) {
	found := s.firstEvidence
	if found[hostSource].Component == "" && found[deviceSource].Component == "" {
		found[anyExtension] = Need{}
	}
	if s.hasUnusedBuild {
		found[hostSource] = Need{}
	}
	if s.hasUnusedBuild || s.usesNVRTC {
		found[deviceSource] = Need{}
	}
	for _, need := range found {
		if need.Component != "" {
			return need, true
		}
	}
	return Need{}, false
}

// addUse records a name if it is one of NVIDIA's, and reports whether it is.
func (s *scan) addUse(name string, at place) bool {
	supplier, ok := nvidia.SupplierOf(name, 0)
	if !ok {
		return false
	}
	u := use{Need: Need{Component: supplier.Name, At: at.Position, Why: "links " + name}, name: name, state: at.state}
	if at.state == on {
		u.Versions, u.Static = supplier.Versions, supplier.Static
	}
	if !strings.HasPrefix(name, "-l") && !strings.HasPrefix(name, "CUDA::") {
		u.header, u.Why = path.Base(name), "includes "+name
	}
	s.add(u, at)
	return true
}

func (s *scan) add(u use, at place) {
	isRepeat := func(other use) bool {
		return other.name == u.name && other.Component == u.Component && other.state == u.state
	}
	if s.counts(at) && !slices.ContainsFunc(s.uses, isRepeat) {
		s.uses = append(s.uses, u)
	}
}

// architecture records that the build always compiles for a GPU,
// which holds nvcc back if later ones have dropped that GPU.
func (s *scan) architecture(name string, at place) {
	sm, err := nvidia.ParseGPU(name)
	_, last := sm.Toolkits()
	if err != nil || last.IsZero() || at.state != on {
		return
	}
	if s.release.Component == "" || s.release.Versions.Contains(version.New(last.Major()+1)) {
		before := version.MustParseRange("<" + strconv.Itoa(last.Major()+1))
		s.release = Need{Component: "nvcc", Versions: before, At: at.Position, Why: "compiles for " + sm.String()}
	}
}

// link records a library of a build file. To link one of NVIDIA's is to need the toolkit.
func (s *scan) link(library string, at place) {
	if s.addUse("-l"+library, at) {
		s.addEvidence(toolkitUse, at, "links -l"+library)
	}
}

func (s *scan) libraries() []Need {
	found := map[string]Need{}
	for _, u := range s.uses {
		component := nvidia.Named(u.Component)
		// What lies outside the toolkit, such as cuDNN, is large, and under a condition it is mostly an option.
		isOption := u.state != on && !component.InToolkit()
		if component.ComesWithCompiler() || s.ownHeaders[u.header] || isOption {
			continue
		}
		earlier, isFound := found[u.Component]
		addsStatic, addsBound := u.Static && !earlier.Static, !u.Versions.IsAny() && earlier.Versions.IsAny()
		if !isFound || addsStatic || addsBound {
			u.Static, u.Versions = u.Static || earlier.Static, u.Versions.And(earlier.Versions)
			found[u.Component] = u.Need
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b Need) int {
		return strings.Compare(a.Component, b.Component)
	})
}

func (s *scan) readFolders() {
	for file := range s.walk.files() {
		if isHeader(file.path) {
			s.ownHeaders[path.Base(file.path)] = true
		}
		if read := s.readerOf(file.path); read != nil {
			read(file, s.walk.read(file.path))
		}
	}
}

func (s *scan) readerOf(name string) func(entry, string) {
	base, extension := path.Base(name), path.Ext(name)
	makefiles := []string{"Makefile", "makefile", "GNUmakefile", "Makefile.am", "Makefile.in"}
	switch {
	case base == "CMakeLists.txt", extension == ".cmake":
		return s.readCMake
	case slices.Contains(makefiles, base), extension == ".mk":
		return s.readMakefile
	case base == "meson.build":
		return s.readMeson
	case base == "BUILD", base == "BUILD.bazel":
		return s.readBazel
	case base == "Cargo.toml":
		return s.readCargo
	case base == "build.rs":
		return s.readBuildScript
	case extension == ".go" && !strings.HasSuffix(base, "_test.go"):
		return s.readGo
	case isTestFile(base):
		return nil
	case extension == ".py":
		return s.readPython
	case isHeader(name), slices.Contains([]string{".cu", ".c", ".cc", ".cpp", ".cxx"}, extension):
		return s.readSource
	}
	return nil
}

func isHeader(name string) bool {
	return slices.Contains([]string{".h", ".hh", ".hpp", ".hxx", ".cuh"}, path.Ext(name))
}

func isTestFile(base string) bool {
	stem := strings.TrimSuffix(base, path.Ext(base))
	return strings.HasPrefix(stem, "test_") || strings.HasSuffix(stem, "_test") || stem == "conftest"
}
