package project

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"gpuenv/activate/internal/atomicfile"
	"gpuenv/activate/internal/paths"
	"gpuenv/fetch"
	"gpuenv/resolver"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pydeps"
)

// Request gathers the demands of one environment on one platform.
func (p *Project) Request(env manifest.Env, platform artifact.Platform) (resolver.Request, error) {
	python, err := pydeps.Read(os.DirFS(p.Root), env.Python, platform)
	if err != nil {
		return resolver.Request{}, err
	}
	p.inputs = slices.Concat(p.inputs, python.Files, python.Absent)
	found, err := frameworks.Find(python.Packages, env.Frameworks, platform)
	found.Notes = slices.Concat(python.Notes, found.Notes)
	return resolver.NewRequest(env, platform, found), err
}

func (p *Project) requests() ([]resolver.Request, error) {
	var all []resolver.Request
	for _, env := range p.Manifest.Envs {
		for _, platform := range env.Target.Platforms {
			request, err := p.Request(env, platform)
			if err != nil {
				return nil, err
			}
			all = append(all, request)
		}
	}
	return all, nil
}

// staleness lists how a lock differs from what the project asks for.
func (p *Project) staleness(lock *lockfile.Lock, requests []resolver.Request) []string {
	var reasons []string
	for _, r := range requests {
		stack, ok := lock.Stack(r.Env.Name, r.Platform)
		if !ok {
			reasons = append(reasons, fmt.Sprintf("new: environment %s on %s", r.Env.Name, r.Platform))
			continue
		}
		for _, reason := range resolver.Stale(r, stack) {
			if len(requests) > 1 {
				reason += fmt.Sprintf(" (%s on %s)", r.Env.Name, r.Platform)
			}
			reasons = append(reasons, reason)
		}
	}
	for _, stack := range lock.Stacks {
		if !slices.ContainsFunc(requests, func(r resolver.Request) bool { return r.Env.Name == stack.Env && r.Platform == stack.Platform }) {
			reasons = append(reasons, fmt.Sprintf("gone: environment %s on %s", stack.Env, stack.Platform))
		}
	}
	if written := p.recorded(source{location: p.locate(p.Manifest.Index)}); !lock.IndexFromVariable && written != lock.Index {
		reasons = append(reasons, "changed: [source] index")
	}
	return reasons
}

// Check returns the lock if it meets the project's demands. It solves nothing, writes nothing and uses no network.
func (p *Project) Check() (*lockfile.Lock, error) {
	requests, err := p.requests()
	if err != nil {
		return nil, err
	}
	lock, err := p.ReadLock()
	if err != nil {
		return nil, err
	}
	if reasons := p.staleness(lock, requests); len(reasons) > 0 {
		failure := problem.Refused("%s is out of date", lockfile.Name).Hint("run `gpuenv lock`, and commit the result")
		failure.Details = reasons
		return nil, failure
	}
	return lock, nil
}

// Current returns a fresh lock. Unless locked is set, it locks first where that is needed.
func (p *Project) Current(ctx context.Context, locked bool) (*lockfile.Lock, error) {
	lock, err := p.Check()
	switch {
	case locked || err != nil && problem.StatusOf(err) != problem.StatusRefused:
		return lock, err
	case err == nil && (p.Settings.Index == "" || lock.Index == lockfile.LocalIndex || lock.Index == p.recorded(p.namedSource())):
		return lock, nil
	}
	return p.update(ctx, resolver.Upgrade{}, true)
}

// Lock solves every environment and writes the lock, keeping earlier choices but for those in upgrade.
func (p *Project) Lock(ctx context.Context, upgrade resolver.Upgrade) (*lockfile.Lock, error) {
	return p.update(ctx, upgrade, false)
}

func (p *Project) update(ctx context.Context, upgrade resolver.Upgrade, keepIndex bool) (*lockfile.Lock, error) {
	change, err := p.solve(ctx, upgrade, keepIndex)
	if err != nil {
		return nil, err
	}
	return change.after, p.commit(change)
}

// lockChange is a solved lock that is not written yet.
type lockChange struct {
	before, after *lockfile.Lock // before is empty where there was no lock
	notes         []string
}

// solve makes the next lock. With keepIndex, an index that only GPUENV_INDEX named stays in use, so that no command but `lock` changes the source unasked.
func (p *Project) solve(ctx context.Context, upgrade resolver.Upgrade, keepIndex bool) (lockChange, error) {
	requests, err := p.requests()
	if err != nil {
		return lockChange{}, err
	}
	before, err := p.ReadLock()
	if errors.Is(err, errNoLock) {
		before = &lockfile.Lock{}
	} else if err != nil {
		return lockChange{}, err
	}
	from := p.namedSource()
	if keepIndex && from.location == "" && before.IndexFromVariable {
		if before.Index == lockfile.LocalIndex {
			return lockChange{}, problem.BadInput("%s was made from an index folder outside the project, whose path it does not record", lockfile.Name).
				Hint("name that folder again in GPUENV_INDEX, or run `gpuenv lock` to use NVIDIA's releases instead")
		}
		from = source{p.locate(before.Index), true}
	}
	change := lockChange{before: before, after: &lockfile.Lock{Index: p.recorded(from)}}
	// The variable may only add credentials to what the manifest says, and that must not change the lock.
	change.after.IndexFromVariable = from.fromVariable && change.after.Index != p.recorded(source{location: p.locate(p.Manifest.Index)})
	var components []string
	for i, r := range requests {
		requests[i].Previous, _ = before.Stack(r.Env.Name, r.Platform)
		requests[i].Upgrade = upgrade
		components, change.notes = append(components, r.Components()...), append(change.notes, r.Found.Notes...)
	}
	if err := checkUpgrade(upgrade, requests, components); err != nil {
		return change, err
	}
	known, err := openReleases(ctx, p.Settings, from, components, upgrade.Any())
	if err != nil {
		return change, err
	}
	change.after.Stacks, err = p.solveAll(ctx, requests, known, components, change)
	return change, err
}

// solveAll asks the index only for an upgrade, or for a demand that the catalog cannot meet.
func (p *Project) solveAll(ctx context.Context, requests []resolver.Request, known *releases, components []string, change lockChange) ([]lockfile.Stack, error) {
	attempt := func(askIndex bool) (stacks []lockfile.Stack, err error) {
		if askIndex && !known.wasAsked() {
			if !p.Settings.Offline {
				p.Settings.Report.Info("Looking for newer releases in %s", fetch.Redact(known.reader.Sources[0]))
			}
			if err := known.readIndex(ctx, components); err != nil {
				return nil, err
			}
		}
		if !known.complete && change.before.Index == change.after.Index {
			known.remember(change.before)
		}
		for _, request := range requests {
			stack, err := resolver.Solve(request, known.Catalog)
			if err != nil {
				return nil, err
			}
			stacks = append(stacks, stack)
		}
		return stacks, nil
	}
	stacks, err := attempt(requests[0].Upgrade.Any())
	if errors.Is(err, resolver.ErrNotInCatalog) && !known.wasAsked() {
		stacks, err = attempt(true)
	}
	switch {
	case known.missed == nil:
	case len(known.Names()) == 0:
		return nil, known.missed
	case errors.Is(err, resolver.ErrNotInCatalog):
		return nil, p.unanswered(err, known)
	default:
		known.warnIfMissed(p.Settings)
	}
	return stacks, err
}

// unanswered adds to a conflict that the index might have ended it. If the network failed, that is the failure.
func (p *Project) unanswered(conflict error, known *releases) error {
	failure, _ := errors.AsType[*problem.Error](conflict)
	failure.Detail("the index may have a release that fits, but could not be read: %v", known.missed)
	if p.Settings.Offline {
		return failure.Hint("to look for newer releases, lock again without --offline and GPUENV_OFFLINE")
	}
	failure.Status = problem.StatusFailed
	return failure.Hint("to look for newer releases, check the network and HTTPS_PROXY, or name a mirror in GPUENV_MIRROR")
}

func checkUpgrade(upgrade resolver.Upgrade, requests []resolver.Request, components []string) error {
	names := append(slices.Clone(components), manifest.Toolkit)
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

func (p *Project) commit(change lockChange) error {
	text := change.after.Encode()
	old, _ := p.read(lockfile.Name)
	// Git may have turned the line ends into CRLF; that is no reason to write.
	changed := !bytes.Equal(text, bytes.ReplaceAll(old, []byte("\r\n"), []byte("\n")))
	if changed {
		if err := p.write(lockfile.Name, text); err != nil {
			return err
		}
	}
	change.report(p.Settings.Report, changed)
	return nil
}

// write replaces one of the project's files. It follows a link only within the project, as a clone may hold any link.
func (p *Project) write(name string, data []byte) error {
	path := p.path(name)
	if real := paths.Real(path); paths.Inside(paths.Real(p.Root), real) {
		path = real
	}
	if err := atomicfile.Write(path, data); err != nil {
		return problem.Failed("cannot write %s: %w", name, err).Hint("check the free space and the permissions of %s; in a read-only project, use --locked", p.Root)
	}
	return nil
}
