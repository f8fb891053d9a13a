package activate

import (
	"os"
	"path/filepath"

	"gpuenv/activate/internal/owner"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/project"
)

// KeepHomeOwner keeps `sudo gpuenv` from leaving root's files in a user's GPUENV_HOME. Call it before the first write.
// The function that it returns hands what root has made there to the owner of the home, or of its nearest parent.
func KeepHomeOwner(settings project.Settings) (giveBack func()) {
	if os.Geteuid() != 0 {
		return func() {}
	}
	top, existing := settings.Home, settings.Home
	for !paths.Exists(existing) && existing != filepath.Dir(existing) {
		top, existing = existing, filepath.Dir(existing)
	}
	// A new store outside the user's home folder stays root's, as it is meant for the whole machine.
	if home, _ := os.UserHomeDir(); top != existing && !paths.Inside(home, existing) {
		return func() {}
	}
	return func() { owner.GiveBack(top, existing) }
}

// restoreFolderOwner hands what root has made in the .gpuenv of a project or a Python environment to the owner.
func restoreFolderOwner(folder string) { owner.GiveBack(filepath.Join(folder, ".gpuenv"), folder) }
