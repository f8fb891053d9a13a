package install

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"gpuenv/activate/doctor"
	"gpuenv/activate/environ"
	"gpuenv/activate/internal/child"
	"gpuenv/activate/internal/constraints"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pypi"
)

// runFailure is an installer that ended with another status than 0.
type runFailure struct {
	tool string
	child.Result
}

func (f *runFailure) Error() string {
	return fmt.Sprintf("%s failed with exit status %d", f.tool, f.Status)
}

// says reports whether the log has any of some phrases. It ignores line breaks, as uv wraps at the terminal's width.
func (f *runFailure) says(phrases ...string) bool {
	text := strings.Join(strings.Fields(f.Log), " ")
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

func (f *runFailure) isBuildFailure() bool {
	return f.says("Failed to build", "PEP517 build of a dependency failed")
}

func (f *runFailure) lacksTorch() bool { return f.says("No module named 'torch'") }

// blames reports whether a resolver's refusal names the constraint on a package.
func (f *runFailure) blames(name string) bool {
	_, reasons, isUVs := strings.Cut(f.Log, "No solution found")
	isInPips := f.says("(constraint) "+name+"=", "(constraint) "+name+"<=")
	return isInPips || isUVs && strings.Contains(reasons, " "+name+"==")
}

// applyWorkaround changes the job after a failure that gpuenv can get round, and reports whether to try again.
// Each workaround is applied once, so the retries end.
func (j *job) applyWorkaround(err error) bool {
	failure, ok := errors.AsType[*runFailure](err)
	isBlamed := func(pin pypi.Requirement) bool { return failure.blames(pin.Name) }
	switch {
	case !ok:
		return false
	case failure.lacksTorch() && !j.isUnisolated && failure.tool != "Poetry":
		j.reporter.Info("A package imports PyTorch in order to build; " +
			"trying again with PyTorch first, and without build isolation")
		j.isUnisolated = true
		return true
	case !j.hasLoosePins && slices.ContainsFunc(j.constraintSet.Needed(), isBlamed):
		j.reporter.Info("A package does not take a release that goes with the locked builds; " +
			"trying again with only the builds held")
		j.hasLoosePins = true
		return true
	}
	return false
}

// explain adds the doctor's findings to an installer's failure. The error keeps the installer's exit status.
func (j *job) explain(err error) error {
	failure, ok := err.(*runFailure)
	if !ok {
		return err
	}
	explained := problem.Failed("%w", failure)
	explained.Status = problem.Status(failure.Status)
	request := doctor.Request{
		Settings: j.project.Settings, Env: environ.Parse(os.Environ()), Log: strings.NewReader(failure.Log),
	}
	request.Settings.Report = nil
	if reading, err := doctor.Examine(request); err == nil {
		for _, finding := range reading.OfLog() {
			explained.Detail("%s[%s]: %s", finding.Severity, finding.Kind, finding.Summary).Hint("%s", finding.Fix)
		}
	}
	isBlamed := func(b constraints.Build) bool { return failure.blames(b.Name) }
	if i := slices.IndexFunc(j.constraintSet.Builds, isBlamed); i >= 0 && j.python != nil {
		b := j.constraintSet.Builds[i]
		explained.Detail("it was held to %s, with the Python %s of %s",
			b.Locked, j.python.Version, j.short(j.python.Prefix))
		if b.Locked.Chosen && j.stack.Answer != nil {
			explained.Hint("if your index lacks that release, `gpuenv lock --upgrade %s` asks uv for one that it has",
				b.Name)
		}
		explained.Hint("if a package needs another %s, name that release in the project's files", b.Name)
		if !j.isNew {
			explained.Hint("if that build has no wheel for this Python, move %s away, "+
				"and `gpuenv install` chooses another", j.short(j.python.Prefix))
		}
	}
	if failure.lacksTorch() && failure.tool == "Poetry" {
		explained.Hint("Poetry isolates every build, " +
			"so build that package with `gpuenv run pip install --no-build-isolation NAME==VERSION` first")
	}
	if len(explained.Hints) == 0 {
		explained.Hint("the doctor finds no fault of the GPU stack in its output above; " +
			"mend what that names, and run `gpuenv install` again")
	}
	return explained
}
