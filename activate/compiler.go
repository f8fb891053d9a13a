package activate

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"gpuenv/activate/environ"
)

// hostCompilerChanges gives nvcc an older GCC where the default one is too new for it, and warns where there is none.
func (j *job) hostCompilerChanges() []environ.Change {
	limit := GCCLimit(j.View)
	if limit == 0 || j.readOnly || strings.Contains(j.base["NVCC_PREPEND_FLAGS"], "-ccbin") {
		return nil
	}
	j.watch(filepath.SplitList(j.base["PATH"])...)
	chosen := cmp.Or(j.base["NVCC_CCBIN"], j.base["CUDAHOSTCXX"])
	program := j.lookPath(cmp.Or(chosen, "gcc"))
	major := gccMajor(program)
	if major <= limit {
		return nil
	}
	nvcc, _ := j.Stack.Compiler()
	misfit := fmt.Sprintf("%s is GCC %d, and nvcc %v supports none after GCC %d", program, major, nvcc.Version.Prefix(2), limit)
	for older := limit; older >= oldestGCC && chosen == ""; older-- {
		if fitting := j.lookPath("g++-" + strconv.Itoa(older)); fitting != "" {
			j.report.Info("%s, so it is given %s", misfit, fitting)
			return []environ.Change{set("CUDAHOSTCXX", fitting), option("NVCC_PREPEND_FLAGS", "-ccbin "+quoted(fitting))}
		}
	}
	j.Warnings = append(j.Warnings, fmt.Sprintf("%s; install g++-%d, which gpuenv then gives to nvcc, or lock a newer nvcc", misfit, limit))
	return nil
}

const oldestGCC = 6

// GCCLimit is the newest GCC major that the toolkit in a folder accepts, read from the header that enforces it. It is 0 if there is none.
func GCCLimit(toolkit string) int {
	header, _ := os.ReadFile(filepath.Join(toolkit, "include", "crt", "host_config.h"))
	match := regexp.MustCompile(`#\s*if\s*\(?__GNUC__\s*>\s*(\d+)`).FindSubmatch(header)
	if match == nil {
		return 0
	}
	limit, _ := strconv.Atoi(string(match[1]))
	return limit
}

// gccMajor is 0 for a missing program and for Clang, which has its own limits.
func gccMajor(program string) int {
	if program == "" || strings.Contains(filepath.Base(program), "clang") {
		return 0
	}
	out, _ := exec.Command(program, "-dumpversion").Output()
	number, _, _ := strings.Cut(strings.TrimSpace(string(out)), ".")
	major, _ := strconv.Atoi(number)
	return major
}

// lookPath searches the caller's own PATH, so that nothing of the project's is run. It returns "" if there is no such program.
func (j *job) lookPath(name string) string {
	dirs := filepath.SplitList(j.base["PATH"])
	if filepath.IsAbs(name) {
		dirs = []string{"/"}
	}
	for _, dir := range dirs {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) {
			return path
		}
	}
	return ""
}
