package project

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"gpuenv/activate/pyenv"
	"gpuenv/resolver"
	"gpuenv/resolver/catalog"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
)

// lockChange is a solved lock that is not written yet.
type lockChange struct {
	before, after *lockfile.Lock // before is empty where there was no lock
	notes         []string
	cautions      []string // warnings that the lock does not hold
	packager      string   // who installed what was adopted, if that is not a wheel
	isDry         bool     // it will not be written either
	installs      bool     // the command goes on to install the builds, so it need not say how to
}

// solve makes the next lock. With keepIndex, an index that only GPUENV_INDEX named stays in use,
// so that no command but `lock` changes the source unasked.
func (p *Project) solve(ctx context.Context, upgrade resolver.Upgrade, keepIndex bool) (lockChange, error) {
	return p.solveSome(ctx, upgrade, keepIndex, func(resolver.Request) bool { return true })
}

// solveSome is solve for the chosen stacks. The others, which the lock must have, stay as they are.
func (p *Project) solveSome(
	ctx context.Context, upgrade resolver.Upgrade, keepIndex bool, isChosen func(resolver.Request) bool,
) (lockChange, error) {
	before, unread := p.ReadLock()
	if errors.Is(unread, errNoLock) {
		unread = nil
	}
	before = cmp.Or(before, &lockfile.Lock{})
	requests, err := p.requests(before, true)
	if err = cmp.Or(err, unread); err != nil {
		return lockChange{}, err
	}
	var kept []lockfile.Stack
	requests = slices.DeleteFunc(requests, func(r resolver.Request) bool {
		stays := !isChosen(r) && r.Previous != nil
		if stays {
			kept = append(kept, *r.Previous)
		}
		return stays
	})
	if err := p.checkGPUNames(requests, upgrade); err != nil {
		return lockChange{}, err
	}
	from := p.namedSource()
	if keepIndex && from.address.IsZero() && before.IndexFromVariable {
		if before.Index == lockfile.LocalIndex {
			return lockChange{}, problem.BadInput("%s was made from an index folder outside the project, "+
				"whose path it does not record", lockfile.Name).
				Hint("name that folder again in GPUENV_INDEX, or run `gpuenv lock` to use NVIDIA's releases instead")
		}
		from = source{p.ownSource(before.Index).address, true}
	}
	change := lockChange{before: before, after: &lockfile.Lock{Index: p.recorded(from)}}
	// The variable may only add credentials to what the manifest says, and that must not change the lock.
	change.after.IndexFromVariable = from.fromVariable &&
		change.after.Index != p.recorded(p.ownSource(p.Manifest.Index))
	asker, err := p.askUV(ctx, requests, upgrade)
	defer asker.close()
	if err != nil {
		return change, err
	}
	var components []string
	for i, r := range requests {
		requests[i].Upgrade, components = upgrade, append(components, r.Components()...)
	}
	if err := checkUpgrade(upgrade, requests, components); err != nil {
		return change, err
	}
	known, err := p.openReleases(ctx, p.trustIfAllowed(from.address), components, upgrade.Any())
	if err != nil {
		return change, err
	}
	known.addConda(p.namedConda())
	if python := p.Python(); python != nil && python.Kind == pyenv.Conda {
		change.packager = "conda"
	}
	solved, err := p.solveAll(ctx, asker, requests, known, components, change)
	for i, stack := range solved {
		r := requests[i]
		change.notes = slices.Concat(change.notes, r.Found.Notes, asker.notes(r), majorNotes(r, stack),
			settingNotes(r, stack))
		change.cautions = append(change.cautions, resolver.Cautions(r, &stack)...)
	}
	change.after.Stacks = append(solved, kept...)
	return change, err
}

// solveAll gives a stack for each request.
func (p *Project) solveAll(
	ctx context.Context, asker *asker, requests []resolver.Request,
	known *releases, components []string, change lockChange,
) ([]lockfile.Stack, error) {
	stacks, err := asker.solveAgreeing(ctx, requests, func() ([]lockfile.Stack, error) {
		p.takeDigests(known, requests, change.before, asker)
		return p.solveAsking(ctx, requests, known, components, change)
	})
	switch {
	case known.missed() == nil:
	case len(known.Names()) == 0:
		return nil, known.missed()
	case errors.Is(err, resolver.ErrNotInCatalog):
		return nil, p.unanswered(err, known)
	default:
		if refusal := known.checkGaps(requests, stacks); refusal != nil && !p.Settings.Offline {
			return nil, refusal
		}
		known.warnIfMissed(p.Settings)
	}
	if err == nil {
		err = known.wheels.hash(ctx, stacks)
	}
	if err != nil {
		return nil, known.withWheelHint(err, requests)
	}
	p.warnOfDigests(known.wheels.digests, requests, stacks)
	for i, request := range requests {
		if len(stacks[i].Frameworks) == 0 {
			stacks[i].Read = request.Env.Python.From
		}
		stacks[i] = orPrevious(stacks[i], request.Previous)
	}
	return stacks, nil
}

// solveAsking asks an index that nobody named only for an upgrade, or for a demand that the catalog cannot meet.
func (p *Project) solveAsking(
	ctx context.Context, requests []resolver.Request, known *releases, components []string, change lockChange,
) ([]lockfile.Stack, error) {
	upgrade := requests[0].Upgrade
	attempt := func(askIndex, askWheels bool) (stacks []lockfile.Stack, err error) {
		if askIndex && !known.wasAsked {
			if !p.Settings.Offline {
				p.Settings.Report.Info("Looking for newer releases in %s", known.reader.Sources[0])
			}
			if err := known.readIndex(ctx, components); err != nil {
				return nil, err
			}
		}
		if askWheels || known.wheels.isNamed {
			if err := known.wheels.read(ctx, known.Catalog, components); err != nil {
				return nil, err
			}
		}
		if !known.isComplete() && change.before.Index == change.after.Index {
			known.remember(change.before)
			known.rememberCompat(change.before)
		}
		known.wheels.remember(known.Catalog, change.before, upgrade)
		for _, request := range requests {
			request.MayAskIndex = !known.wasAsked && !p.Settings.Offline
			stack, err := known.solve(request)
			if err != nil {
				return nil, err
			}
			stacks = append(stacks, stack)
		}
		return stacks, nil
	}
	// A machine with a mirror may reach nothing else, so there the indexes of wheels are the last resort.
	hasMirror := len(p.Settings.Mirrors) > 0
	stacks, err := attempt(upgrade.Any(), upgrade.Any() && !hasMirror)
	if errors.Is(err, resolver.ErrNotInCatalog) && !known.wasAsked {
		stacks, err = attempt(true, !hasMirror)
	}
	needsWheels := errors.Is(err, resolver.ErrNotInCatalog)
	for i, stack := range stacks {
		needsWheels = needsWheels || p.lacksFileName(requests[i], stack)
	}
	if needsWheels && known.wheels.mayRead && !known.wheels.wasAsked {
		return attempt(false, true)
	}
	return stacks, err
}

// withWheelHint says where to get a library that a replaced index lacks altogether, if wheels have it.
func (r *releases) withWheelHint(err error, requests []resolver.Request) error {
	failure, ok := errors.AsType[*resolver.Conflict](err)
	if !ok || r.wheels.mayRead || !errors.Is(err, resolver.ErrNotInCatalog) {
		return err
	}
	for _, request := range requests {
		for _, l := range request.Env.Libraries {
			isUsable := func(b catalog.Build) bool { return b.Unusable == "" }
			if len(catalog.Projects(l.Name)) > 0 && !slices.ContainsFunc(r.Builds(l.Name), isUsable) {
				return failure.Hint("NVIDIA has wheels of %s; beside an index of your own, "+
					"they count only from a package index that GPUENV_PYPI or [source] pypi names", l.Name)
			}
		}
	}
	return err
}

// solve leaves a stack without wheels as it is, where only the built-in wheels would change it.
// Release 0.1.0 made such stacks, and can still serve them.
func (r *releases) solve(request resolver.Request) (lockfile.Stack, error) {
	old := request.Previous
	hasNoWheels := old != nil && len(wheelsOf([]lockfile.Stack{*old})) == 0
	knowsOnlyBuiltinWheels := r.isBuiltin && !r.wheels.wasAsked
	if hasNoWheels && knowsOnlyBuiltinWheels && !request.Upgrade.Any() {
		stack, err := resolver.Solve(request, r.WithoutWheels())
		if err == nil && isSameStack(orPrevious(stack, old), *old) {
			return *old, nil
		}
	}
	return resolver.Solve(request, r.Catalog)
}

func isSameStack(a, b lockfile.Stack) bool {
	return bytes.Equal((&lockfile.Lock{Stacks: []lockfile.Stack{a}}).Encode(),
		(&lockfile.Lock{Stacks: []lockfile.Stack{b}}).Encode())
}

// orPrevious returns the previous stack if the new one only adds fields that release 0.1.0 did not write. So an old
// lock stays byte for byte.
func orPrevious(stack lockfile.Stack, previous *lockfile.Stack) lockfile.Stack {
	if previous == nil {
		return stack
	}
	bare := stack
	bare.Read = nil
	bare.Frameworks, bare.Components = slices.Clone(stack.Frameworks), slices.Clone(stack.Components)
	for i, f := range bare.Frameworks {
		bare.Frameworks[i] = lockfile.Framework{
			Name: f.Name, Version: f.Version, Variant: f.Variant, CUDA: f.CUDA, Chosen: f.Chosen, Install: f.Install,
		}
	}
	for i := range bare.Components {
		bare.Components[i].Adopted, bare.Components[i].Provisional = false, false
	}
	if isSameStack(bare, *previous) {
		return *previous
	}
	return stack
}

// unanswered adds to a conflict that the index, which could not be read, might have ended it. Unless gpuenv is offline,
// the exit status becomes that of a network failure.
func (p *Project) unanswered(conflict error, known *releases) error {
	failure, _ := errors.AsType[*resolver.Conflict](conflict)
	failure.Detail("the index may have a release that fits, but could not be read: %v", known.missed())
	if p.Settings.Offline {
		return failure.Hint("to look for newer releases, lock again without --offline and GPUENV_OFFLINE")
	}
	failure.Status = problem.StatusFailed
	if cause, ok := errors.AsType[*problem.Error](known.missed()); ok && (!known.isBuiltin || len(known.gaps) == 0) {
		for _, hint := range cause.Hints {
			failure.Hint("%s", hint)
		}
		return failure
	}
	return failure.Hint("to look for newer releases, check the network and HTTPS_PROXY, " +
		"or name a mirror in GPUENV_MIRROR")
}

func checkUpgrade(upgrade resolver.Upgrade, requests []resolver.Request, components []string) error {
	names := append(slices.Clone(components), manifest.Toolkit, manifest.WholeToolkit, manifest.GCC,
		lockfile.CompatName)
	for _, r := range requests {
		for _, use := range r.Found.Uses {
			names = append(names, use.Package)
		}
	}
	for _, name := range upgrade.Names {
		if slices.Contains(names, name) {
			continue
		}
		failure := problem.BadInput("cannot upgrade %s: the project does not use it", name)
		if nearest, ok := problem.Nearest(name, names); ok {
			return failure.Hint("did you mean %s?", nearest)
		}
		return failure.Hint("`gpuenv list` shows what is locked")
	}
	return nil
}
