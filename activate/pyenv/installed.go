package pyenv

import (
	"cmp"
	_ "embed"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"gpuenv/activate/elffile"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/table"
	"gpuenv/resolver/version"
)

// Installed describes what Python would import, for frameworks.Identify. Sites that cannot be read are passed over.
// It leaves out the device code, which takes up to half a second to read.
func (e *Env) Installed() []frameworks.Installed { return e.describe(false) }

// Measured is Installed with the frameworks' device code.
func (e *Env) Measured() []frameworks.Installed { return e.describe(true) }

func (e *Env) describe(deviceCode bool) []frameworks.Installed {
	distributions, _ := e.Distributions()
	conda := e.condaPackages()
	var all []frameworks.Installed
	seen := map[string]bool{}
	for _, d := range distributions {
		if seen[d.Name] {
			continue
		}
		seen[d.Name] = true
		installed := frameworks.Installed{Name: d.Name, Version: d.Version, Requires: d.Requires, Python: e.Version}
		if frameworks.Knows(d.Name) {
			d.readBuildInfo(&installed)
			conda.readDepends(d, &installed)
		}
		if frameworks.IsCompiled(d.Name) && !installed.CPUOnly {
			d.readBinaries(&installed, conda, deviceCode)
		}
		all = append(all, installed)
	}
	return all
}

//go:embed data/builds.tsv
var buildInfoTable string

var buildInfos = sync.OnceValue(func() []table.Row {
	return table.Read(buildInfoTable, func(row table.Row) table.Row { return row })
})

// readBuildInfo reads what a framework states of its own build.
// The version of a conda or source build has no suffix, such as +cu118, that names the CUDA release.
func (d Distribution) readBuildInfo(into *frameworks.Installed) {
	for _, row := range buildInfos() {
		if !slices.Contains(row.Words("packages"), d.Name) {
			continue
		}
		text, _ := readLimited(filepath.Join(d.Site, row.Text("file")), 64<<10)
		into.CUDA = version.Leading(valueIn(text, row.Text("cuda"))).Prefix(2)
		into.CuDNN = version.Leading(valueIn(text, row.Text("cudnn")))
		into.CPUOnly = slices.Contains([]string{"None", "False"}, valueIn(text, row.Text("gpu")))
	}
}

// valueIn finds a name's value in Python source, without its quotes.
// It reads `name = '1.2'`, `name: type = None` and `('name', '1.2')`.
func valueIn(source, name string) string {
	if name == "" {
		return ""
	}
	assignment, pair := `^`+name+`\s*(?::[^=\n]*)?=`, `\(['"]`+name+`['"],`
	match := regexp.MustCompile(`(?m)(?:` + assignment + `|` + pair + `)\s*['"]?([\w.]*)`).FindStringSubmatch(source)
	if match == nil {
		return ""
	}
	return match[1]
}

// readBinaries reads what a framework's own binaries link, and their device code if that is asked for. Their
// strings are read only where nothing else tells the CUDA release. Files that cannot be read are passed over.
func (d Distribution) readBinaries(into *frameworks.Installed, conda condaPackages, deviceCode bool) {
	var files []*elffile.File
	for _, path := range slices.Concat(d.binaryPaths(), conda.binariesBeside(d)) {
		if _, isNVIDIAs := nvidia.OfLibrary(PublicName(filepath.Base(path))); isNVIDIAs {
			continue
		}
		if file, err := elffile.Read(path); err == nil {
			files, into.Links = append(files, file), appendNVIDIAs(into.Links, file.Needed)
		}
	}
	isPublic := func(name nvidia.Soname) bool { return name == name.Public() }
	isCUDAKnown := !into.CUDA.IsZero() || slices.ContainsFunc(into.Links, isPublic)
	if !isCUDAKnown && !d.namesNVIDIAWheel() {
		for _, file := range files {
			names, _ := file.LibraryNames()
			into.Opens = appendNVIDIAs(into.Opens, names)
		}
	}
	if deviceCode {
		readDeviceCode(into, files)
	}
}

// readDeviceCode takes the architectures of the binary that has the largest product of source files and architectures.
// The most source files alone would mislead: vLLM's attention kernels are for only one architecture.
// So would the most architectures alone: PyTorch's MAGMA has code for GPUs that the rest of PyTorch lacks.
func readDeviceCode(into *frameworks.Installed, files []*elffile.File) {
	for _, file := range files {
		code, sources, _ := file.UsualGPUCode() // the headers before any damage still count
		if kernels := sources * len(code.SASS); kernels > into.Kernels {
			into.SM, into.PTX, into.Kernels = code.SASS, cmp.Or(code.PTX...), kernels
		}
	}
}

func (d Distribution) binaryPaths() []string {
	claims, _ := d.Binaries()
	paths := make([]string, len(claims))
	for i, claim := range claims {
		paths[i] = claim.Path
	}
	return paths
}

func (d Distribution) namesNVIDIAWheel() bool {
	return slices.ContainsFunc(d.Requires, func(line string) bool { return strings.HasPrefix(line, "nvidia-") })
}

// appendNVIDIAs adds those of the names that are NVIDIA's libraries, each once.
func appendNVIDIAs(all []nvidia.Soname, names []string) []nvidia.Soname {
	for _, name := range names {
		if _, ok := nvidia.OfLibrary(PublicName(name)); ok && !slices.Contains(all, nvidia.Soname(name)) {
			all = append(all, nvidia.Soname(name))
		}
	}
	return all
}
