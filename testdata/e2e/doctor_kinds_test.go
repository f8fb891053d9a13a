package e2e

import (
	"maps"
	"os"
	"syscall"
	"testing"

	"gpuenv/testdata/standin"
)

func TestDoctorFindsNoErrorInSoundSetUps(t *testing.T) {
	for name, setUp := range map[string]func(*clinic){
		"wheels and no driver": func(c *clinic) {
			c.torch("2.5.1", "cudart@12.4.1", "cusparse@12.4.1", "nvjitlink@12.4.1", "cudnn=9.1.0.70@12")
		},
		"a second toolkit that nothing loads": func(c *clinic) {
			torch251(c, false)
			c.search(c.toolkit("old", "cuda=11.8.0", "cudnn=8.7.0.84@11"))
			c.toolkit(c.system("usr/local/cuda"), "cuda=13.0.2", "cudnn=9.20.0.48@13")
		},
		"two toolkits and no framework": func(c *clinic) {
			c.search(c.toolkit("a", "cuda=12.1.1", "cudnn=8.9.2.26@12") + ":" + c.toolkit("b", "cuda=12.4.1", "cudnn=8.9.7.29@12"))
		},
		"frameworks on a laptop's CPU": func(c *clinic) {
			c.tensorflow("tensorflow", "2.18.0")
			c.ctranslate2("4.5.0", "9.1.0.70")
			c.install("torch", "2.5.1+cpu", standin.Tree{"torch/version.py": standin.Text("cuda = None\n")})
			c.install("jaxlib", "0.5.0", nil)
			c.install("triton", "2.0.0", nil)
		},
		"CPU packages beside a GPU framework": func(c *clinic) {
			torch251(c, false)
			c.install("onnxruntime", "1.23.2", nil)
			c.install("jaxlib", "0.5.0", c.one("jaxlib/xla_extension.so", standin.Object{}))
			c.install("opencv-python", "4.10.0.84", c.one("cv2/cv2.abi3.so", standin.Object{}))
			c.install("opencv-python-headless", "4.10.0.84", c.one("cv2/cv2.abi3.so", standin.Object{Version: "headless"}))
		},
		"a private copy": func(c *clinic) {
			torch251(c, false)
			files := c.one("torchvision/_C.so", standin.Object{Needs: []string{"libtorch_cuda.so", "libcudart.41118559.so.12"}, RPath: "$ORIGIN/../torchvision.libs"})
			files["torchvision.libs/libcudart.41118559.so.12"] = standin.Object{Soname: "libcudart.41118559.so.12"}.File(c.t)
			c.install("torchvision", "0.20.1", files, "torch==2.5.1")
		},
		"a package with builds for several majors": func(c *clinic) {
			torch251(c, false)
			files := c.one("kernels/cuda12.so", standin.Object{Needs: []string{"libcudart.so.12"}})
			maps.Copy(files, c.one("kernels/cuda13.so", standin.Object{Needs: []string{"libcudart.so.13"}}))
			c.install("kernels", "1.0", files, "torch")
		},
		"ONNX Runtime on PyTorch's libraries": func(c *clinic) {
			torch251(c, false)
			c.install("onnxruntime-gpu", "1.19.2", c.one("onnxruntime/capi/libonnxruntime_providers_cuda.so", standin.Object{Needs: []string{"libcudnn.so.9", "libcublas.so.12"}}))
		},
		"an extension with a build for each PyTorch": func(c *clinic) {
			files := c.one("torch/lib/libtorch_cuda.so", standin.Object{Needs: []string{"libc10.so"}, RPath: "$ORIGIN"})
			maps.Copy(files, c.one("torch/lib/libc10.so", standin.Object{}))
			c.install("torch", "2.6.0+cu124", files)
			addon := standin.Object{Source: "void _ZN3c103oldEv(void); void use(void) { _ZN3c103oldEv(); }", Needs: []string{"libc10.so"}}
			addons := c.one("addon/libaddon_torch24.so", addon)
			maps.Copy(addons, c.one("addon/libaddon_torch25.so", addon))
			c.install("addon", "1.0", addons, "torch")
		},
		"a part of cuDNN that calls the driver": func(c *clinic) {
			c.driver("570.124.06")
			torch251(c, false)
			part := standin.Object{Source: "void cuModuleLoadData(void); void use(void) { cuModuleLoadData(); }", Needs: []string{"libcuda.so.1", "libcudnn_graph.so.9"}}
			c.one("nvidia/cudnn/lib/libcudnn_heuristic.so.9", part).Write(c.t, standin.SitePackages(c.t, c.path(".venv")))
		},
		"both cuDNN majors": func(c *clinic) {
			torch251(c, false)
			c.ctranslate2("4.4.0", "8.9.7.29")
			c.search(c.toolkit("eight", "cudnn=8.9.7.29@12", "cublas@12.4.1"))
		},
		"an old card that only drives the display": func(c *clinic) {
			c.machine(standin.Host{Driver: "570.124.06", GPUs: []standin.GPU{rtx5090, {Name: "NVIDIA GeForce GTX 1050", Capability: "6.1"}}})
			c.torch("2.8.0", "cudart=12.8.90@12.8.1")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newClinic(t)
			setUp(c)
			c.healthy(c.diagnose())
		})
	}
}

func TestDoctorOnOtherFormsOfTheKinds(t *testing.T) {
	app := func(c *clinic, object standin.Object) []string {
		object.Write(c.t, c.path("app"))
		return []string{"app"}
	}
	for _, r := range []report{{
		name: "a link from one major to another", kind: "missing-soname", file: "cuda/lib/libcublas.so.11", says: []string{`really libcublas.so.12`},
		setUp: func(c *clinic, _ bool) []string {
			c.search(c.toolkit("cuda", "cublas@12.4.1"))
			c.check(os.Symlink("libcublas.so.12", c.path("cuda/lib/libcublas.so.11")))
			return app(c, standin.Object{Needs: []string{"libcublas.so.11"}})
		},
	}, {
		name: "Paddle's unversioned name leads to CUDA 12", kind: "version-conflict", file: "twelve/lib/libcublas.so",
		setUp: func(c *clinic, _ bool) []string {
			c.search(c.toolkit("twelve", "cublas@12.4.1") + ":" + c.toolkit("eleven", "cudnn=8.9.7.29@11", "cublas@11.8.0"))
			c.install("paddlepaddle-gpu", "2.4.1.post117", nil)
			return nil
		},
	}, {
		name: "a toolkit off the path", kind: "not-on-path", file: "usr/local/cuda-12.4/lib/libnvjpeg.so.12",
		setUp: func(c *clinic, _ bool) []string {
			c.toolkit(c.system("usr/local/cuda-12.4"), "nvjpeg@12.4.1")
			return app(c, standin.Object{Needs: []string{"libnvjpeg.so.12"}})
		},
	}, {
		name: "GKE's driver after LD_LIBRARY_PATH was replaced", kind: "not-on-path", file: "usr/local/nvidia/lib64/libcuda.so.1",
		setUp: func(c *clinic, _ bool) []string {
			c.machine(standin.Host{Driver: "550.54.15", Layout: "gke"})
			c.torch("2.5.1", "cudart@12.4.1")
			return nil
		},
	}, {
		name: "a container with the utility capability alone", kind: "container-capability", file: "libtorch_cuda.so", says: []string{`compute capability`},
		setUp: func(c *clinic, _ bool) []string {
			torch251(c, false)
			c.check(os.RemoveAll(c.system("usr/lib")))
			c.setenv("NVIDIA_DRIVER_CAPABILITIES", "utility")
			return nil
		},
	}, {
		name: "a stub copied out of its folder", kind: "stub-driver", file: "libs/libcuda.so.1",
		setUp: func(c *clinic, _ bool) []string {
			c.driver("550.54.15")
			standin.Tree{"libs/libcuda.so.1": standin.Files(c.t, "cudart@12.4.1")["lib/stubs/libcuda.so"]}.Write(c.t, c.dir)
			return app(c, standin.Object{Needs: []string{"libcuda.so.1"}, RunPath: "$ORIGIN/libs"})
		},
	}, {
		name: "a program for CUDA 13 on driver 535", kind: "driver-too-old", file: "app",
		setUp: func(c *clinic, _ bool) []string {
			c.driver("535.54.03")
			return app(c, standin.Object{Needs: []string{"libcudart.so.13"}, RPath: c.toolkit("cuda", "cudart@13.0.2")})
		},
	}, {
		name: "a GTX 1080 Ti with a CUDA 12.8 build", kind: "arch-unsupported", file: "libtorch_cuda.so", says: []string{`torch==2.8.0.*cu126`},
		setUp: func(c *clinic, _ bool) []string {
			c.machine(standin.Host{Driver: "570.124.06", GPUs: []standin.GPU{{Name: "NVIDIA GeForce GTX 1080 Ti", Capability: "6.1"}}})
			c.torch("2.8.0", "cudart=12.8.90@12.8.1")
			return nil
		},
	}, {
		name: "cuDNN 9.20 on a V100", kind: "arch-unsupported", file: "libcudnn.so.9", says: []string{`dropped Maxwell, Pascal and Volta`},
		setUp: func(c *clinic, _ bool) []string {
			c.machine(standin.Host{Driver: "570.124.06", GPUs: []standin.GPU{{Name: "Tesla V100-SXM2-16GB", Capability: "7.0"}}})
			return app(c, standin.Object{Needs: []string{"libcudnn.so.9"}, RPath: c.toolkit("cuda", "cudnn=9.20.0.48@12")})
		},
	}, {
		name: "two CuPy variants", kind: "wheels-overwrite", file: "cupy/__init__.py", says: []string{`install .*cupy-cuda12x==13.3.0$`},
		setUp: func(c *clinic, _ bool) []string {
			c.search(c.toolkit("cuda", "nvrtc@12.4.1", "nvrtc@11.8.0"))
			c.install("cupy-cuda12x", "13.3.0", standin.Tree{"cupy/__init__.py": standin.Text("# 12")})
			c.install("cupy-cuda11x", "13.3.0", standin.Tree{"cupy/__init__.py": standin.Text("# 11")})
			return nil
		},
	}, {
		name: "a torchvision that was left behind", kind: "built-for-other-version", file: "torchvision-0.18.1.dist-info",
		setUp: func(c *clinic, _ bool) []string {
			torch251(c, false)
			c.install("torchvision", "0.18.1", c.one("torchvision/_C.so", standin.Object{Needs: []string{"libtorch_cuda.so"}}), "torch (==2.3.1)")
			return nil
		},
	}, {
		name: "the nvJPEG of CUDA 11.1 without the video library", kind: "container-capability", file: "libnvjpeg.so.11",
		setUp: func(c *clinic, _ bool) []string {
			c.driver("455.32")
			c.write(c.system("run/.containerenv"), "")
			return app(c, standin.Object{Needs: []string{"libnvjpeg.so.11"}, RPath: c.toolkit("cuda", "nvjpeg=11.3.0.105@11.1.1")})
		},
	}, {
		name: "a missing symbol version", kind: "shadowed", file: "old/libcudart.so.12", says: []string{"version `NEW' not found"},
		setUp: func(c *clinic, _ bool) []string {
			c.one("old/libcudart.so.12", standin.Object{Source: "void f(void) {}", SymbolVersion: "OLD"}).Write(c.t, c.dir)
			c.one("new/libcudart.so.12", standin.Object{Source: "void f(void) {}", SymbolVersion: "NEW"}).Write(c.t, c.dir)
			c.search(c.path("old"))
			return app(c, standin.Object{Source: "void f(void); int main(void) { f(); }", Links: []string{c.path("new/libcudart.so.12")}, RunPath: "$ORIGIN/new"})
		},
	}} {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			c := newClinic(t)
			c.finds(c.diagnose(r.setUp(c, true)...), r.kind, "error", r.file, r.says...)
		})
	}
}

func TestDoctorReportsDamage(t *testing.T) {
	t.Parallel()
	c := newClinic(t)
	c.torch("2.5.1", "cudart@12.4.1", "cudnn=9.1.0.70@12")
	cudart := c.site + "/nvidia/cuda_runtime/lib/libcudart.so.12"
	whole := c.read(cudart)

	c.write(cudart, whole[:len(whole)/2])
	c.finds(c.diagnose(), "unreadable", "error", "libcudart.so.12", `truncated`)
	c.write(cudart, "<html>404</html>")
	c.finds(c.diagnose(), "unreadable", "error", "libcudart.so.12", `not an ELF file`)
	c.check(os.Remove(cudart))
	c.check(syscall.Mkfifo(cudart, 0o644))
	c.finds(c.diagnose(), "unreadable", "error", "libcudart.so.12", `not an ELF file`)
	c.finds(c.diagnose(cudart), "unreadable", "error", "libcudart.so.12")
	c.write(cudart, whole)

	standin.Tree{"loop/libcudart.so.12": {Link: "other"}, "loop/other": {Link: "libcudart.so.12"}, "self": {Link: "self"}}.Write(t, c.dir)
	c.finds(c.diagnose("self"), "unreadable", "error", "self", `too many levels`)
	for _, dir := range []string{"loop/libcudart.so.12", "self"} {
		c.setenv("LD_LIBRARY_PATH", c.path(dir[:4]))
		c.finds(c.diagnose(), "unreadable", "warning", dir, `too many levels`)
	}
	c.unsetenv("LD_LIBRARY_PATH")
	c.write(c.system("etc/ld.so.cache"), "glibc-ld.so.cache1.1\xff\xff\xff\xff")
	c.finds(c.diagnose(), "unreadable", "warning", "ld.so.cache")
}

func TestDoctorReportsAClosedFolder(t *testing.T) {
	t.Parallel()
	c := newClinic(t)
	c.torch("2.5.1", "cudart@12.4.1")
	c.search(c.toolkit("cuda", "cudart@12.1.1"))
	c.check(os.Chmod(c.path("cuda/lib"), 0))
	defer os.Chmod(c.path("cuda/lib"), 0o755)
	cmd := c.command("gpuenv", "doctor")
	if os.Getuid() == 0 { // nothing is closed to root
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	c.match(c.finish(cmd).stdout, `^warning\[unreadable\]: lib cannot be read: permission denied$`, `chmod a\+rX .*cuda/lib$`)
}
