package e2e

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"gpuenv/testdata/standin"
)

// turn is a set-up with one condition on which the severity of a finding turns.
type turn struct {
	name, kind    string
	with, without string // the gravest finding of that kind: "error", "warning", "info" or "none"
	says          []string
	setUp         func(c *clinic, with bool) []string
}

func (r turn) run(t *testing.T) {
	t.Parallel()
	for _, with := range []bool{true, false} {
		c := newClinic(t)
		d := c.diagnose(r.setUp(c, with)...)
		got := finding{Severity: "none"}
		if i := slices.IndexFunc(d.Findings, func(f finding) bool { return f.Kind == r.kind }); i >= 0 {
			got = d.Findings[i]
		}
		if want := either(with, r.with, r.without); got.Severity != want {
			t.Errorf("with the condition %v, want %s[%s]:\n%s", with, want, r.kind, d.text)
		} else if with {
			c.match(got.Summary+"\n"+strings.Join(got.Evidence, "\n")+"\n"+got.Fix, r.says...)
		}
		if !with && r.without != "error" {
			c.healthy(d)
		}
	}
}

var (
	h100 = standin.GPU{Name: "NVIDIA H100 80GB HBM3", Capability: "9.0"}
	t4   = standin.GPU{Name: "Tesla T4", Capability: "7.5"}
	v100 = standin.GPU{Name: "Tesla V100-SXM2-16GB", Capability: "7.0"}
	gb10 = standin.GPU{Name: "NVIDIA GB10", Capability: "12.1"}
)

func (c *clinic) gpus(driver string, gpus ...standin.GPU) {
	c.machine(standin.Host{Driver: driver, GPUs: gpus})
}

// tree makes libraries from pairs of a name and an object.
func (c *clinic) tree(objects map[string]standin.Object) standin.Tree {
	files := standin.Tree{}
	for name, object := range objects {
		maps.Copy(files, c.one(name, object))
	}
	return files
}

// torchWithSymbol installs a PyTorch for CUDA 12.4 whose libc10 has one function.
func (c *clinic) torchWithSymbol(release, symbol string) {
	c.wheels("cudart@12.4.1")
	torch := standin.Torch(c.t, release, "cudart@12.4.1")
	maps.Copy(torch.Files, c.tree(map[string]standin.Object{
		"torch/lib/libc10.so":        {Source: "void " + symbol + "(void) {}"},
		"torch/lib/libtorch_cuda.so": {Needs: []string{"libc10.so", "libcudart.so.12"}, RPath: "$ORIGIN:$ORIGIN/../../nvidia/cuda_runtime/lib"},
	}))
	torch.Install(c.t, c.path(".venv"))
}

func calling(symbol string, needs ...string) standin.Object {
	return standin.Object{Source: "void " + symbol + "(void); void use(void) { " + symbol + "(); }", Needs: needs}
}

func linking(needs ...string) standin.Object { return standin.Object{Needs: needs} }

func opening(name string) standin.Object {
	return standin.Object{Source: `void *dlopen(const char *, int); void *start(void) { return dlopen("` + name + `", 2); }`}
}

func (c *clinic) ptxas(release string) standin.File {
	return standin.Files(c.t, "nvcc@"+release)["bin/ptxas"]
}

// isDependency has another package ask for one, so that the user did not.
func (c *clinic) isDependency(name string) { c.install("umbrella", "1.0", nil, name) }

func TestDoctorOnAnyPackage(t *testing.T) {
	const symbol = "_ZN3c104thisEv"
	for _, r := range []turn{{
		name: "a system library that is linked", kind: "missing-system-library", with: "error", without: "none",
		says: []string{`libabsent.so.1, is linked by .*ops.abi3.so`, `^apt-get install libabsent1$`},
		setUp: func(c *clinic, with bool) []string {
			c.write(c.system("etc/os-release"), "ID=ubuntu\nID_LIKE=debian\n")
			c.torchWithSymbol("2.5.1", symbol)
			ops := linking("libc10.so", either(with, "libabsent.so.1", "libm.so.6"))
			c.install("kernels", "1.0", c.tree(map[string]standin.Object{"kernels/sm90/ops.abi3.so": ops, "kernels/sm100/ops.abi3.so": ops}))
			return nil
		},
	}, {
		name: "a system library that another package carries", kind: "missing-system-library", with: "error", without: "none",
		says: []string{`^dnf install 'libhelper.so.2\(\)\(64bit\)'$`},
		setUp: func(c *clinic, with bool) []string {
			c.write(c.system("etc/os-release"), `ID="rocky"`+"\n"+`ID_LIKE="rhel centos fedora"`)
			c.search(c.toolkit("cuda", "cudart@12.4.1"))
			c.install("kernels", "1.0", c.one("kernels/ops.so", linking("libcudart.so.12", "libhelper.so.2")))
			c.install("helper", "1.0", c.one(either(with, "helper/libother.so.2", "helper/libhelper.so.2"), standin.Object{}))
			return nil
		},
	}, {
		name: "a module with kernels beside one that works", kind: "missing-system-library", with: "warning", without: "info",
		setUp: func(c *clinic, with bool) []string {
			c.torchWithSymbol("2.5.1", symbol)
			part := linking("libc10.so", "libabsent.so.1")
			part.Source = either(with, fatbin(0, 0, 0, 80), "")
			c.install("kernels", "1.0", c.tree(map[string]standin.Object{"kernels/main.so": linking("libc10.so"), "kernels/part.so": part}))
			return nil
		},
	}, {
		name: "variants for several releases of a library", kind: "missing-system-library", with: "error", without: "none",
		says: []string{`install FFmpeg`},
		setUp: func(c *clinic, with bool) []string {
			c.torchWithSymbol("2.5.1", symbol)
			c.install("video", "1.0", c.tree(map[string]standin.Object{
				"video/libcore6.so": linking("libc10.so", "libavutil.so.9058"), "video/libcore7.so": linking("libc10.so", "libavutil.so.9059"),
			}))
			c.one("ffmpeg/"+either(with, "libother.so.1", "libavutil.so.9059"), standin.Object{}).Write(c.t, c.dir)
			c.search(c.path("ffmpeg"))
			return nil
		},
	}, {
		name: "such variants beside a file that works", kind: "missing-system-library", with: "info", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			c.torchWithSymbol("2.5.1", symbol)
			c.install("video", "1.0", c.tree(map[string]standin.Object{
				"video/libcore6.so": linking("libc10.so", "libavutil.so.9058"), "video/libcore7.so": linking("libc10.so", "libavutil.so.9059"),
				"video/libimage.so": linking(either(with, "libc10.so", "libm.so.6")),
			}))
			c.install("umbrella", "1.0", nil, "video; extra == 'all'")
			return nil
		},
	}, {
		name: "a CPU package's plug-in for the GPU", kind: "missing-soname", with: "warning", without: "info",
		setUp: func(c *clinic, with bool) []string {
			if c.install("chat", "1.0", c.tree(map[string]standin.Object{"chat/libmodel.so": {}, "chat/libmodel-cuda.so": linking("libcudart.so.11.0")})); with {
				c.driver("550.54.15")
			}
			return nil
		},
	}, {
		name: "operators for a framework that the package requires", kind: "built-for-other-version", with: "error", without: "info",
		setUp: func(c *clinic, with bool) []string {
			c.torchWithSymbol("2.5.1", symbol)
			c.install("geometry", "1.0", c.tree(map[string]standin.Object{
				"geometry/a_tf_ops.so": linking("libtensorflow_framework.so.2"), "geometry/core.so": {Source: fatbin(0, 0, 0, 80)},
				"geometry/torch_ops.so": calling("_ZN3c105otherEv", "libc10.so"),
			}), either(with, "torch", "numpy"))
			return nil
		},
	}, {
		name: "operators that are the package's only module", kind: "built-for-other-version", with: "error", without: "info",
		setUp: func(c *clinic, with bool) []string {
			c.torchWithSymbol("2.5.1", symbol)
			c.install("ops", "1.0", c.tree(map[string]standin.Object{
				either(with, "ops/libkernels.so", "ops/kernels.so"): {Source: fatbin(0, 0, 0, 80)},
				"ops/_C.so": calling("_ZN3c105otherEv", "libc10.so"),
			}))
			return nil
		},
	}, {
		name: "the extra that names a package cannot have brought it", kind: "driver-too-old", with: "error", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			c.driver("570.124.06")
			c.search(c.toolkit("cuda", "cudart@13"))
			c.install("search", "1.0", c.one("search/core.so", linking("libcudart.so.13")))
			c.install("umbrella", "1.0", nil, "search; extra == 'other' or extra == 'all'", "absent; extra == 'other'",
				"nvidia-cublas-cu12; extra == 'all'", "absent; "+either(with, "", "sys_platform == 'win32' and ")+`extra == "all"`)
			return nil
		},
	}, {
		name: "names of several majors", kind: "missing-soname", with: "error", without: "none", says: []string{`add cudart@12 nvrtc@12 `},
		setUp: func(c *clinic, with bool) []string {
			c.driver("550.54.15")
			const source = `void *dlopen(const char *, int); void start(void) { dlopen("libcudart.so.12", 2); dlopen("libcudart.so.13", 2);
				dlopen("libnvrtc.so.13", 2); dlopen("libnvrtc.so.12", 2); }`
			if c.install("front", "1.0", c.one("front/core.so", standin.Object{Source: source})); !with {
				c.search(c.toolkit("cuda", "cudart@12.4.1", "nvrtc@12.4.1"))
			}
			return nil
		},
	}, {
		name: "a companion whose newest known release is the wrong one", kind: "built-for-other-version", with: "error", without: "none",
		says: []string{`--upgrade torch==2.11.0 xformers$`},
		setUp: func(c *clinic, with bool) []string {
			c.torch("2.11.0", "cudart@13.0.2")
			c.install("xformers", "0.0.35", c.one("xformers/_C.so", linking("libtorch_cuda.so", either(with, "libcudart.so.12", "libcudart.so.13"))))
			return nil
		},
	}, {
		name: "a build of the same release for an older CUDA", kind: "driver-too-old", with: "error", without: "none",
		says: []string{`^uv pip install --python .venv --force-reinstall torch==2.11.0\+cu12\d torchvision==0.26.0 --index-url`},
		setUp: func(c *clinic, with bool) []string {
			c.driver(either(with, "535.54.03", "580.95.05"))
			c.torch("2.11.0", "cudart@13.0.2")
			c.install("torchvision", "0.26.0", nil)
			return nil
		},
	}, {
		name: "an extension that is too new with its base", kind: "driver-too-old", with: "error", without: "none",
		says: []string{`^torch 2.11.0 is built`},
		setUp: func(c *clinic, with bool) []string {
			c.driver(either(with, "535.54.03", "580.95.05"))
			c.torch("2.11.0", "cudart@13.0.2")
			c.install("kernels", "1.0", c.one("kernels/ops.so", linking("libtorch_cuda.so", "libcudart.so.13")))
			if d := c.diagnose(); len(d.Findings) > 1 {
				c.t.Errorf("one cause has several findings:\n%s", d.text)
			}
			return nil
		},
	}, {
		name: "a GPU library that every variant links", kind: "missing-soname", with: "error", without: "none",
		says: []string{`gpuenv add nvjpeg@12`},
		setUp: func(c *clinic, with bool) []string {
			c.torchWithSymbol("2.5.1", symbol)
			core := linking("libc10.so", "libnvjpeg.so.12")
			if c.install("video", "1.0", c.tree(map[string]standin.Object{"video/libcore6.so": core, "video/libcore7.so": core})); !with {
				c.search(c.toolkit("cuda", "nvjpeg@12.4.1"))
			}
			return nil
		},
	}, {
		name: "a name that is opened", kind: "missing-soname", with: "error", without: "info",
		says: []string{`libcublas.so.11, from cuBLAS, is opened at run time`, `gpuenv add cublas@11`},
		setUp: func(c *clinic, with bool) []string {
			if c.install("solver", "1.0", c.one("solver/core.so", opening("libcublas.so.11"))); !with {
				c.isDependency("solver")
			}
			return nil
		},
	}, {
		name: "a name that is opened beside one that loads", kind: "missing-soname", with: "info", without: "none",
		setUp: func(c *clinic, with bool) []string {
			c.search(c.toolkit("cuda", either(with, []string{"cudart@12.4.1"}, []string{"cudart@12.4.1", "cufft@12.4.1"})...))
			c.install("solver", "1.0", c.tree(map[string]standin.Object{"solver/a.so": opening("libcudart.so.12"), "solver/b.so": opening("libcufft.so.11")}))
			return nil
		},
	}, {
		name: "a newer glibc", kind: "host-too-old", with: "error", without: "none",
		says: []string{`needs GLIBC_2.99, which libm.so.6 lacks`, `its newest version is GLIBC_2\.\d\d$`, `never replace glibc`},
		setUp: func(c *clinic, with bool) []string {
			c.torchWithSymbol("2.5.1", symbol)
			c.one("build/libm.so.6", standin.Object{Source: "void newer(void) {}", SymbolVersion: "GLIBC_2.99"}).Write(c.t, c.dir)
			ops := calling("newer", "libc10.so")
			ops.Links = []string{c.path("build/libm.so.6")}
			c.install("kernels", "1.0", c.one("kernels/ops.so", either(with, ops, linking("libc10.so"))))
			return nil
		},
	}, {
		name: "an older libstdc++ before a newer one", kind: "shadowed", with: "error", without: "none",
		says: []string{"version `GLIBCXX_3.4.99' not found", `take .*old off the search path`},
		setUp: func(c *clinic, with bool) []string {
			c.one("old/libstdc++.so.6", standin.Object{Source: "void f(void) {}", SymbolVersion: "GLIBCXX_3.4.9"}).Write(c.t, c.dir)
			c.one("new/libstdc++.so.6", standin.Object{Source: "void f(void) {}", SymbolVersion: "GLIBCXX_3.4.99"}).Write(c.t, c.dir)
			ops := calling("f", "libcudart.so.12")
			ops.Links = []string{c.path("new/libstdc++.so.6")}
			c.install("kernels", "1.0", c.one("kernels/ops.so", ops))
			if c.search(c.toolkit("cuda", "cudart@12.4.1") + ":" + c.path("new")); with {
				c.search(c.path("old"))
			}
			return nil
		},
	}, {
		name: "an extension for another PyTorch", kind: "built-for-other-version", with: "error", without: "none",
		says: []string{`another PyTorch than torch 2.5.1`, `!--no-binary`},
		setUp: func(c *clinic, with bool) []string {
			c.torchWithSymbol("2.5.1", symbol)
			c.install("kernels", "1.0", c.tree(map[string]standin.Object{
				"kernels/sm90/ops.so": calling("_ZN3c105otherEv", "libc10.so"), "kernels/sm100/ops.so": calling(either(with, "_ZN3c105otherEv", symbol), "libc10.so"),
			}))
			return nil
		},
	}, {
		name: "an add-on for each of several releases", kind: "built-for-other-version", with: "error", without: "info",
		setUp: func(c *clinic, with bool) []string {
			c.torchWithSymbol("2.5.1", symbol)
			old := calling("_ZN3c105otherEv", "libc10.so")
			c.install("addon", "1.0", c.tree(map[string]standin.Object{"addon/libaddon24.so": old, either(with, "addon/libmore.so", "addon/libaddon23.so"): old}))
			return nil
		},
	}, {
		name: "an extension for another TensorFlow", kind: "built-for-other-version", with: "error", without: "none",
		says: []string{`another TensorFlow than tensorflow 2.18.0`},
		setUp: func(c *clinic, with bool) []string {
			const function = "_ZN10tensorflow4thisEv"
			c.install("tensorflow", "2.18.0", c.one("tensorflow/libtensorflow_framework.so.2", standin.Object{Source: "void " + function + "(void) {}"}))
			c.install("text", "1.0", c.one("text/_ops.so", calling(either(with, "_ZN10tensorflow5otherEv", function), "libtensorflow_framework.so.2")))
			return nil
		},
	}, {
		name: "an extension for another CUDA", kind: "built-for-other-version", with: "error", without: "none",
		says: []string{`built for CUDA 13, and torch 2.5.1 for CUDA 12.4; adding CUDA 13 will not`, `!gpuenv add`},
		setUp: func(c *clinic, with bool) []string {
			c.torchWithSymbol("2.5.1", symbol)
			if c.install("kernels", "1.0", c.one("kernels/ops.so", linking("libc10.so", "libcudart.so.13"))); !with {
				c.search(c.toolkit("cuda", "cudart@13.0.2"))
			}
			return nil
		},
	}, {
		name: "a companion for another CUDA, even with both majors", kind: "built-for-other-version", with: "error", without: "none",
		says: []string{`install the torchaudio that goes with torch 2.7.0\+cu128`, `torchaudio==2.7.0.*/cu128$`},
		setUp: func(c *clinic, with bool) []string {
			c.gpus("570.133.20", h100)
			c.torchWithSymbol("2.7.0+cu128", symbol)
			c.search(c.toolkit("cuda", "cudart@13.0.2"))
			library := linking("libc10.so", either(with, "libcudart.so.13", "libcudart.so.12"))
			c.install("torchaudio", either(with, "2.11.0", "2.7.0"), c.one("torchaudio/lib/libtorchaudio.so", library))
			return nil
		},
	}, {
		name: "a companion that states no requirement", kind: "built-for-other-version", with: "error", without: "none",
		says: []string{`torchcodec==0.1`},
		setUp: func(c *clinic, with bool) []string {
			c.torchWithSymbol("2.5.1", symbol)
			c.install("torchcodec", either(with, "0.7.0", "0.1.1"), c.one("torchcodec/libtorchcodec7.so", linking("libc10.so")))
			return nil
		},
	}, {
		name: "a range that a compiled package declares", kind: "built-for-other-version", with: "error", without: "none",
		setUp: func(c *clinic, with bool) []string {
			c.torchWithSymbol("2.5.1", symbol)
			c.install("kernels", "1.0", c.one("kernels/ops.so", linking(either(with, "libc10.so", "libm.so.6"))), "torch>=2.8")
			return nil
		},
	}, {
		name: "a plug-in of another release", kind: "built-for-other-version", with: "error", without: "none",
		says: []string{`jax-cuda12-plugin==0.6.1$`},
		setUp: func(c *clinic, with bool) []string {
			c.jax("0.6.0")
			c.wheels("cudnn=9.10.2.21@12")
			if with {
				c.check(os.RemoveAll(c.site + "/jaxlib-0.6.0.dist-info"))
				c.install("jaxlib", "0.6.1", nil)
			}
			return nil
		},
	}, {
		name: "no binary for the base's CUDA", kind: "built-for-other-version", with: "error", without: "none",
		says: []string{`no binary for CUDA 12.4`, `^export BNB_CUDA_VERSION=121$`},
		setUp: func(c *clinic, with bool) []string {
			c.gpus("570.133.20", h100)
			c.torchWithSymbol("2.5.1", symbol)
			c.install("bitsandbytes", either(with, "0.46.0", "0.50.0"), c.tree(map[string]standin.Object{
				"bitsandbytes/libbitsandbytes_cuda118.so": {}, "bitsandbytes/libbitsandbytes_cuda121.so": {},
			}))
			return nil
		},
	}, {
		name: "the same without a GPU, or with the variable", kind: "built-for-other-version", with: "warning", without: "none",
		setUp: func(c *clinic, with bool) []string {
			c.torchWithSymbol("2.5.1", symbol)
			if c.install("bitsandbytes", "0.46.0", c.one("bitsandbytes/libbitsandbytes_cuda121.so", standin.Object{})); !with {
				c.setenv("BNB_CUDA_VERSION", "121")
			}
			return nil
		},
	}, {
		name: "an extension that was compiled without nvcc", kind: "cpu-only-build", with: "warning", without: "none",
		says: []string{`^gpuenv run -- env FORCE_CUDA=1 .*--no-binary mmcv mmcv==2.1.0$`},
		setUp: func(c *clinic, with bool) []string {
			c.torchWithSymbol("2.5.1", symbol)
			c.install("mmcv", "2.1.0", c.one("mmcv/_ext.so", linking("libc10.so", either(with, "libm.so.6", "libcudart.so.12"))))
			return nil
		},
	}, {
		name: "device code in a file that links nothing", kind: "arch-unsupported", with: "error", without: "info",
		says: []string{`sm_120`, `CUDA 12.8 or later`},
		setUp: func(c *clinic, with bool) []string {
			c.gpus("570.133.20", rtx5090)
			if c.install("solver", "1.0", c.one("solver/core.so", standin.Object{Source: fatbin(0, 0, 0, 80, 90)})); !with {
				c.isDependency("solver")
			}
			return nil
		},
	}, {
		name: "an extension's kernels on an older GPU", kind: "arch-unsupported", with: "warning", without: "none",
		says: []string{`turn off the feature`, `!-arch=sm_75`},
		setUp: func(c *clinic, with bool) []string {
			c.gpus("570.133.20", either(with, t4, h100))
			c.torchWithSymbol("2.5.1", symbol)
			c.install("flash-attn", "2.8.3", c.one("flash_attn_2_cuda.so", standin.Object{Source: fatbin(0, 0, 0, 80, 90), Needs: []string{"libc10.so"}}))
			return nil
		},
	}, {
		name: "one file that reaches the GPU through PTX", kind: "ptx-too-new", with: "warning", without: "none",
		says: []string{`attention.so has no machine code for sm_90`, `driver to 570`},
		setUp: func(c *clinic, with bool) []string {
			c.gpus(either(with, "535.161.08", "570.133.20"), h100)
			c.install("server", "1.0", c.tree(map[string]standin.Object{
				"server/core.so": {Source: fatbin(0, 0, 0, 80, 90)}, "server/attention.so": {Source: fatbin(80, 8, 7, 80)},
			}))
			return nil
		},
	}, {
		name: "a driver that is too old for a package", kind: "driver-too-old", with: "error", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			c.driver("535.54.03")
			c.search(c.toolkit("cuda", "cudart@13.0.2"))
			if c.install("solver", "1.0", c.one("solver/core.so", linking("libcudart.so.13"))); !with {
				c.isDependency("solver")
			}
			return nil
		},
	}} {
		t.Run(r.name, r.run)
	}
}

func TestDoctorOnLateCompilers(t *testing.T) {
	const bin = "triton/backends/nvidia/bin/"
	for _, r := range []turn{{
		name: "a ptxas that is older than the GPU", kind: "jit-toolchain", with: "warning", without: "none",
		says: []string{`ptxas 12.4, which does not know the NVIDIA GB10`, `^gpuenv add nvcc && gpuenv shell\nexport TRITON_PTXAS_PATH=`},
		setUp: func(c *clinic, with bool) []string {
			c.gpus("580.95.05", gb10)
			if c.install("triton", "3.5.0", standin.Tree{bin + "ptxas": c.ptxas("12.4.1")}); !with {
				c.toolkit("cuda", "nvcc@13.0.2")
				c.setenv("TRITON_PTXAS_PATH", c.path("cuda/bin/ptxas"))
			}
			return nil
		},
	}, {
		name: "a second ptxas for the newest GPUs", kind: "jit-toolchain", with: "warning", without: "none",
		says: []string{`^export TRITON_PTXAS_BLACKWELL_PATH=.*usr/local/cuda-13.0/bin/ptxas$`},
		setUp: func(c *clinic, with bool) []string {
			c.gpus("580.95.05", gb10)
			c.toolkit(c.system("usr/local/cuda-13.0"), "nvcc@13.0.2")
			c.install("triton", "3.6.0", standin.Tree{bin + "ptxas": c.ptxas("12.4.1"), bin + "ptxas-blackwell": c.ptxas(either(with, "12.4.1", "13.0.2"))})
			return nil
		},
	}, {
		name: "no C compiler", kind: "jit-toolchain", with: "warning", without: "info", says: []string{`needs a C compiler`, `apt-get install gcc`},
		setUp: func(c *clinic, with bool) []string {
			c.setenv("PATH", binDir)
			c.gpus("580.95.05", h100)
			if c.install("triton", "3.5.0", nil); !with {
				c.install("torch", "2.9.0", c.one("torch/lib/libtorch_cuda.so", standin.Object{}), "triton==3.5.0")
			}
			return nil
		},
	}, {
		name: "no nvcc for a package that compiles on first use", kind: "build-toolchain", with: "warning", without: "none",
		says: []string{`^gpuenv add nvcc && gpuenv shell$`},
		setUp: func(c *clinic, with bool) []string {
			c.gpus("580.95.05", h100)
			if c.install("flashinfer-python", "0.6.15", nil); !with {
				c.install("flashinfer-jit-cache", "0.6.15", nil)
			}
			return nil
		},
	}, {
		name: "the same with an nvcc", kind: "build-toolchain", with: "warning", without: "none",
		setUp: func(c *clinic, with bool) []string {
			c.gpus("580.95.05", h100)
			c.compilers("13")
			if c.install("deepspeed", "0.18.0", nil); !with {
				c.toolkit(c.system("usr/local/cuda"), "nvcc@12.4.1")
			}
			return nil
		},
	}, {
		name: "an NVVM that is newer than the driver", kind: "ptx-too-new", with: "warning", without: "info",
		says: []string{`NVVM of CUDA 12.4, and driver 530.30.02 takes PTX up to CUDA 12.1`, `gpuenv add cuda@12.1 nvcc`},
		setUp: func(c *clinic, with bool) []string {
			c.gpus("530.30.02", t4)
			c.compilers("11")
			c.toolkit(c.system("usr/local/cuda"), "nvcc@12.4.1")
			if c.install("numba", "0.60.0", nil); !with {
				c.isDependency("numba")
			}
			return nil
		},
	}, {
		name: "no libcuda.so for the linker", kind: "unversioned-link-missing", with: "error", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			c.driver("535.54.03")
			c.install("triton", either(with, "2.0.0", "3.1.0"), nil)
			return nil
		},
	}, {
		name: "an older ptxas before XLA's own", kind: "jit-toolchain", with: "error", without: "warning",
		setUp: func(c *clinic, with bool) []string {
			c.jax(either(with, "0.5.0", "0.6.0"))
			c.wheels("cudnn=9.10.2.21@12")
			c.toolkit("cuda", "nvcc@12.1.1")
			c.prepend("PATH", c.path("cuda/bin"))
			return nil
		},
	}} {
		t.Run(r.name, r.run)
	}
}

func TestDoctorOnTheHost(t *testing.T) {
	for _, r := range []turn{{
		name: "NVSwitches and no Fabric Manager", kind: "host-state", with: "warning", without: "none", says: []string{`driver 570.133.20`},
		setUp: func(c *clinic, with bool) []string {
			c.gpus("570.133.20", h100)
			c.write(c.system("proc/driver/nvidia-nvswitch/devices/0000:05:00.0/information"), "")
			c.write(c.system("proc/1/comm"), "systemd\n")
			c.write(c.system("proc/812/comm"), either(with, "sshd\n", "nv-fabricmanage\n"))
			return nil
		},
	}, {
		name: "an nvidia-smi that has lost the GPUs", kind: "host-state", with: "error", without: "warning",
		says: []string{`^nvidia-smi: Failed to initialize NVML: Unknown Error`, `container`},
		setUp: func(c *clinic, with bool) []string {
			c.machine(standin.Host{Driver: "570.133.20", GPUs: either(with, []standin.GPU{h100}, []standin.GPU{})})
			script := "#!/bin/sh\necho 'Failed to initialize NVML: Unknown Error'; exit 255\n"
			standin.Tree{"usr/bin/nvidia-smi": {Data: []byte(script), Executable: true}}.Write(c.t, c.system(""))
			return nil
		},
	}, {
		name: "a Linux driver in WSL2", kind: "shadowed", with: "error", without: "none", says: []string{`^export LD_LIBRARY_PATH=.*/usr/lib/wsl/lib`},
		setUp: func(c *clinic, with bool) []string {
			c.search(c.machine(standin.Host{Driver: "560.94", Layout: "wsl"}))
			if standin.CompatDriver(c.t, "510.108.03", "").Write(c.t, c.path("linux")); with {
				c.search(c.path("linux"))
			}
			return nil
		},
	}} {
		t.Run(r.name, r.run)
	}
}
