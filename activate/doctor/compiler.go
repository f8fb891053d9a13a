package doctor

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"gpuenv/activate"
	"gpuenv/activate/host"
	"gpuenv/activate/internal/gcc"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/recorder"
	"gpuenv/activate/internal/sh"
	"gpuenv/resolver/perhost"
	"gpuenv/resolver/version"
)

// checkHostCompiler holds the GCC that nvcc would take against the limit in the toolkit's own header, and its glibc against CUDA's headers.
func (e *exam) checkHostCompiler(nvcc string, release version.Version) {
	limit := 0
	for _, toolkit := range []string{filepath.Dir(filepath.Dir(nvcc)), filepath.Dir(filepath.Dir(paths.Real(nvcc)))} {
		limit = cmp.Or(limit, activate.GCCLimit(toolkit))
	}
	r := recorder.New(e.getenv)
	compiler, limits := gcc.Find(r, r.SearchPath("PATH"), limit), perhost.LimitsOf(release)
	locked := e.project != nil && e.project.holds(nvcc)
	title := strings.TrimSpace("nvcc " + release.Prefix(2).String())
	f := Finding{Kind: buildToolchain, Severity: failureIf(locked), File: compiler.Program, topic: "gcc"}
	switch {
	case limits.ClashesWith(compiler.Glibc):
		f.File, f.topic = host.Path("/usr/include/math.h"), "glibc"
		f.Summary = fmt.Sprintf("the headers of glibc %v clash with those of %s, whichever GCC of this machine it takes", compiler.Glibc, title)
		f.say("both declare %s, with different exception specifications", limits.Functions)
		f.Fix = e.lockedGCCFix(locked, compiler)
	case compiler.IsTooNew():
		f.Summary = fmt.Sprintf("GCC %d is too new for %s, which supports none after GCC %d", compiler.Major, title, limit)
		f.say("%s is GCC %d", compiler.Program, compiler.Major)
		f.say("%s sets its limit in crt/host_config.h; the flag that skips the check leads to compile errors", nvcc)
		f.Fix = fmt.Sprintf("install g++-%d beside the default compiler, or %s", limit, e.lockedGCCFix(locked, compiler))
		if compiler.Older != "" {
			f.Fix = advice("give nvcc an older one, and leave the system's default alone",
				"export CUDAHOSTCXX="+sh.Word(compiler.Older)+" NVCC_PREPEND_FLAGS="+sh.Word("-ccbin "+compiler.Older))
		}
	case compiler.Absent && locked:
		f.Severity, f.File, f.Summary = warning, nvcc, title+" cannot compile here, as PATH lacks gcc or g++"
		f.Fix = "install g++, or " + e.lockedGCCFix(locked, compiler)
	default:
		if compiler.Major > 0 && locked {
			e.checked = append(e.checked, fmt.Sprintf("GCC %d at %s", compiler.Major, compiler.Program))
		}
		return
	}
	e.add(f)
}

// lockedGCCFix says what still keeps gpuenv's own GCC from an nvcc.
func (e *exam) lockedGCCFix(isLocked bool, compiler gcc.Host) string {
	switch {
	case !isLocked:
		return e.lockFix("lock an nvcc, which comes with a GCC that suits it", "nvcc")
	case compiler.Named:
		return advice("let gpuenv choose the compiler", "unset CUDAHOSTCXX NVCC_CCBIN")
	case e.project.stack.GCC == nil:
		return advice("lock a GCC that suits it", "gpuenv lock && gpuenv sync")
	}
	return advice("fetch the locked "+e.project.stack.GCC.String(), "gpuenv sync")
}
