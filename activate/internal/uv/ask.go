package uv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/pydeps"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/version"
)

// maxRounds bounds how often a question is changed and asked again.
const maxRounds = 60

// ErrNoSolution is the cause where the requirements cannot be met.
var ErrNoSolution = errors.New("uv finds no solution")

// Answer is what uv would install.
type Answer struct {
	Picks    []pypi.Pick // only those that bear on the GPU stack
	LeftOut  []string    // packages that would have to be built, or that cannot be had
	Loosened []string    // requirements that were taken at any version, as their own range has no solution

	question        Question           // as it was asked in the end
	pythonChosenFor []pypi.Requirement // the requirements that have made the question move to another Python
}

// Python is the version that the answer is for: "3.12".
func (a Answer) Python() string { return version.Leading(a.question.Pythons[0]).Prefix(2).String() }

// Ask answers a question. If a requirement has no solution, it tries another Python, then any version of that package,
// and at last leaves the package out. The Answer says what was given up.
func (s *Session) Ask(ctx context.Context, q Question) (Answer, error) {
	return s.resolve(ctx, Answer{question: q}, false)
}

// Narrow answers again with some packages held to ranges. It gives up no requirement to make room for those.
func (s *Session) Narrow(ctx context.Context, a Answer, bounds []pypi.Requirement) (Answer, error) {
	a.question.Constraints = slices.Concat(a.question.Constraints, bounds)
	narrowed, err := s.resolve(ctx, a, true)
	for _, bound := range bounds {
		before, _ := pypi.FindPick(a.Picks, bound.Name)
		after, isThere := pypi.FindPick(narrowed.Picks, bound.Name)
		// To meet a bound, uv may go back to a release from before a package needed the framework at all.
		isLost := func(needer string) bool {
			_, isRequired := a.question.rangeOf(needer)
			return isRequired && !slices.Contains(pypi.Needers(narrowed.Picks, bound.Name), needer)
		}
		hasLostNeeder := len(after.Via) < len(before.Via) && slices.ContainsFunc(pypi.Needers(a.Picks, bound.Name),
			isLost)
		if err == nil && (!isThere || hasLostNeeder) {
			err = ErrNoSolution
		}
	}
	return narrowed, err
}

// Unbounded drops the bounds that Narrow has added to a, so that it can be narrowed in another way.
// wide is the answer that a was narrowed from.
func (a Answer) Unbounded(wide Answer) Answer {
	a.question.Constraints = wide.question.Constraints
	return a
}

// resolveUncached runs uv, and relaxes the question until uv has an answer that no source-only package has distorted.
// With isStrict, no requirement of the project is given up.
func (s *Session) resolveUncached(ctx context.Context, a Answer, isStrict bool) (Answer, error) {
	ctx, stop := s.watch(ctx, a.question)
	defer stop()
	checked := map[string]bool{}
	for range maxRounds {
		result, err := s.runUntilDeadEnd(ctx, a.question, checked)
		isCutShort := errors.Is(err, errDeadEnd)
		switch {
		case isCutShort:
		case err != nil:
			return a, err
		case result.refusal != "":
			s.report.Debug("uv, for Python %s: %.600s", a.Python(), artifact.MaskSecrets(result.refusal))
			if a, err = s.relax(ctx, a, result.refusal, isStrict); err != nil {
				return a, err
			}
			continue
		default:
			picks, err := parseAnswer(result.answer)
			if err != nil {
				return a, err
			}
			a.Picks = frameworks.Relevant(picks)
		}
		unbuilt, err := s.sourceOnlyPackages(ctx, a, result, checked)
		if err != nil || len(unbuilt) == 0 && !isCutShort {
			return a, err
		}
		a = a.without(unbuilt...)
	}
	return a, fmt.Errorf("%w after %d tries", ErrNoSolution, maxRounds)
}

var errDeadEnd = errors.New("uv keeps finding no release of one package")

// runUntilDeadEnd stops uv once it has failed on one package a few times, unless that package was checked already.
// uv would otherwise fetch every old release of what needs the package, which can take minutes.
func (s *Session) runUntilDeadEnd(ctx context.Context, q Question, checked map[string]bool) (outcome, error) {
	const maxFailures = 3
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	failures := map[string]int{}
	return s.run(ctx, q, call{onAbandon: func(name string) {
		if failures[name]++; failures[name] == maxFailures && !checked[name] {
			cancel(errDeadEnd)
		}
	}})
}

func (a Answer) without(names ...string) Answer {
	a.Loosened = slices.DeleteFunc(slices.Clone(a.Loosened), func(name string) bool {
		return slices.Contains(names, name)
	})
	a.question, a.LeftOut = a.question.without(names...), slices.Concat(a.LeftOut, names)
	return a
}

// relax changes the question so that one cause of a refusal is gone.
func (s *Session) relax(ctx context.Context, a Answer, refusal string, isStrict bool) (Answer, error) {
	isOpen := func(name string) bool { return !slices.Contains(a.question.Excluded, name) }
	if linked := linkedIn(refusal); len(linked) > 0 && isOpen(linked[0]) {
		return a.without(linked[0]), nil
	}
	blocker, cause, err := s.findMissing(ctx, a.question, refusal)
	if err != nil {
		return a, err
	}
	// A wheel may ask for a variant that only its makers' index has. Its release is what counts here.
	exact, _ := blocker.Specifier.Exact()
	if exact.Local() != "" && !slices.ContainsFunc(a.question.Overrides, isFor(blocker.Name)) {
		blocker.Specifier = blocker.Specifier.Public()
		a.question.Overrides = append(slices.Clip(a.question.Overrides), blocker)
		return a, nil
	}
	mustBeBuilt := len(unbuiltIn(cause)) > 0
	if mustBeBuilt || strings.Contains(cause, "Python") {
		if moved, ok, err := s.withFittingPython(ctx, a, blocker, mustBeBuilt); ok || err != nil {
			return moved, err
		}
	} else if inConflict := requiredIn(refusal, a.question); cause == "" && len(inConflict) > 0 {
		slices.Reverse(inConflict)
		blocker.Name = slices.MinFunc(inConflict, func(a, b string) int {
			return cmp.Compare(importance(a), importance(b))
		})
	}
	own, isRequired := a.question.rangeOf(blocker.Name)
	mustStay := isStrict && (isRequired || !mustBeBuilt)
	switch {
	case blocker.Name == "" || !isOpen(blocker.Name) || mustStay:
		return a, ErrNoSolution
	case !mustBeBuilt && !own.Specifier.IsAny() && frameworks.Framework(blocker.Name) == "":
		a.question, a.Loosened = a.question.loosened(blocker.Name), append(slices.Clip(a.Loosened), blocker.Name)
		return a, nil
	}
	return a.without(blocker.Name), nil
}

// importance ranks the packages of a conflict. The lowest gives way: a package that the tables do not know,
// then one that accompanies a framework, then a framework.
func importance(name string) int {
	switch {
	case !frameworks.Knows(name):
		return 0
	case frameworks.Framework(name) == "" || frameworks.Follows(name) != "":
		return 1
	}
	return 2
}

// findMissing finds a package of a refusal that cannot be had even alone, and why. It finds none for a conflict.
// Each candidate is tried, as a refusal names every dead end, and most of those are old releases that nobody asked for.
func (s *Session) findMissing(
	ctx context.Context, q Question, refusal string,
) (_ pypi.Requirement, cause string, _ error) {
	var required, needed []pypi.Requirement
	for _, name := range slices.Concat(missingIn(refusal), requiredIn(refusal, q)) {
		if slices.ContainsFunc(slices.Concat(required, needed), isFor(name)) || slices.Contains(q.Excluded, name) {
			continue
		}
		if own, isRequired := q.rangeOf(name); isRequired {
			required = append(required, own)
		}
		if r := neededIn(refusal, name); !r.Specifier.IsAny() || !slices.ContainsFunc(required, isFor(name)) {
			needed = append(needed, r)
		}
	}
	const maxCandidates = 12
	candidates := slices.Concat(required, needed)
	for _, candidate := range candidates[:min(len(candidates), maxCandidates)] {
		alone, err := s.probe(ctx, q, q.Pythons[0], candidate)
		if err != nil || alone != "" {
			return candidate, alone, err
		}
	}
	return pypi.Requirement{}, "", nil
}

// probe says why some requirements have no wheels for a Python, or "" if they have. It ignores what they need.
func (s *Session) probe(
	ctx context.Context, q Question, python string, requirements ...pypi.Requirement,
) (refusal string, _ error) {
	alone := Question{Requirements: requirements, Pythons: []string{python}, Platform: q.Platform}
	// uv has just read these pages, so the probe is tried offline first.
	// Many indexes make uv ask for each page again, which would take most of a probe's time.
	result, err := s.run(ctx, alone, call{options: []string{"--no-deps", "--offline"}})
	if err != nil && ctx.Err() == nil {
		result, err = s.run(ctx, alone, call{options: []string{"--no-deps"}})
	}
	return result.refusal, err
}

// firstFitting gives the first Python for which all the requirements have wheels, or "".
func (s *Session) firstFitting(
	ctx context.Context, q Question, pythons []string, requirements ...pypi.Requirement,
) (string, error) {
	const atOnce = 3
	for batch := range slices.Chunk(pythons, atOnce) {
		refusals := make([]string, len(batch))
		var group errgroup.Group
		for i, python := range batch {
			group.Go(func() (err error) {
				refusals[i], err = s.probe(ctx, q, python, requirements...)
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return "", err
		}
		if i := slices.Index(refusals, ""); i >= 0 {
			return batch[i], nil
		}
	}
	return "", nil
}

// withFittingPython moves to a Python that has wheels of r, and of the requirements that caused earlier moves.
func (s *Session) withFittingPython(
	ctx context.Context, a Answer, r pypi.Requirement, mustBeBuilt bool,
) (_ Answer, ok bool, _ error) {
	isFramework := func(r pypi.Requirement) bool { return frameworks.Knows(r.Name) }
	others := slices.DeleteFunc(slices.Clone(a.question.Pythons[1:]), func(python string) bool {
		// An installer would simply build such a package, so it is no reason to move to a very old or very new Python.
		minor := version.Leading(python).Minor()
		isUnusual := minor < 8 || minor > 13
		return mustBeBuilt && !isFramework(r) && isUnusual
	})
	attempts := [][]pypi.Requirement{a.pythonChosenFor}
	// A framework matters more than the packages that caused those moves.
	kept := slices.DeleteFunc(slices.Clone(a.pythonChosenFor), func(r pypi.Requirement) bool { return !isFramework(r) })
	if isFramework(r) && len(kept) < len(a.pythonChosenFor) {
		attempts = append(attempts, kept)
	}
	for _, requirements := range attempts {
		requirements = append(slices.Clip(requirements), r)
		python, err := s.firstFitting(ctx, a.question, others, requirements...)
		if err != nil {
			return a, false, err
		}
		if python != "" {
			rest := slices.DeleteFunc(slices.Clone(a.question.Pythons), func(other string) bool {
				return other == python
			})
			a.question.Pythons, a.pythonChosenFor = append([]string{python}, rest...), requirements
			return a, true, nil
		}
	}
	return a, false, nil
}

// sourceOnlyPackages finds the packages whose newest release has no wheel, where that has changed the answer.
// As uv may build nothing, it goes back to any release that has a wheel, however old, or to an old release of
// what needs the package. An installer would build the newest. Each package is examined once, and marked in checked.
func (s *Session) sourceOnlyPackages(
	ctx context.Context, a Answer, result outcome, checked map[string]bool,
) (names []string, _ error) {
	candidates := result.abandoned
	for _, r := range result.downgraded {
		if pick, isRelevant := pypi.FindPick(a.Picks, r.Name); isRelevant {
			newer, _ := pypi.ParseSpecifier(">" + pick.Version.Public().String())
			r.Specifier = r.Specifier.And(newer)
			candidates = append(candidates, r)
		}
	}
	for _, r := range candidates {
		if checked[r.Name] {
			continue
		}
		checked[r.Name] = true
		refusal, err := s.probe(ctx, a.question, a.question.Pythons[0], r)
		if err != nil {
			return nil, err
		}
		if len(unbuiltIn(refusal)) == 0 {
			continue
		}
		// uv says the same of a release that has dropped this Python. That one has wheels for a later Python.
		later := slices.DeleteFunc(pydeps.AnyPython(), func(python string) bool {
			return !version.Leading(a.question.Pythons[0]).Less(version.Leading(python))
		})
		python, err := s.firstFitting(ctx, a.question, later[:min(len(later), 3)], r)
		if err != nil {
			return nil, err
		} else if python == "" {
			names = append(names, r.Name)
		}
	}
	return names, nil
}

// Hashes gives the files and digests of some of an answer's picks.
func (s *Session) Hashes(ctx context.Context, a Answer, picks []pypi.Pick) ([]pydeps.Hash, error) {
	// An index that lists no digests would have uv download the wheels.
	const limit = 15 * time.Second
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	q := Question{Pythons: a.question.Pythons, Platform: a.question.Platform}
	for _, pick := range picks {
		q.Requirements = append(q.Requirements, pypi.Requirement{
			Name: pick.Name, Specifier: pypi.Exactly(pick.Version),
		})
	}
	result, err := s.run(ctx, q, call{options: []string{"--no-deps"}, output: pylockFile})
	if err == nil {
		err = os.WriteFile(filepath.Join(s.folder, pylockFile), []byte(result.answer), 0o600)
	}
	if err != nil {
		return nil, err
	}
	read, err := pydeps.Read(os.DirFS(s.folder), manifest.Python{From: []string{pylockFile}}, q.Platform)
	return read.Hashes, err
}
