package project

import (
	"bytes"
	"context"

	"gpuenv/activate/host"
	"gpuenv/activate/internal/userfile"
	"gpuenv/resolver"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
)

// Current returns a fresh lock. Unless locked is set, it locks first where that is needed,
// or where the Python environment has other builds than the lock and the project allows them.
// Only then does it wait for other commands.
func (p *Project) Current(ctx context.Context, locked bool) (*lockfile.Lock, error) {
	lock, err := p.Check()
	var installed comparison
	if err == nil {
		installed, err = p.compare(lock)
		if err != nil {
			return nil, err
		}
	}
	if !locked && (p.needsLock(lock, err) || p.differs) {
		err = p.edit(ctx, func() (err error) {
			lock, err = p.refresh(ctx)
			return err
		})
		return lock, err
	} else if err != nil {
		return nil, err
	}
	if _, err := p.follow(ctx, installed, locked); err != nil {
		return nil, err
	}
	userfile.Sweep(p.Root) // the command that wrote this lock may have been killed
	p.warnOfStack(lock)
	return lock, nil
}

// refresh locks again if that is still needed: the command that this one waited for may have done it.
func (p *Project) refresh(ctx context.Context) (*lockfile.Lock, error) {
	lock, err := p.Check()
	if p.needsLock(lock, err) {
		return p.update(ctx, resolver.Upgrade{}, true)
	} else if err != nil {
		return nil, err
	}
	installed, err := p.compare(lock)
	if err != nil {
		return nil, err
	}
	switch f, err := p.follow(ctx, installed, false); {
	case err != nil:
		return nil, err
	case f != nil:
		return f.after, p.commitFollowing(ctx, f)
	}
	p.warnOfStack(lock)
	return lock, nil
}

func (p *Project) warnOfStack(lock *lockfile.Lock) {
	p.warnOfLockedSecret()
	if stack, ok := lock.Stack(p.Env.Name, host.Platform()); ok {
		p.warnOfConcerns(p.Env, stack, host.Quick().Architectures())
	}
}

// Preview is Current for a dry run: where a new lock is needed, it is solved and not written.
func (p *Project) Preview(ctx context.Context, locked bool) (lock *lockfile.Lock, isNew bool, err error) {
	lock, err = p.Check()
	if !locked && p.needsLock(lock, err) {
		change, err := p.solve(ctx, resolver.Upgrade{}, true)
		return change.after, true, err
	} else if err != nil {
		return nil, false, err
	}
	installed, err := p.compare(lock)
	if err != nil {
		return nil, false, err
	}
	f, err := p.follow(ctx, installed, locked)
	if f != nil {
		return f.after, true, nil
	}
	return lock, false, err
}

// needsLock judges what Check returned. A fresh lock is solved again if GPUENV_INDEX names another index than its own.
func (p *Project) needsLock(lock *lockfile.Lock, err error) bool {
	if err != nil {
		return problem.StatusOf(err) == problem.StatusRefused
	}
	return p.Settings.Index != "" && lock.Index != lockfile.LocalIndex && lock.Index != p.recorded(p.namedSource())
}

// Lock solves every environment and writes the lock, keeping earlier choices but for those in upgrade.
// It writes Settings.Target into the manifest too, if a stack suits it.
func (p *Project) Lock(ctx context.Context, upgrade resolver.Upgrade) (lock *lockfile.Lock, err error) {
	err = p.edit(ctx, func() error {
		text, err := p.retargeted()
		if err != nil {
			return err
		}
		if bytes.Equal(text, p.text) {
			lock, err = p.update(ctx, upgrade, false)
			return err
		}
		change, err := p.try(ctx, text, upgrade, false)
		if err != nil {
			return err
		}
		lock = change.after
		return p.commit(ctx, change, []string{"[target]"})
	})
	return lock, err
}

// DryLock says what OpenOrInit and Lock would write, and changes nothing in the project.
func DryLock(ctx context.Context, s Settings, upgrade resolver.Upgrade) (*lockfile.Lock, error) {
	p, err := openOrPlace(s)
	if err != nil {
		return nil, err
	}
	if err := p.reread(); err != nil {
		return nil, err
	}
	if p.Manifest == nil {
		if err := p.draft(ctx); err != nil {
			return nil, err
		}
	}
	text, err := p.retargeted()
	if err == nil {
		err = p.setText(text)
	}
	if err != nil {
		return nil, err
	}
	change, err := p.solve(ctx, upgrade, false)
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(text, p.onDisk[manifest.Name]) {
		s.Report.Info("Would write %s", manifest.Name)
	}
	change.isDry = true
	change.report(s.Report, !p.hasLock(change.after.Encode()))
	return change.after, nil
}

func (p *Project) update(ctx context.Context, upgrade resolver.Upgrade, keepIndex bool) (*lockfile.Lock, error) {
	change, err := p.solve(ctx, upgrade, keepIndex)
	if err != nil {
		return nil, err
	}
	changed, err := p.writeLock(ctx, change.after)
	if err != nil {
		return nil, err
	}
	change.report(p.Settings.Report, changed)
	return change.after, nil
}

func (p *Project) writeLock(ctx context.Context, lock *lockfile.Lock) (changed bool, err error) {
	text := lock.Encode()
	if p.hasLock(text) {
		return false, p.checkUnchanged(manifest.Name, lockfile.Name)
	}
	return true, p.write(ctx, lockfile.Name, text)
}

// hasLock reports whether the lock on disk is that text.
// Git may have turned its line ends into CRLF, which is no reason to write.
func (p *Project) hasLock(text []byte) bool {
	return bytes.Equal(text, bytes.ReplaceAll(p.onDisk[lockfile.Name], []byte("\r\n"), []byte("\n")))
}
