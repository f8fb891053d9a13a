package project

import (
	"context"
	"errors"

	"gpuenv/resolver"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
)

// Once solves the project in Settings.Dir with more libraries, for one activation, and writes nothing.
// Its locked choices stay where they fit.
// Where there is no project, the libraries are solved for this machine and for the
// frameworks of the Python environment in use.
func Once(ctx context.Context, s Settings, entries []manifest.Entry) (*Project, *lockfile.Lock, error) {
	p, err := Open(s)
	if errors.Is(err, ErrNone) {
		p = &Project{Root: s.Dir, Settings: s}
		err = p.draftForMachine(ctx)
	}
	if err != nil {
		return nil, nil, err
	}
	written, _, err := p.setEntries(s.Env, entries)
	if err != nil {
		return nil, nil, err
	}
	if err := p.setText(p.text); err != nil {
		return nil, nil, err
	}
	change, err := p.solve(ctx, resolver.Upgrade{}, true)
	if err != nil {
		return nil, nil, p.asOptions(withoutRemovals(err, written), written)
	}
	change.reportOnce(s)
	return p, change.after, nil
}

// asOptions makes a conflict speak of --with. Otherwise it would cite lines that the manifest does not have, and offer
// `gpuenv add`.
func (p *Project) asOptions(err error, entries []manifest.Entry) error {
	conflict, ok := errors.AsType[*resolver.Conflict](err)
	if !ok {
		return err
	}
	for _, e := range entries {
		if library, ok := p.library(e.Name); ok {
			conflict.CiteAsOption(library.Name, library.At)
		}
		for _, f := range p.Env.Frameworks {
			if f.Package == manifest.Canonical(e.Name) {
				conflict.CiteAsOption(f.Package, f.At)
			}
		}
	}
	return err
}

// draftForMachine makes a manifest in memory that reads no dependency file.
func (p *Project) draftForMachine(ctx context.Context) error {
	if err := p.setText(manifest.Template(manifest.Python{}, p.machineTarget(ctx))); err != nil {
		return err
	}
	installed, err := p.installedAndUnnamed()
	if err != nil {
		return err
	}
	if _, _, err := p.setEntries(manifest.DefaultEnv, installed); err != nil {
		return err
	}
	return p.setText(p.text)
}
