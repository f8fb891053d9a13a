package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpuenv/testdata/standin"
)

// redirectCase is a project whose lock differs from the wheels in its virtualenv.
type redirectCase struct {
	name, venv, manifest, torch string
	pins, wheels                []string // what PyTorch was built on, and what is installed
	loads                       []string // patterns for what probe prints of the lock
	lockMayFollow               bool     // this PyTorch has other pins than the tables say, so a sync without --locked may lock again
	needsGrant                  bool
}

func redirectCases() []redirectCase {
	const newerCuDNN = "[frameworks]\ntorch = \"2.5.1+cu124\"\n[libraries]\ncudnn = \"9.10.2\"\n"
	loadsNewerCuDNN := []string{`^loaded libcudnn.so.9 9.10.2.21 `, `^loaded libcudnn_cnn.so.9 9.10.2.21 `, `! 9\.1\.0\.70 `}
	return []redirectCase{
		{
			name: "inside", venv: ".venv", manifest: newerCuDNN,
			torch: "2.5.1+cu124", pins: torch251Wheels(), wheels: torch251Wheels(), loads: loadsNewerCuDNN,
		},
		{
			name: "outside", venv: "../venv", manifest: newerCuDNN + "[python]\nvenv = \"../venv\"\n",
			torch: "2.5.1+cu124", pins: torch251Wheels(), wheels: torch251Wheels(), loads: loadsNewerCuDNN, needsGrant: true,
		},
		{
			// CUDA 13's wheels share one folder, so the redirect lies among files that stay.
			name: "one-folder", venv: ".venv", torch: "2.10.0+cu130",
			manifest: "[frameworks]\ntorch = \"2.10.0+cu130\"\n[libraries]\ncublas = \"13.1\"\ncudnn = \"9.20\"\n",
			pins:     []string{"cudart@13", "cublas@13", "nvrtc@13", "cudnn=9.20.0.48@13"},
			wheels:   []string{"cudart@13", "cublas=13.0.0.19@13.0.0", "nvrtc@13", "cudnn=9.20.0.48@13"},
			loads:    []string{`^loaded libcublas.so.13 13.1.0.3 `, `! 13\.0\.0\.19 `}, lockMayFollow: true,
		},
	}
}

// upgradedMachine has a release and today's binary, which share one home and one project.
type upgradedMachine struct {
	*world
	redirectCase
	released  string // the release's binary
	installed string // the virtualenv's snapshot, before any gpuenv touched it
}

func eachUpgrade(t *testing.T, test func(m *upgradedMachine)) {
	eachRelease(t, func(t *testing.T, release pastRelease) {
		for _, c := range redirectCases() {
			t.Run(c.name, func(t *testing.T) {
				t.Parallel()
				m := &upgradedMachine{world: newWorld(t), redirectCase: c, released: release.binary}
				m.setenv("GPUENV_INDEX", m.serve(defaultIndex))
				m.write("gpuenv.toml", c.manifest)
				for _, d := range append(standin.Wheels(t, c.wheels...), standin.Torch(t, c.torch, c.pins...)) {
					d.Install(t, m.path(c.venv))
				}
				m.installed = snapshot(t, m.path(c.venv))
				test(m)
			})
		}
	})
}

// setUpWith has one binary lock, allow and redirect. Nothing may be downloaded after that.
func (m *upgradedMachine) setUpWith(binary string) {
	m.run(binary, "lock")
	m.run(binary, "allow")
	m.run(binary, "sync")
	m.wantLockLoaded()
	m.requests.archives.Store(0)
	m.t.Cleanup(func() {
		if n := m.requests.archives.Load(); n > 0 {
			m.t.Errorf("%d archives were downloaded again", n)
		}
	})
}

func (m *upgradedMachine) probe() []string {
	torch := filepath.Join(standin.SitePackages(m.t, m.path(m.venv)), "torch/lib/libtorch_cuda.so")
	return []string{"probe", torch, "call:cudnnConvolutionForward"}
}

// wantLockLoaded runs the probe after the launcher's words, or alone, which shows that the virtualenv itself is whole.
func (m *upgradedMachine) wantLockLoaded(launcher ...string) {
	m.t.Helper()
	words := append(launcher, m.probe()...)
	m.match(m.run(words[0], words[1:]...), append(m.loads, `^cudnnConvolutionForward = 0$`)...)
}

func (m *upgradedMachine) wantVenvAsInstalled() {
	m.t.Helper()
	if now := snapshot(m.t, m.path(m.venv)); now != m.installed {
		m.t.Errorf("the virtualenv has lost\n%sand gained\n%s", linesMissing(m.installed, now), linesMissing(now, m.installed))
	}
}

func linesMissing(text, from string) (missing string) {
	for line := range strings.Lines(text) {
		if !strings.Contains("\n"+from, "\n"+line) {
			missing += line
		}
	}
	return missing
}

func TestPromiseProjectOpens(t *testing.T) {
	eachUpgrade(t, func(m *upgradedMachine) {
		m.setUpWith(m.released)
		files := m.read("gpuenv.toml") + m.read("gpuenv.lock")
		wantFilesKept := func() {
			m.t.Helper()
			if now := m.read("gpuenv.toml") + m.read("gpuenv.lock"); now != files {
				m.t.Errorf("the manifest or the lock was rewritten, and gained\n%s", linesMissing(now, files))
			}
		}
		var then, now any
		m.check(json.Unmarshal([]byte(m.run(m.released, "list", "--json")), &then))
		m.check(json.Unmarshal([]byte(m.run("gpuenv", "list", "--json")), &now))
		if !holdsAll(now, then) {
			m.t.Errorf("the lock is read as\n%v\nand was\n%v", now, then)
		}
		m.run("gpuenv", "lock", "--check")
		m.wantLockLoaded("gpuenv", "run", "--locked", "--offline")
		m.run("gpuenv", "sync", "--locked")
		wantFilesKept()
		m.wantLockLoaded("gpuenv", "run")
		m.run("gpuenv", "sync")
		m.run("gpuenv", "store", "gc")
		m.run("gpuenv", "store", "verify")
		m.wantLockLoaded()
		m.wantLockLoaded("gpuenv", "run")
		if !m.lockMayFollow {
			wantFilesKept()
		}
		m.run("gpuenv", "restore")
		m.wantVenvAsInstalled()
	})
}

func TestPromiseManifestOpens(t *testing.T) {
	eachRelease(t, func(t *testing.T, release pastRelease) {
		w := newWorld(t)
		w.write("requirements.txt", "torch==2.5.1+cu124\n")
		w.run(release.binary, "init")
		w.run(release.binary, "add", "cudnn==9.10.2", "nvcc")
		w.run(release.binary, "add", "--static", "cublas")
		w.run(release.binary, "add", "-e", "newer", "cudnn==9.20.0")
		w.run("gpuenv", "lock", "--check")
		keepsEveryChoice(w)
		w.run("gpuenv", "add", "nvjpeg")
		w.match(w.run("gpuenv", "run", "probe", "libcudnn.so"), ` 9\.10\.2\.21 `)
		w.match(w.run("gpuenv", "run", "-e", "newer", "probe", "libcudnn.so"), ` 9\.20\.0\.48 `)
	})
}

func TestPromiseRestoreComesFirst(t *testing.T) {
	eachUpgrade(t, func(m *upgradedMachine) {
		m.setUpWith(m.released)
		m.run("gpuenv", "restore")
		m.wantVenvAsInstalled()
	})
}

func TestPromiseGCComesFirst(t *testing.T) {
	eachUpgrade(t, func(m *upgradedMachine) {
		m.setUpWith(m.released)
		m.run("gpuenv", "store", "verify")
		m.run("gpuenv", "store", "gc")
		m.run("gpuenv", "store", "verify")
		m.wantLockLoaded()
		m.wantLockLoaded(m.released, "run", "--locked", "--offline")
		if m.needsGrant { // with the project gone, only the virtualenv still uses the files
			m.check(os.RemoveAll(m.dir))
			m.dir, m.venv = m.root, m.path(m.venv)
			m.run("gpuenv", "store", "gc")
			m.wantLockLoaded()
		}
	})
}

func TestPromiseGrantHolds(t *testing.T) {
	needTools(t, "bash")
	eachUpgrade(t, func(m *upgradedMachine) {
		m.setUpWith(m.released)
		m.wantLockLoaded("bash", "-ec", `eval "$(gpuenv hook bash --prompt)"; test -d "$GPUENV_VIEW"; exec "$@"`, "bash")
		m.run("gpuenv", "restore")
		m.wantLockLoaded("gpuenv", "run")

		m.run("gpuenv", "restore")
		m.run("gpuenv", "deny")
		m.match(m.run("gpuenv", "hook", "bash", "--prompt"), `!GPUENV_VIEW`)
		if m.needsGrant {
			m.exits(1, "gpuenv", "sync")
			m.exits(1, m.released, "sync")
		}
	})
}

// A shell stays open while gpuenv is upgraded.
func TestPromiseActivationIsUndone(t *testing.T) {
	needTools(t, "bash")
	eachUpgrade(t, func(m *upgradedMachine) {
		m.setUpWith(m.released)
		m.setenv("LD_LIBRARY_PATH", "/with space::/a,b;c%")
		m.setenv("PYTHONHOME", "/nowhere")
		after := func(script string) string { return m.run("bash", "-ec", script+"\nenv | sort", m.released) }
		const (
			activate = `eval "$("$0" env --shell bash)"; test -d "$GPUENV_VIEW"; `
			undo     = `eval "$(gpuenv env --undo --shell bash)"`
		)
		before := after("")
		for _, script := range []string{activate + undo, activate + `eval "$(gpuenv env --shell bash)"; ` + undo} {
			if now := after(script); now != before {
				m.t.Errorf("%s\nlost\n%sand left\n%s", script, linesMissing(before, now), linesMissing(now, before))
			}
		}
	})
}

// A cluster's nodes, or a user's containers, do not all upgrade on one day.
func TestPromiseReleaseSharesWhatTodayMade(t *testing.T) {
	eachUpgrade(t, func(m *upgradedMachine) {
		m.setUpWith("gpuenv")
		m.wantReleaseDoesNoHarm()
	})
}

func TestPromiseReleaseSharesWhatTodayTookOver(t *testing.T) {
	eachUpgrade(t, func(m *upgradedMachine) {
		m.setUpWith(m.released)
		m.run("gpuenv", "sync")
		m.run("gpuenv", "store", "gc")
		m.wantReleaseDoesNoHarm()
	})
}

func (m *upgradedMachine) wantReleaseDoesNoHarm() {
	for _, line := range []string{"store gc", "store info", "store verify --repair", "list", "sync --locked", "store gc"} {
		m.releaseWorksOrRefuses(strings.Fields(line)...)
		m.wantLockLoaded()
		m.run("gpuenv", "store", "verify")
		m.wantLockLoaded("gpuenv", "run", "--locked", "--offline")
	}
	if stdout, worked := m.releaseWorksOrRefuses(append([]string{"run"}, m.probe()...)...); worked {
		m.match(stdout, m.loads...)
	}
	if _, worked := m.releaseWorksOrRefuses("restore"); worked {
		m.wantVenvAsInstalled()
	}
	m.wantLockLoaded("gpuenv", "run")
	m.run("gpuenv", "restore")
	m.wantVenvAsInstalled()
}

func (m *upgradedMachine) releaseWorksOrRefuses(args ...string) (stdout string, worked bool) {
	m.t.Helper()
	got := m.finish(m.command(m.released, args...))
	if got.status != 0 {
		m.t.Logf("the release refuses %q:\n%s", args, got.stderr)
		m.match(got.stderr, `^gpuenv: `, `^hint: `, `!^panic: `)
	}
	return got.stdout, got.status == 0
}
