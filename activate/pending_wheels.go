package activate

import (
	"fmt"
	"path/filepath"
	"slices"

	"gpuenv/activate/wheels"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
)

// gpuenv redirects wheels before a program starts, and then replaces itself with that program. A wheel that the program
// installs itself, as `uv run` does, is therefore not redirected. All that gpuenv can do is to warn beforehand.

// pendingWheelWarning says what could load instead of a locked release, if a program installed the packages now.
// isCertain is true where the lock overrides a pin of a framework that is not installed yet.
func pendingWheelWarning(o observation) (warning string, isCertain bool) {
	const advice = "; run `gpuenv install` first"
	survey := o.python.wheels
	isAbsent := func(f lockfile.Framework) bool { return !slices.Contains(o.python.packages, f.Name) }
	for _, c := range o.stack.Components {
		isThis := func(m wheels.Mix) bool { return m.Locked.Name == c.Name && m.Locked.CUDA == c.CUDA }
		_, isInPlace := survey.Use(c)
		isInstalled := isInPlace || slices.ContainsFunc(slices.Concat(survey.Mixes, survey.Redirected), isThis)
		if len(c.Overrides) == 0 || isInstalled || nvidia.Named(c.Name).Wheel(c.CUDA) == "" {
			continue
		}
		const format = "%s is not installed yet, and a command that installs it would load its release (%s) " +
			"and not the locked %s"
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
			const format = "%s is not installed yet, and this command may install other releases than the lock's"
			return fmt.Sprintf(format, f) + advice, false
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

// WarningFor returns IfInstalled for a command that installs packages and then runs them, such as `uv run`.
// It returns "" for any other command.
func (a *Activation) WarningFor(argv []string) string {
	isProjectManager := slices.Contains([]string{"uv", "pixi", "hatch", "rye"}, filepath.Base(argv[0]))
	installsAndRuns := isProjectManager && slices.Contains(argv[1:], "run")
	if !installsAndRuns || slices.Contains(argv, "--no-sync") {
		return ""
	}
	return a.IfInstalled
}
