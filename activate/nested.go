package activate

import (
	"os"

	"gpuenv/activate/internal/paths"
	"gpuenv/activate/project"
	"gpuenv/resolver/manifest"
)

// ActiveEnv returns the named environment that this process was activated for, if dir lies in that same project.
// Otherwise it returns the default one.
func ActiveEnv(dir string) string {
	name := os.Getenv(envVariable)
	if name == "" || name == manifest.DefaultEnv {
		return manifest.DefaultEnv
	}
	root, err := project.Find(project.Settings{Dir: dir})
	if err != nil || paths.Real(root) != paths.Real(os.Getenv(projectVariable)) {
		return manifest.DefaultEnv
	}
	return name
}
