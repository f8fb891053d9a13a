package doctor

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate"
	"gpuenv/activate/host"
	"gpuenv/activate/internal/gcc"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/recorder"
	"gpuenv/activate/internal/sh"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/perhost"
	"gpuenv/resolver/version"
)

// findNVCC gives the nvcc that a source build would take, or "".
func (p *picture) findNVCC() string {
	return cmp.Or(slices.Concat(inRoots("bin/nvcc", p.values("CUDA_HOME", "CUDA_PATH")...), p.onPath("nvcc"),
		inRoots("bin/nvcc", host.Path("/usr/local/cuda")))...)
}

// hostCompiler is the GCC that an nvcc would take, with the limit in the toolkit's own header.
func (p *picture) hostCompiler(nvcc string) gcc.Host {
	toolkitOf := func(program string) string { return filepath.Dir(filepath.Dir(program)) }
	limit := cmp.Or(activate.GCCLimit(toolkitOf(nvcc)), activate.GCCLimit(toolkitOf(paths.Real(nvcc))))
	r := recorder.New(p.getenv)
	found := gcc.Find(r, r.SearchPath("PATH"), limit)
	found.Limit = limit
	return found
}

// checkNVCC judges the nvcc that a source build would take. Until something is built, most faults are only warnings.
func checkNVCC(p *picture) (all []observation) {
	nvcc := p.findNVCC()
	if nvcc == "" || !p.isWhole {
		return nil
	}
	release := p.toolRelease(nvcc)
	at := func(about string) judgement {
		return judgement{kind: buildToolchain, severity: warning, file: nvcc, topic: about, about: about}
	}
	all = checkHostCompiler(p, nvcc, release)
	for _, b := range bases() {
		s := p.frameworkNamed(b.name)
		if s != nil && s.cuda.Prefix(1).Differs(release.Prefix(1)) {
			all = append(all, nvccOfOtherMajor{at(b.name), b, s})
		}
	}
	for _, gpu := range p.machine.GPUs {
		if !compilesFor(release, gpu.SM) {
			all = append(all, nvccLacksGPU{at("gpu"), gpu})
		}
	}
	return all
}

type nvccOfOtherMajor struct {
	judgement
	base      *base
	installed *subject
}

func (o nvccOfOtherMajor) describe(p *picture) description {
	release, cuda := p.toolRelease(o.file).Prefix(2), o.installed.cuda
	d := summarise("extensions for %s cannot be built with nvcc %s", o.installed.title, release)
	d.say("the compiler, %s, is CUDA %s", o.file, release)
	d.say("%s was built with CUDA %s", o.base.title, cuda)
	if !p.driver().IsZero() {
		d.say("the driver supports CUDA %s, which plays no part in this", nvidia.ToolkitOfDriver(p.driver()))
	}
	d.say("an isolated build may fetch yet another %s: pass --no-build-isolation", o.base.title)
	return d.fix(lockSpecs("lock the matching compiler and headers; this sets CUDA_HOME", spec{name: "nvcc"}),
		advise(fmt.Sprintf("set CUDA_HOME to a toolkit of CUDA %d", cuda.Major())))
}

type nvccLacksGPU struct {
	judgement
	gpu host.GPU
}

func (o nvccLacksGPU) describe(p *picture) description {
	d := summarise("nvcc %s cannot compile for the %s (%s)", p.toolRelease(o.file).Prefix(2), o.gpu.Name, o.gpu.SM)
	d.say("%s", o.file)
	return d.fix(lockSpecs("lock a compiler that can", spec{name: "nvcc"}),
		advise("use a toolkit that knows "+o.gpu.SM.String()))
}

// unfitGCC is a host compiler that nvcc cannot work with.
type unfitGCC struct {
	judgement
	nvcc     string
	compiler gcc.Host
	clashes  bool // glibc's headers contradict CUDA's
}

func checkHostCompiler(p *picture, nvcc string, release version.Version) []observation {
	compiler, isLocked := p.hostCompiler(nvcc), p.inView(nvcc)
	o := unfitGCC{nvcc: nvcc, compiler: compiler, clashes: perhost.LimitsOf(release).ClashesWith(compiler.Glibc)}
	o.judgement = judgement{kind: buildToolchain, severity: failureIf(isLocked), file: compiler.Program, about: "gcc"}
	switch {
	case o.clashes:
		o.file, o.about = host.Path("/usr/include/math.h"), "glibc"
	case compiler.IsTooNew():
	case compiler.Absent && isLocked:
		o.severity, o.file = warning, nvcc
	default:
		return nil
	}
	o.topic = o.about
	return []observation{o}
}

func (o unfitGCC) describe(p *picture) description {
	release, compiler := p.toolRelease(o.nvcc), o.compiler
	title := strings.TrimSpace("nvcc " + release.Prefix(2).String())
	locked := o.lockedGCCRemedy(p)
	switch {
	case o.clashes:
		d := summarise("the headers of glibc %v clash with those of %s, whichever GCC of this machine it takes",
			compiler.Glibc, title)
		d.say("both declare %s, with different exception specifications", perhost.LimitsOf(release).Functions)
		return d.fix(locked, advise("build with a newer CUDA, or in an image with an older glibc"))
	case !compiler.IsTooNew():
		return summarise("%s cannot compile here, as PATH lacks gcc or g++", title).
			fix(locked.after("install g++, or "), advise("install g++"))
	}
	d := summarise("GCC %d is too new for %s, which supports none after GCC %d", compiler.Major, title, compiler.Limit)
	d.say("%s is GCC %d", compiler.Program, compiler.Major)
	d.say("%s sets its limit in crt/host_config.h; the flag that skips the check leads to compile errors", o.nvcc)
	if compiler.Older != "" {
		return d.fix(advise("give nvcc an older one, and leave the system's default alone",
			"export CUDAHOSTCXX="+sh.Word(compiler.Older)+" NVCC_PREPEND_FLAGS="+sh.Word("-ccbin "+compiler.Older)))
	}
	install := fmt.Sprintf("install g++-%d beside the default compiler", compiler.Limit)
	return d.fix(locked.after(install+", or "), advise(install))
}

// lockedGCCRemedy removes what still keeps gpuenv's own GCC from the nvcc.
func (o unfitGCC) lockedGCCRemedy(p *picture) remedy {
	switch {
	case !p.inView(o.nvcc):
		return lockSpecs("lock an nvcc, which comes with a GCC that suits it", spec{name: "nvcc"})
	case o.compiler.Named:
		return advise("let gpuenv choose the compiler", "unset CUDAHOSTCXX NVCC_CCBIN")
	case p.stack().GCC == nil:
		return advise("lock a GCC that suits it", "gpuenv lock && gpuenv sync")
	}
	return advise("fetch the locked "+p.stack().GCC.String(), "gpuenv sync")
}
