// Package gcc finds the host compiler that nvcc would take, and checks it against nvcc's limit.
// It also lays out the locked GCC, for hosts whose own will not do. It runs no program.
package gcc

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gpuenv/activate/host"
	"gpuenv/activate/internal/paths"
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
	Major   int             // 0 for Clang, which has its own limits, and where nothing tells
	Limit   int             // the newest major that nvcc accepts
	Named   bool            // the user chose it through a variable
	Absent  bool            // PATH lacks gcc or g++. nvcc compiles with the one and links with the other
	Glibc   version.Version // of the headers that it includes; zero if it has a sysroot of its own, or nothing tells

	// What PATH has that fits, or "". They are looked for only if the compiler is absent or too new.
	Older    string // the newest g++-N or gcc-N
	OlderCXX string // the newest g++-N, which is sure to compile C++
}

// IsTooNew reports whether nvcc would refuse the compiler.
func (h Host) IsTooNew() bool { return h.Major > h.Limit }

// Find describes the host compiler of an nvcc with that limit, given the folders of PATH.
// It returns the zero Host where the user's flags for nvcc name a compiler, or allow an unsupported one.
func Find(r *recorder.Recorder, path []string, limit int) Host {
	flags := r.Getenv("NVCC_PREPEND_FLAGS") + " " + r.Getenv("NVCC_APPEND_FLAGS")
	if limit == 0 || regexp.MustCompile(`-ccbin|-compiler-bindir|-allow-unsupported-compiler`).MatchString(flags) {
		return Host{}
	}
	named := cmp.Or(r.Getenv("NVCC_CCBIN"), r.Getenv("CUDAHOSTCXX"))
	h := Host{Program: lookPath(r, path, cmp.Or(named, "gcc")), Limit: limit, Named: named != ""}
	h.Absent = !h.Named && (h.Program == "" || lookPath(r, path, "g++") == "")
	h.Glibc = glibcOf(r, h.Program)
	if h.Major = major(r, h.Program); h.IsTooNew() || h.Absent {
		cxx, cxxMajor := newestUpTo(r, path, "g++-", limit)
		h.Older, h.OlderCXX = cxx, cxx
		if cc, ccMajor := newestUpTo(r, path, "gcc-", limit); ccMajor > cxxMajor {
			h.Older = cc
		}
	}
	return h
}

// glibcOf reads the version of the system's headers, unless the compiler brings its own, as those of conda and Nix do.
func glibcOf(r *recorder.Recorder, program string) version.Version {
	if real, err := r.EvalSymlinks(program); program != "" && err == nil {
		prefix := filepath.Dir(filepath.Dir(real))
		hasSysroot := func(target string) bool {
			return strings.Contains(target, "-conda") && r.Exists(filepath.Join(prefix, target, "sysroot"))
		}
		if strings.HasPrefix(real, "/nix/store/") || slices.ContainsFunc(paths.NamesIn(prefix), hasSysroot) {
			return version.Version{}
		}
	}
	header, _ := r.ReadFile(host.Path("/usr/include/features.h"), 64<<10)
	match := regexp.MustCompile(`#\s*define\s+__GLIBC_MINOR__\s+(\d+)`).FindStringSubmatch(header)
	if match == nil {
		return version.Version{}
	}
	return version.Leading("2." + match[1])
}

// lookPath returns "" if there is no such compiler.
// It passes over ccache and its like, which hand on to the next on PATH.
func lookPath(r *recorder.Recorder, dirs []string, name string) string {
	if filepath.IsAbs(name) && !isLauncher(r, name) {
		return name
	}
	for _, dir := range dirs {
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
func newestUpTo(r *recorder.Recorder, dirs []string, prefix string, limit int) (program string, newest int) {
	for _, dir := range dirs {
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
		match := regexp.MustCompile(pattern).FindStringSubmatch(text)
		if match != nil && strings.HasPrefix(text, "#!") {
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
