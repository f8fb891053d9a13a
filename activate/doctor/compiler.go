package doctor

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"gpuenv/activate"
	"gpuenv/activate/internal/gcc"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/recorder"
	"gpuenv/activate/internal/sh"
	"gpuenv/resolver/version"
)

// checkHostCompiler holds the GCC that nvcc would take against the limit in the toolkit's own header.
func (e *exam) checkHostCompiler(nvcc string, release version.Version) {
	limit := 0
	for _, toolkit := range []string{filepath.Dir(filepath.Dir(nvcc)), filepath.Dir(filepath.Dir(paths.Real(nvcc)))} {
		limit = cmp.Or(limit, activate.GCCLimit(toolkit))
	}
	host := gcc.Find(recorder.New(e.getenv), limit)
	if !host.IsTooNew() {
		return
	}
	locked := e.project != nil && e.project.holds(nvcc)
	f := Finding{Kind: buildToolchain, Severity: failureIf(locked), File: host.Program, topic: "gcc"}
	f.Summary = fmt.Sprintf("GCC %d is too new for %s, which supports none after GCC %d", host.Major, strings.TrimSpace("nvcc "+release.Prefix(2).String()), limit)
	f.say("%s is GCC %d", host.Program, host.Major)
	f.say("%s sets its limit in crt/host_config.h; the flag that skips the check leads to compile errors", nvcc)
	f.Fix = fmt.Sprintf("install g++-%d beside the default compiler, or lock a newer nvcc", limit)
	if host.Older != "" {
		f.Fix = advice("give nvcc an older one, and leave the system's default alone",
			"export CUDAHOSTCXX="+sh.Word(host.Older)+" NVCC_PREPEND_FLAGS="+sh.Word("-ccbin "+host.Older))
	}
	e.add(f)
}
