package activate

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/environ"
	"gpuenv/activate/isolate"
	"gpuenv/activate/pyenv"
	"gpuenv/activate/wheels"
	"gpuenv/resolver"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
)

func (j *job) getenv(name string) string { return j.base[name] }

// ownVenv is where the project's virtualenv is, or will be.
func (j *job) ownVenv() string {
	venv := j.project.Env.Python.Venv
	if venv == "" {
		venv = ".venv"
	}
	if filepath.IsAbs(venv) {
		return filepath.Clean(venv)
	}
	return filepath.Join(j.project.Root, venv)
}

func (j *job) usesOwnVenv() bool { return j.Python != nil && j.Python.Prefix == j.ownVenv() }

func (j *job) surveyPython() error {
	root, err := filepath.EvalSymlinks(j.project.Root)
	if err != nil {
		return err
	}
	j.Python = pyenv.Find(j.project.Root, j.project.Env.Python.Venv, j.getenv)
	j.watchPythonChoice()
	j.request = wheels.Request{
		Python: j.Python, Stack: j.Stack, Root: root, Anchors: j.home.Anchors(),
		Keep: j.project.Env.Python.KeepWheels, Isolate: j.isolates(), Jailed: j.base[isolate.Variable],
	}
	if j.Python != nil {
		j.request.Allowed = j.project.Allowed(j.Python.Prefix)
		j.findDrift()
	}
	j.Wheels, err = wheels.Survey(j.request)
	return err
}

// watchPythonChoice comes before the survey, so that an install during a long download is noticed the next time.
func (j *job) watchPythonChoice() {
	for _, prefix := range []string{j.ownVenv(), j.base["VIRTUAL_ENV"], j.base["CONDA_PREFIX"]} {
		if prefix != "" {
			j.watch(filepath.Join(prefix, "pyvenv.cfg"), filepath.Join(prefix, "conda-meta"), filepath.Join(prefix, "bin", "python"))
		}
	}
	j.watch(filepath.SplitList(j.base["PYTHONPATH"])...)
	if j.Python != nil {
		j.watch(j.Python.Sites...)
		j.watch(filepath.Join(j.base["HOME"], ".local", "lib", "python"+j.Python.Version.String(), "site-packages"))
	}
	if j.Python == nil || j.Python.Kind == pyenv.System {
		j.watch(filepath.Join(j.project.Root, ".python-version"))
		for _, dir := range filepath.SplitList(j.base["PATH"]) {
			j.watch(dir)
			if filepath.Base(dir) == "shims" { // pyenv's, with its global choice beside them
				j.watch(filepath.Join(filepath.Dir(dir), "version"))
			}
		}
	}
}

func (j *job) findDrift() {
	for _, use := range frameworks.Identify(j.Python.Installed(), j.Stack.Platform).Uses {
		build := use.Builds[0]
		j.request.Builds = append(j.request.Builds, build)
		switch {
		case slices.ContainsFunc(j.project.Env.Frameworks, func(f manifest.Framework) bool { return f.Package == use.Package && f.Disabled }):
		case !slices.ContainsFunc(j.Stack.Frameworks, func(f lockfile.Framework) bool { return f.Name == use.Package }):
			j.Drift = append(j.Drift, fmt.Sprintf("%v is installed, and the lock does not have it", build))
		default:
			j.Drift = append(j.Drift, resolver.Unmet(j.Stack, build)...)
		}
	}
	j.request.Drift = j.Drift
}

// tidyPython clears up after a kill, pip or uv, and looks again, as another process may have had the lock first.
func (j *job) tidyPython() (err error) {
	if err = j.Wheels.Tidy(); err == nil {
		j.Wheels, err = wheels.Survey(j.request)
	}
	return err
}

// checkPython refuses a mix that cannot be mended, before anything is downloaded for it.
func (j *job) checkPython() error {
	if err := j.Wheels.Refusal(); err != nil {
		return err
	}
	if pending := j.Wheels.Mixes; j.options.Purpose == toPrompt && !j.isolates() && len(pending) > 0 {
		return errNeedsSync("%v must be redirected", pending[0].Copy)
	}
	if pending := j.Wheels.Restores; j.options.Purpose == toPrompt && j.Wheels.MayEdit() && len(pending) > 0 {
		return errNeedsSync("the redirect of %v is out of date", pending[0])
	}
	// What a machine's own Python has is no concern of a project without frameworks.
	if len(j.Drift) > 0 && (j.Python.Kind != pyenv.System || len(j.Stack.Frameworks) > 0) {
		for _, drift := range j.Drift {
			j.report.Warn("%s; run `gpuenv add --from %s`", drift, j.short(j.Python.Prefix))
		}
	}
	var missing []string
	for _, c := range j.Wheels.Missing {
		missing = append(missing, c.String())
	}
	if len(missing) > 0 {
		j.report.Warn("only Python packages have %s, and none that is installed does; install the project's packages", strings.Join(missing, ", "))
	}
	if j.Python == nil && j.project.Env.Python.Venv != "" {
		j.report.Warn("there is no virtualenv at %s yet; gpuenv looks at its wheels once there is", j.ownVenv())
	}
	return nil
}

// short gives a path as the user would type it here.
func (j *job) short(path string) string {
	if relative, err := filepath.Rel(j.project.Settings.Dir, path); err == nil && filepath.IsLocal(relative) {
		return relative
	}
	return path
}

func (j *job) redirect(ctx context.Context) error {
	err := j.Wheels.Apply(j.View, j.Layout, func(links []string) error {
		return j.store.AddVirtualenv(ctx, j.Wheels.Prefix(), j.View, links)
	})
	if err != nil {
		return err
	}
	for _, c := range j.Wheels.Restores {
		j.report.Info("Restored %v", c)
	}
	for _, mix := range j.Wheels.Mixes {
		note := ""
		if mix.NeedsActivation() {
			note = "; outside gpuenv run and shell its parts may not load"
		}
		j.report.Info("Redirected %v to the locked %v (`gpuenv restore` undoes it)%s", mix.Copy, mix.Locked.Version, note)
	}
	return nil
}

// pythonChanges activates the project's own virtualenv. Any other is active already.
func (j *job) pythonChanges() []environ.Change {
	if !j.usesOwnVenv() {
		return nil
	}
	changes := []environ.Change{prepend("PATH", filepath.Join(j.Python.Prefix, "bin")), {Name: "PYTHONHOME", Op: environ.Unset}}
	switch j.Python.Kind {
	case pyenv.Virtualenv:
		return append(changes, set("VIRTUAL_ENV", j.Python.Prefix))
	case pyenv.Conda:
		return append(changes, set("CONDA_PREFIX", j.Python.Prefix), environ.Change{Name: "VIRTUAL_ENV", Op: environ.Unset})
	}
	return changes
}
