package project_test

import (
	"cmp"
	"os"
	"strings"
	"testing"

	"gpuenv/activate/internal/paths"
	"gpuenv/activate/project"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
)

func libraryEntry(name string, versions ...string) manifest.Entry {
	return manifest.Entry{Name: name, Versions: versions}
}

func (b *sandbox) add(entries ...manifest.Entry) error {
	return project.Add(b.Context(), b.settings, entries, nil)
}

// wantManifest also wants a lock that is fresh for it.
func (b *sandbox) wantManifest(want string) {
	b.Helper()
	if got := b.read()["gpuenv.toml"]; got != want {
		b.Errorf("the manifest is\n%s\nwant\n%s", got, want)
	}
	_, err := b.open().Check()
	b.must(err)
}

const (
	cudartManifest = "[libraries]\ncudart = \"12.4\" # for the cluster\n"
	fromManifest   = "[python]\nfrom = [\"requirements.txt\"]\n"
)

func TestAddEditsTheManifestAndLocks(t *testing.T) {
	torch := manifest.Entry{Name: "torch", Framework: true}
	for name, test := range map[string]struct {
		before, env string
		entry       manifest.Entry
		after       string
	}{
		"a new library": {
			before: cudartManifest, entry: libraryEntry("nvjpeg"), after: cudartManifest + "nvjpeg = \"*\"\n",
		},
		"a new version keeps the comment": {
			before: cudartManifest, entry: libraryEntry("cudart", "12.6"),
			after: "[libraries]\ncudart = \"12.6\" # for the cluster\n",
		},
		"no version keeps the range": {before: cudartManifest, entry: libraryEntry("cudart"), after: cudartManifest},
		"static keeps the range": {
			before: "[libraries]\ncudart = \"12.4\"\n", entry: manifest.Entry{Name: "cudart", Static: true},
			after: "[libraries]\ncudart = { version = \"12.4\", static = true }\n",
		},
		"a new environment": {
			before: cudartManifest, env: "lab", entry: libraryEntry("cudart", "12.6"),
			after: cudartManifest + "\n[env.lab.libraries]\ncudart = \"12.6\"\n",
		},
		"a framework of a dependency file": {before: fromManifest, entry: torch, after: fromManifest},
		"a framework that was set to false": {
			before: fromManifest + "[frameworks]\ntorch = false\n", entry: torch, after: fromManifest + "[frameworks]\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newSandbox(t, files{"gpuenv.toml": test.before, "requirements.txt": "torch==2.4.0\n"})
			b.settings.Env = cmp.Or(test.env, manifest.DefaultEnv)
			b.must(b.add(test.entry))
			b.wantManifest(test.after)
		})
	}
}

func TestRemoveEditsTheManifestAndLocks(t *testing.T) {
	for name, test := range map[string]struct{ before, env, name, after string }{
		"its own entry": {before: cudartManifest + "nvjpeg = \"*\"\n", name: "nvjpeg", after: cudartManifest},
		"an inherited entry": {
			before: cudartManifest + "[env.lab.libraries]\n", env: "lab", name: "cudart",
			after: cudartManifest + "[env.lab.libraries]\ncudart = false\n",
		},
		"a framework of a dependency file": {
			before: fromManifest, name: "torch", after: fromManifest + "\n[frameworks]\ntorch = false\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newSandbox(t, files{"gpuenv.toml": test.before, "requirements.txt": "torch==2.4.0\n"})
			b.settings.Env = cmp.Or(test.env, manifest.DefaultEnv)
			b.must(b.open().Remove(t.Context(), []string{test.name}))
			b.wantManifest(test.after)
		})
	}
}

func TestEditThatFailsChangesNoFile(t *testing.T) {
	b := newSandbox(t, files{"gpuenv.toml": cudartManifest + "[target]\ndriver = '550'\n"}).lock()
	before := b.read()
	err := b.add(libraryEntry("nvjpeg"), libraryEntry("cudart", "13"))
	b.wantError(err, problem.StatusRefused, "gpuenv.toml and the lock are unchanged")
	err = b.open().Remove(t.Context(), []string{"cudart", "cudrat"})
	b.wantError(err, problem.StatusBadInput, "did you mean cudart?")
	b.wantFiles(before)
}

func TestAddStartsAProjectOnlyIfItLocks(t *testing.T) {
	b := newSandbox(t, nil)
	b.wantError(b.add(libraryEntry("cudart", "12.99")), problem.StatusRefused, "cudart")
	b.wantFiles(files{})
	b.must(b.add(libraryEntry("cudart", "12.4")))
	lock, err := b.open().Check()
	b.must(err)
	if got := lock.Stacks[0].Components[0].String(); !strings.HasPrefix(got, "cudart 12.4.") {
		t.Errorf("it has locked %s", got)
	}
}

func TestEditStartsFromTheManifestOnDisk(t *testing.T) {
	b := newSandbox(t, files{"gpuenv.toml": "[libraries]\nnvjpeg = \"*\"\n"})
	p := b.open()
	b.write(files{"gpuenv.toml": cudartManifest + "nvjpeg = \"*\"\n"})
	b.must(p.Remove(t.Context(), []string{"nvjpeg"}))
	b.wantManifest(cudartManifest)
}

func TestEditFollowsALinkOnlyWithinTheProject(t *testing.T) {
	for target, follows := range map[string]bool{"config/shared.toml": true, "../shared.toml": false} {
		b := newSandbox(t, files{target: cudartManifest})
		b.must(os.Symlink(target, b.root+"/gpuenv.toml"))
		b.must(b.add(libraryEntry("nvjpeg")))
		b.wantManifest(cudartManifest + "nvjpeg = \"*\"\n")
		text, _ := os.ReadFile(b.root + "/" + target)
		if isEdited := string(text) != cudartManifest; isEdited != follows {
			t.Errorf("%s: edited is %v", target, isEdited)
		}
		if isWarned := strings.Contains(b.said.String(), "outside the project"); isWarned == follows {
			t.Errorf("%s: it said\n%s", target, b.said)
		}
	}
}

func TestOnceAddsToTheLockedStackAndWritesNothing(t *testing.T) {
	b := newSandbox(t, files{"gpuenv.toml": cudartManifest}).lock()
	b.write(files{"gpuenv.toml": "[libraries]\ncudart = '12'\n"})
	before := b.read()
	_, lock, err := project.Once(t.Context(), b.settings, []manifest.Entry{libraryEntry("nvjpeg")})
	b.must(err)
	if text := string(lock.Encode()); !strings.Contains(text, "nvjpeg") || !strings.Contains(text, "12.4.127") {
		t.Errorf("the lock is\n%s", text)
	}
	if b.wantFiles(before); len(paths.NamesIn(b.root)) != len(before) {
		t.Errorf("the project has %q", paths.NamesIn(b.root))
	}
}
