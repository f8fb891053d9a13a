package project_test

import (
	"slices"
	"strings"
	"testing"

	"gpuenv/activate/project"
	"gpuenv/resolver"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
)

const torchManifest = `[python]
from = ["requirements.txt"]
[target]
platforms = ["linux-x86_64"]
driver = "550"
[libraries]
nvjpeg = "12"
[env.lab]
`

func torchProject(t *testing.T) *sandbox {
	return newSandbox(t, files{
		"gpuenv.toml": torchManifest, "requirements.txt": "-r gpu.txt\nnumpy\n", "gpu.txt": "torch==2.4.0\n",
	})
}

func TestWhatMakesALockStale(t *testing.T) {
	b := torchProject(t).lock()
	locked := b.read()
	for _, test := range []struct {
		name, file, old, new string
		reason               string // "" if the lock stays fresh
	}{
		{"a comment", "gpuenv.toml", "[python]", "# a note\n[python]", ""},
		{"isolation", "gpuenv.toml", "[python]", "[activate]\nisolate = true\n[python]", ""},
		{"a package with no GPU code", "requirements.txt", "numpy", "numpy>=2\nrich", ""},
		{"CRLF in the lock", "gpuenv.lock", "\n", "\r\n", ""},
		{"a library's range", "gpuenv.toml", `nvjpeg = "12"`, `nvjpeg = "12.3"`, "nvjpeg"},
		{"a library less", "gpuenv.toml", `nvjpeg = "12"`, "", "nvjpeg"},
		{"the driver", "gpuenv.toml", "550", "535", "535"},
		{"a framework in an included file", "gpu.txt", "2.4.0", "2.5.1", "torch"},
		{"an environment more", "gpuenv.toml", "[env.lab]", "[env.lab]\n[env.ci]", "new: environment ci"},
		{"an environment less", "gpuenv.toml", "[env.lab]", "", "gone: environment lab"},
		{"a platform", "gpuenv.toml", "linux-x86_64", "linux-sbsa", "new: environment default on linux-sbsa"},
		{"the index", "gpuenv.toml", "[target]", "[source]\nindex = './index'\n[target]", "[source] index"},
	} {
		t.Run(test.name, func(t *testing.T) {
			b.T = t
			b.write(locked)
			b.write(files{test.file: strings.ReplaceAll(locked[test.file], test.old, test.new)})
			before := b.read()
			if _, err := b.open().Check(); test.reason == "" {
				b.must(err)
			} else {
				b.wantError(err, problem.StatusRefused, test.reason)
			}
			b.wantFiles(before)
		})
	}
}

func TestInputsListEveryFileThatWasRead(t *testing.T) {
	b := torchProject(t).lock()
	p := b.open()
	_, err := p.Check()
	b.must(err)
	for name := range b.read() {
		if !slices.Contains(p.Inputs(), b.root+"/"+name) {
			t.Errorf("%s is not among %q", name, p.Inputs())
		}
	}
}

func TestCurrentLocksAgainUnlessLocked(t *testing.T) {
	for name, test := range map[string]struct {
		start func(*testing.T) *sandbox
		want  string
	}{
		"no lock": {torchProject, "there is no gpuenv.lock"},
		"a stale lock": {func(t *testing.T) *sandbox {
			b := torchProject(t).lock()
			b.write(files{"gpu.txt": "torch==2.5.1\n"})
			return b
		}, "out of date"},
	} {
		t.Run(name, func(t *testing.T) {
			b := test.start(t)
			before := b.read()
			_, err := b.open().Current(t.Context(), true)
			b.wantError(err, problem.StatusRefused, test.want)
			preview, isNew, err := b.open().Preview(t.Context(), false)
			b.must(err)
			b.wantFiles(before)

			_, err = b.open().Current(t.Context(), false)
			b.must(err)
			if written := b.read()["gpuenv.lock"]; !isNew || written != string(preview.Encode()) {
				t.Errorf("is new is %v; the preview was\n%s\nand the lock is\n%s", isNew, preview.Encode(), written)
			}
			_, err = b.open().Check()
			b.must(err)
		})
	}
}

func TestDamagedLockIsReportedAndNotReplaced(t *testing.T) {
	b := torchProject(t)
	b.write(files{"gpuenv.lock": "[[stack\n"})
	before := b.read()
	_, err := b.open().Current(t.Context(), false)
	b.wantError(err, problem.StatusBadInput, "gpuenv.lock")
	b.wantFiles(before)
}

func TestLockThatChangesNothingWritesNothing(t *testing.T) {
	b := torchProject(t).lock()
	b.write(files{"gpuenv.lock": strings.ReplaceAll(b.read()["gpuenv.lock"], "\n", "\r\n")})
	before := b.read()
	b.lock().wantFiles(before)
}

func TestWiderRangeKeepsTheLockedRelease(t *testing.T) {
	b := newSandbox(t, files{"gpuenv.toml": "[libraries]\ncudart = '12.4'\n"}).lock()
	b.write(files{"gpuenv.toml": "[libraries]\ncudart = '12'\n"})
	lock, err := b.open().Current(t.Context(), false)
	b.must(err)
	if got := lock.Stacks[0].Components[0].Version; !got.HasPrefix(version.New(12, 4)) {
		t.Errorf("cudart has moved to %v", got)
	}
	lock, err = b.open().Lock(t.Context(), resolver.Upgrade{Names: []string{"cudart"}})
	b.must(err)
	if got := lock.Stacks[0].Components[0].Version; got.Less(version.New(12, 5)) {
		t.Errorf("after an upgrade cudart is %v", got)
	}
	_, err = b.open().Lock(t.Context(), resolver.Upgrade{Names: []string{"cudrat"}})
	b.wantError(err, problem.StatusBadInput, "did you mean cudart?")
}

func TestTargetIsWrittenOnlyIfAStackSuitsIt(t *testing.T) {
	b := newSandbox(t, files{"gpuenv.toml": "[libraries]\ncudart = '12.4'\n"}).lock()
	before := b.read()
	b.settings.Target = manifest.Target{Driver: version.New(470)}
	_, err := b.open().Lock(t.Context(), resolver.Upgrade{})
	b.wantError(err, problem.StatusRefused, "470")

	b.settings.Target.Driver = version.New(550)
	_, err = project.DryLock(t.Context(), b.settings, resolver.Upgrade{})
	b.must(err)
	b.wantFiles(before)
	if got := b.lock().open().Env.Target.Driver; got.String() != "550" {
		t.Errorf("the target's driver is %v", got)
	}
}

func TestLockFollowsAnotherInstalledBuildOnlyWhereTheProjectAllowsIt(t *testing.T) {
	const info = ".venv/lib/python3.12/site-packages/torch-2.5.1+cu121.dist-info/"
	for requirement, follows := range map[string]bool{"torch>=2.4,<2.7": true, "torch==2.4.0": false} {
		t.Run(requirement, func(t *testing.T) {
			b := newSandbox(t, files{"gpuenv.toml": fromManifest, "requirements.txt": requirement}).lock()
			b.write(files{
				".venv/pyvenv.cfg": "version = 3.12.0\n",
				info + "METADATA":  "Name: torch\nVersion: 2.5.1+cu121\n", info + "RECORD": "",
			})
			before := b.read()
			_, err := b.open().Check() // it never looks at the machine
			b.must(err)
			if _, err = b.open().Current(t.Context(), true); follows {
				b.wantError(err, problem.StatusRefused, "gpuenv install")
			}
			b.wantFiles(before)

			lock, err := b.open().Current(t.Context(), false)
			b.must(err)
			if got := lock.Stacks[0].Frameworks[0]; (got.Version == "2.5.1") != follows {
				t.Errorf("it has locked %v, and said\n%s", got, b.said)
			}
		})
	}
}
