package doctor

import (
	"slices"
	"strings"

	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
)

// missingInput is a header, a linker flag or a CMake target that a build did not find.
type missingInput struct {
	judgement
	clue clue
}

func (o missingInput) describe(p *picture) description {
	name, d := o.clue.groups["input"], summarise("%s", o.clue.fill(o.clue.summary))
	supplier, withLock, ok := inputRemedy(name, p.stack())
	if !ok {
		d.summary += ", which is not NVIDIA's"
		return d.fix(advise("install the development package that has " + name +
			", or check out the project's submodules"))
	}
	d.summary += ", which comes with " + supplier.Title
	return d.fix(withLock, advise("install the development files of "+supplier.Title+", and show the build where they are"))
}

// inputRemedy says how to lock what a build did not find. The stack may be nil.
// It is false for a name that is not NVIDIA's.
func inputRemedy(name string, stack *lockfile.Stack) (nvidia.Supplier, remedy, bool) {
	if stack == nil {
		stack = &lockfile.Stack{}
	}
	supplier, ok := nvidia.SupplierOf(name, stack.Toolkit())
	if !ok {
		return supplier, remedy{}, false
	}
	isLocked := slices.ContainsFunc(stack.Components, func(c lockfile.Component) bool {
		hasFile := supplier.Versions.Contains(c.Version) && (c.Static || !supplier.Static)
		return c.Name == supplier.Name && !c.JITOnly && hasFile
	})
	var specs []spec
	if !isLocked && (supplier.Static || !supplier.ComesWithCompiler()) {
		wanted := spec{name: supplier.Name, isStatic: supplier.Static}
		if !supplier.Versions.IsAny() {
			wanted.versions = supplier.Versions.String()
		}
		specs = append(specs, wanted)
	}
	// Only with nvcc does activation show the view to compilers and CMake. Linkers always see it.
	_, hasCompiler := stack.Compiler()
	if !hasCompiler && (supplier.ComesWithCompiler() || !strings.HasPrefix(name, "-l")) {
		if stack.Toolkit().IsPerMinor() {
			const old = "before CUDA 11, nvcc and the headers come only with NVIDIA's installer: build with that, or move to CUDA 11"
			return supplier, advise(old), true
		}
		specs = append(specs, spec{name: "nvcc"})
	}
	again := "build again"
	if strings.HasPrefix(name, "CUDA::") {
		again = "configure again with `cmake --fresh`"
	}
	if len(specs) == 0 {
		sentence := "the lock has " + supplier.Name + "; enter the project and " + again +
			", or lock a release that has this file"
		return supplier, advise(sentence, "gpuenv shell"), true
	}
	return supplier, lockSpecs("lock it, then "+again, specs...), true
}
