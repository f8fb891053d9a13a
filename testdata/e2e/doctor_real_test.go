package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"gpuenv/activate/elffile"
	"gpuenv/testdata/standin"
)

func TestRealDoctorPredictsTheUndefinedSymbol(t *testing.T) {
	needTools(t, "tar", "xz")
	c := newClinic(t)
	c.unpackReal("cudnn-*-8.9.7.29_cuda11*", "new")
	c.unpackReal("cudnn-*-8.4.1*", "old")
	c.unpackReal("libcublas-*-11.11*", "cublas")
	// As in a wheel, the files have only their sonames.
	c.run("sh", "-ec", `mkdir mix; ln -L new/lib/*.so.8 mix; ln -fL old/lib/libcudnn_ops_infer.so.8 mix`)
	c.search(c.path("mix") + ":" + c.path("cublas/lib"))

	said := c.finish(c.command("probe", "libcudnn.so.8", "call:cudnnCnnInferVersionCheck")).stderr
	c.match(said, `libcudnn_cnn_infer.so.8: undefined symbol: _ZN11nvrtcHelper4loadEb, version libcudnn_ops_infer.so.8`)
	_, message, _ := strings.Cut(strings.TrimSpace(said), "Error: ")
	message, _, _ = strings.Cut(message, "\n")
	c.finds(c.diagnose(), "mixed-sublibraries", "error", "mix/libcudnn_ops_infer.so.8", `cuDNN 8.9.7 would run with parts of 8.4.1`, regexp.QuoteMeta(message))

	c.setenv("LD_LIBRARY_PATH", c.path("new/lib")+":"+c.path("cublas/lib"))
	if d := c.diagnose(); len(d.Findings) > 0 {
		t.Errorf("one release alone has findings:\n%s", d.text)
	}
}

func realTorch(t testing.TB) string {
	prefix := os.Getenv("GPUENV_TEST_TORCH")
	if prefix == "" {
		t.Skip("GPUENV_TEST_TORCH is not set")
	}
	return prefix
}

func TestRealDoctorClearsPyTorch(t *testing.T) {
	prefix := realTorch(t)
	c := newClinic(t)
	c.setenv("PYTHONDONTWRITEBYTECODE", "1")
	for range 2 { // with no driver, and with one
		predicted := c.diagnose(prefix)
		watched := c.diagnose("--", prefix+"/bin/python", "-c", "import torch; torch.backends.cudnn.version()")
		if len(predicted.Findings)+len(watched.Findings) > 0 || watched.loaded("libcudnn.so.8") == "" {
			t.Errorf("want no finding, and cuDNN loaded:\n%s%s", predicted.text, watched.text)
		}
		c.match(predicted.text, `"soname": "libcudnn_adv_train.so.8",\s+"version": "8.9`)
		c.driver("535.54.03")
	}
}

func TestRealDoctorOnPyTorchWithAnOldWheel(t *testing.T) {
	prefix := realTorch(t)
	c := &clinic{world: newWorld(t)}
	c.installRealTorch(prefix)
	c.setenv("PYTHONDONTWRITEBYTECODE", "1")
	const old = "nvidia/cudnn/lib/libcudnn.so.8"
	c.finds(c.diagnose(), "version-conflict", "warning", old, `gets cuDNN 8.4.1`)
	c.finds(c.diagnose("--", ".venv/bin/python", "-c", "import torch; torch.backends.cudnn.version()"), "version-conflict", "error", old, `^log: .*incompatibility`)
}

func TestRealVersionsComeFromTheContent(t *testing.T) {
	needTools(t, "tar", "xz")
	for _, test := range []struct{ archive, soname, want string }{
		{"cuda_cudart-*-12.4.127*", "libcudart.so.12", "12.4"},
		{"cuda_cudart-*-11.8.89*", "libcudart.so.11.0", "11.8"},
		{"cuda_nvrtc-*-12.4.127*", "libnvrtc.so.12", "12.4"},
		{"libnvjitlink-*-12.4.127*", "libnvJitLink.so.12", "12.4"},
		{"libnvjpeg-*-12.3.1.117*", "libnvjpeg.so.12", "12.3.1"},
		{"libnvjpeg-*-11.9.0.86*", "libnvjpeg.so.11", "11.9.0"},
		{"libcurand-*-10.3.5.147*", "libcurand.so.10", "10.3.5"},
	} {
		t.Run(test.soname, func(t *testing.T) {
			w := newWorld(t)
			w.unpackReal(test.archive, "real")
			w.run("ln", "-L", "real/lib/"+test.soname, ".")
			f, err := elffile.Read(w.path(test.soname))
			w.check(err)
			if got := f.Version().String(); got != test.want || f.IsStub() {
				t.Errorf("version %q, want %q; stub: %v", got, test.want, f.IsStub())
			}
			if _, err := os.Stat(w.path("real/lib/stubs/libcuda.so")); err == nil {
				w.run("cp", "real/lib/stubs/libcuda.so", "libcuda.so.1")
				if stub, err := elffile.Read(w.path("libcuda.so.1")); err != nil || !stub.IsStub() {
					t.Errorf("the stub is not known by its content: %v", err)
				}
			}
		})
	}
}

// BenchmarkRealDoctor starts the binary on a real environment, such as one with vLLM.
// The host has a GPU, so that the device code is read too.
func BenchmarkRealDoctor(b *testing.B) {
	prefix, dir := os.Getenv("GPUENV_TEST_VENV"), b.TempDir()
	if prefix == "" {
		b.Skip("GPUENV_TEST_VENV is not set")
	}
	env, stop := baseEnv(dir, func(request string) { b.Errorf("a request left loopback: %s", request) })
	defer stop()
	standin.Host{Driver: "595.45.04", GPUs: []standin.GPU{h100}}.Write(b, filepath.Join(dir, ".sysroot"))
	var peak, cpu float64
	for b.Loop() {
		cmd := exec.Command(filepath.Join(binDir, "gpuenv"), "doctor", prefix)
		cmd.Dir, cmd.Env = dir, env
		if output, err := cmd.Output(); err != nil || !strings.Contains(string(output), "Would load:") {
			b.Fatal(err, string(output))
		}
		peak = max(peak, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)*1024/1e6)
		cpu += (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
	}
	b.ReportMetric(peak, "peak-MB")
	b.ReportMetric(cpu/float64(b.N), "cpu-s/op")
}
