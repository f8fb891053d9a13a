package activate

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"gpuenv/activate/environ"
	"gpuenv/activate/host"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/recorder"
	"gpuenv/activate/internal/state"
	"gpuenv/activate/project"
	"gpuenv/resolver"
	"gpuenv/resolver/manifest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o777))
	must(t, os.WriteFile(path, []byte(text), 0o666))
}

// lockedProject locks a manifest offline, on an empty machine: no driver, no Python and no library.
func lockedProject(t *testing.T, text string) project.Settings {
	t.Helper()
	top := paths.Real(t.TempDir())
	for _, name := range []string{"HOME", "TMPDIR", "PATH", "GPUENV_SYSROOT"} {
		must(t, os.Mkdir(filepath.Join(top, name), 0o777))
		t.Setenv(name, filepath.Join(top, name))
	}
	for _, name := range []string{"VIRTUAL_ENV", "CONDA_PREFIX", "LD_LIBRARY_PATH", "UV_PROJECT_ENVIRONMENT"} {
		t.Setenv(name, "")
	}
	s := project.Settings{Dir: top + "/project", Home: top + "/store", Env: manifest.DefaultEnv, Offline: true}
	writeFile(t, s.Dir+"/gpuenv.toml", text)
	_, err := open(t, s).Lock(t.Context(), resolver.Upgrade{})
	must(t, err)
	return s
}

func open(t *testing.T, s project.Settings) *project.Project {
	t.Helper()
	p, err := project.Open(s)
	must(t, err)
	return p
}

const stampedManifest = "[python]\ndiscover = true\n[env.lab]\n"

// stampCase is a project that has just been prepared, and the next call on it.
type stampCase struct {
	*testing.T
	settings project.Settings
	options  Options
	view     string
}

func preparedCase(t *testing.T) *stampCase {
	c := &stampCase{T: t, settings: lockedProject(t, stampedManifest)}
	if _, ok := Recall(c.settings, c.options); ok {
		t.Fatal("there is a stamp before the first activation")
	}
	result, err := Prepare(t.Context(), open(t, c.settings), c.options)
	must(t, err)
	if a, ok := Recall(c.settings, c.options); !ok || !reflect.DeepEqual(*a, result.Activation) {
		t.Fatalf("recalled %+v, want %+v", a, result.Activation)
	}
	c.view = result.View
	return c
}

func (c *stampCase) write(name, text string) {
	writeFile(c.T, filepath.Join(c.settings.Dir, name), text)
}

func (c *stampCase) writeOnHost(name, text string) { writeFile(c.T, host.Path(name), text) }

func TestStampLapsesWhenWhatItRestsOnChanges(t *testing.T) {
	for name, change := range map[string]func(*stampCase){
		"the manifest":          func(c *stampCase) { c.write("gpuenv.toml", "[env.gpu]\n") },
		"the lock":              func(c *stampCase) { c.write("gpuenv.lock", "") },
		"a new dependency file": func(c *stampCase) { c.write("requirements.txt", "torch\n") },
		"a new virtualenv":      func(c *stampCase) { c.write(".venv/pyvenv.cfg", "version = 3.12.0\n") },
		"the project's link":    func(c *stampCase) { must(c.T, os.Remove(c.settings.Dir+"/.gpuenv/default")) },
		"the view":              func(c *stampCase) { must(c.T, os.Rename(c.view, c.view+".gone")) },
		"a permission":          func(c *stampCase) { must(c.T, open(c.T, c.settings).Allow("")) },
		"the library path":      func(c *stampCase) { c.Setenv("LD_LIBRARY_PATH", "/opt/lib") },
		"the loader's cache":    func(c *stampCase) { c.writeOnHost("/etc/ld.so.cache", "") },
		"a system library":      func(c *stampCase) { c.writeOnHost("/usr/lib/libcudnn.so.9", "") },
		"the kernel module":     func(c *stampCase) { c.writeOnHost("/proc/driver/nvidia/version", "550.54") },
		"the environment":       func(c *stampCase) { c.settings.Env = "lab" },
		"--isolate":             func(c *stampCase) { c.options.Isolate = true },
		"only variables":        func(c *stampCase) { c.options.Purpose = ToPrint },
	} {
		t.Run(name, func(t *testing.T) {
			c := preparedCase(t)
			change(c)
			if _, ok := Recall(c.settings, c.options); ok {
				t.Error("the stamp still holds")
			}
		})
	}
}

func TestStampOutlastsWhatCannotChangeAnActivation(t *testing.T) {
	c := preparedCase(t)
	for name, change := range map[string]func(){
		"a checkpoint":     func() { c.write("model.ckpt", "") },
		"a saved manifest": func() { c.write("gpuenv.toml", stampedManifest) },
		"another variable": func() { t.Setenv("SLURM_JOB_ID", "7") },
		"a mirror":         func() { c.settings.Mirrors = []string{"/mirror"} },
		"--locked":         func() { c.options.Locked = true },
		"a sync":           func() { c.options.Purpose = ToSync },
		"the activation itself": func() {
			a, _ := Recall(c.settings, c.options)
			for name, value := range environ.Parse(os.Environ()).With(a.Changes) {
				t.Setenv(name, value)
			}
		},
	} {
		change()
		if _, ok := Recall(c.settings, c.options); !ok {
			t.Fatalf("%s has ended the stamp", name)
		}
	}
}

func TestFilesThatChangeDuringAnActivationGetNoStamp(t *testing.T) {
	for file, text := range map[string]string{"gpuenv.toml": "[env.lab]\n", "gpuenv.lock": "", "notes.txt": ""} {
		s := lockedProject(t, "")
		p := open(t, s)
		lock, err := p.Check()
		must(t, err)
		writeFile(t, filepath.Join(s.Dir, file), text)
		if got := recordProject(recorder.New(os.Getenv), p, lock); got != !strings.HasPrefix(file, "gpuenv") {
			t.Errorf("after a change to %s, unchanged is %v", file, got)
		}
	}
}

// Without --locked such a lock follows what is installed, and with it the run may be refused.
func TestStampOfAPythonThatDiffersHoldsOnlyForTheSameLocked(t *testing.T) {
	s := lockedProject(t, "")
	r := recorder.New(callerVariables())
	r.WatchContent(s.Dir + "/gpuenv.toml")
	for _, stampedLocked := range []bool{false, true} {
		content := stamped{Differs: true, Locked: stampedLocked}
		must(t, state.Remember(state.Home(s.Home), stampKey(s, s.Dir, Options{}), r, content))
		for _, locked := range []bool{false, true} {
			if _, ok := Recall(s, Options{Locked: locked}); ok != (locked == stampedLocked) {
				t.Errorf("stamped with locked %v and asked with %v, it holds: %v", stampedLocked, locked, ok)
			}
		}
	}
}
