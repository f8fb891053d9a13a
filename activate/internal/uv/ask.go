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

	question Question           // as it was asked in the end
	fitted   []pypi.Requirement // those for which its Python was chosen
}

// Python is the version that the answer is for: "3.12".
func (a Answer) Python() string { return version.Leading(a.question.Pythons[0]).Prefix(2).String() }

// Ask answers a question. What stands in the way is worked round: first with another Python, then by leaving it out.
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
		if err == nil && (!isThere || len(after.Via) < len(before.Via) && slices.ContainsFunc(pypi.Needers(a.Picks, bound.Name), isLost)) {
			err = ErrNoSolution
		}
	}
	return narrowed, err
}

// Unbounded is a narrowed answer that may be narrowed afresh, from the one that it was made of.
func (a Answer) Unbounded(wide Answer) Answer {
	a.question.Constraints = wide.question.Constraints
	return a
}

func (s *Session) resolveAnew(ctx context.Context, a Answer, isStrict bool) (Answer, error) {
	ctx, stop := s.watch(ctx, a.question)
	defer stop()
	cleared := map[string]bool{}
	for range maxRounds {
		result, err := s.runUntilDeadEnd(ctx, a.question, cleared)
		isCutShort := errors.Is(err, errDeadEnd)
		switch {
		case isCutShort:
		case err != nil:
			return a, err
		case result.refusal != "":
			s.report.Debug("uv, for Python %s: %.600s", a.Python(), artifact.MaskSecrets(result.refusal))
			if a, err = s.workRound(ctx, a, result.refusal, isStrict); err != nil {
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
		unbuilt, err := s.unbuiltBehind(ctx, a, result, cleared)
		if err != nil || len(unbuilt) == 0 && !isCutShort {
			return a, err
		}
		a = a.without(unbuilt...)
	}
	return a, fmt.Errorf("%w after %d tries", ErrNoSolution, maxRounds)
}

var errDeadEnd = errors.New("uv keeps finding no release of one package")

// runUntilDeadEnd stops uv where it has failed on one package a few times, unless that is cleared. It would
// otherwise fetch every old release of what needs the package, which can take minutes.
func (s *Session) runUntilDeadEnd(ctx context.Context, q Question, cleared map[string]bool) (outcome, error) {
	const mostFailures = 3
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	failures := map[string]int{}
	return s.run(ctx, q, call{onAbandon: func(name string) {
		if failures[name]++; failures[name] == mostFailures && !cleared[name] {
			cancel(errDeadEnd)
		}
	}})
}

func (a Answer) without(names ...string) Answer {
	a.Loosened = slices.DeleteFunc(slices.Clone(a.Loosened), func(name string) bool { return slices.Contains(names, name) })
	a.question, a.LeftOut = a.question.without(names...), slices.Concat(a.LeftOut, names)
	return a
}

// workRound changes the question so that one cause of a refusal is gone.
func (s *Session) workRound(ctx context.Context, a Answer, refusal string, isStrict bool) (Answer, error) {
	isOpen := func(name string) bool { return !slices.Contains(a.question.Excluded, name) }
	if linked := linkedIn(refusal); len(linked) > 0 && isOpen(linked[0]) {
		return a.without(linked[0]), nil
	}
	culprit, cause, err := s.findMissing(ctx, a.question, refusal)
	if err != nil {
		return a, err
	}
	// A wheel may ask for a variant that only its makers' index has. Its release is what counts here.
	if exact, _ := culprit.Specifier.Exact(); exact.Local() != "" && !slices.ContainsFunc(a.question.Overrides, isFor(culprit.Name)) {
		culprit.Specifier = culprit.Specifier.Public()
		a.question.Overrides = append(slices.Clip(a.question.Overrides), culprit)
		return a, nil
	}
	mustBeBuilt := len(unbuiltIn(cause)) > 0
	if mustBeBuilt || strings.Contains(cause, "Python") {
		if moved, ok, err := s.withFittingPython(ctx, a, culprit, mustBeBuilt); ok || err != nil {
			return moved, err
		}
	} else if inConflict := requiredIn(refusal, a.question); cause == "" && len(inConflict) > 0 {
		slices.Reverse(inConflict)
		culprit.Name = slices.MinFunc(inConflict, func(a, b string) int { return cmp.Compare(importance(a), importance(b)) })
	}
	own, isRequired := a.question.rangeOf(culprit.Name)
	switch {
	case culprit.Name == "" || !isOpen(culprit.Name) || isStrict && (isRequired || !mustBeBuilt):
		return a, ErrNoSolution
	case !mustBeBuilt && !own.Specifier.IsAny() && frameworks.Framework(culprit.Name) == "":
		a.question, a.Loosened = a.question.loosened(culprit.Name), append(slices.Clip(a.Loosened), culprit.Name)
		return a, nil
	}
	return a.without(culprit.Name), nil
}

// importance orders the parties to a conflict, of which the least gives way.
func importance(name string) int {
	switch {
	case !frameworks.Knows(name):
		return 0
	case frameworks.Framework(name) == "" || frameworks.Follows(name) != "":
		return 1
	}
	return 2
}

// findMissing finds a package of a refusal that cannot be had even alone. There is none if the cause is a conflict.
// A refusal names every dead end, and most of those are old releases that nobody asked for.
func (s *Session) findMissing(ctx context.Context, q Question, refusal string) (_ pypi.Requirement, cause string, _ error) {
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
	const mostSuspects = 12
	suspects := slices.Concat(required, needed)
	for _, suspect := range suspects[:min(len(suspects), mostSuspects)] {
		alone, err := s.probe(ctx, q, q.Pythons[0], suspect)
		if err != nil || alone != "" {
			return suspect, alone, err
		}
	}
	return pypi.Requirement{}, "", nil
}

// probe says why some requirements have no wheels for a Python, or "" if they have. It ignores what they need.
func (s *Session) probe(ctx context.Context, q Question, python string, requirements ...pypi.Requirement) (refusal string, _ error) {
	alone := Question{Requirements: requirements, Pythons: []string{python}, Platform: q.Platform}
	// uv has just read these pages. Many indexes let it keep none without asking again, which takes most of a probe's time.
	result, err := s.run(ctx, alone, call{options: []string{"--no-deps", "--offline"}})
	if err != nil && ctx.Err() == nil {
		result, err = s.run(ctx, alone, call{options: []string{"--no-deps"}})
	}
	return result.refusal, err
}

// firstFitting gives the first Python for which all the requirements have wheels, or "".
func (s *Session) firstFitting(ctx context.Context, q Question, pythons []string, requirements ...pypi.Requirement) (string, error) {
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

// withFittingPython moves to a Python that has wheels of a requirement, and of those that caused earlier moves.
func (s *Session) withFittingPython(ctx context.Context, a Answer, r pypi.Requirement, mustBeBuilt bool) (_ Answer, ok bool, _ error) {
	isFramework := func(r pypi.Requirement) bool { return frameworks.Knows(r.Name) }
	others := slices.DeleteFunc(slices.Clone(a.question.Pythons[1:]), func(python string) bool {
		// A package that an installer would simply build is no reason for a Python that most others have left, or not yet reached.
		minor := version.Leading(python).Minor()
		return mustBeBuilt && !isFramework(r) && (minor < 8 || minor > 13)
	})
	attempts := [][]pypi.Requirement{a.fitted}
	// A framework matters more than the packages that caused those moves.
	if kept := slices.DeleteFunc(slices.Clone(a.fitted), func(r pypi.Requirement) bool { return !isFramework(r) }); isFramework(r) && len(kept) < len(a.fitted) {
		attempts = append(attempts, kept)
	}
	for _, fitted := range attempts {
		fitted = append(slices.Clip(fitted), r)
		python, err := s.firstFitting(ctx, a.question, others, fitted...)
		if err != nil {
			return a, false, err
		}
		if python != "" {
			rest := slices.DeleteFunc(slices.Clone(a.question.Pythons), func(other string) bool { return other == python })
			a.question.Pythons, a.fitted = append([]string{python}, rest...), fitted
			return a, true, nil
		}
	}
	return a, false, nil
}

// unbuiltBehind finds the packages that have bent an answer. Told to build nothing, uv goes back to any release
// that has a wheel, however old, or to an old release of what needs the package. An installer would build the newest.
// Each package is looked into once, and is then marked as cleared.
func (s *Session) unbuiltBehind(ctx context.Context, a Answer, result outcome, cleared map[string]bool) (names []string, _ error) {
	suspects := result.abandoned
	for _, r := range result.settled {
		if pick, isRelevant := pypi.FindPick(a.Picks, r.Name); isRelevant {
			newer, _ := pypi.ParseSpecifier(">" + pick.Version.Public().String())
			r.Specifier = r.Specifier.And(newer)
			suspects = append(suspects, r)
		}
	}
	for _, r := range suspects {
		if cleared[r.Name] {
			continue
		}
		cleared[r.Name] = true
		refusal, err := s.probe(ctx, a.question, a.question.Pythons[0], r)
		if err != nil {
			return nil, err
		}
		if len(unbuiltIn(refusal)) == 0 {
			continue
		}
		// A release that has left this Python behind also counts as one to build. It has wheels for a later Python.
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
		q.Requirements = append(q.Requirements, pypi.Requirement{Name: pick.Name, Specifier: pypi.Exactly(pick.Version)})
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
