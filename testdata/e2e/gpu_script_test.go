package e2e

import (
	"path/filepath"
	"testing"

	"gpuenv/testdata/standin"
)

// gpuScript makes a real virtualenv in .venv, and returns the path of what `make test-gpu` runs.
func (w *world) gpuScript() string {
	needTools(w.t, "python3")
	w.run("python3", "-m", "venv", "--without-pip", ".venv")
	script, err := filepath.Abs("../gpu/run.sh")
	w.check(err)
	return script
}

// installImportOnlyCuPy installs a CuPy that only loads the library that LOAD names, and the wheels that a lock for it takes.
func (w *world) installImportOnlyCuPy() {
	files := standin.Tree{"cupy/__init__.py": standin.Text("import ctypes, os\nctypes.CDLL(os.environ['LOAD'])\n")}
	standin.Distribution{Name: "cupy-cuda12x", Version: "13.3.0", Files: files}.Install(w.t, w.path(".venv"))
	specs := []string{"cudart@12.4.1", "cublas@12.4.1", "cufft@12.4.1", "curand@12.4.1", "cusolver@12.4.1", "cusparse@12.4.1", "nvjitlink@12.4.1", "nvrtc@12.4.1"}
	for _, wheel := range standin.Wheels(w.t, specs...) {
		wheel.Install(w.t, w.path(".venv"))
	}
	// With this driver the lock takes CUDA 12.4.
	standin.Host{Driver: "550.54.15", GPUs: []standin.GPU{a100}}.Write(w.t, w.getenv("GPUENV_SYSROOT"))
	w.setenv("PATH", w.getenv("GPUENV_SYSROOT")+"/usr/bin:"+w.getenv("PATH"))
	w.setenv("LOAD", "libcublas.so.12")
}

func TestGPUScriptSaysThatThereIsNoGPU(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	script := w.gpuScript()
	w.setenv("CUDA_VISIBLE_DEVICES", "") // this machine may have one
	w.match(w.exits(77, script, gpuenvPath, ".venv/bin/python").stderr, `no usable NVIDIA GPU here, so nothing was tested`, `DEVICE=cpu`)
	w.match(w.exits(2, script, "--cpu", gpuenvPath, ".venv/bin/python").stderr, `has no PyTorch, JAX`)
	w.match(w.run("ls", "-A", w.getenv("TMPDIR")), `!.`)
}

func TestGPUScriptChecksWhatLoaded(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	script := w.gpuScript()
	w.installImportOnlyCuPy()
	before := snapshot(t, w.path(".venv"))
	w.match(w.run(script, "--cpu", gpuenvPath, ".venv/bin/python"), `loaded: libcublas.so.12 \(12.4.5\)`, `^ok +cupy under gpuenv run$`, `^ok +the doctor$`)

	standin.Files(t, "cublas@12.1.1").Write(t, w.path("other"))
	w.setenv("LOAD", w.path("other/lib/libcublas.so.12"))
	w.match(w.exits(1, script, "--cpu", gpuenvPath, ".venv/bin/python").stdout, `other/lib/libcublas.* is not the locked file`, `^FAILED +cupy under gpuenv run$`)
	if snapshot(t, w.path(".venv")) != before {
		t.Error("the virtualenv changed")
	}
}

func TestGPUScriptSaysThatNamespacesAreDenied(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	script := w.gpuScript()
	w.installImportOnlyCuPy()
	needTools(t, "unshare")
	w.needNamespaces("--map-root-user", "true")
	// The limit holds only inside the test's own user namespace.
	said := w.run("unshare", "--map-root-user", "sh", "-ec", `echo 0 >/proc/sys/user/max_mnt_namespaces; exec "$@"`, "sh", script, "--cpu", gpuenvPath, ".venv/bin/python")
	w.match(said, `^skipped +gpuenv run --isolate, as this host denies namespaces$`, `^ok +cupy under gpuenv run$`)
}
