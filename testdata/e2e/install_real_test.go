package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpuenv/activate/elffile"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
)

// freshClone is a fresh clone, and what must work in it after `gpuenv install`.
type freshClone struct {
	name     string
	files    map[string]string
	lockWith []string // the author's command that makes the project's own lockfile
	compiles bool
	code     string
}

const (
	extensionSetup = `from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(name="doubler", version="1.0", install_requires=["torch"], packages=[], cmdclass={"build_ext": BuildExtension},
      ext_modules=[CUDAExtension("doubler", ["doubler.cu"])])
`
	// It keeps clear of torch/extension.h, which takes minutes to compile, and still calls into PyTorch.
	extensionSource = `#include <Python.h>
#include <c10/cuda/CUDAFunctions.h>
__global__ void twice(float *x) { x[threadIdx.x] *= 2; }
extern "C" void launch(float *x, int n) { twice<<<1, n>>>(x); }
static PyObject *devices(PyObject *, PyObject *) { return PyLong_FromLong(c10::cuda::device_count()); }
static PyMethodDef methods[] = {{"devices", devices, METH_NOARGS, nullptr}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "doubler", nullptr, -1, methods};
PyMODINIT_FUNC PyInit_doubler() { return PyModule_Create(&module); }
`
)

func freshClones() []freshClone {
	return []freshClone{
		{name: "ultralytics", files: map[string]string{"requirements.txt": "ultralytics\n"}, code: "import torchvision, ultralytics\n"},
		{name: "uv", lockWith: []string{"uv", "lock"}, code: "import demo, tqdm\n", files: map[string]string{
			"src/demo/__init__.py": "",
			"pyproject.toml": `[project]
name = "demo"
version = "1.0"
requires-python = ">=3.10,<3.13"
dependencies = ["torch==2.5.1", "tqdm"]
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
`}},
		{name: "poetry", lockWith: []string{"poetry", "lock"}, code: "import demo, tqdm\n", files: map[string]string{
			"demo/__init__.py": "",
			"pyproject.toml": `[tool.poetry]
name = "demo"
version = "1.0"
[tool.poetry.dependencies]
python = ">=3.10,<3.13"
torch = "2.5.1"
tqdm = "*"
[build-system]
requires = ["poetry-core"]
build-backend = "poetry.core.masonry.api"
`}},
		{name: "extension", compiles: true, code: "import doubler\nassert doubler.devices() >= 0\n", files: map[string]string{
			"requirements.txt": "torch==2.5.1\n", "setup.py": extensionSetup, "doubler.cu": extensionSource,
		}},
	}
}

// TestRealInstall is `make test-install`. The installers use the caller's index, and gpuenv itself stays off the network.
func TestRealInstall(t *testing.T) {
	chosen := strings.Fields(os.Getenv("GPUENV_TEST_PROJECTS"))
	if len(chosen) == 0 {
		t.Skip("GPUENV_TEST_PROJECTS is not set; `make test-install` sets it")
	}
	for _, project := range freshClones() {
		if slices.Contains(chosen, project.name) || slices.Contains(chosen, "all") {
			t.Run(project.name, project.check)
		}
	}
}

func (p freshClone) check(t *testing.T) {
	needTools(t, "python3", "g++")
	w := newWorld(t)
	w.useCallersIndex()
	for name, content := range p.files {
		w.write(name, content)
	}
	if p.compiles {
		if os.Getenv("GPUENV_TEST_INDEX") == "" {
			t.Skip("GPUENV_TEST_INDEX names no index with nvcc 12.4")
		}
		w.setenv("GPUENV_INDEX", os.Getenv("GPUENV_TEST_INDEX"))
		w.run("gpuenv", "init", "--gpus", "T4,L4")
	}
	if p.lockWith != nil {
		needTools(t, p.lockWith[0])
		w.run(p.lockWith[0], p.lockWith[1:]...)
		w.check(os.RemoveAll(w.getenv("POETRY_VIRTUALENVS_PATH"))) // a clone comes without its author's virtualenv
	}
	w.keepOnlyPythonAndCompiler()

	t.Log(w.exits(0, "gpuenv", "install").stderr)
	locked := readLock(t, w.path("gpuenv.lock")).Stacks[0].Frameworks
	torch := locked[slices.IndexFunc(locked, func(f lockfile.Framework) bool { return f.Name == "torch" })]
	code := useTorch + fmt.Sprintf("assert torch.__version__ == '%s+%s', torch.__version__\n", torch.Version, torch.Variant) + p.code
	w.run("gpuenv", "run", "--locked", "python", "-c", code)
	w.match(w.run(w.path(".venv/bin/python"), "-c", "import os; print(os.environ['GPUENV_VIEW'])"), "/views/")
	w.match(w.exits(0, "gpuenv", "install", "--locked").stderr, "nothing has changed|^Synced", "!^Installing")
	if !p.compiles {
		return
	}
	path := w.run("gpuenv", "run", "python", "-c", "import torch, doubler; print(doubler.__file__, end='')")
	file, err := elffile.Read(path)
	w.check(err)
	kernels, err := file.GPUCode()
	if w.check(err); !slices.Equal(kernels.SASS, []nvidia.SM{75, 89}) {
		t.Errorf("the extension has code for %v, and the target is a T4 and an L4", kernels.SASS)
	}
}

// useCallersIndex gives the installers the caller's settings, and so the network. Only uv keeps its cache, which it shares by hard links.
func (w *world) useCallersIndex() {
	home := w.getenv("GPUENV_HOME")
	w.env = os.Environ()
	for name, value := range map[string]string{
		"PATH": binDir + ":" + os.Getenv("PATH"), "GPUENV_HOME": home, "GPUENV_SYSROOT": w.path("../.sysroot"), "TMPDIR": w.path("../.tmp"),
		"GPUENV_OFFLINE": "1", "GPUENV_INDEX": "", "VIRTUAL_ENV": "", "CONDA_PREFIX": "", "UV_PYTHON_DOWNLOADS": "never",
		"PIP_NO_CACHE_DIR": "1", "PIP_COMPILE": "0", "POETRY_CACHE_DIR": w.path("../poetry"), "POETRY_VIRTUALENVS_PATH": w.path("../poetry-envs"),
	} {
		w.setenv(name, value)
	}
}

// keepOnlyPythonAndCompiler leaves gpuenv, one Python and the system's programs on PATH.
func (w *world) keepOnlyPythonAndCompiler() {
	python := strings.TrimSpace(w.run("python3", "-c", "import sys; print(sys._base_executable)"))
	w.check(os.Mkdir(w.path("../bin"), 0o755))
	w.check(os.Symlink(python, w.path("../bin/python3")))
	w.setenv("PATH", strings.Join([]string{binDir, w.path("../bin"), "/usr/bin", "/bin"}, ":"))
	for _, tool := range []string{"uv", "poetry", "nvcc"} {
		if _, err := exec.LookPath(filepath.Join("/usr/bin", tool)); err == nil {
			w.t.Logf("/usr/bin has %s, so this is no bare machine", tool)
		}
	}
}
