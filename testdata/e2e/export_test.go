package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	cdx "github.com/CycloneDX/cyclonedx-go"
)

// awkwardProject has names that would run code, or split, wherever they were not quoted.
func awkwardProject(t *testing.T) *world {
	w := newWorld(t)
	w.dir = filepath.Join(w.root, "it's a \"b\" `touch owned` ]] #é")
	w.setenv("GPUENV_HOME", filepath.Join(w.root, "my store's"))
	w.write("gpuenv.toml", lockedCuDNN+"nvcc = \"*\"\n")
	t.Cleanup(func() {
		if found, _ := exec.Command("find", w.root, "-name", "owned").Output(); len(found) > 0 {
			t.Errorf("a name was run as code: %s", found)
		}
	})
	return w
}

// systemPython returns a Python that has the modules, or skips the test.
func systemPython(t *testing.T, modules string) string {
	for _, python := range []string{"/usr/bin/python3", "python3"} {
		// A version manager's shim would change PATH, so the interpreter behind it is returned.
		if real, err := exec.Command(python, "-c", "import sys, "+modules+"; print(sys.executable)").Output(); err == nil {
			return strings.TrimSpace(string(real))
		}
	}
	t.Skipf("no Python has %s", modules)
	return ""
}

func TestExportJupyterKernelLoadsTheLock(t *testing.T) {
	t.Parallel()
	python := systemPython(t, "ipykernel, jupyter_client, venv")
	w := awkwardProject(t)
	w.run(python, "-m", "venv", "--without-pip", "--system-site-packages", ".venv")
	w.run("gpuenv", "export", "jupyter", "--install")
	w.write(w.root+"/notebooks/client.py", `
from jupyter_client.kernelspec import find_kernel_specs
from jupyter_client.manager import KernelManager
manager = KernelManager(kernel_name=next(n for n in find_kernel_specs() if n.startswith("gpuenv-")), ip="127.0.0.1")
manager.start_kernel()
try:
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(120)
    client.execute_interactive("import ctypes, os, sys; print(ctypes.CDLL('libcudnn.so.8').cudnnGetVersion(), os.getcwd(), sys.prefix)", timeout=60)
finally:
    manager.shutdown_kernel(now=True)
`)
	// A hub starts kernels in the notebook's folder, with none of the user's variables.
	project := w.dir
	w.dir = w.root + "/notebooks"
	w.unsetenv("GPUENV_HOME")
	w.unsetenv("GPUENV_INDEX")
	if got, want := w.run(python, "client.py"), "8907 "+w.dir+" "+project+"/.venv\n"; got != want {
		t.Errorf("the kernel said %q, want %q", got, want)
	}
}

func TestExportDotenv(t *testing.T) {
	t.Parallel()
	w := awkwardProject(t)
	w.setenv("LD_LIBRARY_PATH", "/site/$lib")
	w.run("gpuenv", "export", "dotenv", "-o", ".env")
	const show = `printenv LD_LIBRARY_PATH PATH CUDA_HOME NVCC_APPEND_FLAGS GPUENV_PROJECT; probe libcudnn.so.8`
	want := w.run("gpuenv", "run", "sh", "-c", show)
	if got := w.run("env", "-i", "/bin/sh", "-ac", ". ./.env; "+show); got != want {
		t.Errorf("from .env:\n%s\nfrom run:\n%s", got, want)
	}
	w.match(want, loadsLocked)
}

func TestExportDotenvSuitsPythonDotenv(t *testing.T) {
	t.Parallel()
	python := systemPython(t, "dotenv")
	w := newWorld(t)
	w.dir = filepath.Join(w.root, `it's "a" #1`)
	w.setenv("GPUENV_HOME", filepath.Join(w.root, "my #store"))
	w.write("gpuenv.toml", lockedCuDNN+"nvcc = \"*\"\n")
	w.run("gpuenv", "export", "dotenv", "-o", ".env")
	w.match(w.run("gpuenv", "run", python, "-c", `import dotenv, os
for name, value in dotenv.dotenv_values(".env").items(): print(name, value == os.environ[name])`), `^LD_LIBRARY_PATH True$`, `!False`)
}

func TestExportDirenvActivatesAndUndoes(t *testing.T) {
	t.Parallel()
	needTools(t, "direnv", "bash")
	w := newWorld(t)
	w.dir = filepath.Join(w.root, "it's my project") // direnv 2.32 itself cannot take a " or ` there
	w.write("gpuenv.toml", lockedCuDNN)
	w.run("gpuenv", "export", "direnv", "-o", ".")
	w.match(w.read(".envrc"), "!"+w.root)
	w.match(w.run("bash", "-ec", `
		prompt() { eval "$(direnv export bash)"; }
		direnv allow; project=$PWD; cd /; before=$(env | grep -v PWD | sort)
		cd "$project"; prompt; probe libcudnn.so.8
		sleep 1; sed -i s/8.9.7/8.9.2/ gpuenv.toml; prompt; probe libcudnn.so.8
		cd /; prompt; probe try:libcudnn.so.8
		diff <(echo "$before") <(env | grep -v PWD | sort)`),
		loadsLocked, `^loaded libcudnn.so.8 8.9.2.26 `, `^absent libcudnn.so.8$`)
}

func TestExportModulefileLoadsAndUnloads(t *testing.T) {
	t.Parallel()
	const lmod = "/usr/share/lmod/lmod/libexec/lmod"
	needTools(t, lmod, "bash")
	w := awkwardProject(t)
	w.run("gpuenv", "export", "modulefile", "-o", w.root+"/modules/stack/1.lua")
	w.env = append(w.env, "MODULEPATH="+w.root+"/modules", "CUDA_HOME=/site/cuda", "NVCC_APPEND_FLAGS=-O2")
	const show = `printenv CUDA_HOME NVCC_APPEND_FLAGS GPUENV_PROJECT PATH LD_LIBRARY_PATH || true; probe try:libcudnn.so.8`
	active := w.run("gpuenv", "run", "bash", "-c", show)
	w.match(active, loadsLocked)
	got := w.run("bash", "-ec", `module() { eval "$(`+lmod+` bash "$@")"; }; module load stack; `+show+`; module unload stack; `+show)
	// Lmod drops repeated entries of a path.
	tidy := func(text string) []string {
		return slices.Compact(slices.Sorted(strings.FieldsFuncSeq(text, func(r rune) bool { return r == ':' || r == '\n' })))
	}
	loaded, unloaded, _ := strings.Cut(got, "/site/cuda\n")
	if !slices.Equal(tidy(loaded), tidy(active)) || !slices.Equal(tidy("/site/cuda\n"+unloaded), tidy(w.run("bash", "-c", show))) {
		t.Errorf("loaded, then unloaded:\n%s\nunder run:\n%s", got, active)
	}
}

func TestExportCycloneDXParses(t *testing.T) {
	t.Parallel()
	w := awkwardProject(t)
	w.unsetenv("GPUENV_INDEX")
	w.setenv("GPUENV_OFFLINE", "1")
	text := w.run("gpuenv", "export", "cyclonedx")
	if text != w.run("gpuenv", "export", "cyclonedx") {
		t.Error("two exports differ")
	}
	var bom cdx.BOM
	w.check(cdx.NewBOMDecoder(strings.NewReader(text), cdx.BOMFileFormatJSON).Decode(&bom))
	var listed struct {
		Components []struct{ Name, Version, URL, SHA256 string }
		PerHost    []struct{ Artifacts []struct{ SHA256 string } } `json:"per_host"`
	}
	w.check(json.Unmarshal([]byte(w.run("gpuenv", "list", "--json")), &listed))
	compiler := listed.PerHost[0].Artifacts
	if bom.Metadata.Component.Name != filepath.Base(w.dir) || len(*bom.Components) != len(listed.Components)+len(compiler) {
		t.Fatalf("the project or the count is wrong:\n%s", text)
	}
	for _, file := range compiler {
		w.match(text, file.SHA256)
	}
	for i, want := range listed.Components {
		c := (*bom.Components)[i]
		if c.Name != want.Name || c.Version != want.Version || (*c.Hashes)[0] != (cdx.Hash{Algorithm: cdx.HashAlgoSHA256, Value: want.SHA256}) ||
			(*c.ExternalReferences)[0].URL != want.URL || !strings.HasPrefix((*c.Licenses)[0].License.Name, "NVIDIA") {
			t.Errorf("%+v does not describe %+v", c, want)
		}
	}
	needs := map[string][]string{}
	for _, d := range *bom.Dependencies {
		needs[d.Ref] = *d.Dependencies
	}
	const cudnn, cublas = "cudnn@8.9.7.29+cuda12", "cublas@12.4.5.8+cuda12"
	if !slices.Contains(needs[cudnn], cublas) || !slices.Contains(needs["project"], cudnn) || slices.Contains(needs["project"], cublas) {
		t.Errorf("wrong dependencies: %v", needs)
	}
	if _, err := os.Stat(w.path(".gpuenv")); err == nil {
		t.Error("a bill of materials needs no sync")
	}
}
