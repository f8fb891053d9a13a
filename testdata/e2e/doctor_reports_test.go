package e2e

import (
	"cmp"
	"maps"
	"os"
	"strings"
	"testing"

	"gpuenv/testdata/standin"
)

// report is a public bug report, rebuilt. Its set-up makes the faulty machine or its healthy twin, and returns the doctor's arguments.
type report struct {
	name, kind, file string
	severity         string // from the machine alone: "error" if empty, and "none" where only the log can tell
	log              string // the reported error
	logged           string // the severity with that log: "error" if empty
	alone            string // the kind from the log on an empty machine, if it is another
	says             []string
	setUp            func(c *clinic, broken bool) []string
}

func TestDoctorOnReports(t *testing.T) {
	for _, r := range append(fieldReports(), incidents()...) {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			c := newClinic(t)
			args := r.setUp(c, true)
			if d := c.diagnose(args...); r.severity == "none" {
				c.healthy(d)
			} else {
				c.finds(d, r.kind, cmp.Or(r.severity, "error"), r.file, r.says...)
			}
			twin := newClinic(t)
			d := twin.diagnose(r.setUp(twin, false)...)
			twin.healthy(d)
			if len(d.Findings) > 0 && d.Findings[0].Kind == r.kind {
				t.Errorf("the healthy twin has the same finding:\n%s", d.text)
			}
			if r.log == "" {
				return
			}
			c.write("error.log", "step 1 of 3\n2024-05-01 12:00:00 "+r.log+"\nexiting\n")
			c.finds(c.diagnose(append(args, "--log", "error.log")...), r.kind, cmp.Or(r.logged, "error"), r.file, append(r.says, "^log: ")...)
			empty := newClinic(t)
			if d := empty.diagnose("--log", c.path("error.log")); len(d.Findings) == 0 || d.Findings[0].Kind != cmp.Or(r.alone, r.kind) {
				t.Errorf("from the log alone, want %s:\n%s", cmp.Or(r.alone, r.kind), d.text)
			}
		})
	}
}

func torch251(c *clinic, _ bool) []string {
	c.driver("550.54.15")
	c.torch("2.5.1", "cudart@12.4.1", "cublas@12.4.1", "cudnn=9.1.0.70@12")
	return nil
}

// ctranslate2 installs a wheel that carries cuDNN's dispatcher under a private name, and none of its parts.
func (c *clinic) ctranslate2(release, cudnn string) {
	short := cudnn[:strings.LastIndex(cudnn, ".")]
	private := "libcudnn-463fd6d5.so." + short
	files := c.one("ctranslate2/_ext.cpython-311-x86_64-linux-gnu.so", standin.Object{Needs: []string{private}, RPath: "$ORIGIN/../ctranslate2.libs"})
	files["ctranslate2.libs/"+private] = standin.Files(c.t, "cudnn="+cudnn+"@12")["lib/libcudnn.so."+short]
	c.install("ctranslate2", release, files)
}

func (c *clinic) tensorflow(name, release string) {
	c.install(name, release, c.one("tensorflow/libtensorflow_framework.so.2", standin.Object{}))
}

func (c *clinic) jax(release string) {
	c.install("jax", release, nil)
	c.install("jaxlib", release, nil)
	c.install("jax-cuda12-plugin", release, nil)
	c.install("jax-cuda12-pjrt", release, c.one("jax_plugins/xla_cuda12/xla_cuda_plugin.so", standin.Object{}))
	c.wheels("cudart@12.4.1", "cublas@12.4.1", "cufft@12.4.1", "cusolver@12.4.1", "cusparse@12.4.1", "nvjitlink@12.4.1", "nvcc@12.4.1")
}

// bundledTorch installs a PyTorch with the components in its own folder, which it finds by DT_RUNPATH.
func (c *clinic) bundledTorch(release string, specs ...string) {
	files := c.one("torch/lib/libtorch_cuda.so", standin.Object{Needs: []string{"libcudnn.so.8", "libcublas.so.11"}, RunPath: "$ORIGIN"})
	for _, wheel := range standin.Wheels(c.t, specs...) {
		for name, file := range wheel.Files {
			if _, library, ok := strings.Cut(name, "/lib/"); ok {
				files["torch/lib/"+library] = file
			}
		}
	}
	c.install("torch", release, files)
}

func (c *clinic) dali(release string) {
	c.install("nvidia-dali-cuda110", release, c.one("nvidia/dali/libdali_operators.so", standin.Object{}))
	c.write(c.system(".dockerenv"), "")
}

// openCV builds OpenCV's core and dnn modules in a folder, and returns the second.
func (c *clinic) openCV(release, suffix, cuda, cudnn string, needs ...string) string {
	text := `\nGeneral configuration for OpenCV ` + release + ` =====\n  NVIDIA CUDA:   YES (ver ` + cuda + `, CUFFT CUBLAS)\n    NVIDIA GPU arch:  80 86\n    NVIDIA PTX archs:\n\n  cuDNN:    YES (ver ` + cudnn + `)\n`
	files := c.one("opencv/libopencv_core.so."+suffix, standin.Object{Source: `const char *information(void) { return "` + text + `"; }`})
	maps.Copy(files, c.one("opencv/libopencv_dnn.so."+suffix, standin.Object{Needs: append(needs, "libopencv_core.so."+suffix), RunPath: "$ORIGIN"}))
	files.Write(c.t, c.dir)
	return "opencv/libopencv_dnn.so." + suffix
}

// systemLibraries puts components into the default folder, beside the driver.
func (c *clinic) systemLibraries(specs ...string) {
	for name, file := range standin.Files(c.t, specs...) {
		if library, ok := strings.CutPrefix(name, "lib/lib"); ok {
			standin.Tree{"lib" + library: file}.Write(c.t, c.system(standin.Host{}.DriverDir()))
		}
	}
}

func fieldReports() []report {
	cuda11 := []string{"cudart@11.8.0", "cublas@11.8.0", "cufft@11.8.0", "curand@11.8.0", "cusolver@11.8.0", "cusparse@11.8.0", "nvrtc@11.8.0", "cudnn=8.9.7.29@11"}
	return []report{{
		name: "FR-01 ONNX Runtime for CUDA 11 on a CUDA 12 host", kind: "missing-soname", file: "libonnxruntime_providers_cuda.so",
		log:  "FAIL : Failed to load library libonnxruntime_providers_cuda.so with error: libcublasLt.so.11: cannot open shared object file: No such file or directory",
		says: []string{`libcublasLt.so.11, from cuBLAS`, `libcudart.so.11.0, from the CUDA runtime`, `gpuenv add cublas@11 cudart@11`},
		setUp: func(c *clinic, broken bool) []string {
			c.driver("535.54.03")
			c.search(c.toolkit("cuda", either(broken, []string{"cudart@12.1.1", "cublas@12.1.1", "cudnn=8.9.7.29@12"}, cuda11)...))
			c.install("onnxruntime-gpu", "1.18.0", c.one("onnxruntime/capi/libonnxruntime_providers_cuda.so", standin.Object{Needs: []string{"libcublasLt.so.11", "libcudart.so.11.0", "libcudnn.so.8"}}))
			return nil
		},
	}, {
		name: "FR-02 CuPy for CUDA 11 on a CUDA 12 cluster", kind: "missing-soname", file: "runtime.abi3.so",
		log:  "RuntimeError: CuPy failed to load libnvrtc.so.11.2: OSError: libnvrtc.so.11.2: cannot open shared object file: No such file or directory",
		says: []string{`libnvrtc.so.11.2, from NVRTC`, `install a build .* or lock`},
		setUp: func(c *clinic, broken bool) []string {
			c.search(c.toolkit("cuda", "nvrtc@12.1.1"))
			c.install(either(broken, "cupy-cuda11x", "cupy-cuda12x"), "13.0.0", c.one("cupy_backends/cuda/api/runtime.abi3.so", standin.Object{}))
			return nil
		},
	}, {
		name: "FR-03 CTranslate2 cannot see PyTorch's cuDNN", kind: "not-on-path", file: "nvidia/cublas/lib/libcublas.so.12", alone: "missing-soname",
		log:  "Unable to load any of {libcudnn_cnn.so.9.1.0, libcudnn_cnn.so.9.1, libcudnn_cnn.so.9, libcudnn_cnn.so}\nInvalid handle. Cannot load symbol cudnnCreateConvolutionDescriptor",
		says: []string{`on disk: .*nvidia/cudnn/lib/libcudnn_cnn.so.9 `, `^export LD_LIBRARY_PATH=.*nvidia/cudnn/lib`, `!install cuDNN`},
		setUp: func(c *clinic, broken bool) []string {
			torch251(c, broken)
			if c.ctranslate2("4.5.0", "9.1.0.70"); !broken {
				c.search(c.site + "/nvidia/cudnn/lib:" + c.site + "/nvidia/cublas/lib")
			}
			return nil
		},
	}, {
		name: "FR-04 TensorFlow under JupyterHub", kind: "env-not-inherited", file: "cuda/libcublas.so.9.0", alone: "missing-soname",
		log:  "ImportError: libcublas.so.9.0: cannot open shared object file: No such file or directory",
		says: []string{`ipykernel install`},
		setUp: func(c *clinic, broken bool) []string {
			for _, name := range []string{"cublas.so.9.0", "cudart.so.9.0", "cufft.so.9.0", "cusolver.so.9.0", "cusparse.so.9.0", "cudnn.so.7"} {
				c.one("cuda/lib"+name, standin.Object{}).Write(c.t, c.dir)
			}
			c.install("tensorflow-gpu", "1.12.0", c.one("tensorflow/libtensorflow_framework.so", standin.Object{Needs: []string{"libcublas.so.9.0"}}))
			c.search(c.path("cuda"))
			standin.Object{}.Write(c.t, c.path(".venv/bin/python"))
			return []string{"--pid", c.startKernel(either(broken, []string{}, c.env), c.path(".venv/bin/python"))}
		},
	}, {
		name: "FR-05 WSL2 has libcuda.so outside the cache", kind: "unversioned-link-missing", file: "usr/lib/wsl/lib/libcuda.so.1",
		log:  "OSError: libcuda.so: cannot open shared object file: No such file or directory",
		says: []string{`^export LD_LIBRARY_PATH=.*/usr/lib/wsl/lib`, `never install a Linux driver`},
		setUp: func(c *clinic, broken bool) []string {
			dir := c.machine(standin.Host{Driver: "516.01", Layout: "wsl"})
			c.write(dir+"/libcuda.so", c.read(dir+"/libcuda.so.1"))
			c.cache("/usr/lib/wsl/lib/libcuda.so.1")
			c.bundledTorch("1.12.0+cu113", "cudnn=8.3.2.44@11", "cublas@11.8.0")
			c.one("torch/lib/libcudnn_cnn_infer.so.8", standin.Object{Source: `void *dlopen(const char *, int); void *start(void) { return dlopen("libcuda.so", 2); }`}).Write(c.t, c.site)
			if !broken {
				c.search(dir)
			}
			return nil
		},
	}, {
		name: "FR-06 Triton cannot link its launcher", kind: "unversioned-link-missing", file: "libcuda.so.1", log: "/usr/bin/ld: cannot find -lcuda",
		setUp: func(c *clinic, broken bool) []string {
			if dir := c.driver("535.54.03"); !broken {
				c.check(os.Symlink("libcuda.so.1", dir+"/libcuda.so"))
			}
			c.install("triton", "2.0.0", nil)
			return nil
		},
	}, {
		name: "FR-07 an older nvJitLink under the wheel's cuSPARSE", kind: "shadowed", file: "cuda/lib/libnvJitLink.so.12",
		log:  "ImportError: /v/torch/lib/../../nvidia/cusparse/lib/libcusparse.so.12: undefined symbol: __nvJitLinkComplete_12_4, version libnvJitLink.so.12",
		says: []string{`^loads: .*\(12.1.105\), by LD_LIBRARY_PATH entry .*cuda/lib`, `^loses: .*nvjitlink/lib/libnvJitLink.so.12 .*12.4.127`, `came with 12.4`, `^unset LD_LIBRARY_PATH`},
		setUp: func(c *clinic, broken bool) []string {
			c.torch("2.5.1", "cudart@12.4.1", "cusparse@12.4.1")
			c.wheels("nvjitlink@12.4.1")
			c.one("nvidia/cusparse/lib/libcusparse.so.12", standin.Object{
				Source: "int __nvJitLinkCreate_12_4(void); int use(void) { return __nvJitLinkCreate_12_4(); }",
				Links:  []string{c.site + "/nvidia/nvjitlink/lib/libnvJitLink.so.12"}, RunPath: "$ORIGIN/../../nvjitlink/lib",
			}).Write(c.t, c.site)
			if older := c.toolkit("cuda", "nvjitlink@12.1.1"); broken {
				c.search(older)
			}
			return nil
		},
	}, {
		name: "FR-08 a cluster's cuDNN hides the bundled one", kind: "shadowed", file: "site/lib/libcudnn.so.8",
		log:  "RuntimeError: cuDNN version incompatibility: PyTorch was compiled against (8, 3, 2) but linked against (8, 0, 3)",
		says: []string{`DT_RUNPATH entry \$ORIGIN`, `empty entry`, `^export LD_LIBRARY_PATH=/opt/slurm/lib$`},
		setUp: func(c *clinic, broken bool) []string {
			c.bundledTorch("1.12.0+cu113", "cudnn=8.3.2.44@11", "cublas@11.8.0")
			site := c.toolkit("site", "cudnn=8.0.3.33@11")
			c.search(either(broken, site+"::/opt/slurm/lib:"+site, c.site+"/torch/lib:/opt/slurm/lib"))
			return nil
		},
	}, {
		name: "FR-09 cuDNN 8 with training parts from the system", kind: "mixed-sublibraries", file: "cuda/lib/libcudnn_cnn_train.so.8",
		log:  "Could not load library libcudnn_cnn_train.so.8. Error: /usr/local/cuda-12.1/lib/libcudnn_cnn_train.so.8: undefined symbol: _ZN5cudnn3cnn34layerNormFwd_execute_internal_implERKNS_7backend11VariantPackEP11CUstream_stRNS0_18LayerNormFwdParamsERKNS1_20NormForwardOperationEmb, version libcudnn_cnn_infer.so.8",
		says: []string{`cuDNN 8.9.2.26 would run with parts of 8.9.7`, `^unset LD_LIBRARY_PATH`},
		setUp: func(c *clinic, broken bool) []string {
			c.torch("2.3.1", "cudart@12.1.1", "cudnn=8.9.2.26@12")
			files := standin.Files(c.t, "cudnn=8.9.7.29@12")
			maps.DeleteFunc(files, func(name string, _ standin.File) bool { return !strings.Contains(name, "cnn_train") })
			if files.Write(c.t, c.path("cuda")); broken {
				c.search(c.path("cuda/lib"))
			}
			return nil
		},
	}, {
		name: "FR-10 cuBLASLt from the system", kind: "mixed-sublibraries", file: "cuda/lib/libcublasLt.so.13",
		log: "RuntimeError: CUDA error: CUBLAS_STATUS_INVALID_VALUE when calling `cublasGemmEx( handle, opa, opb, m, n, k, alpha_ptr, a, CUDA_R_16F, lda)`",
		setUp: func(c *clinic, broken bool) []string {
			c.torch("2.9.1+cu130", "cudart@13.0.2", "cublas@13.0.2")
			c.search(c.toolkit("cuda", either(broken, "cublas=13.2.0.9@13.0.2", "cublas@13.0.2")))
			return nil
		},
	}, {
		name: "FR-11 cuDNN 9 borrows a part", kind: "mixed-sublibraries", file: "linux-gnu/libcudnn_engines_tensor_ir.so.9",
		log: "CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH", says: []string{`has no libcudnn_engines_tensor_ir.so.9 of its own`},
		setUp: func(c *clinic, broken bool) []string {
			if c.torch("2.12.1+cu130", "cudart@13.0.2", "cudnn=9.20.0.48@13"); broken {
				c.systemLibraries("cudnn=9.23.0.39@13")
			}
			return nil
		},
	}, {
		name: "FR-12 PyTorch gives JAX an older cuDNN", kind: "version-conflict", file: "nvidia/cudnn/lib/libcudnn.so.9",
		log:  "Loaded runtime CuDNN library: 9.1.0 but source was compiled with: 9.8.0.  CuDNN library needs to have matching major version and equal or higher minor version.",
		says: []string{`torch 2.5.1 requires nvidia-cudnn-cu12==9.1.0.70`, `needs cudnn .*>=9.8`},
		setUp: func(c *clinic, broken bool) []string {
			c.systemLibraries("cudnn=9.10.2.21@12")
			if c.jax("0.6.0"); broken {
				torch251(c, broken)
			}
			return nil
		},
	}, {
		name: "FR-13 Paddle and PyTorch pin different NCCL releases", kind: "version-conflict", file: "nvidia/nccl/lib/libnccl.so.2",
		log:  `paddlepaddle-gpu 3.2.0 requires nvidia-nccl-cu12==2.25.1; platform_system == "Linux" and platform_machine == "x86_64", but you have nvidia-nccl-cu12 2.21.5 which is incompatible.`,
		says: []string{`overrides the pin of torch 2.6.0\+cu126`, `nvidia-nccl-cu12==2.25.1$`},
		setUp: func(c *clinic, broken bool) []string {
			c.wheels("cublas=12.6.4.1@12.6.3", "cudnn=9.5.1.17@12", either(broken, "nccl=2.21.5@12", "nccl=2.25.1@12"))
			standin.Torch(c.t, "2.6.0+cu126", "nccl=2.21.5@12").Install(c.t, c.path(".venv"))
			c.install("paddlepaddle-gpu", "3.2.0", c.one("paddle/base/libpaddle.so", standin.Object{}), "nvidia-nccl-cu12==2.25.1", "nvidia-cublas-cu12==12.6.4.1", "nvidia-cudnn-cu12==9.5.1.17")
			return nil
		},
	}, {
		name: "FR-14 NCCL for CUDA 11 on top of NCCL for CUDA 12", kind: "wheels-overwrite", file: "nvidia/nccl/lib/libnccl.so.2", alone: "version-conflict",
		log:  "ImportError: /v/torch/lib/libtorch_cuda.so: undefined symbol: ncclMemFree",
		says: []string{`nvidia-nccl-cu11 2.14.3: its file is the one on disk`, `uninstall .*nvidia-nccl-cu11 nvidia-nccl-cu12\n.*install .*nvidia-nccl-cu12==2.27.3`, `undefined symbol: ncclMemFree`},
		setUp: func(c *clinic, broken bool) []string {
			const nccl = "nvidia/nccl/lib/libnccl.so.2"
			c.install("nvidia-nccl-cu12", "2.27.3", c.one(nccl, standin.Object{Source: "int ncclMemFree(void) { return 0; }"}))
			c.install("torch", "2.8.0", c.one("torch/lib/libtorch_cuda.so", standin.Object{
				Source: "int ncclMemFree(void); int use(void) { return ncclMemFree(); }", Links: []string{c.site + "/" + nccl}, RPath: "$ORIGIN/../../nvidia/nccl/lib",
			}), "nvidia-nccl-cu12==2.27.3")
			if broken {
				c.wheels("nccl=2.14.3@11")
			}
			return nil
		},
	}, {
		name: "FR-15 the CPU build of ONNX Runtime on top of the GPU build", kind: "wheels-overwrite", file: "onnxruntime/capi/onnxruntime_pybind11_state.so",
		log:  "Specified provider 'CUDAExecutionProvider' is not in available provider names.Available providers: 'AzureExecutionProvider, CPUExecutionProvider'",
		says: []string{`onnxruntime 1.23.2: its file is the one on disk`, `uninstall .*onnxruntime onnxruntime-gpu\n.*install .*onnxruntime-gpu==1.23.2`},
		setUp: func(c *clinic, broken bool) []string {
			const state = "onnxruntime/capi/onnxruntime_pybind11_state.so"
			c.driver("550.54.15")
			files := c.one("onnxruntime/capi/libonnxruntime_providers_cuda.so", standin.Object{})
			maps.Copy(files, c.one(state, standin.Object{Version: "gpu"}))
			if c.install("onnxruntime-gpu", "1.23.2", files); broken {
				c.install("onnxruntime", "1.23.2", c.one(state, standin.Object{Version: "cpu"}))
			}
			return nil
		},
	}, {
		name: "FR-16 cuDNN 8 for CTranslate2 and 9 for PyTorch", kind: "two-majors", file: "ctranslate2.libs/libcudnn-463fd6d5.so.8.9.7", alone: "missing-soname",
		log:  "Could not load library libcudnn_ops_infer.so.8. Error: libcudnn_ops_infer.so.8: cannot open shared object file: No such file or directory",
		says: []string{`ctranslate2 4.4.0 needs cuDNN 8, but torch 2.5.1 brought cuDNN 9`, `ctranslate2==4.5.0`, `both majors`},
		setUp: func(c *clinic, broken bool) []string {
			torch251(c, broken)
			c.ctranslate2(either(broken, "4.4.0", "4.5.0"), either(broken, "8.9.7.29", "9.1.0.70"))
			c.search(c.site + "/nvidia/cudnn/lib:" + c.site + "/nvidia/cublas/lib")
			return nil
		},
	}, {
		name: "FR-17 Numba gets the stub", kind: "stub-driver", file: "lib/stubs/libcuda.so", log: "Call to cuInit results in UNKNOWN_CUDA_ERROR",
		says: []string{`LD_LIBRARY_PATH entry .*stubs`, `the real one is .*525.85.12`},
		setUp: func(c *clinic, broken bool) []string {
			c.driver("525.85.12")
			lib := c.toolkit("cuda", "cudart@12.1.1")
			c.search(either(broken, lib+":"+lib+"/stubs", lib))
			c.install("numba", "0.57.0", nil)
			return nil
		},
	}, {
		name: "FR-18 PyTorch moves to CUDA 13", kind: "driver-too-old", file: "torch/lib/libtorch_cuda.so",
		log: "CUDA initialization: The NVIDIA driver on your system is too old (found version 12090).", says: []string{`CUDA 12.9, which error messages write as 12090`, `install .*torch==2.11.0.*cu12`},
		setUp: func(c *clinic, broken bool) []string {
			c.driver(either(broken, "575.57.08", "525.85.12")) // a newer minor of the driver's major is no fault
			c.torch(either(broken, "2.11.0", "2.11.0+cu128"), either(broken, "cudart@13.0.2", "cudart=12.8.90@12.8.1"))
			return nil
		},
	}, {
		name: "FR-19 the driver was upgraded under the kernel", kind: "driver-mismatch", file: "libcuda.so.1",
		log: "Failed to initialize NVML: Driver/library version mismatch", says: []string{`550.107.02.*550.90.07; the project's libraries are not at fault`, `^reboot`},
		setUp: func(c *clinic, broken bool) []string {
			if c.driver("550.107.02"); broken {
				c.write(c.system("proc/driver/nvidia/version"), "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.90.07  Fri May 31 09:35:42 UTC 2024\n")
				standin.Tree{"usr/bin/nvidia-smi": {Data: []byte("#!/bin/sh\necho 'Failed to initialize NVML: Driver/library version mismatch'; exit 18\n"), Executable: true}}.Write(c.t, c.system(""))
			}
			return nil
		},
	}, {
		name: "FR-20 a compatibility driver hides a newer one", kind: "driver-mismatch", file: "compat/libcuda.so.1",
		log:  "Unexpected error from cudaGetDeviceCount(). Did you run some cuda functions before calling NumCudaDevices() that might have already set an error? Error 803: system has unsupported display driver / cuda driver combination",
		says: []string{`580.82.07\), by ld.so.cache`, `^loses: .*580.105.08`, `put the host's driver first`},
		setUp: func(c *clinic, broken bool) []string {
			c.driver(either(broken, "580.105.08", "570.124.06")) // over an older module it does its job
			standin.Tree{"libcuda.so.580.82.07": standin.Object{Soname: "libcuda.so.1"}.File(c.t), "libcuda.so.1": {Link: "libcuda.so.580.82.07"}}.Write(c.t, c.system("usr/local/cuda/compat"))
			c.cache("/usr/local/cuda/compat/libcuda.so.1", "/"+standin.Host{}.DriverDir()+"/libcuda.so.1")
			c.torch("2.9.1+cu130", "cudart@13.0.2")
			return nil
		},
	}, {
		name: "FR-21 an RTX 5090 with a CUDA 12.4 build", kind: "arch-unsupported", file: "torch/lib/libtorch_cuda.so",
		log: "RuntimeError: CUDA error: no kernel image is available for execution on the device", says: []string{`sm_120`, `sm_50, sm_80 and sm_90`, `install .*torch==2.7.*cu128`},
		setUp: func(c *clinic, broken bool) []string {
			c.machine(standin.Host{Driver: "570.124.06", GPUs: []standin.GPU{rtx5090, rtx5090}})
			c.install("torch", either(broken, "2.7.0.dev20250310+cu124", "2.7.0+cu128"), c.one("torch/lib/libtorch_cuda.so", standin.Object{Source: fatbin(0, 0, 0, 50, 80, either(broken, 90, 120))}))
			return nil
		},
	}, {
		name: "FR-22 PTX from CUDA 12.2 on a CUDA 12.0 driver", kind: "ptx-too-new", file: "ctransformers/lib/cuda/libctransformers.so",
		log: "CUDA error 222 at /b/ctransformers/models/ggml/ggml-cuda.cu:6045: the provided PTX was compiled with an unsupported toolchain.", says: []string{`driver to 535.*CUDA 12.0.*-arch=sm_80`},
		setUp: func(c *clinic, broken bool) []string {
			c.driver("525.125.06")
			c.search(c.toolkit("cuda", "cudart@12.1.1"))
			c.install("ctransformers", "0.2.27", c.one("ctransformers/lib/cuda/libctransformers.so", standin.Object{Source: fatbin(61, 8, either(broken, 2, 0), 52, 61), Needs: []string{"libcudart.so.12"}}))
			return nil
		},
	}, {
		name: "FR-23 TensorFlow cannot find libdevice", kind: "jit-toolchain", file: "conda/lib/libdevice.10.bc", log: "libdevice not found at ./libdevice.10.bc",
		setUp: func(c *clinic, broken bool) []string {
			c.driver("535.54.03")
			c.search(c.toolkit("conda", cuda11...))
			c.write("conda/lib/libdevice.10.bc", "")
			if c.tensorflow("tensorflow", "2.11.0"); !broken {
				c.toolkit("xla", "nvcc@11.8.0")
				c.setenv("XLA_FLAGS", "--xla_dump_to=/tmp --xla_gpu_cuda_data_dir="+c.path("xla"))
			}
			return nil
		},
	}, {
		name: "FR-24 JAX runs an old system ptxas", kind: "jit-toolchain", file: "cuda/bin/ptxas",
		log: "*** WARNING *** Invoking ptxas with version 12.1.66, which corresponds to a CUDA version <=12.6.2.", says: []string{`^runs: .*12.1.105`, `^loses: .*cuda_nvcc/bin/ptxas \(12.4.131\)`},
		setUp: func(c *clinic, broken bool) []string {
			c.jax("0.5.0")
			c.wheels("cudnn=9.10.2.21@12")
			if c.toolkit("cuda", "nvcc@12.1.1"); broken {
				c.prepend("PATH", c.path("cuda/bin"))
			}
			return nil
		},
	}, {
		name: "FR-25 nvcc 12 against PyTorch for CUDA 11", kind: "build-toolchain", file: "cuda/bin/nvcc", severity: "warning",
		log:  "RuntimeError:\nThe detected CUDA version (12.2) mismatches the version that was used to compile\nPyTorch (11.7). Please make sure to use the same CUDA versions.",
		says: []string{`compiler.* is CUDA 12.4`, `PyTorch was built with CUDA 11.8`, `driver supports CUDA 12.2`, `isolated build`, `gpuenv add nvcc`},
		setUp: func(c *clinic, broken bool) []string {
			c.driver("535.54.03")
			c.torch("2.0.1+cu118", "cudart@11.8.0")
			c.toolkit("cuda", either(broken, "nvcc@12.4.1", "nvcc@11.8.0"))
			c.prepend("PATH", c.path("cuda/bin"))
			c.compilers("11")
			return nil
		},
	}, {
		name: "FR-26 a GCC that is too new for nvcc", kind: "build-toolchain", file: "compilers/gcc", severity: "warning",
		log: "#error -- unsupported GNU version! gcc versions later than 13 are not supported!", says: []string{`GCC 14 is too new for nvcc 12.4`, `CUDAHOSTCXX=.*gcc-13`},
		setUp: func(c *clinic, broken bool) []string {
			c.toolkit("cuda", "nvcc@12.4.1")
			c.prepend("PATH", c.path("cuda/bin"))
			c.compilers(either(broken, "14", "13"), "13")
			return nil
		},
	}, {
		name: "FR-27 flash-attn with the wrong C++ ABI", kind: "built-for-other-version", file: "flash_attn_2_cuda.cpython-311-x86_64-linux-gnu.so",
		log:  "ImportError: /v/flash_attn_2_cuda.cpython-311-x86_64-linux-gnu.so: undefined symbol: _ZN3c105ErrorC2ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE",
		says: []string{`another PyTorch than torch 2.6.0\+cu124; changing CUDA will not help`, `cxx11`},
		setUp: func(c *clinic, broken bool) []string {
			const old, cxx11 = "_ZN3c105ErrorC2ENS_14SourceLocationESs", "_ZN3c105ErrorC2ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
			files := c.one("torch/lib/libtorch_cuda.so", standin.Object{Needs: []string{"libc10.so"}, RPath: "$ORIGIN"})
			maps.Copy(files, c.one("torch/lib/libc10.so", standin.Object{Source: "void " + old + "(void) {}"}))
			c.install("torch", "2.6.0+cu124", files)
			symbol := either(broken, cxx11, old)
			c.install("flash-attn", "2.8.2", c.one("flash_attn_2_cuda.cpython-311-x86_64-linux-gnu.so", standin.Object{
				Source: "void " + symbol + "(void), PyErr_Clear(void); void use(void) { PyErr_Clear(); " + symbol + "(); }", Needs: []string{"libc10.so"},
			}), "torch")
			return nil
		},
	}, {
		name: "FR-28 a TensorRT engine from another release", kind: "built-for-other-version", file: "trt/libnvinfer.so.8",
		log: "6: The engine plan file is not compatible with this version of TensorRT, expecting library version 8.0.0 got 8.0.1, please rebuild.", says: []string{`build the plan`},
		setUp: func(c *clinic, broken bool) []string {
			full := either(broken, "libnvinfer.so.8.0.0", "libnvinfer.so.8.0.1")
			standin.Tree{full: standin.Object{Soname: "libnvinfer.so.8"}.File(c.t), "libnvinfer.so.8": {Link: full}}.Write(c.t, c.path("trt"))
			c.search(c.path("trt"))
			c.install("tensorrt", "8.0.1.6", c.one("tensorrt/tensorrt.so", standin.Object{Needs: []string{"libnvinfer.so.8"}}))
			return nil
		},
	}, {
		name: "FR-29 Jetson gets a generic PyTorch", kind: "cpu-only-build", file: "torch-2.4.1.dist-info", says: []string{`Jetson`, `JetPack`, `torchvision`},
		setUp: func(c *clinic, broken bool) []string {
			c.machine(standin.Host{Driver: "35.4.1", Layout: "jetson", GPUs: []standin.GPU{}})
			files := c.one("torch/lib/"+either(broken, "libtorch_cpu.so", "libtorch_cuda.so"), standin.Object{})
			files["torch/version.py"] = standin.Text("cuda: Optional[str] = " + either(broken, "None", "'11.4'") + "\n")
			c.install("torch", either(broken, "2.4.1", "2.1.0a0+41361538.nv23.06"), files)
			return nil
		},
	}, {
		name: "FR-30 DALI's video reader in a container", kind: "container-capability", file: "libdali_operators.so", severity: "warning",
		log: `Assert on "lib_handle_" failed: Failed to load libnvcuvid.so, needed by the VideoReader operator.`, says: []string{`video capability`, `create the container again`},
		setUp: func(c *clinic, broken bool) []string {
			c.machine(standin.Host{Driver: "455.32", Video: !broken})
			c.dali("0.26.0")
			return nil
		},
	}, {
		name: "FR-31 a cuBLAS error from token ids", kind: "not-the-stack", severity: "none", logged: "info", setUp: torch251,
		log: "RuntimeError: CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`", says: []string{`were checked`, `CUDA_LAUNCH_BLOCKING=1`, `free memory`},
	}, {
		name: "FR-32 an nvJPEG error from bad images", kind: "not-the-stack", severity: "none", logged: "info", setUp: torch251,
		log: `NVJPEG error "4" : NVJPEG_STATUS_JPEG_NOT_SUPPORTED`, says: []string{`rejected an image`, `faulty files`},
	}, {
		name: "FR-33 TensorFlow's start-up messages", kind: "not-the-stack", severity: "none", logged: "info", setUp: torch251,
		log: "Unable to register cuDNN factory: Attempting to register factory for plugin cuDNN when one has already been registered", says: []string{`harmless`},
	}, {
		name: "FR-34 Ollama after a suspend", kind: "not-the-stack", severity: "none", logged: "info",
		log: `msg="Unable to load cudart" library=/opt/cuda/lib64/libcudart.so.12.6.37 error="cudart init failure: 999"`, says: []string{`were checked`, `rmmod nvidia_uvm`},
		setUp: func(c *clinic, _ bool) []string {
			c.driver("560.35.03")
			c.search(c.toolkit("ollama", "cudart@11.8.0") + ":" + c.toolkit("cuda", "cudart@12.4.1"))
			return nil
		},
	}}
}

// compilers puts GCC releases on PATH; the first is the default. None of them may be run.
func (c *clinic) compilers(majors ...string) {
	tree := standin.Tree{"gcc": {Link: "gcc-" + majors[0]}}
	for _, major := range majors {
		tree["gcc-"+major] = standin.File{Data: []byte("not a program"), Executable: true}
	}
	tree.Write(c.t, c.path("compilers"))
	c.prepend("PATH", c.path("compilers"))
}

func incidents() []report {
	return []report{{
		name: "incident 1 OpenCV and PyTorch disagree about cuDNN", kind: "version-conflict", file: "nvidia/cudnn/lib/libcudnn.so.8",
		log:  "cuDNN reports version 8.7 which is not compatible with the version 8.9 with which OpenCV was built",
		says: []string{`^loads: .*8.7.0.84`, `^loses: .*linux-gnu/libcudnn.so.8 \(8.9.7\)`, `torch 2.2.1\+cu118 loaded before opencv`, `gpuenv add --from .*cv2`},
		setUp: func(c *clinic, broken bool) []string {
			c.driver("535.54.03")
			c.systemLibraries("cudnn=8.9.7.29@11", "cublas@11.8.0", "nvrtc@11.8.0")
			c.torch("2.2.1+cu118", "cudart@11.8.0", either(broken, "cudnn=8.7.0.84@11", "cudnn=8.9.7.29@11"))
			dnn := c.openCV("4.9.0", "409", "11.8", "8.9.6", "libcudnn.so.8")
			c.one("cv2/python-3.11/cv2.cpython-311-x86_64-linux-gnu.so", standin.Object{Links: []string{c.path(dnn)}, RunPath: c.path("opencv")}).Write(c.t, c.site)
			return nil
		},
	}, {
		name: "incident 2 cuDNN 8.7 wants libnvrtc.so", kind: "unversioned-link-missing", file: "torch/lib/libnvrtc.so.11.2",
		log:  "Could not load library libcudnn_cnn_infer.so.8. Error: libnvrtc.so: cannot open shared object file: No such file or directory",
		says: []string{`libnvrtc.so, from NVRTC, is opened at run time by .*libcudnn_cnn_infer.so.8`},
		setUp: func(c *clinic, broken bool) []string {
			if c.bundledTorch("2.0.0+cu118", "cudnn=8.7.0.84@11", "cublas@11.8.0", "nvrtc@11.8.0"); !broken {
				c.search(c.toolkit("cuda", "nvrtc@11.8.0"))
			}
			return nil
		},
	}, {
		name: "incident 3 Paddle cannot find cuDNN", kind: "unversioned-link-missing", file: "cuda/lib/libcudnn.so.8",
		log: "RuntimeError: (PreconditionNotMet) Cannot load cudnn shared library. Cannot invoke method cudnnGetVersion.", says: []string{`libcudnn.so and libcublas.so`},
		setUp: func(c *clinic, broken bool) []string {
			c.driver("525.60.11")
			c.search(c.toolkit("cuda", "cudnn=8.9.7.29@11", "cublas@11.8.0"))
			if c.install("paddlepaddle-gpu", "2.4.1.post117", c.one("paddle/fluid/libpaddle.so", standin.Object{})); broken {
				c.check(cmp.Or(os.Remove(c.path("cuda/lib/libcudnn.so")), os.Remove(c.path("cuda/lib/libcublas.so"))))
			}
			return nil
		},
	}, {
		name: "incident 4 DALI crashes in nvJPEG", kind: "container-capability", file: "libdali_operators.so",
		says: []string{`libnvcuvid.so.1`, `--gpus '"capabilities=compute,utility,video"'`},
		setUp: func(c *clinic, broken bool) []string {
			c.machine(standin.Host{Driver: "455.32", Video: !broken})
			c.dali("0.28.0")
			return nil
		},
	}, {
		name: "incident 5 OpenCV 4.4.0 crashes on YOLO", kind: "known-fault", file: "libopencv_dnn.so.4.4", severity: "warning", logged: "warning",
		log:  "#0  0x00007ffff7a1b2c4 in cv::dnn::dnn4_v20200609::Net::Impl::fuseLayers(std::vector<cv::dnn::dnn4_v20200609::LayerPin> const&) () from /usr/local/lib/libopencv_dnn.so.4.4",
		says: []string{`CUDA.* help`, `later OpenCV`},
		setUp: func(c *clinic, broken bool) []string {
			c.machine(standin.Host{Driver: "440.82", GPUs: []standin.GPU{}})
			return []string{c.openCV(either(broken, "4.4.0", "4.5.0"), either(broken, "4.4", "4.5"), "10.2", "7.6.5")}
		},
	}}
}
