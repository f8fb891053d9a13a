package e2e

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// inCheckout prepares a command for the module's root, with the developer's own Go caches and no network.
func inCheckout(t *testing.T, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Env = moduleRoot, append(os.Environ(), "GOPROXY=off")
	return cmd
}

// worksAlone has an installed gpuenv lock, sync and run.
func (w *world) worksAlone(gpuenv string) {
	w.write("gpuenv.toml", lockedCuDNN)
	w.run(gpuenv, "lock")
	w.run(gpuenv, "sync", "--locked")
	w.match(w.run(gpuenv, "run", "probe", "libcudnn.so"), loadsLocked)
}

func TestInstallFromPackages(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, dir := range []string{"dist", "again"} {
		w.succeed(inCheckout(t, "go", "run", "./.ci/dist", "-o", w.path(dir), "-version", "1.2.3", "linux/"+runtime.GOARCH))
	}
	if w.read("dist/SHA256SUMS") != w.read("again/SHA256SUMS") {
		t.Error("two builds differ")
	}
	w.match(w.run("sh", "-c", "cd dist && sha256sum -c SHA256SUMS"), `\.tar\.gz: OK$`, `\.deb: OK$`, `\.whl: OK$`)
	wheels, _ := filepath.Glob(w.path("dist/*.whl"))

	// Each way installs below the folder $TO.
	for name, way := range map[string]struct{ tools, code, prefix string }{
		"tarball": {"tar", `tar -xzf "$DIST"/*.tar.gz -C "$TO" --strip-components=1`, "."},
		"deb": {"dpkg", `mkdir -p "$TO/var/lib/dpkg" && PATH=$PATH:/usr/sbin:/sbin dpkg --root="$TO" --log="$TO/log" --force-not-root -i "$DIST"/*.deb &&
			test -z "$(dpkg --root="$TO" --verify gpuenv)"`, "usr"},
		"pip": {"python3", `python3 -m venv "$TO" && "$TO/bin/pip" install --disable-pip-version-check --no-index "$WHEEL"`, "."},
		"uv":  {"uv python3", `UV_TOOL_BIN_DIR="$TO/bin" uv tool install --offline --no-index --python python3 "$WHEEL"`, "."},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			needTools(t, strings.Fields(way.tools)...)
			user := newWorld(t)
			user.env = append(user.env, "DIST="+w.path("dist"), "WHEEL="+wheels[0], "TO="+user.root+"/to")
			user.run("sh", "-ec", `mkdir "$TO"; `+way.code)
			gpuenv := filepath.Join(user.root, "to", way.prefix, "bin/gpuenv")
			user.match(user.run(gpuenv, "--version"), `^gpuenv 1\.2\.3$`)
			user.worksAlone(gpuenv)
			if name == "pip" {
				user.usesThePythonPackage(user.root + "/to")
			}
			binary, err := elf.Open(gpuenv)
			user.check(err)
			defer binary.Close()
			if binary.Section(".interp") != nil {
				t.Error("the binary is not static")
			}
		})
	}
}

func TestInstallFromAFreshClone(t *testing.T) {
	t.Parallel()
	needTools(t, "git")
	if _, err := os.Stat(moduleRoot + "/.git"); err != nil {
		t.Skip("this is not a git checkout")
	}
	w := newWorld(t)
	clone := filepath.Join(w.root, "clone")
	w.succeed(inCheckout(t, "git", "clone", "--quiet", ".", clone))
	install := inCheckout(t, "go", "install", "-trimpath", ".") // -trimpath lets it use what is compiled already
	install.Dir, install.Env = clone, append(install.Env, "GOBIN="+w.root+"/bin", "CGO_ENABLED=0")
	w.succeed(install)
	removeTree(clone)
	w.worksAlone(w.root + "/bin/gpuenv")
}

func TestDemo(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	demo := inCheckout(t, "testdata/demo/run.sh", gpuenvPath)
	demo.Env = append(demo.Env, "TMPDIR="+w.dir, "HTTPS_PROXY="+w.getenv("HTTPS_PROXY"), "HTTP_PROXY="+w.getenv("HTTP_PROXY"))
	w.match(w.succeed(demo), `^cuDNN 8700 \(a stand-in\)\nCould not load`, `^cuDNN 8907 \(a stand-in\)\nthe convolution returned 0$`, `loaded .*/home/.*libnvrtc`)
	if left, _ := os.ReadDir(w.dir); len(left) > 0 {
		t.Errorf("the demo left %s behind", left[0].Name())
	}
}
