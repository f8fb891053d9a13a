// Package manifest reads and edits gpuenv.toml.
//
// Every table is optional. Keys are read in any letter case, and an unknown
// key is an error. A named environment lays its tables over the top-level ones.
package manifest

import (
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
)

// Name is the manifest's file name.
const Name = "gpuenv.toml"

// DefaultEnv names the environment that the top-level tables describe.
const DefaultEnv = "default"

// Manifest is the content of gpuenv.toml.
type Manifest struct {
	Index string // [source] index, as written: a URL, or a folder relative to the project
	PyPI  string // [source] pypi, likewise
	Conda string // [source] conda, likewise
	Envs  []Env  // the default one first, then by name
}

// Env is one environment, with the top-level tables already laid under it.
type Env struct {
	Name       string
	Python     Python
	Frameworks []Framework
	Libraries  []Library
	Archives   []Archive
	Target     Target
	Isolate    bool
}

// Python is the [python] table.
// Its paths are slash-separated and relative to the project, except that Venv may be absolute.
type Python struct {
	From       []string
	Discover   bool // where From is empty, the files are chosen as for a new project, each time they are read
	Extras     []string
	Groups     []string
	Venv       string // "" leaves the choice to activation
	KeepWheels bool   // wheels = "keep"
}

// Framework is an entry of [frameworks].
type Framework struct {
	Package  string // the normalised Python name
	Spec     string // as written: "2.2.1+cu118", ">=1.17" or "*"
	Disabled bool   // written as false
	At       problem.Position
}

// Library is an entry of [libraries].
type Library struct {
	Name   string          // a component's short name, or "cuda"
	Ranges []version.Range // one for each major that is wanted
	CUDA   nvidia.Major    // from a name such as nvidia-cudnn-cu12 or the key cuda; else 0
	Static bool
	Wheel  bool // its one range is an exact version, and the wheel supplies it if no archive does
	At     problem.Position
}

// Archive is an [[archive]]: a file from outside NVIDIA's index.
type Archive struct {
	Name    string
	Version version.Version
	URL     string           // as a lock holds it: without a login or a query
	Address artifact.Address // the same with them
	Digest  artifact.Digest
	Size    artifact.Size // 0 if not given
	Static  bool
	// Platform is "" for an archive that serves every platform of the target.
	Platform artifact.Platform
	At       problem.Position
}

// Target is the [target] table.
type Target struct {
	Platforms []artifact.Platform // never empty
	Driver    version.Version
	DriverAt  problem.Position
	GPUs      []GPU
	Compat    bool // the lock may bring a forward-compatibility driver
	CompatAt  problem.Position
}

// GPU is an entry of [target] gpus.
type GPU struct {
	Name string // as written
	SM   nvidia.SM
	At   problem.Position
	// Doubt is set where SM is only a guess of release 0.1.0. A lock that holds the guess stays in use,
	// but no new stack is solved for it.
	Doubt error
}
