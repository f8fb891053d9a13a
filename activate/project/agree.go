package project

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpuenv/activate/internal/installers"
	"gpuenv/activate/internal/uv"
	"gpuenv/resolver"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/pypi"
)

// maxNarrowings is far more than a target takes, as each one skips all the releases that the tables rule out.
const maxNarrowings = 8

// solveAgreeing solves until uv agrees with the stacks. If the target or the manifest rules out uv's pick, the solver
// takes another release from the tables. Only uv knows whether the other requirements allow that release, so it is
// asked again with a bound.
func (a *asker) solveAgreeing(
	ctx context.Context, requests []resolver.Request, solve func() ([]lockfile.Stack, error),
) ([]lockfile.Stack, error) {
	var stuck []string
	for round := 0; ; round++ {
		stacks, err := solve()
		if conflict, ok := errors.AsType[*resolver.Conflict](err); ok && len(stuck) > 0 {
			// The solver offers other releases from the tables, and uv has just ruled those out.
			conflict.DropBuildChanges()
			conflict.Hint("or allow older releases of the packages that need it")
			const format = "uv finds no other release that the project's requirements allow: %s"
			return nil, conflict.Detail(format, strings.Join(stuck, "; "))
		} else if err != nil {
			return nil, err
		}
		isSettled := true
		for i := range requests {
			r := &requests[i]
			bounds := departures(*r, stacks[i])
			if a.stacks[keyOf(*r)] == nil || len(bounds) == 0 {
				continue
			}
			isSettled = false
			err := uv.ErrNoSolution
			if round < maxNarrowings {
				err = a.narrow(ctx, r, bounds)
			}
			if errors.Is(err, uv.ErrNoSolution) {
				stuck = append(stuck, holdToPicks(r, bounds)...)
			} else if err != nil {
				return nil, err
			}
		}
		if isSettled {
			return stacks, nil
		}
	}
}

// departures gives a bound for each framework that a stack has at another release than uv picked. A release that is
// installed or was locked before needs no check.
func departures(r resolver.Request, stack lockfile.Stack) (bounds []pypi.Requirement) {
	for _, use := range r.Found.Uses {
		isThis := func(f lockfile.Framework) bool { return f.Name == use.Package }
		i := slices.IndexFunc(stack.Frameworks, isThis)
		if i < 0 || use.Pick.Name == "" {
			continue
		}
		locked := stack.Frameworks[i]
		wasLocked := r.Previous != nil && !r.Upgrade.Covers(use.Package) &&
			slices.ContainsFunc(r.Previous.Frameworks, func(f lockfile.Framework) bool {
				return isThis(f) && f.Version == locked.Version
			})
		solved, err := pypi.ParseVersion(locked.Version)
		isSettled := locked.Adopted || wasLocked
		if err != nil || isSettled || use.Pick.Is(locked.Version) {
			continue
		}
		// The solver takes the newest release that fits.
		bound := "<=" + solved.String()
		if pick := use.Pick.Version.Public(); solved.Compare(pick) > 0 {
			bound = ">" + pick.String()
		}
		specifier, _ := pypi.ParseSpecifier(bound)
		bounds = append(bounds, pypi.Requirement{Name: use.Package, Specifier: specifier})
	}
	return bounds
}

// narrow asks again within bounds. A stack that has only the last lock's answer is asked its first question instead.
func (a *asker) narrow(ctx context.Context, r *resolver.Request, bounds []pypi.Requirement) error {
	stack := a.stacks[keyOf(*r)]
	if stack.answer == nil {
		return a.ask(ctx, r)
	}
	answer, err := a.session.Narrow(ctx, *stack.answer, bounds)
	if errors.Is(err, uv.ErrNoSolution) {
		return err
	} else if err != nil {
		delete(a.stacks, keyOf(*r))
		return a.giveUp(ctx, err)
	}
	return a.take(ctx, r, answer, *r.Answer, replaced(a.heldReleases(*r, stack.in), answer.Picks))
}

// holdToPicks limits some frameworks to the release that uv picked, and returns those picks as text.
func holdToPicks(r *resolver.Request, bounds []pypi.Requirement) (reasons []string) {
	r.Found.Uses = slices.Clone(r.Found.Uses)
	for i, use := range r.Found.Uses {
		if !slices.ContainsFunc(bounds, func(bound pypi.Requirement) bool { return bound.Name == use.Package }) {
			continue
		}
		r.Found.Uses[i].Pick = pypi.Pick{}
		picked := slices.DeleteFunc(slices.Clone(use.Builds), func(b frameworks.Build) bool {
			return b.Agreement == frameworks.OtherRelease
		})
		if len(picked) == 0 {
			r.Found.Notes = append(r.Found.Notes, "uv would install "+use.Pick.String()+", which gpuenv does not "+
				"know in the variant that the project names")
			continue
		}
		r.Found.Uses[i].Builds, reasons = picked, append(reasons, use.Pick.String())
	}
	return reasons
}

// majorNotes tells of packages that gpuenv knows no variants of, and that need
// NVIDIA's wheels of a newer CUDA than the target has.
func majorNotes(r resolver.Request, stack lockfile.Stack) []string {
	if stack.Answer == nil || r.Env.Target.Driver.IsZero() && len(r.Env.Target.GPUs) == 0 {
		return nil
	}
	isOther := func(name string) bool {
		return !strings.HasPrefix(name, "nvidia-") && !strings.HasPrefix(name, "cuda-") && !frameworks.Knows(name)
	}
	for _, pick := range stack.Answer.Packages {
		component, _, isWheel := nvidia.OfWheel(pick.Name)
		i := slices.IndexFunc(r.Found.PickedWheels, func(p frameworks.Pin) bool {
			return p.Component == component.Name && p.CUDA > stack.Toolkit()
		})
		isNewerWheel := isWheel && i >= 0 && stack.Toolkit() != 0
		if j := slices.IndexFunc(pick.Via, isOther); isNewerWheel && j >= 0 {
			needers := pypi.Needers(stack.Answer.Packages, pick.Via[j])
			if slices.ContainsFunc(needers, frameworks.Knows) { // the locked variant of that one has needs of its own
				continue
			}
			return []string{fmt.Sprintf("%s installs wheels for CUDA %s, and the lock is for CUDA %s; "+
				"if that fails on the target, pin an older release of it",
				needers[len(needers)-1], r.Found.PickedWheels[i].CUDA, stack.Toolkit())}
		}
	}
	return nil
}

// settingNotes names the user's settings that would install another variant than a stack has.
func settingNotes(r resolver.Request, stack lockfile.Stack) (notes []string) {
	for _, use := range r.Found.Uses {
		for _, f := range stack.Frameworks {
			if f.Name != use.Package || f.Adopted {
				continue
			}
			for _, setting := range installers.Settings() {
				variant := frameworks.VariantAt(f.Name, setting.Index.String())
				if variant == "" || (frameworks.Build{Version: f.Version, Variant: f.Variant}).Is(f.Version, variant) {
					continue
				}
				const format = "%s installs the %s build of %s, and the lock is for %s; " +
					`to follow it, write %[3]s = "%[5]s+%[2]s" under [frameworks]`
				notes = append(notes, fmt.Sprintf(format,
					setting.Name, variant, f.Name, f, use.Stated()))
			}
		}
	}
	return notes
}
