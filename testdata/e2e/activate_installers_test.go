package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gpuenv/testdata/standin"
)

// TestInstallersHandleRedirectedWheels has real pip and uv remove, upgrade and reinstall a wheel whose files are links into the store.
func TestInstallersHandleRedirectedWheels(t *testing.T) {
	for name, installer := range map[string]struct {
		tool               string
		install, uninstall []string
	}{
		"pip":     {"python3", []string{".venv/bin/python", "-m", "pip", "install"}, []string{".venv/bin/python", "-m", "pip", "uninstall", "-y"}},
		"uv":      {"uv", []string{"uv", "pip", "install", "--link-mode=hardlink"}, []string{"uv", "pip", "uninstall"}},
		"uv copy": {"uv", []string{"uv", "pip", "install", "--link-mode=copy"}, []string{"uv", "pip", "uninstall"}},
	} {
		t.Run(name, func(t *testing.T) {
			needTools(t, "python3", installer.tool)
			t.Parallel()
			w := newWorld(t)
			w.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
			w.setenv("UV_CACHE_DIR", w.path("../uv-cache"))
			w.setenv("UV_OFFLINE", "1")
			if installer.tool == "uv" {
				w.run("uv", "venv", "--python", "python3")
			} else if made := w.finish(w.command("python3", "-m", "venv", ".venv")); made.status != 0 {
				t.Skip("python3 has no venv module")
			}
			install := func(spec string, flags ...string) {
				wheel := standin.Wheels(t, spec)[0].WriteWheel(t, w.path("../wheels"))
				w.run(installer.install[0], slices.Concat(installer.install[1:], flags, []string{"--no-index", "--no-deps", wheel})...)
			}
			folder := filepath.Join(standin.SitePackages(t, w.path(".venv")), "nvidia/cudnn")
			const old, newer = "cudnn=9.1.0.70@12", "cudnn=9.21.0.1@12"
			loads := func(version string, run ...string) {
				t.Helper()
				line := append(run, "probe", folder+"/lib/libcudnn.so.9", "call:cudnnGetVersion", "call:cudnnCnnVersionCheck")
				w.match(w.run(line[0], line[1:]...), "cudnnGetVersion = "+version+"\ncudnnCnnVersionCheck = 0")
			}
			intact := func() {
				t.Helper()
				w.run("gpuenv", "store", "verify")
			}

			w.write("gpuenv.toml", "[libraries]\ncuda = \"12.4\"\ncudnn = \"9.10.2\"\n")
			install(old)
			pristine := snapshot(t, folder)
			loads("90100")
			loads("91002", "gpuenv", "run")

			install(old, "--force-reinstall") // from uv's cache, which must still hold the old bytes
			loads("90100")
			intact()
			w.run("gpuenv", "restore")
			if now := snapshot(t, folder); now != pristine {
				t.Errorf("after a reinstall and restore:\n%s\nwant:\n%s", now, pristine)
			}
			loads("91002", "gpuenv", "run")

			install(newer, "--upgrade")
			loads("92100")
			intact()
			loads("91002", "gpuenv", "run")
			w.run("gpuenv", "restore")
			loads("92100")

			// The redirect of a cuDNN 9 that lacks a part adds a link, which the next wheel's file then replaces.
			index := w.path("../index")
			standin.Index(t, index, "cuda=12.4.1", newer)
			w.setenv("GPUENV_INDEX", index)
			w.write("gpuenv.toml", "[libraries]\ncuda = \"12.4\"\ncudnn = \"9.21\"\n")
			install(old)
			loads("92100", "gpuenv", "run")
			install("cudnn=9.22.0.1@12", "--upgrade")
			loads("92200")
			intact()
			loads("92100", "gpuenv", "run")

			w.run(installer.uninstall[0], append(installer.uninstall[1:], "nvidia-cudnn-cu12")...)
			intact()
			w.match(w.run("gpuenv", "run", "probe", "libcudnn.so", "call:cudnnGetVersion"), "= 92100")
			for _, leftover := range []string{folder, w.path(".venv/.gpuenv")} {
				if _, err := os.Lstat(leftover); err == nil {
					t.Errorf("%s is left behind", leftover)
				}
			}
		})
	}
}
