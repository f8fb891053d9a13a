package activate

import (
	"os"
	"path/filepath"

	"gpuenv/activate/internal/owner"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/project"
)

// KeepHomeOwner notes whose GPUENV_HOME is, or will be. The function that it returns gives that user what root has made there since.
func KeepHomeOwner(settings project.Settings) (giveBack func()) {
	if os.Geteuid() != 0 {
		return func() {}
	}
	top, like := settings.Home, settings.Home
	for !paths.Exists(like) && like != filepath.Dir(like) {
		top, like = like, filepath.Dir(like)
	}
	// A new store elsewhere than in the user's home folder is root's own, as one for a whole machine is.
	if home, _ := os.UserHomeDir(); top != like && !paths.Inside(home, like) {
		return func() {}
	}
	return func() { owner.GiveBack(top, like) }
}

// giveBackOwnFolder does the same for the .gpuenv of a project or a Python environment.
func giveBackOwnFolder(folder string) { owner.GiveBack(filepath.Join(folder, ".gpuenv"), folder) }
