// Package lockfile reads and writes gpuenv.lock.
//
// A lock is TOML with one stack for each environment and platform. It is sorted
// and holds no time, user or local path, so equal inputs give equal bytes.
// Every later gpuenv reads every format; keys that it does not know are ignored. A lock
// has format 1 wherever release 0.1.0 can serve it, and else format 2, which that release refuses.
package lockfile

import (
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// Name is the lock's file name.
const Name = "gpuenv.lock"

// LocalIndex stands in a lock for an index folder outside the project, which must be named again to sync.
const LocalIndex = "local"

// Lock is the content of gpuenv.lock.
type Lock struct {
	// Index is where the archives are: "" for NVIDIA's server, a URL without
	// credentials, a folder of the project that starts with "./", or LocalIndex.
	Index string
	// IndexFromVariable says that GPUENV_INDEX named the index, and the manifest did not.
	IndexFromVariable bool
	Stacks            []Stack
}

// Stack is what one environment gets on one platform.
type Stack struct {
	Env      string
	Platform artifact.Platform
	Demands  []string // all that the stack was solved for, sorted; the lock is stale when they change
	Read     []string // the files of [python] from, if they named no framework

	MinDriver  version.Version // the oldest driver that runs the stack
	FullDriver version.Version // the oldest that also compiles its PTX
	MinSM      nvidia.SM       // the oldest GPU that it runs on; 0 if unknown
	MaxSM      nvidia.SM       // the newest; 0 if there is no known bound

	Frameworks []Framework
	Components []Component
	Warnings   []string
	Answer     *Answer // nil where uv was not asked

	// These depend on the host, and are nil where the stack has none.
	GCC    *GCC
	Compat *Compat
}

// Framework is a build of a Python package that the stack serves.
type Framework struct {
	Name    string // the package: "onnxruntime-gpu"
	Version string // a Python version, without the variant
	Variant string // "cu118"
	CUDA    nvidia.Major
	Chosen  bool     // the project left the build open, and gpuenv chose this one
	Install []string // the pip and uv commands that install a chosen build
	Needs   []Need   // what the stack gives it; a lock of release 0.1.0 lists none

	// The rest is for a build that was read from a Python environment, as the tables may not have it.
	Adopted   bool
	BuiltWith version.Version // its CUDA release
	SM        []nvidia.SM     // the architectures that it has machine code for, if known
	PTX       nvidia.SM
}

// Provider is where a component's files come from.
type Provider string

const (
	FromArchive Provider = "archive"
	FromWheel   Provider = "wheel" // no archive has this version; without Packages, it must be installed
	FromConda   Provider = "conda" // neither an archive nor a wheel has this version
)

// JITParts is the text that commands show beside a JITOnly component, so that nobody takes it for a compiler.
const JITParts = "ptxas and NVVM only"

// Component is one locked release.
type Component struct {
	Name    string
	Version version.Version
	CUDA    nvidia.Major // 0 for an [[archive]] of the manifest
	// Toolkit is the first CUDA release that held this version. For a component outside the toolkit,
	// it is the CUDA minor that the component is built for, if there is only one.
	Toolkit  version.Version
	Provider Provider
	Archive  artifact.Archive    // only for FromArchive; Size is 0 where an [[archive]] gives none
	URL      string              // only for an [[archive]], without secrets; its Path is "archives/SHA256/FILE"
	Packages []artifact.Artifact // the wheels or conda packages that can supply it, each alone, the best first

	Static      bool              // the large static libraries are wanted too
	JITOnly     bool              // nvcc is there for XLA or Numba: only ptxas, nvlink and nvvm are exposed
	Unversioned bool              // among several majors, this one gets the unversioned name at run time
	Adopted     bool              // this release was installed where the lock was made
	Left        []version.Version // other installed releases with its soname, which gpuenv leaves alone
	Provisional bool              // a guess at what an installer will bring; the installed release replaces it

	NeededBy  []string // "gpuenv.toml", frameworks and other components
	Overrides []string // pins that this version replaces: "torch 2.2.1+cu118 pins 8.7.0.84"
}

// Stack finds the stack of an environment and platform.
func (l *Lock) Stack(env string, platform artifact.Platform) (*Stack, bool) {
	for i := range l.Stacks {
		if s := &l.Stacks[i]; s.Env == env && s.Platform == platform {
			return s, true
		}
	}
	return nil, false
}

// URL says where a component's archive is, for people and for exports. It is "" for a release that has none.
func (l *Lock) URL(c Component) string {
	switch {
	case c.Provider != FromArchive || c.IsCustom():
		return c.URL
	case l.Index == "":
		return nvidia.Index + "/" + c.Archive.Path
	case l.Index == LocalIndex:
		return c.Archive.Path
	}
	return strings.TrimSuffix(l.Index, "/") + "/" + c.Archive.Path
}

// Compiler returns the nvcc that the manifest asked for, the newest if there are several.
func (s *Stack) Compiler() (found Component, ok bool) {
	for _, c := range s.Components {
		if c.Name == "nvcc" && !c.JITOnly && c.CUDA >= found.CUDA {
			found, ok = c, true
		}
	}
	return found, ok
}

// Toolkit is the CUDA major that headers, bin/ and link-time names follow: nvcc's, else the newest.
func (s *Stack) Toolkit() nvidia.Major {
	if nvcc, ok := s.Compiler(); ok {
		return nvcc.CUDA
	}
	var newest nvidia.Major
	for _, c := range s.Components {
		newest = max(newest, c.CUDA)
	}
	return newest
}

func (c Component) String() string { return c.Name + " " + c.Version.String() }

func (f Framework) String() string {
	if f.Variant == "" {
		return f.Name + " " + f.Version
	}
	return f.Name + " " + f.Version + " (" + f.Variant + ")"
}

// soname is the name under which the loader knows the component's main library, or "" if it has none.
func (c Component) soname() string { return nvidia.Named(c.Name).Soname(c.CUDA, c.Version) }

// Machines says in words which drivers and GPUs the stack runs on, or "" if it has no bounds.
func (s *Stack) Machines() string {
	var bounds []string
	if !s.MinDriver.IsZero() {
		bounds = append(bounds, "driver "+s.MinDriver.String()+" or newer")
	}
	if s.MaxSM != 0 {
		bounds = append(bounds, s.MinSM.String()+" to "+s.MaxSM.String())
	} else if s.MinSM != 0 {
		bounds = append(bounds, s.MinSM.String()+" or newer")
	}
	return strings.Join(bounds, ", ")
}
