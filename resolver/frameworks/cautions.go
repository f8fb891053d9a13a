package frameworks

import (
	"cmp"
	_ "embed"
	"maps"
	"slices"
	"strings"
	"sync"

	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/table"
	"gpuenv/resolver/version"
)

// Solution is what a lock has chosen, and the machines that it is for.
type Solution struct {
	Builds      []Build // one for each Use, in the same order
	HasCompiler bool    // it has a whole nvcc
	GPUs        []manifest.GPU
	DriverCUDA  version.Version // the newest CUDA minor whose PTX the target's driver compiles; zero for any driver
}

// Cautions says which of the project's Python packages will not work with a solution, and what to do about each.
// Most are packages that a lock does not list, so the cautions are shown and not locked.
func (f Found) Cautions(s Solution) []string {
	all := slices.Concat(f.cautions, f.partCautions(), f.compilerCautions(s), f.kernelCautions(s))
	for i, b := range s.Builds {
		if !b.IsCPU() && !b.CUDA.IsZero() {
			all = slices.Concat(all, f.extensionCautions(f.Uses[i], b), f.ptxasCautions(f.Uses[i], b, s))
		}
	}
	return all
}

// compilerCautions names the packages that the project asks for itself, and that need an nvcc which the lock lacks.
func (f Found) compilerCautions(s Solution) []string {
	isCPUOnly := len(f.CPUOnly) > 0 && len(f.Uses) == 0
	isBeforeNVCC := func(b Build) bool { return !b.CUDA.IsZero() && nvidia.Major(b.CUDA.Major()).IsPerMinor() }
	if s.HasCompiler || isCPUOnly {
		return nil
	}
	fix := "run `gpuenv add nvcc`, unless every machine has a CUDA toolkit of its own"
	if slices.ContainsFunc(s.Builds, isBeforeNVCC) {
		fix = "there is none to lock before CUDA 11, so every machine needs a CUDA toolkit of its own"
	}
	var all []string
	for _, name := range slices.Sorted(maps.Keys(compilingPackages())) {
		c := compilingPackages()[name]
		p, isRequired := merged(f.required, name)
		switch {
		case !isRequired || !p.Direct || c.IsPrebuilt(p, f.required):
		case c.OnFirstUse:
			all = append(all, cite(p.At, "%s compiles kernels on first use, and the lock has no nvcc; %s", name, fix))
		case f.versions[name] == "":
			const format = "%s is compiled when it is installed, and the lock has no nvcc, " +
				"so it may fail or be built for the CPU only; %s"
			all = append(all, cite(p.At, format, name, fix))
		}
	}
	return all
}

//go:embed data/kernels.tsv
var kernelTable string

var kernelRules = sync.OnceValue(func() []table.Row { return rowsOf(kernelTable) })

// kernelCautions names the packages whose kernels do not run on the target, though their framework does.
func (f Found) kernelCautions(s Solution) []string {
	var all, seen []string
	for _, rule := range kernelRules() {
		name := rule.Text("package")
		r, cuda, found := f.releaseIn(s, name)
		isForCUDA := rule.Text("cuda") == "*" ||
			!cuda.IsZero() && version.MustParseRange(rule.Text("cuda")).Contains(cuda)
		if !found || slices.Contains(seen, name) {
			continue
		}
		if !isForCUDA || !r.mayBeIn(mustSpecifier(rule.Text("versions"))) {
			continue
		}
		seen = append(seen, name)
		isPTXTooNew := !s.DriverCUDA.IsZero() && s.DriverCUDA.Less(cuda.Prefix(2))
		for _, gpu := range s.GPUs {
			minSM, maxSM := readSM(rule.Text("min_sm")), readSM(rule.Text("max_sm"))
			switch support := supportBy(readSMs(rule.Words("sm")), readSM(rule.Text("ptx")), gpu.SM); {
			case gpu.SM < minSM, maxSM != 0 && gpu.SM > maxSM:
				all = append(all, cite(r.At, "%s has no kernels for %s: %s", r, DescribeGPU(gpu), rule.Text("advice")))
			case support == OnlyPTX && isPTXTooNew:
				const format = "%s has some kernels for %s only as PTX of CUDA %s, which needs driver %s: %s"
				driver := nvidia.FullDriver(cuda.Prefix(2))
				all = append(all, cite(r.At, format, r, DescribeGPU(gpu), cuda.Prefix(2), driver, rule.Text("advice")))
			}
		}
	}
	return all
}

// releaseIn finds a package that is locked, or that the project asks for itself.
// For a locked one, cuda is the release that it is built with, or else that of the framework it runs on.
func (f Found) releaseIn(s Solution, name string) (_ release, cuda version.Version, found bool) {
	i := slices.IndexFunc(s.Builds, func(b Build) bool { return b.Package == name })
	if i < 0 {
		r, found := f.releaseOf(name, true)
		return r, cuda, found && r.Direct
	}
	b := s.Builds[i]
	for _, host := range s.Builds {
		if host.Package == Follows(name) {
			cuda = host.CUDA
		}
	}
	if b.CUDA.Len() > 1 {
		cuda = b.CUDA
	}
	return lockedRelease(b, f.Uses[i].At), cuda, !b.IsCPU()
}

func lockedRelease(b Build, at problem.Position) release {
	return release{Package: Package{Name: b.Package, At: at}, version: mustVersion(b.Version), isKnown: true}
}

//go:embed data/ptxas.tsv
var ptxasTable string

var ptxasRules = sync.OnceValue(func() []table.Row { return rowsOf(ptxasTable) })

// ptxasCautions names a compiler that comes with a build and carries a ptxas that does not know a GPU of the target.
// Unlike machine code, a ptxas serves only the very architectures that it lists.
func (f Found) ptxasCautions(use Use, host Build, s Solution) []string {
	var all []string
	for _, rule := range ptxasRules() {
		r, found := f.followerOf(use, host, rule.Text("package"))
		if !found || !r.mayBeIn(mustSpecifier(rule.Text("versions"))) {
			continue
		}
		for _, gpu := range s.GPUs {
			first, _ := gpu.SM.Toolkits()
			if carried := version.MustParse(rule.Text("ptxas")); carried.Prefix(2).Less(first) {
				const format = "%s carries the ptxas of CUDA %s, which does not know %s, so its kernels will not " +
					"compile; set %s to a ptxas of CUDA %s or later, or use a later %s"
				variable := rule.Text("variable")
				all = append(all, cite(r.At, format, r, carried.Prefix(2), DescribeGPU(gpu), variable, first,
					host.Package))
			}
		}
	}
	return all
}

// followerOf finds the release of a package that runs on a build: the project's own, else the one that the build pins.
func (f Found) followerOf(use Use, host Build, name string) (release, bool) {
	if Follows(name) != host.Package || slices.Contains(f.turnedOff, name) {
		return release{}, false
	}
	r, _ := f.releaseOf(name, host.Basis == FromFiles)
	r.At = cmp.Or(r.At, use.At)
	if r.isKnown && r.from != fromInstaller {
		return r, true
	}
	pinned, ok := CompanionReleases(name, mustVersion(host.Version))
	var example pypi.Version
	if ok {
		example, ok = pinned.Example()
	}
	r.version, r.isKnown, r.from = example, ok, fromProject
	return r, ok
}

// DescribeGPU names a GPU with its architecture: "H100 (sm_90)".
func DescribeGPU(gpu manifest.GPU) string {
	if strings.EqualFold(gpu.Name, gpu.SM.String()) {
		return gpu.SM.String()
	}
	return gpu.Name + " (" + gpu.SM.String() + ")"
}
