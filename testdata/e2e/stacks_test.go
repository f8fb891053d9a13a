package e2e

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gpuenv/testdata/standin"
)

// realStack is a set of real packages, and what must hold of it under gpuenv.
type realStack struct {
	name     string
	python   string // its major.minor
	packages string // from PyPI
	conda    string // or from conda-forge

	code  string // Python that uses it, as far as that goes without a GPU
	loads string // the components that the code must have loaded

	linksDriver bool // it does not load without a libcuda.so.1, so it gets NVIDIA's, from conda-forge

	// archives are wheels of NVIDIA's that are served as archives, since the stack's own packages do not bring them.
	archives string
	early    bool   // its CUDA is older than NVIDIA's archives and than the A100, and is served from conda-forge's packages
	fails    string // how the code fails without gpuenv; "" if the stack works by itself
	warns    string // a pattern for the doctor's warnings that are true of it

	further []func(*trial) // of a stack with no packages, these are the whole trial
}

func steps(all ...func(*trial)) []func(*trial) { return all }

const (
	cuda118 = "cublas@11.8.0 curand@11.8.0 cusolver@11.8.0 cusparse@11.8.0 nvjpeg@11.8.0 nvrtc@11.8.0 "
	cuda124 = "cudart@12.4.1 cublas@12.4.1 cufft@12.4.1 curand@12.4.1 cusolver@12.4.1 cusparse@12.4.1 nvjitlink@12.4.1 nvrtc@12.4.1 "
	cuda130 = "cudart@13.0.2 cublas@13.0.2 cufft@13.0.2 curand@13.0.2 nvjitlink@13.0.2 nvrtc@13.0.2 "

	// TensorFlow 2.22 admits NumPy 2.6, and cannot be imported with it.
	newestTensorFlow = "tensorflow[and-cuda] numpy<2.6"

	useTorch = "import torch\nassert torch.backends.cudnn.version()\n"
	// JAX and TensorFlow open most libraries only once they have found a GPU. JAX can be asked for their versions; TensorFlow cannot.
	useJAX        = "import jax\nfrom jax._src.lib import cuda_versions as v\nassert v.cudnn_get_version() and v.cublas_get_version()\n"
	useTensorFlow = "import tensorflow as tf\nassert tf.test.is_built_with_cuda()\ntf.config.list_physical_devices()\n"

	// This calls what an old TensorFlow calls once it has found a GPU, and what its profiler calls.
	useOldTensorFlow = `import ctypes, tensorflow as tf
own = ctypes.CDLL(tf.sysconfig.get_lib() + "/libtensorflow_framework.so." + tf.__version__[0])
failure = ctypes.c_void_p()
own._ZN15stream_executor8internal9DsoLoader26MaybeTryDlopenGPULibrariesEv(ctypes.byref(failure))
assert not failure, "a GPU library is missing"
own._ZN15stream_executor8internal9DsoLoader17GetCuptiDsoHandleEv(ctypes.create_string_buffer(64))
`
	oldTensorFlowLoads = "cudart cublas cufft curand cusolver cusparse cudnn cupti"

	useONNXRuntime = `import onnxruntime, onnxruntime.datasets
onnxruntime.InferenceSession(onnxruntime.datasets.get_example("sigmoid.onnx"), providers=["CUDAExecutionProvider"])
assert "libonnxruntime_providers_cuda" in open("/proc/self/maps").read()
`
	useCuPy = `import cupy, cupy.cuda.cufft
from cupy_backends.cuda.libs import nvrtc
assert nvrtc.getVersion() == (12, 4)
# With no GPU, only these inner functions compile a kernel.
from cupy._core import core
options = core.add_runtime_include_dirs(core.assemble_cupy_compiler_options(("-arch=compute_80",)))
assert cupy.cuda.compiler._NVRTCProgram("#include <mma.h>").compile(options)
`
	usePaddle = "import paddle\nassert paddle.device.get_cudnn_version() == 8600, 'no cuDNN 8.6'\n"
	// CTranslate2 carries cuDNN 8's dispatcher, which opens its parts at the first call.
	useCTranslate2 = useTorch + `import ctranslate2, ctypes, glob, os
bundled, = glob.glob(os.path.dirname(ctranslate2.__file__) + ".libs/libcudnn*")
assert ctypes.CDLL(bundled).cudnnOpsInferVersionCheck() == 0
`
	// NVVM writes the PTX, and nvJitLink must be able to read it.
	useNumba = `from numba import cuda, float32
from cuda.bindings import nvjitlink
def double(x): x[cuda.grid(1)] *= 2
ptx, _ = cuda.compile_ptx(double, (float32[:],), cc=(8, 0))
link = nvjitlink.create(1, ["-arch=sm_80"])
nvjitlink.add_data(link, nvjitlink.InputType.PTX, ptx.encode(), len(ptx), "double")
nvjitlink.complete(link)
`
)

// TensorRT is missing, as PyPI has only stubs that download it from NVIDIA.
var realStacks = []realStack{
	{name: "torch", python: "3.12", packages: "torch numpy", code: useTorch, loads: "cudart cublas cudnn nccl", further: steps((*trial).nvshmemFindsItsPlugins, (*trial).getsItsOwnNVCC)},
	{name: "torch-2.8.0", python: "3.12", packages: "torch==2.8.0 numpy", code: useTorch, loads: "cudart cublas cudnn nccl"},
	{name: "torch-2.3.1", python: "3.11", packages: "torch==2.3.1 numpy<2", code: useTorch, loads: "cudart cublas cudnn nvjitlink", further: steps((*trial).newerCuDNNIsRedirected),
		warns: `triton 2.3.1 fails at the step "import"`}, // it needs setuptools, and does not say so
	{name: "torch-1.13.1", python: "3.11", packages: "torch==1.13.1 numpy<2", code: useTorch, loads: "cublas cudnn"},
	{name: "jax-cuda12", python: "3.12", packages: "jax[cuda12]", code: useJAX, loads: "cublas cudnn"},
	{name: "jax-cuda13", python: "3.12", packages: "jax[cuda13]", code: useJAX, loads: "cublas cudnn"},
	{name: "tensorflow", python: "3.12", packages: newestTensorFlow, code: useTensorFlow, loads: "cudart"},
	{name: "torch-tensorflow", python: "3.12", packages: "torch " + newestTensorFlow, code: useTorch + useTensorFlow, loads: "cudart cublas cudnn",
		warns: `-cu12 \S+ and \S+-cu13 \S+ overwrite each other`}, // one of the two gets a build for the other CUDA
	{name: "vllm", python: "3.12", packages: "vllm", code: useTorch + "import vllm\n", loads: "cudart cublas cudnn",
		warns: `compiles kernels with nvcc`},
	{name: "numba-cuda", python: "3.11", packages: "numba-cuda[cu12]", code: useNumba, loads: "nvjitlink", further: steps((*trial).compilersMoveTogether)},
	{name: "dali", python: "3.11", packages: "nvidia-dali-cuda120", code: "import nvidia.dali.fn\n", archives: "cufft@12.4.1 nvjitlink@12.4.1 nvrtc@12.4.1 nvjpeg@12.4.1 npp=12.2.5.30@12.4.1"},
	{name: "conda-jax", conda: "jax jaxlib=0.6.0=cuda*", code: useJAX, loads: "cublas cudnn"},
	{name: "conda-torch", conda: "pytorch=2.10.0=cuda129*", code: useTorch, loads: "cudart cublas cudnn nccl"},

	{name: "onnxruntime", python: "3.12", packages: "onnxruntime-gpu==1.32.0", code: useONNXRuntime, loads: "cudart cublas curand", linksDriver: true,
		archives: cuda130 + "cudnn=9.20.0.48@13", fails: `libcublasLt.so.13: cannot open`},
	{name: "cupy", python: "3.11", packages: "cupy-cuda12x", code: useCuPy, loads: "nvrtc cufft", archives: cuda124 + "nvcc=12.4.131@12.4.1", fails: `libcufft.so`},
	{name: "paddle", python: "3.11", packages: "paddlepaddle-gpu==2.6.2 setuptools", code: usePaddle, loads: "cudnn",
		archives: cuda118 + "cudnn=8.6.0.163@11", fails: `no cuDNN 8.6`, further: steps((*trial).paddleIgnoresOtherLinks)},
	{name: "ctranslate2", python: "3.11", packages: "torch==2.5.1 ctranslate2==4.4.0 setuptools<80", code: useCTranslate2, loads: "cudnn cublas",
		archives: "cudnn=8.9.7.29@12 cublas@12.4.1 nvrtc@12.4.1", fails: `Could not load library libcudnn_ops_infer.so.8`},
	{name: "tensorflow-1.15", python: "3.7", packages: "tensorflow-gpu==1.15.5 protobuf<3.21", code: useOldTensorFlow, loads: oldTensorFlowLoads,
		early: true, fails: `libcublas.so.10.0: cannot open`},
	{name: "tensorflow-2.3", python: "3.7", packages: "tensorflow==2.3.4 protobuf<3.21", code: useOldTensorFlow, loads: oldTensorFlowLoads,
		early: true, fails: `libcudnn.so.7: cannot open`},

	{name: "cuda-13", further: steps((*trial).buildsFromWheelsAlone)},
}

// TestRealStacks is `make test-real`. Its installers use the network, as they are set up; gpuenv does not.
func TestRealStacks(t *testing.T) {
	chosen := strings.Fields(os.Getenv("GPUENV_TEST_STACKS"))
	if len(chosen) == 0 {
		t.Skip("`make test-real` runs this")
	}
	for _, name := range chosen {
		if name != "all" && !slices.ContainsFunc(realStacks, func(s realStack) bool { return s.name == name }) {
			t.Fatalf("there is no stack %q; realStacks lists them", name)
		}
	}
	for _, stack := range realStacks {
		if !slices.Contains(chosen, "all") && !slices.Contains(chosen, stack.name) {
			continue
		}
		installers := strings.Fields(os.Getenv("GPUENV_TEST_INSTALLERS"))
		if stack.conda != "" {
			installers = []string{"micromamba"}
		} else if stack.packages == "" {
			installers = []string{"pip"}
		}
		for _, installer := range installers {
			t.Run(stack.name+"/"+installer, func(t *testing.T) { newTrial(t, stack, installer).all() })
		}
	}
}

func (r *trial) all() {
	if r.packages != "" || r.conda != "" {
		r.bothWays()
	}
	for _, step := range r.further {
		step(r)
	}
}

func (r *trial) bothWays() {
	if r.archives != "" {
		r.serveArchives(r.archives)
	}
	if r.linksDriver {
		r.useRealDriver()
	}
	r.t.Log("lock, then install")
	r.run("gpuenv", "lock")
	if r.early {
		r.serveChannel()
	}
	r.install()
	installed := r.listFiles()
	r.control()
	r.works()
	r.doctorFindsNoError()
	r.run("gpuenv", "restore")
	r.isUnchanged(installed)

	r.t.Log("install, then lock")
	r.forget()
	if r.fails == "" { // with no index, a download would be an error
		r.setenv("GPUENV_INDEX", "")
		r.setenv("GPUENV_OFFLINE", "1")
	}
	r.run("gpuenv", "lock")
	r.works("--locked")
	r.isUnchanged(installed)
	r.doctorFindsNoError()
	r.probePasses()
	r.t.Log(r.listedStack().frameworks())
	r.isFreshElsewhere()
}

func (r *trial) useRealDriver() {
	r.outside("micromamba", "create", "-y", "-q", "-p", r.path("../driver"), "-c", "conda-forge", "--no-deps", "cuda-compat-impl=595.45.04")
	r.setenv("LD_LIBRARY_PATH", r.path("../driver/cuda-compat"))
}

// control runs the code without gpuenv.
func (r *trial) control() {
	r.t.Helper()
	alone := r.finish(r.command(r.interpreter(), "-c", r.code))
	if (alone.status == 0) != (r.fails == "") {
		r.t.Fatalf("without gpuenv the exit status is %d:\n%s%s", alone.status, alone.stdout, alone.stderr)
	}
	r.match(alone.stdout+alone.stderr, r.fails)
}

func (r *trial) doctorFindsNoError() {
	r.t.Helper()
	host := r.copyIn(r.dir)
	root := r.path("../host")
	gpu := standin.GPU{Name: "NVIDIA A100-SXM4-40GB", Capability: "8.0"}
	if r.early {
		gpu = standin.GPU{Name: "Tesla V100-SXM2-16GB", Capability: "7.0"}
	}
	standin.Host{Driver: "595.45.04", GPUs: []standin.GPU{gpu}, Video: true}.Write(r.t, root)
	host.setenv("GPUENV_SYSROOT", root)
	host.setenv("PATH", root+"/usr/bin:"+r.getenv("PATH"))
	host.run("gpuenv", "sync", "--locked")
	r.hasNoNeedlessFinding(host.run("gpuenv", "doctor"))
}

// probePasses tries the frameworks as far as that goes without a GPU.
func (r *trial) probePasses() {
	r.t.Helper()
	said := r.finish(r.command("gpuenv", "doctor", "--probe")).stdout
	r.match(said, `import passed`)
	r.hasNoNeedlessFinding(said)
}

func (r *trial) hasNoNeedlessFinding(said string) {
	r.t.Helper()
	for line := range strings.Lines(said) {
		isExpected := r.warns != "" && regexp.MustCompile(r.warns).MatchString(line)
		if strings.HasPrefix(line, "error") || strings.HasPrefix(line, "warning") && !isExpected {
			r.t.Errorf("the doctor finds fault with a stack that works:\n%s", said)
			return
		}
	}
}

// isFreshElsewhere has a clone with no Python environment check the lock, and solve it again to the same bytes.
func (r *trial) isFreshElsewhere() {
	r.t.Helper()
	clone := r.copyIn(r.path("../clone"))
	for _, name := range []string{"gpuenv.toml", "gpuenv.lock", r.dependencyFile()} {
		clone.write(name, r.read(name))
	}
	clone.run("gpuenv", "lock", "--check")
	clone.run("gpuenv", "lock")
	if got, want := clone.read("gpuenv.lock"), r.read("gpuenv.lock"); got != want {
		r.t.Errorf("the clone's lock:\n%s\nthe original:\n%s", got, want)
	}
}

// newerCuDNNIsRedirected is incident 1: PyTorch finds its own cuDNN through DT_RPATH, whatever LD_LIBRARY_PATH says.
func (r *trial) newerCuDNNIsRedirected() {
	const own, locked, wheel = 8902, 8907, "nvidia-cudnn-cu12"
	reports := func(want int, run ...string) {
		r.t.Helper()
		line := append(run, r.interpreter(), "-c", "import torch; print(torch.backends.cudnn.version())")
		r.match(r.run(line[0], line[1:]...), fmt.Sprintf(`^%d$`, want))
	}
	redirected := func() {
		r.t.Helper()
		reports(locked, "gpuenv", "run", "--")
		r.works("--locked")
	}
	installed := r.listFiles()
	r.serveArchives("cudnn=8.9.7.29@12 cublas@12.1.1 nvrtc@12.1.1")
	r.run("gpuenv", "add", "cudnn@8.9.7")
	reports(own)
	redirected()
	r.doctorFindsNoError()
	r.run("gpuenv", "restore")
	reports(own)
	r.isUnchanged(installed)

	redirected()
	r.pip("uninstall", wheel)
	r.run("gpuenv", "store", "verify")
	r.install()
	reports(own)
	redirected()

	r.write("pyproject.toml", fmt.Sprintf("[project]\nname = 'p'\nversion = '1'\nrequires-python = '==%s.*'\ndependencies = ['%s']\n",
		r.python, strings.Join(strings.Fields(r.packages), "', '")))
	r.outside("uv", "sync")
	redirected()
	r.outside("uv", "sync", "--reinstall-package", wheel)
	r.run("gpuenv", "store", "verify")
	r.run("gpuenv", "restore")
	reports(own)
}

// compilersMoveTogether locks for a driver that cannot read the PTX of the installed NVVM.
func (r *trial) compilersMoveTogether() {
	installed := r.listFiles()
	r.serveArchives("cudart@12.4.1 cccl=12.4.127@12.4.1 nvcc@12.4.1 nvjitlink@12.4.1 nvrtc@12.4.1")
	r.write("gpuenv.toml", "[python]\nfrom = ['requirements.txt']\n[libraries]\ncuda = '12.4'\n[target]\ndriver = '550'\n")
	r.code += "assert '.version 8.4' in ptx, ptx\n"
	r.works()
	r.doctorFindsNoError()
	r.run("gpuenv", "restore")
	r.isUnchanged(installed)
}

// nvshmemFindsItsPlugins calls a function that opens a plugin beside the library.
func (r *trial) nvshmemFindsItsPlugins() {
	const code = `import ctypes
assert ctypes.CDLL("libnvshmem_host.so.3").nvshmemx_get_uniqueid(ctypes.create_string_buffer(1024)) == 0
print(open("/proc/self/maps").read())`
	r.match(r.run("gpuenv", "run", "--", r.interpreter(), "-c", code), `nvshmem_bootstrap_uid`)
}

// paddleIgnoresOtherLinks is incident 3: Paddle opens libcudnn.so, which the caller's search path leads to another major.
func (r *trial) paddleIgnoresOtherLinks() {
	standin.Files(r.t, "cudnn=9.1.0.70@12", "cublas@12.4").Write(r.t, r.path("../other"))
	r.setenv("LD_LIBRARY_PATH", r.path("../other/lib"))
	r.match(r.run(r.interpreter(), "-c", "import paddle; print(paddle.device.get_cudnn_version())"), `^90100$`)
	r.works("--locked")
}
