package project

import (
	"bytes"
	"context"

	"gpuenv/activate/host"
	"gpuenv/activate/internal/atomicfile"
	"gpuenv/activate/internal/paths"
	"gpuenv/resolver"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/problem"
)

// Current returns a fresh lock. Unless locked is set, it locks first where that is needed,
// or where the Python environment has other builds than the lock and the project allows them.
func (p *Project) Current(ctx context.Context, locked bool) (*lockfile.Lock, error) {
	lock, err := p.Check()
	if !locked && p.needsLock(lock, err) {
		return p.update(ctx, resolver.Upgrade{}, true)
	} else if err != nil {
		return nil, err
	}
	switch f, err := p.follow(ctx, lock, locked); {
	case err != nil:
		return nil, err
	case f != nil:
		return f.after, p.commitFollowing(f)
	}
	if stack, ok := lock.Stack(p.Env.Name, host.Platform()); ok {
		p.warnOfConcerns(p.Env, stack, host.Quick().Architectures())
	}
	return lock, nil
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
	f, err := p.follow(ctx, lock, locked)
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
