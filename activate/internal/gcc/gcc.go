// Package gcc finds the host compiler that nvcc would take, and holds it against nvcc's limit. It runs no program.
package gcc

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gpuenv/activate/internal/recorder"
	"gpuenv/resolver/version"
)

// Header is the file of a toolkit that refuses too new a GCC.
const Header = "include/crt/host_config.h"

// Limit reads the newest GCC major that a toolkit accepts from the text of its Header. It is 0 if there is none.
func Limit(header []byte) int {
	match := regexp.MustCompile(`#\s*if\s*\(?__GNUC__\s*>\s*(\d+)`).FindSubmatch(header)
	if match == nil {
		return 0
	}
	limit, _ := strconv.Atoi(string(match[1]))
	return limit
}

// Host is the compiler that nvcc would take. It is zero where there is nothing to check.
type Host struct {
	Program string
	Major   int  // 0 for Clang, which has its own limits, and where nothing tells
	Limit   int  // the newest major that nvcc accepts
	Named   bool // the user chose it through a variable

	// What PATH has that fits, or "". They are looked for only if the compiler is too new.
	Older    string // the newest g++-N or gcc-N
	OlderCXX string // the newest g++-N, which is sure to compile C++
}

// IsTooNew reports whether nvcc would refuse the compiler.
func (h Host) IsTooNew() bool { return h.Major > h.Limit }

// Find describes the host compiler of an nvcc with that limit. One that -ccbin names is the user's own affair.
func Find(r *recorder.Recorder, limit int) Host {
	if limit == 0 || strings.Contains(r.Getenv("NVCC_PREPEND_FLAGS"), "-ccbin") {
		return Host{}
	}
	named := cmp.Or(r.Getenv("NVCC_CCBIN"), r.Getenv("CUDAHOSTCXX"))
	h := Host{Program: lookPath(r, cmp.Or(named, "gcc")), Limit: limit, Named: named != ""}
	if h.Major = major(r, h.Program); h.IsTooNew() {
		cxx, cxxMajor := newestUpTo(r, "g++-", limit)
		h.Older, h.OlderCXX = cxx, cxx
		if cc, ccMajor := newestUpTo(r, "gcc-", limit); ccMajor > cxxMajor {
			h.Older = cc
		}
	}
	return h
}

// lookPath returns "" if there is no such compiler. It passes over ccache and its like, which hand on to the next on PATH.
func lookPath(r *recorder.Recorder, name string) string {
	if filepath.IsAbs(name) && !isLauncher(r, name) {
		return name
	}
	for _, dir := range r.SearchPath("PATH") {
		if path := filepath.Join(dir, filepath.Base(name)); r.IsProgram(path) && !isLauncher(r, path) {
			return path
		}
	}
	return ""
}

func isLauncher(r *recorder.Recorder, program string) bool {
	real, _ := r.EvalSymlinks(program)
	return slices.Contains([]string{"ccache", "sccache", "distcc", "icecc"}, filepath.Base(real))
}

// newestUpTo finds the program on PATH whose name is the prefix and the highest number within the limit.
func newestUpTo(r *recorder.Recorder, prefix string, limit int) (program string, newest int) {
	for _, dir := range r.SearchPath("PATH") {
		for _, name := range r.NamesIn(dir) {
			suffix, ok := strings.CutPrefix(name, prefix)
			if !ok {
				continue
			}
			number, _ := strconv.Atoi(suffix)
			if path := filepath.Join(dir, name); newest < number && number <= limit && r.IsProgram(path) {
				newest, program = number, path
			}
		}
	}
	return program, newest
}

// major tells GCC's version from its real name, else from a wrapper's text, else from its newest support folder.
func major(r *recorder.Recorder, program string) int {
	if program == "" || !r.IsProgram(program) {
		return 0
	}
	real, _ := r.EvalSymlinks(program)
	name := filepath.Base(real)
	if strings.Contains(name, "clang") {
		return 0
	}
	if major := version.Leading(name[strings.LastIndex(name, "-")+1:]).Major(); major > 0 {
		return major
	}
	if major := majorOfWrapper(r, real); major > 0 {
		return major
	}
	return newestInstalled(r, filepath.Dir(filepath.Dir(real)))
}

// majorOfWrapper reads a script that starts a versioned GCC, or that prints the version itself.
func majorOfWrapper(r *recorder.Recorder, program string) int {
	text, _ := r.ReadFile(program, 16<<10)
	for _, pattern := range []string{`(?:gcc|g\+\+)-(\d\d?)\b`, `echo[^\n]*?[ '"](\d\d?)\b`} {
		if match := regexp.MustCompile(pattern).FindStringSubmatch(text); match != nil && strings.HasPrefix(text, "#!") {
			major, _ := strconv.Atoi(match[1])
			return major
		}
	}
	return 0
}

// newestInstalled looks for the compiler proper, which lies in a folder such as libexec/gcc/x86_64-redhat-linux/14.
func newestInstalled(r *recorder.Recorder, prefix string) (newest int) {
	for _, lib := range []string{"lib", "lib64", "libexec"} {
		targets := filepath.Join(prefix, lib, "gcc")
		for _, target := range r.NamesIn(targets) {
			for _, release := range r.NamesIn(filepath.Join(targets, target)) {
				files := r.NamesIn(filepath.Join(targets, target, release))
				if slices.Contains(files, "cc1") || slices.Contains(files, "cc1plus") {
					newest = max(newest, version.Leading(release).Major())
				}
			}
		}
	}
	return newest
}
