package e2e

import (
	"os"
	"testing"

	"gpuenv/testdata/standin"
)

// The conditions of the rules for any package, for late compilers and for the host are in doctor_rules_test.go.
func TestDoctorSeverities(t *testing.T) {
	app := func(c *clinic, object standin.Object) []string {
		object.Write(c.t, c.path("app"))
		return []string{"app"}
	}
	cupy := func(c *clinic, files map[string]standin.Object) { c.install("cupy-cuda12x", "13.3.0", c.tree(files)) }
	const runtime = "cupy_backends/cuda/api/runtime.abi3.so"
	for _, r := range []turn{{
		name: "a framework has its files", kind: "missing-soname", with: "error", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			cupy(c, either(with, map[string]standin.Object{runtime: {}}, nil))
			return nil
		},
	}, {
		name: "the need is not optional", kind: "container-capability", with: "error", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			c.driver("455.32")
			c.dali(either(with, "0.28.0", "0.26.0"))
			return nil
		},
	}, {
		name: "a framework that runs on the CPU is on a GPU machine", kind: "missing-soname", with: "error", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			if c.tensorflow("tensorflow", "2.10.0"); with {
				c.driver("535.54.03")
			}
			return nil
		},
	}, {
		name: "no import of a base would load it", kind: "not-on-path", with: "error", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			c.wheels("cudnn=9.1.0.70@12", "cublas@12.4.1")
			if c.install("onnxruntime-gpu", "1.20.1", c.one("onnxruntime/capi/libonnxruntime_providers_cuda.so", linking("libcudnn.so.9"))); !with {
				torch251(c, false)
			}
			return nil
		},
	}, {
		name: "the user named the file that links the driver", kind: "missing-soname", with: "error", without: "info",
		setUp: func(c *clinic, with bool) []string {
			c.install("kernels", "1.0", c.one("kernels/ops.so", linking("libcuda.so.1")))
			return either(with, []string{c.site + "/kernels/ops.so"}, nil)
		},
	}, {
		name: "a container without its GPU links the driver", kind: "container-capability", with: "error", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			c.driver("550.54.15")
			c.check(os.RemoveAll(c.system("usr/lib")))
			c.write(c.system(".dockerenv"), "")
			return app(c, standin.Object{Needs: []string{either(with, "libcuda.so.1", "libcudart.so.12")}, RPath: c.toolkit("cuda", "cudart@12.4.1")})
		},
	}, {
		name: "a kernel module speaks for the driver that lacks libcuda", kind: "missing-soname", with: "error", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			c.machine(standin.Host{Driver: "550.54.15", Layout: either(with, "", "wsl")})
			c.check(os.RemoveAll(c.system("usr/lib")))
			c.torch("2.5.1", "cudart@12.4.1")
			return nil
		},
	}, {
		name: "the damaged name of the driver is the one that programs use", kind: "unreadable", with: "error", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			c.driver("550.54.15")
			c.write("bad/"+either(with, "libcuda.so.1", "libcuda.so"), "<html>404</html> and more than the header of an ELF file would take")
			c.search(c.path("bad"))
			return nil
		},
	}, {
		name: "something asks for the library with a hand-made link", kind: "missing-soname", with: "error", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			c.search(c.toolkit("cuda", "cublas@12.4.1"))
			c.check(os.Symlink("libcublas.so.12", c.path("cuda/lib/libcublas.so.11")))
			return either(with, app(c, linking("libcublas.so.11")), nil)
		},
	}, {
		name: "no GPU of the machine has code", kind: "arch-unsupported", with: "error", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			c.gpus("570.124.06", either(with, []standin.GPU{v100}, []standin.GPU{v100, a100})...)
			return app(c, standin.Object{Source: fatbin(0, 0, 0, 80) + "int main(void) {}"})
		},
	}, {
		name: "a library's release runs on no GPU of the machine", kind: "arch-unsupported", with: "error", without: "warning",
		says: []string{`^gpuenv add cudnn && gpuenv shell$`},
		setUp: func(c *clinic, with bool) []string {
			c.gpus("570.124.06", either(with, []standin.GPU{v100}, []standin.GPU{v100, a100})...)
			return app(c, standin.Object{Needs: []string{"libcudnn.so.9"}, RPath: c.toolkit("cuda", "cudnn=9.20.0.48@12")})
		},
	}, {
		name: "something uses that library", kind: "arch-unsupported", with: "error", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			c.gpus("570.124.06", v100)
			c.search(c.toolkit("cuda", "cudnn=9.20.0.48@12"))
			return either(with, app(c, linking("libcudnn.so.9")), nil)
		},
	}, {
		name: "a CPU build has no fall-back by design", kind: "cpu-only-build", with: "error", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			if c.driver("550.54.15"); with {
				c.install("torch", "2.5.1+cpu", standin.Tree{"torch/version.py": standin.Text("cuda = None\n")})
			} else {
				c.install("jaxlib", "0.5.0", nil)
			}
			return nil
		},
	}, {
		name: "a CPU build is on a GPU machine", kind: "cpu-only-build", with: "error", without: "info",
		setUp: func(c *clinic, with bool) []string {
			if c.install("torch", "2.5.1+cpu", standin.Tree{"torch/version.py": standin.Text("cuda = None\n")}); with {
				c.driver("550.54.15")
			}
			return nil
		},
	}, {
		name: "the cuDNN that hides a package's own is of an older minor", kind: "shadowed", with: "error", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			c.search(c.toolkit("site", either(with, "cudnn=8.7.0.84@11", "cudnn=8.9.7.29@11")))
			return app(c, standin.Object{Needs: []string{"libcudnn.so.8"}, RunPath: c.toolkit("own", "cudnn=8.9.2.26@11")})
		},
	}, {
		name: "the dispatcher that meets other parts is not a private copy", kind: "mixed-sublibraries", with: "error", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			if c.search(c.toolkit("cuda", "cudnn=8.9.2.26@12", "cublas@12.4.1")); !with {
				c.ctranslate2("4.4.0", "8.9.7.29")
				return nil
			}
			return app(c, standin.Object{Needs: []string{"libcudnn.so.8"}, RPath: c.toolkit("own", "cudnn=8.9.7.29@12")})
		},
	}, {
		name: "the range is the build's own, and not its wheel's", kind: "version-conflict", with: "error", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			c.search(c.toolkit("cuda", "cudnn=8.4.1.50@11", "cublas@11.8.0"))
			files := c.one("torch/lib/libtorch_cuda.so", linking("libcudnn.so.8"))
			files["torch/version.py"] = standin.Text("cuda = '11.8'\n")
			c.install("torch", either(with, "2.3.1+cu118", "2.3.1.post300"), files)
			return nil
		},
	}, {
		name: "a wheel is older than its pin by a minor", kind: "version-conflict", with: "error", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			c.wheels("nccl=2.21.5@12")
			c.install("trainer", "1.0", nil, "nvidia-nccl-cu12=="+either(with, "2.25.1", "2.21.7"))
			return nil
		},
	}, {
		name: "the overwritten wheel is the one that is asked for", kind: "wheels-overwrite", with: "error", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			c.wheels("nccl=2.14.3@11", "nccl=2.21.5@12")
			c.install("trainer", "1.0", nil, either(with, "nvidia-nccl-cu11", "nvidia-nccl-cu12"))
			return nil
		},
	}, {
		name: "the lock has the file that overwrote another", kind: "wheels-overwrite", with: "warning", without: "error",
		says: []string{`the lock has that file`, `!pip`},
		setUp: func(c *clinic, with bool) []string {
			c.wheels("nccl=2.14.3@11", "nccl=2.21.5@12")
			if c.install("trainer", "1.0", nil, "nvidia-nccl-cu11", "nvidia-nccl-cu12"); with {
				c.write("gpuenv.toml", "[libraries]\ncuda = '12'\nnccl = '2.21.5'\n")
				c.run("gpuenv", "sync")
			}
			return nil
		},
	}, {
		name: "the file that wins over the lock states its release", kind: "drift", with: "error", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			c.write("gpuenv.toml", "[libraries]\ncuda = '12.4'\n")
			c.run("gpuenv", "sync")
			if c.toolkit("old", "cudart@12.1.1"); !with {
				c.check(os.RemoveAll(c.path("old")))
				c.one("old/lib/libcudart.so.12", standin.Object{}).Write(c.t, c.dir)
			}
			return app(c, standin.Object{Needs: []string{"libcudart.so.12"}, RPath: c.path("old/lib")})
		},
	}, {
		name: "a package's renamed copy answers to the public soname", kind: "drift", with: "error", without: "none",
		setUp: func(c *clinic, with bool) []string {
			c.write("gpuenv.toml", "[libraries]\ncuda = '12.4'\n")
			c.run("gpuenv", "sync")
			const private, public = "libcudart.3eda8113.so.12", "libcudart.so.12"
			own := c.toolkit("own", "cudart@12.1.1")
			c.check(os.Rename(own+"/"+public, own+"/"+private))
			return app(c, standin.Object{Needs: either(with, []string{private, public}, []string{public, private}), RunPath: own})
		},
	}, {
		name: "the lock lacks the major that is missing", kind: "missing-soname", with: "error", without: "warning",
		says: []string{`!the lock supplies it`},
		setUp: func(c *clinic, with bool) []string {
			c.write("gpuenv.toml", "[libraries]\ncublas = '12.4'\n")
			c.run("gpuenv", "lock")
			return app(c, linking(either(with, "libcublas.so.11", "libcublas.so.12")))
		},
	}, {
		name: "the nvcc that rejects the GCC is the locked one", kind: "build-toolchain", with: "error", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			if c.compilers("13"); with {
				c.write("gpuenv.toml", "[libraries]\nnvcc = '12.4'\n")
				c.run("gpuenv", "sync")
			} else {
				c.toolkit(c.system("usr/local/cuda"), "nvcc@12.4.1")
			}
			c.compilers("14")
			c.setenv("CUDAHOSTCXX", c.path("compilers/gcc-14"))
			return nil
		},
	}, {
		name: "the command that missed a library failed", kind: "missing-soname", with: "error", without: "info",
		setUp: func(c *clinic, with bool) []string {
			c.search(c.toolkit("cuda", "nvrtc@12.4.1"))
			const optional = "cupy_backends/cuda/libs/cutensor.so"
			cupy(c, map[string]standin.Object{runtime: {}, optional: linking("libcutensor.so.2")})
			return []string{"--", "probe", c.site + "/" + runtime, "libnvrtc.so.12", either(with, "", "try:") + c.site + "/" + optional}
		},
	}, {
		name: "the library that a failed command tried is one that its framework needs", kind: "missing-soname", with: "error", without: "info",
		setUp: func(c *clinic, with bool) []string {
			cupy(c, map[string]standin.Object{runtime: {Needs: []string{"libcudart.so.12"}, RPath: c.toolkit("cuda", "cudart@12.4.1")}})
			return []string{"--", "sh", "-c", "exec probe $0 try:$1 libnone.so 2>&1", c.site + "/" + runtime, either(with, "libnvrtc.so.12", "libcutensor.so.2")}
		},
	}, {
		name: "the command whose line names a cause failed", kind: "ptx-too-new", with: "error", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			return []string{"--", "sh", "-c", "echo CUDA_ERROR_UNSUPPORTED_PTX_VERSION >&2; exit " + either(with, "1", "0")}
		},
	}, {
		name: "the command whose line blames an extension failed", kind: "built-for-other-version", with: "error", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			return []string{"--", "sh", "-c", "echo /v/k.so: undefined symbol: _ZN3c105otherEv >&2; exit " + either(with, "1", "0")}
		},
	}, {
		name: "the library that a log misses was missed here", kind: "env-not-inherited", with: "error", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			c.search(c.toolkit("cuda", "cublas@12.4.1"))
			c.write("log", "libcublas.so.12: cannot open shared object file\n")
			return either(with, []string{"--", "sh", "-c", "cat log >&2; exit 1"}, []string{"--log", "log"})
		},
	}, {
		name: "a log's line is not marked as a warning", kind: "missing-system-library", with: "error", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			c.write("log", either(with, "ImportError: ", "libibverbs: Warning: ")+"libabsent.so.1: cannot open shared object file")
			return []string{"--log", "log"}
		},
	}, {
		name: "words that a help text may have are raised", kind: "arch-unsupported", with: "error", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			c.write("log", either(with, "RuntimeError: ", "  --bf16  ")+"Requires Ampere or higher")
			return []string{"--log", "log"}
		},
	}, {
		name: "a program that could not link the driver failed", kind: "missing-soname", with: "error", without: "info",
		setUp: func(c *clinic, with bool) []string {
			c.one("libkernels.so", linking("libcuda.so.1")).Write(c.t, c.dir)
			return []string{"--", "probe", either(with, "", "try:") + c.path("libkernels.so")}
		},
	}, {
		name: "what links the absent driver is no part of NVIDIA's libraries", kind: "missing-soname", with: "info", without: "none",
		setUp: func(c *clinic, with bool) []string {
			c.torch("2.5.1", "cudart@12.4.1", "cudnn=9.1.0.70@12")
			c.one("nvidia/cudnn/lib/libcudnn_heuristic.so.9", linking("libcuda.so.1")).Write(c.t, c.site)
			c.install("kernels", "1.0", c.one("kernels/ops.so", linking(either(with, "libcuda.so.1", "libm.so.6"))))
			return nil
		},
	}, {
		name: "a program's start needs the library of NVIDIA's that links the absent driver", kind: "missing-soname", with: "error", without: "none",
		setUp: func(c *clinic, with bool) []string {
			c.search(c.toolkit("cuda", "cudnn=9.1.0.70@12", "cublas@12.4.1", "nvrtc@12.4.1"))
			c.one("cuda/lib/libcudnn_heuristic.so.9", linking("libcuda.so.1")).Write(c.t, c.dir)
			return app(c, linking(either(with, "libcudnn_heuristic.so.9", "libcudnn.so.9")))
		},
	}, {
		name: "a log names the part that may be unused", kind: "missing-system-library", with: "error", without: "info",
		says: []string{`is linked by .*libplugin.so`},
		setUp: func(c *clinic, with bool) []string {
			c.search(c.toolkit("cuda", "cudart@12.4.1"))
			c.install("kernels", "1.0", c.tree(map[string]standin.Object{
				"kernels/ops.so": linking("libcudart.so.12"), "kernels/libplugin.so": linking("libcudart.so.12", "libabsent.so.1"),
			}))
			c.write("log", either(with, "ImportError: libabsent.so.1: cannot open shared object file", "KeyError: 'x'"))
			return []string{"--log", "log"}
		},
	}} {
		t.Run(r.name, r.run)
	}
}
