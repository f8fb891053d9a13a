package activate

import (
	"bytes"
	"fmt"
	"os"
	"reflect"

	"gpuenv/activate/environ"
	"gpuenv/activate/host"
	"gpuenv/activate/internal/state"
	"gpuenv/activate/isolate"
	"gpuenv/activate/project"
	"gpuenv/resolver/lockfile"
)

// Recall returns the activation that Prepare last gave, if nothing that it rests on has changed since.
// It reads one small file and looks at some others; it parses no lock, takes no lock and starts no program.
func Recall(settings project.Settings, options Options) (*Activation, bool) {
	root, err := project.Find(settings)
	if err != nil {
		return nil, false
	}
	return recall(settings, root, options)
}

func recall(settings project.Settings, root string, options Options) (*Activation, bool) {
	a, ok := state.Recall[*Activation](state.Home(settings.Home), stampKey(settings, root, options))
	return a, ok && a != nil
}

// watchInputs reports whether the manifest and the lock are still those that were read. If
// another process has just changed them, a stamp would tie the new files to the old stack.
func (j *job) watchInputs(lock *lockfile.Lock) (steady bool) {
	j.watches = state.Contents(append(j.project.Inputs(), project.GrantFile(j.project.Settings, j.project.Root))...)
	now, err := project.Open(j.project.Settings)
	if err != nil {
		return false
	}
	onDisk, err := now.ReadLock()
	return err == nil && reflect.DeepEqual(now.Manifest, j.project.Manifest) && bytes.Equal(onDisk.Encode(), lock.Encode())
}

func (j *job) remember() {
	settings := j.project.Settings
	if err := state.Remember(j.home, stampKey(settings, j.project.Root, j.options), j.watches, j.Activation); err != nil {
		j.report.Debug("The next start will be as slow as this one: %v", err)
	}
}

// stampKey holds what differs between callers and between the machines that share a home.
func stampKey(settings project.Settings, root string, options Options) state.Key {
	if options.Purpose == ToSync {
		options.Purpose = ToRun
	}
	hostname, _ := os.Hostname()
	module, _ := os.ReadFile(host.Path("/proc/driver/nvidia/version"))
	program, _ := os.Executable()
	facts := []string{
		settings.Home, settings.Env, settings.Index, hostname, string(module), state.Paths(program)[0].Look,
		fmt.Sprint(os.Getuid(), options.Purpose, options.Isolate, options.entered, root == settings.Dir), // a manifest found upwards needs more trust
	}
	base := environ.Parse(os.Environ()).Undone()
	for _, name := range []string{
		"PATH", "LD_LIBRARY_PATH", "HOME", "GPUENV_SYSROOT", "GPUENV_SHARED", isolate.Variable,
		"VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_VERSION", "PYTHONPATH", "PYTHONUSERBASE", "PYTHONNOUSERSITE",
		"CUDAHOSTCXX", "NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "CMAKE_TOOLCHAIN_FILE",
	} {
		facts = append(facts, base[name])
	}
	return state.Key{Project: root, Facts: facts}
}
