package pyenv

import (
	"path/filepath"

	"github.com/BurntSushi/toml"

	"gpuenv/activate/internal/recorder"
	"gpuenv/resolver/tomlsafe"
)

const pyprojectName = "pyproject.toml"

// pyproject is the part of a pyproject.toml that decides where an installer keeps the environment.
type pyproject struct {
	Project struct{ Name string }
	Tool    struct {
		Poetry struct{ Name string }
		UV     struct {
			Managed   *bool
			Workspace uvWorkspace
		}
	}
}

// keptByInstaller returns the environment that uv or Poetry has made for the project in root, or nil.
// Where only one of them has a lockfile, the other is not asked: what it has is left over, or meant for other projects.
func keptByInstaller(r *recorder.Recorder, root string) *Env {
	var project pyproject
	if !readTOML(r, filepath.Join(root, pyprojectName), &project) {
		return nil
	}
	hasUVLock, hasPoetryLock := r.Exists(filepath.Join(root, "uv.lock")), r.Exists(filepath.Join(root, "poetry.lock"))
	if hasUVLock || !hasPoetryLock {
		if env := ofProject(r, uvPrefix(r, root, project)); env != nil {
			return env
		}
	}
	if hasPoetryLock || !hasUVLock {
		return ofProject(r, poetryPrefix(r, root, project))
	}
	return nil
}

// readTOML reports whether the file exists and could be decoded. It leaves a damaged file for its own tool to report.
func readTOML(r *recorder.Recorder, path string, into any) bool {
	text, err := r.ReadFile(path, 16<<20)
	if err != nil {
		return false
	}
	data, err := tomlsafe.Guard(path, []byte(text))
	return err == nil && toml.Unmarshal(data, into) == nil
}
