package activate

import (
	"bytes"
	"fmt"
	"os"
	"reflect"

	"gpuenv/activate/environ"
	"gpuenv/activate/host"
	"gpuenv/activate/internal/recorder"
	"gpuenv/activate/internal/state"
	"gpuenv/activate/project"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/pydeps"
)

// Recall returns the activation that Prepare last gave, if nothing that it rests on has changed since.
// It reads two small files and looks at some others; it parses no lock, takes no lock and starts no program.
func Recall(settings project.Settings, options Options) (*Activation, bool) {
	root, err := project.Find(settings)
	if err != nil {
		return nil, false
	}
	return recall(settings, root, options)
}

// stamped is what a stamp keeps.
type stamped struct {
	Activation Activation
	// Differs says that the Python environment differs from the lock. What happens then depends on --locked,
	// so the stamp holds only for a call with the same Locked.
	Differs, Locked bool
	// Discovery lists the names among which the dependency files were chosen.
	// The names are compared and not the folder's time, which every log and checkpoint changes.
	Discovery *pydeps.Choice
}

func recall(settings project.Settings, root string, options Options) (*Activation, bool) {
	s, ok := state.Recall[*stamped](state.Home(settings.Home), stampKey(settings, root, options), callerVariables())
	if !ok || s == nil {
		return nil, false
	}
	isForOtherLocked := s.Differs && s.Locked != options.Locked
	if isForOtherLocked || !s.Discovery.Holds(os.DirFS(root)) {
		return nil, false
	}
	return &s.Activation, true
}

// remember leaves the stamp of an activation that was made from what r has read.
func remember(r *recorder.Recorder, p *project.Project, options Options, a Activation) {
	key, content := stampKey(p.Settings, p.Root, options), stamped{a, p.Differs(), options.Locked, p.Discovery()}
	if err := state.Remember(state.Home(p.Settings.Home), key, r, content); err != nil {
		p.Settings.Report.Debug("The next start will be as slow as this one: %v", err)
	}
}

// callerVariables reads the caller's environment as it is without any earlier activation.
func callerVariables() (getenv func(string) string) {
	base := environ.Parse(os.Environ()).Undone()
	return func(name string) string { return base[name] }
}

// recordProject records the files that the project has read. It reports whether the manifest and the lock on disk are
// still those that were read.
// If another process has just changed them, a stamp would tie the new files to the old stack.
func recordProject(r *recorder.Recorder, p *project.Project, lock *lockfile.Lock) (isUnchanged bool) {
	r.WatchContent(p.Inputs()...)
	r.WatchContent(project.GrantFile(p.Settings, p.Root))
	now, err := project.Open(p.Settings)
	if err != nil {
		return false
	}
	onDisk, err := now.ReadLock()
	return err == nil && reflect.DeepEqual(now.Manifest, p.Manifest) && bytes.Equal(onDisk.Encode(), lock.Encode())
}

// stampKey separates the stamps of different calls, and of machines that share a home.
// It takes every setting and option, less those that cannot change a finished activation.
// A new field therefore counts without being named here.
func stampKey(settings project.Settings, root string, options Options) state.Key {
	startedInRoot := root == settings.Dir // a manifest found upwards needs more trust
	settings.Dir, settings.Offline, settings.Mirrors, settings.Report = "", false, nil, nil
	options.Locked = false // the stamp itself says where that matters
	if options.Purpose == ToSync {
		options.Purpose = ToRun
	}
	hostname, _ := os.Hostname()
	moduleFile := host.Path("/proc/driver/nvidia/version")
	module, _ := os.ReadFile(moduleFile)
	program, _ := os.Executable()
	return state.Key{Project: root, Facts: []string{
		fmt.Sprintf("%#v %#v", settings, options), fmt.Sprint(os.Getuid(), startedInRoot),
		hostname, moduleFile, string(module), recorder.Fingerprint(program),
	}}
}
