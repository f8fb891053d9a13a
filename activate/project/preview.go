package project

import (
	"context"

	"gpuenv/resolver"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/problem"
)

// Preview is Current for a dry run: where a new lock is needed, it is solved and not written.
func (p *Project) Preview(ctx context.Context, locked bool) (lock *lockfile.Lock, isNew bool, err error) {
	lock, err = p.Check()
	if locked || err == nil || problem.StatusOf(err) != problem.StatusRefused {
		return lock, false, err
	}
	change, err := p.solve(ctx, resolver.Upgrade{}, true)
	return change.after, true, err
}
