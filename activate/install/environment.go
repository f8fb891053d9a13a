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
		err = j.chooseUV()
	}
	if err == nil {
		err = j.fill(prefix)
	}
	if err != nil {
		return j.explain(err)
	}
	if j.python, err = pyenv.Open(prefix, j.getenv); err != nil && j.isDryRun() {
		return nil // conda has made nothing
	} else if err != nil {
		return err
	}
	// The user's own settings have put it outside the project, and it is this project's alone.
	if j.isNew && !wheels.Inside(paths.Real(j.project.Root), j.python) {
		return j.project.Permit(project.Permissions{Edit: true}, prefix)
	}
	return nil
}

// fill runs the installers that make an environment themselves, or else makes a virtualenv.
func (j *job) fill(prefix string) error {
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
		return nil, problem.Refused("%s is a whole Python installation, and gpuenv installs only into a virtualenv or a conda environment", j.short(python.Prefix)).
			Hint("name a folder of the project in venv under [python] in %s, and gpuenv makes a virtualenv there", manifest.Name)
	case python.Kind == pyenv.System, isCondaBase && !isAllowed:
		return nil, nil
	case !isAllowed && !wheels.Inside(paths.Real(j.project.Root), python):
		return nil, problem.Refused("the %s %s lies outside the project, so gpuenv does not install into it unasked", python.Kind, paths.Real(python.Prefix)).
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

// checkPlace refuses to make an environment over other files, or where only the clone's manifest says.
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
		return problem.Refused("the virtualenv %s would lie outside the project, so gpuenv does not make it unasked", prefix).
			Hint("make it with `python3 -m venv`, then run `gpuenv allow --edit` and `gpuenv install`")
	}
	return nil
}

// chooseUV takes uv where the project is written for it, and else where it is at hand and set up as pip is.
func (j *job) chooseUV() (err error) {
	isNeeded := slices.ContainsFunc(j.sources, func(s source) bool {
		return s.kind == uvProject || s.kind == pylock || s.kind == pythonProject && s.folder.needsUV()
	})
	if isNeeded {
		j.uv, err = j.tool("uv")
	} else if !installers.OnlyPipIsSetUp() {
		j.uv = j.onPath("uv")
	}
	return err
}

// short gives a path as the user would type it.
func (j *job) short(path string) string {
	if relative, err := filepath.Rel(j.project.Settings.Dir, path); err == nil && filepath.IsLocal(relative) {
		return relative
	}
	return path
}
