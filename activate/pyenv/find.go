package pyenv

import (
	"path/filepath"

	"gpuenv/activate/internal/recorder"
)

// Find returns the environment that will run. It takes the first of:
//
//   - venv, which is the manifest's entry and relative to root
//   - the one that uv or Poetry keeps for the project
//   - .venv or pixi's environment in root
//   - $VIRTUAL_ENV, then $CONDA_PREFIX
//   - that of the python on PATH
//
// Outside a project, root is "". Find returns nil if there is no Python, or if venv is named and not there yet.
func Find(root, venv string, getenv func(string) string) *Env {
	return FindRecorded(recorder.New(getenv), root, venv)
}

// FindRecorded is Find, and records in r every file and variable that the answer depends on.
func FindRecorded(r *recorder.Recorder, root, venv string) *Env {
	if venv != "" {
		return ofProject(r, resolve(root, venv))
	}
	if root != "" {
		if env := keptByInstaller(r, root); env != nil {
			return env
		}
		for _, folder := range []string{".venv", PixiPrefix} {
			if env := ofProject(r, filepath.Join(root, folder)); env != nil {
				return env
			}
		}
	}
	if env := active(r); env != nil {
		return env
	}
	if python := onPath(r, "", "python", "python3"); python != "" {
		return ofInterpreter(r, python)
	}
	return nil
}

func ofProject(r *recorder.Recorder, prefix string) *Env {
	env := at(r, prefix)
	if env != nil {
		env.OfProject = true
	}
	return env
}

// active returns the environment that the caller has activated, or nil.
func active(r *recorder.Recorder) *Env {
	if env := at(r, r.Getenv("VIRTUAL_ENV")); env != nil {
		return env
	}
	return at(r, r.Getenv("CONDA_PREFIX"))
}

// resolve takes a relative path as starting in dir.
func resolve(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}
