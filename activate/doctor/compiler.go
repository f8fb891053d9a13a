package doctor

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"gpuenv/activate"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/sh"
	"gpuenv/resolver/version"
)

// checkHostCompiler holds the GCC that nvcc would take against the limit in the toolkit's own header.
func (e *exam) checkHostCompiler(nvcc string, release version.Version) {
	limit := 0
	for _, toolkit := range []string{filepath.Dir(filepath.Dir(nvcc)), filepath.Dir(filepath.Dir(paths.Real(nvcc)))} {
		limit = cmp.Or(limit, activate.GCCLimit(toolkit))
	}
	gcc := cmp.Or(e.env["NVCC_CCBIN"], e.env["CUDAHOSTCXX"], "gcc")
	if !filepath.IsAbs(gcc) {
		gcc = cmp.Or(e.onPath(gcc)...)
	}
	major := gccMajor(gcc)
	if limit == 0 || major <= limit || strings.Contains(e.env["NVCC_PREPEND_FLAGS"], "-ccbin") {
		return
	}
	locked := e.project != nil && e.project.holds(nvcc)
	f := Finding{Kind: buildToolchain, Severity: failureIf(locked), File: gcc, topic: "gcc"}
	f.Summary = fmt.Sprintf("GCC %d is too new for %s, which supports none after GCC %d", major, strings.TrimSpace("nvcc "+release.Prefix(2).String()), limit)
	f.say("%s is GCC %d", gcc, major)
	f.say("%s sets its limit in crt/host_config.h; the flag that skips the check leads to compile errors", nvcc)
	f.Fix = fmt.Sprintf("install g++-%d beside the default compiler, or lock a newer nvcc", limit)
	for older := limit; older > 0; older-- {
		if fitting := cmp.Or(append(e.onPath(fmt.Sprint("g++-", older)), e.onPath(fmt.Sprint("gcc-", older))...)...); fitting != "" {
			if locked && e.env["NVCC_CCBIN"]+e.env["CUDAHOSTCXX"] == "" && strings.HasPrefix(filepath.Base(fitting), "g++") {
				return // activation gives nvcc this one
			}
			f.Fix = advice("give nvcc an older one, and leave the system's default alone",
				"export CUDAHOSTCXX="+sh.Word(fitting)+" NVCC_PREPEND_FLAGS="+sh.Word("-ccbin "+fitting))
			break
		}
	}
	e.add(f)
}

// gccMajor tells GCC's version without running it: from its real name, from a wrapper's text, or from its
// newest support folder. It is 0 for Clang and where nothing tells.
func gccMajor(gcc string) int {
	real := paths.Real(gcc)
	name := filepath.Base(real)
	if gcc == "" || strings.Contains(name, "clang") {
		return 0
	}
	if major := version.Leading(name[strings.LastIndex(name, "-")+1:]).Major(); major > 0 {
		return major
	}
	if stat, err := os.Stat(real); err == nil && stat.Mode().IsRegular() && stat.Size() < 16<<10 {
		text, _ := os.ReadFile(real) // then the folders decide
		if match := regexp.MustCompile(`(?s)^#!.*?(?:(?:gcc|g\+\+)-|echo[^\n]*?[ '"])(\d\d?)\b`).FindSubmatch(text); match != nil {
			major, _ := strconv.Atoi(string(match[1]))
			return major
		}
	}
	var newest int
	prefix := filepath.Dir(filepath.Dir(real))
	for _, folder := range glob(prefix, "lib*/gcc/*/*/cc1*") {
		newest = max(newest, version.Leading(filepath.Base(filepath.Dir(folder))).Major())
	}
	return newest
}
