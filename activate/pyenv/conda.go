package pyenv

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"gpuenv/activate/internal/paths"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// condaToolkit is conda's one package for all the libraries of a CUDA release, which it had before CUDA 12.
const condaToolkit = "cudatoolkit"

// condaPackage is a file of conda-meta, such as cuda-cupti-12.4.127-h6a678d5_1.json.
type condaPackage struct {
	Distribution
	record func() condaRecord // read when first needed: an environment's records come to many megabytes
}

type condaRecord struct {
	Depends []string // "libcublas >=12.6.4.1,<13.0a0"
	Files   []string // below the prefix
}

// condaPackages are keyed by their names. There are none outside conda.
type condaPackages map[string]condaPackage

func (e *Env) condaPackages() condaPackages {
	all := condaPackages{}
	folder := filepath.Join(e.Prefix, "conda-meta")
	for _, file := range paths.NamesIn(folder) {
		words := strings.Split(file, "-")
		if len(words) < 3 || filepath.Ext(file) != ".json" {
			continue
		}
		d := Distribution{
			Name: strings.Join(words[:len(words)-2], "-"), Version: words[len(words)-2],
			Info: filepath.Join(folder, file), Site: e.Prefix, prefix: e.Prefix,
		}
		all[d.Name] = condaPackage{d, sync.OnceValue(func() (record condaRecord) {
			text, _ := readLimited(d.Info, maxRecord)
			_ = json.Unmarshal([]byte(text), &record) // a damaged record lists nothing
			return record
		})}
	}
	return all
}

// condaComponent finds the component that a conda package holds.
// A package may hold only a part, as libcublas-dev and cuda-nvcc-tools do.
func condaComponent(name string) (nvidia.Component, bool) {
	name, _, _ = strings.Cut(name, "_linux-")
	for _, part := range []string{"-dev", "-static", "-tools", "-impl"} {
		name = strings.TrimSuffix(name, part)
	}
	c, ok := nvidia.Lookup(name)
	if !ok && strings.HasPrefix(name, "cuda-") {
		c, ok = nvidia.Lookup(strings.TrimPrefix(name, "cuda-"))
	}
	// Other makers' packages are called gdb or thrust too.
	isNamedAsNVIDIAs := strings.HasPrefix(name, "cuda-") || strings.HasPrefix(name, "lib") || name == c.Name
	return c, ok && c.Product != "" && isNamedAsNVIDIAs
}

// cuda is the version of the installed cuda-version or cudatoolkit package, or zero.
func (all condaPackages) cuda() version.Version {
	return version.Leading(cmp.Or(all["cuda-version"].Version, all[condaToolkit].Version))
}

// owner finds the conda package that installed a distribution. It has the same version, and often another name.
func (all condaPackages) owner(d Distribution) (condaPackage, bool) {
	info, err := filepath.Rel(paths.Real(d.prefix), paths.Real(d.Info))
	for _, name := range slices.Sorted(maps.Keys(all)) {
		p := all[name]
		if err != nil || !version.Leading(p.Version).Agrees(version.Leading(d.Version)) {
			continue
		}
		if slices.ContainsFunc(p.record().Files, func(file string) bool { return path.Dir(file) == info }) {
			return p, true
		}
	}
	return condaPackage{}, false
}

// family lists a package, and the packages that it needs from its own release, as pytorch does libtorch.
func (all condaPackages) family(p condaPackage) []condaPackage {
	members := []condaPackage{p}
	for _, line := range p.record().Depends {
		name, _, _ := strings.Cut(line, " ")
		if part, ok := all[name]; ok && name == "lib"+strings.TrimPrefix(p.Name, "py") && part.Version == p.Version {
			members = append(members, part)
		}
	}
	return members
}

// readDepends adds what conda's record asks of NVIDIA's components, if conda installed the distribution.
func (all condaPackages) readDepends(d Distribution, into *frameworks.Installed) {
	p, ok := all.owner(d)
	if !ok {
		return
	}
	into.Conda = map[string]version.Range{}
	for _, member := range all.family(p) {
		for _, line := range member.record().Depends {
			name, bounds, _ := strings.Cut(line, " ")
			bounds, _, _ = strings.Cut(bounds, " ")
			// conda writes <13.0a0 to keep out the pre-releases of 13 too. A range that cannot be read allows any.
			wanted, _ := version.ParseRange(strings.ReplaceAll(bounds, ".0a0", ""))
			if c, ok := condaComponent(name); ok {
				into.Conda[c.Name] = into.Conda[c.Name].And(wanted)
			} else if slices.Contains([]string{"cuda-version", condaToolkit, "pytorch-cuda"}, name) {
				into.CUDA = cmp.Or(into.CUDA, wanted.Floor().Prefix(2))
			}
		}
	}
}

// binariesBeside lists the shared libraries that conda installed for a distribution, which its RECORD may not know of.
func (all condaPackages) binariesBeside(d Distribution) []string {
	p, ok := all.owner(d)
	if !ok {
		return nil
	}
	var files []string
	for _, member := range all.family(p) {
		for _, claim := range member.claims() {
			isInLib := filepath.Dir(claim.Path) == filepath.Join(member.prefix, "lib")
			if isInLib && nvidia.Soname(filepath.Base(claim.Path)).IsLibrary() {
				files = append(files, claim.Path)
			}
		}
	}
	return files
}

// claims lists the package's files. They have no digests, as conda rewrites some files while it installs them.
func (p condaPackage) claims() []Claim {
	var all []Claim
	for _, file := range p.record().Files {
		if filepath.IsLocal(file) {
			all = append(all, Claim{Path: filepath.Join(p.prefix, file), size: -1, By: p.Distribution})
		}
	}
	return all
}

// ofNVIDIA lists the packages that hold NVIDIA's files, by name.
func (all condaPackages) ofNVIDIA() []condaPackage {
	var kept []condaPackage
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if _, ok := condaComponent(name); ok || name == condaToolkit {
			kept = append(kept, all[name])
		}
	}
	return kept
}
