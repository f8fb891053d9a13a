package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gpuenv/testdata/standin"
)

// keptWorld is a project for which no installer has made an environment yet.
func keptWorld(t *testing.T) *world {
	w := newWorld(t)
	w.write("gpuenv.toml", "[libraries]\ncuda = \"12.4\"\ncudnn = \"9.10.2\"\n")
	w.write("pyproject.toml", "[project]\nname = \"app\"\nversion = \"1\"\nrequires-python = \">=3.9\"\n")
	return w
}

// checkKept installs another cuDNN than the lock's in venv, which lies outside the project.
// It wants the wheel left alone until `allow`, and the locked release to load afterwards.
func checkKept(w *world, venv string) {
	w.t.Helper()
	standin.Wheels(w.t, "cudnn=9.1.0.70@12")[0].Install(w.t, venv)
	site := standin.SitePackages(w.t, venv)
	installed := snapshot(w.t, site)
	w.match(w.exits(1, "gpuenv", "run", "true").stderr, regexp.QuoteMeta(venv)+" would load other", "gpuenv allow")
	w.match(w.exits(1, "gpuenv", "doctor").stdout, regexp.QuoteMeta(filepath.Base(venv)))
	if snapshot(w.t, site) != installed {
		w.t.Error("it was edited unasked")
	}
	w.run("gpuenv", "allow")
	w.match(w.run("gpuenv", "run", "probe", site+"/nvidia/cudnn/lib/libcudnn.so.9", "call:cudnnGetVersion"), "= 91002")
	w.match(w.run("gpuenv", "run", "sh", "-c", "command -v python; echo $VIRTUAL_ENV"), "^"+regexp.QuoteMeta(venv+"/bin/python\n"+venv)+"$")
	w.run("gpuenv", "restore")
	if snapshot(w.t, site) != installed {
		w.t.Error("it was not restored")
	}
}

func TestEnvironmentsOfPoetryAndUVAreFoundOnceTheyAppear(t *testing.T) {
	for name, place := range map[string]func(*world) string{
		"poetry": func(w *world) string {
			digest := sha256.Sum256([]byte(w.dir))
			return w.getenv("HOME") + "/.cache/pypoetry/virtualenvs/app-" + base64.URLEncoding.EncodeToString(digest[:])[:8] + "-py3.11"
		},
		"uv": func(w *world) string {
			w.setenv("UV_PROJECT_ENVIRONMENT", "../kept")
			return w.path("../kept")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := keptWorld(t)
			venv := place(w)
			for range 2 { // the second start is warm
				w.match(w.run("gpuenv", "run", "env"), "!^VIRTUAL_ENV=")
			}
			standin.Venv(t, venv)
			checkKept(w, venv)
		})
	}
}

func TestPoetryAndUVRunTheEnvironmentThatWasInspected(t *testing.T) {
	for _, installer := range []string{"poetry", "uv"} {
		t.Run(installer, func(t *testing.T) {
			needTools(t, installer, "python3")
			t.Parallel()
			w := keptWorld(t)
			if installer == "uv" {
				w.setenv("UV_PROJECT_ENVIRONMENT", "../kept")
				w.setenv("UV_OFFLINE", "1")
			}
			w.run("gpuenv", "sync")
			python := []string{"python", "-c", "import os, sys; print(os.path.normpath(sys.prefix))"}
			venv := w.run(installer, append([]string{"run"}, python...)...)
			for _, command := range [][]string{{"run"}, {"run", installer, "run"}} {
				if got := w.run("gpuenv", append(command, python...)...); got != venv {
					t.Errorf("gpuenv %s python runs in %s, and %s alone in %s", command, got, installer, venv)
				}
			}
			checkKept(w, strings.TrimSpace(venv))
		})
	}
}
