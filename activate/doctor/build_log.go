package doctor

import (
	"slices"
	"strings"

	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
)

// buildFix says how to get a header, a linker flag or a CMake target that a build did not find. The stack may be nil.
// It is false for a name that is not NVIDIA's.
func buildFix(name string, stack *lockfile.Stack) (supplier nvidia.Supplier, fix string, ok bool) {
	if stack == nil {
		stack = &lockfile.Stack{}
	}
	if supplier, ok = nvidia.SupplierOf(name, stack.Toolkit()); !ok {
		return supplier, "", false
	}
	isLocked := slices.ContainsFunc(stack.Components, func(c lockfile.Component) bool {
		return c.Name == supplier.Name && !c.JITOnly && supplier.Versions.Contains(c.Version) && (c.Static || !supplier.Static)
	})
	// Only with nvcc does activation show the view to compilers and CMake. Linkers always see it.
	_, hasCompiler := stack.Compiler()
	needsCompiler := !hasCompiler && (supplier.ComesWithCompiler() || !strings.HasPrefix(name, "-l"))

	var commands, names []string
	if supplier.Static && !isLocked {
		commands = append(commands, "gpuenv add --static "+supplier.Spec())
	} else if !isLocked && !supplier.ComesWithCompiler() {
		names = append(names, supplier.Spec())
	}
	if needsCompiler {
		names = append(names, "nvcc")
	}
	if len(names) > 0 {
		commands = append(commands, "gpuenv add "+strings.Join(names, " "))
	}
	again := "build again"
	if strings.HasPrefix(name, "CUDA::") {
		again = "configure again with `cmake --fresh`"
	}
	switch {
	case needsCompiler && stack.Toolkit().IsPerMinor():
		return supplier, "before CUDA 11, nvcc and the headers come only with NVIDIA's installer: build with that, or move to CUDA 11", true
	case len(commands) == 0:
		return supplier, advice("the lock has "+supplier.Name+"; enter the project and "+again+", or lock a release that has this file", "gpuenv shell"), true
	}
	return supplier, advice("lock it, then "+again, strings.Join(append(commands, "gpuenv shell"), " && ")), true
}

// explainMissingInput accounts for a line in which a build says what it did not find.
func (e *exam) explainMissingInput(c clue) *Finding {
	var stack *lockfile.Stack
	if e.project != nil {
		stack = e.project.stack
	}
	supplier, fix, ok := buildFix(c.groups["input"], stack)
	if !ok {
		return nil
	}
	summary := c.fill(c.summary) + ", which comes with " + supplier.Title
	return e.add(Finding{Kind: c.alone, Severity: c.severity, Summary: summary, Fix: fix, fromText: true})
}
