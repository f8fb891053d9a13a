package install

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"gpuenv/activate/internal/installers"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/project"
	"gpuenv/activate/pyenv"
	"gpuenv/activate/wheels"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
)

// provideEnvironment finds the Python environment that may be installed into, or makes one.
func (j *job) provideEnvironment() (err error) {
	if j.python, err = j.existingEnvironment(); err != nil {
		return err
	}
	prefix := pyenv.NewPrefix(j.project.Root, j.project.Env.Python.Venv, j.getenv)
	if j.isNew = j.python == nil; !j.isNew {
		prefix, err = j.python.Prefix, j.checkSharing()
	} else if j.has(pixiProject) && j.project.Env.Python.Venv == "" {
		prefix = j.abs(pyenv.PixiPrefix)
	} else {
		err = j.checkPlace(prefix)
	}
	if err == nil {
		j.uv, err = j.chooseUV()
	}
	if err == nil {
		err = j.createOrUpdate(prefix)
	}
	if err != nil {
		return j.explain(err)
	}
	if j.python, err = pyenv.Open(prefix, j.getenv); err != nil && j.isDryRun() {
		return nil // conda has made nothing
	} else if err != nil {
		return err
	}
	// Only the user's own settings can put a new environment outside the project. No other project uses it,
	// so gpuenv may edit it.
	if j.isNew && !wheels.Inside(paths.Real(j.project.Root), j.python) {
		return j.project.Permit(project.Permissions{Edit: true}, prefix)
	}
	return nil
}

// createOrUpdate runs conda or pixi, which make an environment themselves. Otherwise it makes a virtualenv if needed.
func (j *job) createOrUpdate(prefix string) error {
	if s, ok := j.sourceOfKind(pixiProject); ok {
		return j.pixiInstall(s, prefix)
	}
	if !j.has(condaFile) && j.isNew {
		return j.makeVirtualenv(prefix)
	}
	for _, s := range j.sources {
		if s.kind != condaFile {
			continue
		}
		if err := j.condaInstall(s, prefix); err != nil {
			return err
		}
		j.python, _ = pyenv.Open(prefix, j.getenv)
	}
	return nil
}

// existingEnvironment is nil where the project would run on a Python that belongs to the whole machine.
func (j *job) existingEnvironment() (*pyenv.Env, error) {
	python := j.project.Python()
	if python == nil {
		return nil, nil
	}
	isBase := paths.Exists(filepath.Join(python.Prefix, "condabin")) || j.getenv("CONDA_DEFAULT_ENV") == "base"
	isCondaBase := python.Kind == pyenv.Conda && isBase && !python.OfProject
	switch isAllowed := j.project.Allowed(python.Prefix); {
	case python.Kind == pyenv.System && python.OfProject:
		return nil, problem.Refused("%s is a whole Python installation, "+
			"and gpuenv installs only into a virtualenv or a conda environment", j.short(python.Prefix)).
			Hint("name a folder of the project in venv under [python] in %s, and gpuenv makes a virtualenv there",
				manifest.Name)
	case python.Kind == pyenv.System, isCondaBase && !isAllowed:
		return nil, nil
	case !isAllowed && !wheels.Inside(paths.Real(j.project.Root), python):
		return nil, problem.Refused("the %s %s lies outside the project, so gpuenv does not install into it unasked",
			python.Kind, paths.Real(python.Prefix)).
			Hint("to install there, run `gpuenv allow --edit` first").
			Hint("or give the project its own: write venv = %q under [python] in %s", j.unusedName(), manifest.Name)
	case python.Kind == pyenv.Virtualenv && !paths.Exists(python.Python):
		return nil, problem.Refused("the Python that %s was made with is gone", j.short(python.Prefix)).
			Hint("delete that folder, and `gpuenv install` makes it anew")
	}
	return python, nil
}

func (j *job) unusedName() string {
	if paths.Exists(j.abs(".venv")) {
		return "venv"
	}
	return ".venv"
}

// checkPlace refuses to make an environment over other files.
// It also refuses a place outside the project that only the project's own files name, as those may be a stranger's.
func (j *job) checkPlace(prefix string) error {
	_, err := os.Lstat(prefix)
	isEmptyFolder := err == nil && paths.Exists(prefix+"/.") && len(paths.NamesIn(prefix)) == 0
	if !isEmptyFolder && !errors.Is(err, fs.ErrNotExist) {
		return problem.Refused("%s is in the way of the virtualenv, and is none itself", j.short(prefix)).
			Hint("move it away, or name another folder in venv under [python] in %s", manifest.Name)
	}
	existing := prefix
	for !paths.Exists(existing) {
		existing = filepath.Dir(existing)
	}
	isFromClone := j.project.Env.Python.Venv != "" || paths.Inside(j.project.Root, prefix)
	if isFromClone && !paths.Inside(paths.Real(j.project.Root), paths.Real(existing)) {
		return problem.Refused("the virtualenv %s would lie outside the project, so gpuenv does not make it unasked",
			prefix).
			Hint("make it with `python3 -m venv`, then run `gpuenv allow --edit` and `gpuenv install`")
	}
	return nil
}

// chooseUV gives the uv to install with, or "" for pip. A project that is written for uv always gets it.
// Any other gets the uv on PATH, unless only pip is set up with the user's own index.
func (j *job) chooseUV() (string, error) {
	switch {
	case slices.ContainsFunc(j.sources, source.needsUV):
		return j.tool("uv")
	case installers.OnlyPipIsSetUp():
		return "", nil
	}
	return j.onPath("uv"), nil
}

// short gives a path as the user would type it.
func (j *job) short(path string) string {
	if relative, err := filepath.Rel(j.project.Settings.Dir, path); err == nil && filepath.IsLocal(relative) {
		return relative
	}
	return path
}
