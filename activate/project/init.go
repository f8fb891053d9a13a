package project

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/userfile"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pydeps"
)

// Init writes a manifest in Settings.Dir from the dependency files, the virtualenv and this machine.
func Init(ctx context.Context, s Settings) (*Project, error) {
	exists := problem.BadInput("%s exists already in %s", manifest.Name, s.Dir).
		Hint("edit it or use `gpuenv add`; to start again, delete it first")
	if _, err := os.Lstat(filepath.Join(s.Dir, manifest.Name)); err == nil {
		userfile.Sweep(s.Dir) // the init that wrote it may have been killed
		return nil, exists
	}
	p := &Project{Root: s.Dir, Settings: s}
	return p.start(ctx, exists)
}

// OpenOrInit is Open that starts a project where there is none, in the folder that ForNewProject chooses.
func OpenOrInit(ctx context.Context, s Settings) (*Project, error) {
	p, err := openOrPlace(s)
	if err != nil || p.Manifest != nil {
		return p, err
	}
	return p.start(ctx, nil)
}

// openOrPlace opens the project or, where there is none, gives one that has a folder and no manifest.
func openOrPlace(s Settings) (*Project, error) {
	p, err := Open(s)
	if errors.Is(err, ErrNone) {
		s = ForNewProject(s)
		return &Project{Root: s.Dir, Settings: s}, nil
	}
	return p, err
}

// start writes the first manifest. If another gpuenv has been quicker, the result is ifExists.
func (p *Project) start(ctx context.Context, ifExists error) (*Project, error) {
	err := p.exclusively(ctx, func() error {
		if p.Manifest != nil {
			return ifExists
		}
		if err := p.draft(ctx); err != nil {
			return err
		}
		if err := p.write(ctx, manifest.Name, p.text); err != nil {
			return err
		}
		p.Settings.Report.Info("Wrote %s", manifest.Name)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return p, nil
}

// draft makes a new project's manifest in memory, and says what it found.
func (p *Project) draft(ctx context.Context) error {
	target := p.detectTarget(ctx)
	found, err := pydeps.Search(os.DirFS(p.Root), target)
	if err != nil {
		return err
	}
	python := found.Python
	python.Venv, python.Discover = p.unusualVenv(), len(python.From) == 0
	if len(python.From) > 0 {
		p.Settings.Report.Info("Reading frameworks from %s", strings.Join(python.From, ", "))
	}
	for _, note := range found.Notes {
		p.Settings.Report.Info("note: %s", note)
	}
	if err := p.setText(manifest.Template(python, target)); err != nil {
		return err
	}
	entries, err := p.installedAndUnnamed()
	if err != nil {
		return err
	}
	for _, e := range entries {
		p.Settings.Report.Info("Found %s %s", e, e.Comment)
	}
	if len(entries) == 0 {
		entries = p.guessedFrameworks(found)
	}
	text := p.text
	for _, e := range entries {
		if text, err = manifest.Set(text, manifest.DefaultEnv, e); err != nil {
			return err
		}
	}
	if err := p.setText(text); err != nil || p.awaitsEntries {
		return err
	}
	return p.draftCompiler(ctx)
}

// unusualVenv names a virtualenv at the top of the project where there is no .venv, which needs no entry.
func (p *Project) unusualVenv() string {
	for _, name := range []string{".venv", "venv", "env", ".env"} {
		if _, err := os.Stat(p.path(name + "/pyvenv.cfg")); err == nil && name == ".venv" {
			return ""
		} else if err == nil {
			return name
		}
	}
	return ""
}

// installedAndUnnamed lists the installed frameworks that the dependency files do not name.
// Their versions go in the lock alone.
func (p *Project) installedAndUnnamed() ([]manifest.Entry, error) {
	python := p.Python()
	if python == nil || python.Kind == pyenv.System {
		return nil, nil
	}
	// An active environment outside the project may be another project's: it only settles what the files name.
	if isOurs := python.OfProject || paths.Inside(p.Root, python.Prefix); !isOurs && len(p.Env.Python.From) > 0 {
		return nil, nil
	}
	return p.unnamedFrameworks(readInstallation(python, false), false)
}
