package project

import (
	"context"
	"errors"

	"gpuenv/activate/host"
	"gpuenv/resolver"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
)

// ErrUntried is TryAdd's answer where only the network could tell.
var ErrUntried = errors.New("the project's index is on a server")

// TryAdd gives the stack that this machine would have after Add, with from as its one path unless that is "".
// It says nothing, writes nothing, and asks neither uv nor a server.
func TryAdd(ctx context.Context, s Settings, entries []manifest.Entry, from string) (*lockfile.Stack, error) {
	s.Offline, s.AskUV, s.Report = true, false, nil
	p, err := openOrPlace(s)
	if err != nil {
		return nil, err
	}
	if p.Manifest == nil {
		if err := p.draft(ctx); err != nil {
			return nil, err
		}
	}
	index := p.namedSource().address
	if lock, err := p.ReadLock(); err == nil && index.IsZero() && lock.IndexFromVariable {
		index = artifact.NewAddress(lock.Index) // Add keeps that one
	}
	if index.IsURL() {
		return nil, ErrUntried
	}
	if from != "" {
		found, err := p.entriesOf(from)
		if err != nil {
			return nil, err
		}
		entries = append(entries, found...)
	}
	if _, _, err := p.setEntries(s.Env, entries); err != nil {
		return nil, err
	}
	if err := p.setText(p.text); err != nil {
		return nil, err
	}
	change, err := p.solve(ctx, resolver.Upgrade{}, true)
	if err != nil {
		return nil, err
	}
	stack, ok := change.after.Stack(s.Env, host.Platform())
	if !ok {
		return nil, problem.Refused("the project does not lock for %s", host.Platform()).Hint("add it to [target] platforms")
	}
	return stack, nil
}
