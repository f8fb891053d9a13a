package project

import (
	"context"

	"gpuenv/resolver"
	"gpuenv/resolver/lockfile"
)

// LockToInstall is Current for a command that goes on to install the locked builds.
// A fresh lock therefore stays, whatever builds the Python environment has.
func (p *Project) LockToInstall(ctx context.Context, locked bool) (*lockfile.Lock, error) {
	lock, err := p.Check()
	if locked || !p.needsLock(lock, err) {
		return lock, err
	}
	err = p.edit(ctx, func() error {
		change, err := p.solve(ctx, resolver.Upgrade{}, true)
		if err != nil {
			return err
		}
		changed, err := p.writeLock(ctx, change.after)
		if err == nil {
			lock, change.installs = change.after, true
			change.report(p.Settings.Report, changed)
		}
		return err
	})
	return lock, err
}
