package activate

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"gpuenv/activate/download"
	"gpuenv/activate/internal/state"
	"gpuenv/activate/project"
	"gpuenv/activate/pyenv"
	"gpuenv/activate/wheels"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
)

// Restore undoes gpuenv's changes to the project's Python environments: those of every
// named environment, unless the settings name one. It needs no lock file, and lists what it restored.
func Restore(ctx context.Context, p *project.Project) ([]wheels.Copy, error) {
	var restored []wheels.Copy
	for _, python := range pythonsToRestore(p) {
		copies, err := restore(ctx, p, python)
		if restored = append(restored, copies...); err != nil {
			return restored, err
		}
	}
	return restored, nil
}

func pythonsToRestore(p *project.Project) []*pyenv.Env {
	var all []*pyenv.Env
	for _, env := range p.Manifest.Envs {
		if p.Env.Name != manifest.DefaultEnv && p.Env.Name != env.Name {
			continue
		}
		// .venv may have been redirected before uv or Poetry had an environment elsewhere.
		for _, venv := range []string{env.Python.Venv, cmp.Or(env.Python.Venv, ".venv")} {
			python := pyenv.Find(p.Root, venv, callerVariables())
			isSame := func(known *pyenv.Env) bool { return known.Prefix == python.Prefix }
			if python != nil && !slices.ContainsFunc(all, isSame) {
				all = append(all, python)
			}
		}
	}
	return all
}

func restore(ctx context.Context, p *project.Project, python *pyenv.Env) ([]wheels.Copy, error) {
	root, err := filepath.EvalSymlinks(p.Root)
	if err != nil {
		return nil, err
	}
	prefix, err := filepath.EvalSymlinks(python.Prefix)
	if err != nil {
		return nil, err
	}
	changed, by, err := wheels.Changed(prefix)
	if !changed {
		return nil, err
	}
	isOurs := by == string([]rune(root)) // the journal has U+FFFD for a byte that is not UTF-8
	if !isOurs && !wheels.Inside(root, python) && !p.Allowed(prefix) {
		return nil, problem.Refused("%s lies outside the project, and was redirected for another", python.Prefix).
			Hint("run `gpuenv restore` in that project, or `gpuenv allow --edit` here first")
	}
	defer restoreFolderOwner(prefix)
	store := download.OpenStore(p.Settings)
	defer store.Close()
	release, err := store.LockVirtualenv(ctx, prefix)
	if err != nil {
		return nil, err
	}
	defer release()
	defer warnOfSetAside(p.Settings.Report, prefix)
	return wheels.Restore(prefix, state.Home(p.Settings.Home).Anchors())
}
