package resolver

import (
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
)

// Cautions says which of a request's Python packages will not work with the stack that was solved for it.
// Unlike the stack's warnings they cite the project's files, and do not go into the lock.
func Cautions(r Request, stack *lockfile.Stack) []string {
	solution := frameworks.Solution{GPUs: r.Env.Target.GPUs}
	_, solution.HasCompiler = stack.Compiler()
	if driver := r.Env.Target.Driver; stack.Compat == nil && isBelow(driver, stack.FullDriver) {
		solution.DriverCUDA = nvidia.ToolkitOfDriver(driver)
	}
	for _, use := range r.Found.Uses {
		b := lockedBuild(use, stack)
		if b.Package == "" {
			return nil
		}
		solution.Builds = append(solution.Builds, b)
	}
	return r.Found.Cautions(solution)
}
