package install

import (
	"os"
	"path/filepath"
	"slices"

	"gpuenv/activate"
	"gpuenv/activate/internal/state"
	"gpuenv/activate/project"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/pydeps"
)

// stamped is what the stamp of an installation keeps, besides the files that it rests on.
type stamped struct{ Discovery *pydeps.Choice }

// IsDone reports whether the project is installed and synced, and nothing has changed since. It starts no program.
func IsDone(settings project.Settings, options Options) bool {
	root, err := project.Find(settings)
	if err != nil || !isInstalled(settings, root, options) {
		return false
	}
	_, isSynced := activate.Recall(settings, activate.Options{Purpose: activate.ToSync, Locked: options.Locked})
	return isSynced
}

// isInstalled is false whenever the installer has arguments, as only it knows what they ask for.
func isInstalled(settings project.Settings, root string, options Options) bool {
	if len(options.Args) > 0 {
		return false
	}
	caller := callerVariables()
	s, ok := state.Recall[stamped](state.Home(settings.Home), stampKey(settings, root), func(name string) string {
		return caller[name]
	})
	return ok && s.Discovery.Holds(os.DirFS(root))
}

// stampKey keeps these stamps apart from those of activations, which any change of PATH outdates.
func stampKey(settings project.Settings, root string) state.Key {
	return state.Key{Project: "install " + root, Facts: []string{settings.Env}}
}

// watchInputs records the files that people edit before anything is installed.
// An edit during a long build then outdates the stamp.
func (j *job) watchInputs() {
	isLockfile := func(name string) bool { return filepath.Ext(name) == ".lock" }
	j.read.WatchContent(slices.DeleteFunc(j.project.Inputs(), isLockfile)...)
}

// writeStamp records the installation. The stamp holds until an input changes,
// or until a package that is installed now is removed or replaced.
func (j *job) writeStamp() {
	p := j.project
	j.read.WatchContent(p.Inputs()...)
	if python := pyenv.FindRecorded(j.read, p.Root, p.Env.Python.Venv); python != nil && j.python != nil {
		installed, _ := python.Distributions()
		for _, d := range installed {
			j.read.WatchPresence(d.Info)
		}
	}
	key := stampKey(p.Settings, p.Root)
	if err := state.Remember(state.Home(p.Settings.Home), key, j.read, stamped{p.Discovery()}); err != nil {
		j.reporter.Debug("The next install will run the installer again: %v", err)
	}
}
