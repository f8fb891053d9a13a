package doctor

import (
	"cmp"
	"path/filepath"
	"slices"

	"gpuenv/activate/host"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/sh"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// checkLateCompilers looks for the compilers that packages start on first use, long after a clean import.
func checkLateCompilers(p *picture) (all []observation) {
	for _, d := range filter(p.examined, p.python.isImported) {
		var done []lateTool
		rows := filter(lateCompilers(), func(row lateCompiler) bool { return row.has(d) })
		for _, row := range rows {
			if slices.Contains(done, row.tool) || p.python.has(row.unless) {
				continue
			}
			switch done = append(done, row.tool); row.tool {
			case xlaTools:
				all = append(all, checkXLA(p, d, row)...)
			case ownPtxas:
				all = append(all, checkOwnPtxas(p, d, rows)...)
			case cCompiler:
				all = append(all, checkCCompiler(p, d, row)...)
			case driverLink:
				all = append(all, checkDriverLink(p, d, row)...)
			case nvvm:
				all = append(all, checkNVVM(p, d, row)...)
			}
		}
		if how, ok := frameworks.Compiles(d.Name); ok && how.OnFirstUse {
			all = append(all, checkLateNVCC(p, d, how)...)
		}
	}
	return all
}

// stakesOfLateTool is a warning where somebody chose the package, and only a note where it came with its base.
// Most programs never use what a framework merely brings along.
func (p *picture) stakesOfLateTool(d pyenv.Distribution) Severity {
	users := p.python.requiredBy[d.Name]
	if len(users) == 1 && users[0].Name == frameworks.Follows(d.Name) {
		return info
	}
	return warning
}

// oldPtxas is a package's own ptxas that does not know a GPU.
type oldPtxas struct {
	judgement
	user     pyenv.Distribution
	gpu      host.GPU
	variable string
}

func checkOwnPtxas(p *picture, d pyenv.Distribution, rows []lateCompiler) (all []observation) {
	for _, gpu := range p.machine.GPUs {
		row := first(rows, func(row lateCompiler) bool {
			return row.tool == ownPtxas && gpu.SM >= row.fromSM && row.ownCopy(d) != ""
		})
		if row.tool == "" {
			continue
		}
		ptxas := cmp.Or(cmp.Or(p.values(row.variables...)...), row.ownCopy(d))
		if !compilesFor(p.toolRelease(ptxas), gpu.SM) {
			j := judgement{kind: jitToolchain, severity: warning, file: ptxas, about: "nvcc"}
			all = append(all, oldPtxas{j, d, gpu, row.variables[0]})
		}
	}
	return all
}

func (row lateCompiler) ownCopy(d pyenv.Distribution) string {
	for _, relative := range row.own {
		if found := inRoots(relative, d.Site); len(found) > 0 {
			return found[0]
		}
	}
	return ""
}

// compilesFor reports whether a toolkit knows a GPU. It does, where either is unknown.
func compilesFor(release version.Version, gpu nvidia.SM) bool {
	firstCUDA, lastCUDA := gpu.Toolkits()
	isPast := !lastCUDA.IsZero() && lastCUDA.Less(release.Prefix(2))
	return release.IsZero() || !isPast && !release.Prefix(2).Less(firstCUDA)
}

func (o oldPtxas) describe(p *picture) description {
	d := summarise("%s compiles its kernels with ptxas %s, which does not know the %s (%s)",
		o.user, p.toolRelease(o.file).Prefix(2), o.gpu.Name, o.gpu.SM)
	d.say("runs: %s", o.file)
	sentence := "give it a ptxas that does"
	roots := slices.Concat(p.values("CUDA_HOME", "CUDA_PATH"), p.compilerWheels(),
		glob(host.Path("/usr/local"), "cuda*"))
	for _, ptxas := range slices.Concat(p.onPath("ptxas"), inRoots("bin/ptxas", roots...)) {
		if release := p.toolRelease(ptxas); !release.IsZero() && compilesFor(release, o.gpu.SM) {
			return d.fix(advise(sentence, "export "+o.variable+"="+sh.Word(ptxas)))
		}
	}
	withLock := lockSpecs(sentence, spec{name: "nvcc"})
	withLock.commands = []string{"export " + o.variable + `="$GPUENV_VIEW/bin/ptxas"`}
	firstCUDA, _ := o.gpu.SM.Toolkits()
	return d.fix(withLock, advise("set "+o.variable+" to a ptxas for "+o.gpu.SM.String()+", which came with CUDA "+firstCUDA.String()))
}

// compilerWheels lists the folders in which NVIDIA's wheels put ptxas and libdevice.
func (p *picture) compilerWheels() (roots []string) {
	for _, site := range p.python.sites() {
		roots = slices.Concat(roots, glob(site, "nvidia/cuda_nvcc"), glob(site, "nvidia/cu[0-9][0-9]"))
	}
	return roots
}

// noCCompiler is a package that compiles a small C module on first use, and cannot here.
type noCCompiler struct {
	judgement
	user     pyenv.Distribution
	tried    []string
	variable string
}

func checkCCompiler(p *picture, d pyenv.Distribution, row lateCompiler) []observation {
	tried := []string{"gcc", "clang"}
	if chosen := cmp.Or(p.values(row.variables...)...); chosen != "" {
		tried = []string{chosen}
	}
	isThere := func(command string) bool { return paths.IsProgram(p.findProgram(command)) }
	if !p.hasGPU() || slices.ContainsFunc(tried, isThere) {
		return nil
	}
	j := judgement{kind: jitToolchain, severity: p.stakesOfLateTool(d), file: d.Info, about: "cc"}
	return []observation{noCCompiler{j, d, tried, row.variables[0]}}
}

func (o noCCompiler) describe(p *picture) description {
	d := summarise("%s needs a C compiler when it first runs a kernel, and will find none", o.user)
	d.say("looked for: %s", list(o.tried))
	if p.env[o.variable] != "" {
		return d.fix(advise("let it look for one by itself", "unset "+o.variable))
	}
	return d.fix(p.installSystemPackage("install one", "gcc libc6-dev", "gcc"))
}

// noDriverLink is a package that links against the driver on first use, on a host without the linker's name for it.
type noDriverLink struct {
	judgement
	user pyenv.Distribution
}

func checkDriverLink(p *picture, d pyenv.Distribution, row lateCompiler) []observation {
	driver, ok := host.DriverLibrary(libcuda, p.env["LD_LIBRARY_PATH"])
	dirs := slices.Concat(p.values(row.variables...), []string{filepath.Dir(driver)},
		filepath.SplitList(p.env["LIBRARY_PATH"]), searchFolders(p.env), host.DefaultDirs())
	if !ok || len(inRoots("libcuda.so", dirs...)) > 0 {
		return nil
	}
	j := judgement{
		kind: unversionedMissing, severity: failureIf(row.isStrict), file: driver, about: "driver",
		sonames: []string{"libcuda.so"},
	}
	return []observation{noDriverLink{j, d}}
}

func (o noDriverLink) describe(p *picture) description {
	d := summarise("%s links with -lcuda on first use, and the linker will find no libcuda.so", o.user)
	d.evidence = []string{"on disk: " + p.label(o.file), "no libcuda.so beside it, or on LIBRARY_PATH"}
	return d.fix(driverLinkRemedies()...)
}

// newNVVM is an NVVM whose PTX the driver cannot compile.
type newNVVM struct {
	judgement
	user    pyenv.Distribution
	toolkit version.Version
}

func checkNVVM(p *picture, d pyenv.Distribution, row lateCompiler) []observation {
	root := cmp.Or(append(p.values(row.variables...), host.Path("/usr/local/cuda"))...)
	libraries := inRoots("nvvm/lib64", root)
	toolkit := p.toolRelease(filepath.Join(root, "bin/ptxas")).Prefix(2) // libnvvm does not state its toolkit
	if len(libraries) == 0 || toolkit.IsZero() || p.driverCompiles(toolkit) {
		return nil
	}
	// Most packages that bring it use it on the CPU alone.
	j := judgement{kind: ptxTooNew, severity: info, file: libraries[0], about: "nvvm"}
	if p.python.isChosen(d) {
		j.severity = warning
	}
	return []observation{newNVVM{j, d, toolkit}}
}

func (o newNVVM) describe(p *picture) description {
	level := nvidia.ToolkitOfDriver(p.driver())
	d := summarise("%s would compile its kernels with the NVVM of CUDA %s, and driver %s takes PTX up to CUDA %s",
		o.user, o.toolkit, p.driver(), level)
	d.say("%s", o.file)
	upgrade := advise("upgrade the driver to " + nvidia.FullDriver(o.toolkit).String() + ", or use the NVVM of CUDA " +
		level.String())
	return d.fix(lockSpecs("lock the toolkit that this driver supports",
		spec{name: "cuda", versions: level.String()}, spec{name: "nvcc"}), p.onThisHost(o.kind, upgrade))
}

// noLateNVCC is a package that runs nvcc on first use, and will find none.
type noLateNVCC struct {
	judgement
	user pyenv.Distribution
}

func checkLateNVCC(p *picture, d pyenv.Distribution, how frameworks.Compiling) []observation {
	var installed []frameworks.Package
	for _, other := range p.python.installed {
		installed = append(installed, frameworks.Package{Name: other.Name})
	}
	hasKernels := slices.ContainsFunc(binariesOf(d), func(path string) bool {
		f, err := p.system.Read(path)
		return err == nil && f.HasGPUCode()
	})
	isPrebuilt := hasKernels || how.IsPrebuilt(frameworks.Package{Name: d.Name}, installed)
	if !p.hasGPU() || isPrebuilt || p.findNVCC() != "" {
		return nil
	}
	return []observation{
		noLateNVCC{judgement{kind: buildToolchain, severity: warning, file: d.Info, topic: "late", about: "nvcc"}, d},
	}
}

func (o noLateNVCC) describe(*picture) description {
	d := summarise("%s compiles kernels with nvcc when it first needs them, and will find none", o.user)
	d.say("no nvcc in CUDA_HOME, on PATH or in /usr/local/cuda")
	return d.fix(lockSpecs("lock one; activation sets CUDA_HOME", spec{name: "nvcc"}),
		advise("install a CUDA toolkit of the framework's major, and set CUDA_HOME"))
}
