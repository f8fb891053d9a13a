package activate

import (
	"fmt"
	"path/filepath"
	"slices"

	"gpuenv/activate/wheels"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
)

// A wheel is redirected before a program starts. One that the program installs itself, as `uv run` does, therefore
// loads at its own release. gpuenv becomes that program and cannot step in later, so it says so beforehand.

// awaitedWheels says what could load in the place of the lock's releases, if a program installed the project's packages now.
// It is certain where the lock overrides a pin of a framework that is not installed yet.
func awaitedWheels(o observation) (warning string, isCertain bool) {
	const advice = "; run `gpuenv install` first"
	survey := o.python.wheels
	isAbsent := func(f lockfile.Framework) bool { return !slices.Contains(o.python.packages, f.Name) }
	for _, c := range o.stack.Components {
		isThis := func(m wheels.Mix) bool { return m.Locked.Name == c.Name && m.Locked.CUDA == c.CUDA }
		_, isInPlace := survey.Use(c)
		hasWheel := isInPlace || slices.ContainsFunc(survey.Mixes, isThis) || slices.ContainsFunc(survey.Redirected, isThis)
		if len(c.Overrides) == 0 || hasWheel || nvidia.Named(c.Name).Wheel(c.CUDA) == "" {
			continue
		}
		const format = "%s is not installed yet, and a command that installs it would load its release (%s) and not the locked %s"
		warning = fmt.Sprintf(format, nvidia.Named(c.Name).Wheel(c.CUDA), c.Overrides[0], c.Version) + advice
		willBringIt := func(f lockfile.Framework) bool { return isAbsent(f) && slices.Contains(c.NeededBy, f.Name) }
		if slices.ContainsFunc(o.stack.Frameworks, willBringIt) {
			return warning, true
		}
	}
	if warning != "" {
		return warning, false
	}
	for _, f := range o.stack.Frameworks {
		if isAbsent(f) && (f.Chosen || leavesWheelsOpen(f, o.stack)) {
			return fmt.Sprintf("%s is not installed yet, and this command may install other releases than the lock's", f) + advice, false
		}
	}
	return "", false
}

// leavesWheelsOpen reports whether the lock has only guessed at a wheel that a framework's installer will bring.
func leavesWheelsOpen(f lockfile.Framework, stack *lockfile.Stack) bool {
	return slices.ContainsFunc(stack.Components, func(c lockfile.Component) bool {
		return c.Provisional && slices.Contains(c.NeededBy, f.Name)
	})
}

// WarningFor says what may go wrong if a command that installs packages and then runs them is started in the activation.
// It is "" for any other.
func (a *Activation) WarningFor(argv []string) string {
	installsAndRuns := slices.Contains([]string{"uv", "pixi", "hatch", "rye"}, filepath.Base(argv[0])) && slices.Contains(argv[1:], "run")
	if !installsAndRuns || slices.Contains(argv, "--no-sync") {
		return ""
	}
	return a.IfInstalled
}
