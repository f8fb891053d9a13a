package pyenv

import (
	"path/filepath"

	"gpuenv/activate/internal/recorder"
)

// PixiPrefix is where pixi keeps a project's default environment.
const PixiPrefix = ".pixi/envs/default"

// NewPrefix is where a new virtualenv must be made for Find to take it as the project's.
func NewPrefix(root, venv string, getenv func(string) string) string {
	if venv != "" {
		return resolve(root, venv)
	}
	r := recorder.New(getenv)
	var project pyproject
	isPoetrys := r.Exists(filepath.Join(root, "poetry.lock")) && !r.Exists(filepath.Join(root, "uv.lock"))
	if readTOML(r, filepath.Join(root, pyprojectName), &project) && !isPoetrys {
		if prefix := uvPrefix(r, root, project); prefix != "" {
			return prefix
		}
	}
	return filepath.Join(root, ".venv")
}
