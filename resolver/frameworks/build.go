// Package frameworks knows what released builds of ML frameworks need from
// NVIDIA, and finds those builds among a project's Python packages. The facts
// are rows in data/, each with its source.
//
// A variant is one of the builds of a release, named after its CUDA, as cu124 is.
// A companion, such as torchvision, is released together with its framework.
// A follower, such as vLLM, is a framework that runs on another, which is its host.
package frameworks

import (
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/version"
)

// Found is what a project's Python packages ask of the GPU stack on one platform.
type Found struct {
	Uses       []Use    // sorted by package; CPU-only builds are left out
	CPUOnly    []string // the frameworks that are there in a build for no NVIDIA GPU, sorted
	LacksExtra []string // those of CPUOnly that only leave out the extra for the GPU, as a plain jax does
	Pins       []Pin
	Warnings   []string // free of line numbers, since they go into the lock
	Notes      []string // choices made while reading, and how to choose otherwise; shown, not locked

	PickedWheels []Pin // NVIDIA's wheels in the installer's answer; they are only preferred

	// Cautions judges a solution by these.
	required   []Package   // the project's packages, as [frameworks] leaves them
	picks      []pypi.Pick // the installer's answer
	turnedOff  []string    // the packages that [frameworks] sets to false
	mismatched []string    // the extensions whose release is known not to suit, whatever is chosen
	cautions   []string    // those that hold whatever is chosen

	// Identify adds these for Adopt.
	cpuBuilds []Build
	versions  map[string]string // of every installed distribution
}

// Use is one framework that the project runs on the GPU.
type Use struct {
	Package string
	Asked   string // the demand in a canonical form, such as ">=2.8,<2.9 from cu128"; staleness is judged on it
	At      problem.Position
	Open    bool    // the project leaves the version or the variant to gpuenv
	Implied bool    // no file names it, and another package brings it
	Builds  []Build // those that meet the demand, best first; unless Open, the table has exactly one of them

	AskedItself string // Asked without the companions that bound it

	Installed *Build // what the Python environment has, whether or not it meets the demand; set by Adopt

	Pick pypi.Pick // the release that the installer would install; zero if that is not known

	demand *demand
}

// Pin is an NVIDIA wheel that the project's own files name.
type Pin struct {
	Component string
	CUDA      nvidia.Major    // 0 where neither the name nor the version tells
	Version   version.Version // from ==; else zero
	Range     version.Range   // from any other specifier
	Direct    bool            // the project asks for it itself, and not only through a framework's dependencies
	Resolved  bool            // a resolver listed it, so it may be only that one's pick from a range
	Tabled    bool            // the files name only a release of cuda-toolkit, and the version is the table's
	At        problem.Position
}

// Basis is where the facts of a build come from.
type Basis int

const (
	FromTable Basis = iota
	FromFiles       // it is installed in the Python environment
	FromLock        // it was installed where the lock was made
)

// Build is one released build of a framework.
type Build struct {
	Package string
	Version string // a Python version without its local part, or a prefix such as "2.15"
	Variant string // "cu118"
	Basis   Basis

	Agreement Agreement

	CUDA  version.Version // built with, as precisely as is known; zero if it follows another framework
	Needs []Need

	SM            []nvidia.SM // the architectures it has machine code for, if known
	PTX           nvidia.SM   // the one it also has PTX for
	MinSM         nvidia.SM   // the documented oldest GPU
	UnverifiedGPU bool        // SM, PTX and MinSM may warn but never refuse
	Unverified    bool        // the same for CUDA: second-hand, or taken from a neighbouring release

	Warnings []string // known faults and guesses that come with this build
	Faults   []string // the known faults among Warnings

	row       *row // the facts it was made from
	setting   setting
	solvedFor []string // for FromLock: the demands on this framework that the lock lists
}

// setting is what a project adds to the facts of a row when it becomes a build. The build's alternatives keep it.
type setting struct {
	platform    artifact.Platform
	extras      []string
	companions  []string // the project's packages that are installed along with the build
	present     []string // components that the project's own pins bring
	jetsonIndex string   // the index of Jetson's own builds, if the build comes from there
	conda       bool     // conda installs it
	measured    bool     // the row's wheels were read from this very build, whatever its platform or packager
	unpaired    bool     // no choice suits the framework it follows, which a warning has said
}

// Need is a component that a build loads.
type Need struct {
	Component   string
	CUDA        nvidia.Major    // 0 means the major of the project's other frameworks
	Range       version.Range   // what fails outside it: a soname, a declared range, a run-time check
	Why         string          // the reason for Range, completing "<build> needs <component> <range>: ..."
	Unverified  bool            // Range may warn but never refuse
	Pin         version.Version // the exact version that it ships with, as a wheel or bundled
	Floating    bool            // its installer brings the library too, at the newest version in Range
	Bundled     bool            // that copy lies in the framework's own folder
	Unversioned bool            // it can open the library only by its unversioned name
	JITOnly     bool            // nvcc, for ptxas, nvlink and libdevice alone
	Compile     bool            // only headers for building extensions: locked only beside a full nvcc
	Optional    bool            // opened only for some features: left out where no release of it exists

	PTXToDriver bool   // the build hands this compiler's PTX to the driver, which must be as new
	Extension   string // the package that loads it, where that is an extension and not the build itself

	// OnlyDeclared is set where the build's metadata asks for the library, and its
	// code is not known to load it by any soname.
	OnlyDeclared bool
}
