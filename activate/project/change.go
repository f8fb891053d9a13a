package project

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/userfile"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
)

// exclusively runs a step that reads, solves and writes, while no other gpuenv changes the project.
// It first reads the manifest again, which leaves p.Manifest nil if there is none.
// An editor takes no lock, so if one saves a file meanwhile, the step's write fails and the step is run again.
func (p *Project) exclusively(ctx context.Context, step func() error) error {
	claim, err := userfile.Hold(ctx, p.Root, "the project", p.Settings.Report)
	if err != nil {
		return err
	}
	defer claim.Release()
	const maxAttempts = 5
	for attempt := 1; ; attempt++ {
		if err = p.reread(); err == nil {
			err = step()
		}
		if !errors.Is(err, userfile.ErrChanged) {
			return err
		}
		if attempt == maxAttempts {
			return problem.Failed("%w", err).Hint("stop the program that keeps writing it, and run the command again")
		}
		p.Settings.Report.Info("Starting again: %v", err)
	}
}

// edit is exclusively for a project that must have a manifest.
func (p *Project) edit(ctx context.Context, step func() error) error {
	return p.exclusively(ctx, func() error {
		if p.Manifest == nil {
			return problem.BadInput("there is %w in %s any more", ErrNone, p.Root).
				Hint("bring it back, or start again with `gpuenv lock`")
		}
		return step()
	})
}

// reread forgets all that was read of the project, and notes what its two files hold now.
func (p *Project) reread() error {
	*p = Project{Root: p.Root, Settings: p.Settings, answers: p.answers, onDisk: map[string][]byte{}}
	p.onDisk[lockfile.Name], _ = p.read(lockfile.Name) // solving reports one that cannot be read
	if _, err := os.Lstat(p.path(manifest.Name)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := p.readManifest(); err != nil {
		return err
	}
	p.onDisk[manifest.Name] = p.text
	return p.checkOwner()
}

// checkUnchanged fails if one of the files is not as gpuenv last read or wrote it.
func (p *Project) checkUnchanged(names ...string) error {
	for _, name := range names {
		if now, _ := p.read(name); !bytes.Equal(now, p.onDisk[name]) {
			return fmt.Errorf("%s: %w", name, userfile.ErrChanged)
		}
	}
	return nil
}

// write replaces the manifest or the lock, unless either has changed since the step read them.
func (p *Project) write(ctx context.Context, name string, data []byte) error {
	return p.replace(ctx, name, data, func() error { return p.checkUnchanged(manifest.Name, lockfile.Name) })
}

// replace follows a link only within the project, as a clone may hold any link.
func (p *Project) replace(ctx context.Context, name string, data []byte, check func() error) error {
	path, err := userfile.Target(p.path(name))
	leadsOut := err != nil || !paths.Inside(paths.Real(p.Root), path)
	if leadsOut {
		path = p.path(name)
	}
	link, _ := os.Readlink(p.path(name))
	err = userfile.Write(ctx, path, data, p.Settings.Report, check)
	if errors.Is(err, userfile.ErrChanged) || errors.Is(err, context.Canceled) {
		return err
	} else if err != nil {
		return problem.Failed("cannot write %s: %w", name, err).
			Hint("check the free space and the permissions of %s; in a read-only project, use --locked", p.Root)
	}
	if leadsOut {
		p.Settings.Report.Warn("%s was a link to %q, outside the project; that file is unchanged, "+
			"and %[1]s is now a file of its own", name, link)
	}
	p.onDisk[name] = data
	return nil
}

// restoreManifest takes back a write of the manifest, unless somebody has saved it since. old is nil if there was none.
func (p *Project) restoreManifest(ctx context.Context, old []byte) error {
	isStillOurs := func() error { return p.checkUnchanged(manifest.Name) }
	if isStillOurs() != nil {
		return nil
	}
	if old == nil {
		return os.Remove(p.path(manifest.Name))
	}
	return p.replace(context.WithoutCancel(ctx), manifest.Name, old, isStillOurs)
}
