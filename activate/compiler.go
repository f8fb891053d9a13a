package activate

import (
	"fmt"
	"os"
	"path/filepath"

	"gpuenv/activate/environ"
	"gpuenv/activate/internal/gcc"
	"gpuenv/resolver/lockfile"
)

// chooseCompiler gives nvcc an older GCC where the default one is too new for it, and warns where there is none.
func chooseCompiler(host gcc.Host, stack *lockfile.Stack) ([]environ.Change, messages) {
	if !host.IsTooNew() {
		return nil, messages{}
	}
	nvcc, _ := stack.Compiler()
	misfit := fmt.Sprintf("%s is GCC %d, and nvcc %v supports none after GCC %d", host.Program, host.Major, nvcc.Version.Prefix(2), host.Limit)
	if host.Named || host.OlderCXX == "" {
		warning := fmt.Sprintf("%s; install g++-%d, which gpuenv then gives to nvcc, or lock a newer nvcc", misfit, host.Limit)
		return nil, messages{standing: []string{warning}}
	}
	changes := []environ.Change{set("CUDAHOSTCXX", host.OlderCXX), option("NVCC_PREPEND_FLAGS", "-ccbin "+quoted(host.OlderCXX))}
	return changes, messages{notes: []string{misfit + ", so it is given " + host.OlderCXX}}
}

// GCCLimit is the newest GCC major that the toolkit in a folder accepts, read from the header that enforces it. It is 0 if there is none.
func GCCLimit(toolkit string) int {
	header, _ := os.ReadFile(filepath.Join(toolkit, gcc.Header))
	return gcc.Limit(header)
}
