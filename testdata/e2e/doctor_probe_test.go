package e2e

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"gpuenv/testdata/standin"
)

// newProbedClinic has a real Python, and a package that uses a GPU library and whose import runs some code.
func newProbedClinic(t *testing.T, code string) *clinic {
	needTools(t, "python3")
	w := newWorld(t)
	w.run("python3", "-m", "venv", "--without-pip", ".venv")
	c := &clinic{w, standin.SitePackages(t, w.path(".venv"))}
	c.search(c.toolkit("cuda", "cudart@12.4.1"))
	files := c.one("solver/core.so", linking("libcudart.so.12"))
	files["solver/__init__.py"] = standin.Text("import ctypes, os, time\nctypes.CDLL(os.path.dirname(__file__) + '/core.so')\n" + code)
	c.install("solver", "1.0", files)
	return c
}

func TestDoctorProbes(t *testing.T) {
	t.Parallel()
	c := newProbedClinic(t, "")
	if d := c.diagnose("--probe"); len(d.Findings) > 0 || d.loaded("libcudart.so.12") == "" {
		t.Errorf("want no finding, and the runtime loaded:\n%s", d.text)
	}
	c.match(c.run("gpuenv", "doctor", "--probe", ".venv"), `^Probed:\n.*solver 1.0\n.*import passed`, `^Loaded:$`)
	if left, _ := os.ReadDir(c.getenv("TMPDIR")); len(left) > 0 {
		t.Errorf("the probe left files behind: %v", left)
	}

	c = newProbedClinic(t, "ctypes.CDLL('libcublas.so.11')\n")
	c.healthy(c.diagnose())
	c.finds(c.diagnose("--probe"), "missing-soname", "error", "", `gpuenv add cublas@11`)

	c = newProbedClinic(t, "raise KeyError('labels')\n")
	d := c.diagnose("--probe")
	c.finds(d, "probe-failed", "error", "core.so", `fails at the step "import"`, `KeyError`)
	c.match(d.Verdict+"\n"+d.Likeliest, `^gpuenv cannot explain this failure`, `^KeyError`)

	c = newProbedClinic(t, "try: ctypes.CDLL('libnvvm.so')\nexcept OSError: pass\n")
	files := c.one("maker/codec/libcodec.so", linking("libcudart.so.12"))
	files["maker/codec/__init__.py"] = standin.Text("raise KeyError('in a namespace')\n")
	c.install("makers-codec", "1.0", files)
	d = c.diagnose("--probe")
	c.finds(d, "probe-failed", "error", "libcodec.so", `in a namespace`, `import maker.codec'$`)
	c.match(d.text, `!"warning"`)

	for severity, requires := range map[string][]string{"error": nil, "warning": {"triton"}} {
		c = newProbedClinic(t, "")
		c.install("torch", "2.9.0", nil, requires...)
		c.install("triton", "3.5.0", standin.Tree{"triton/__init__.py": standin.Text(
			"import sys\nsys.stderr.write('WARNING: libfoo.so.1: cannot open shared object file\\n')\nraise KeyError")})
		d = c.diagnose("--probe")
		i := slices.IndexFunc(d.Findings, func(f finding) bool { return strings.HasPrefix(f.Summary, "triton 3.5.0 fails") })
		if i < 0 || d.Findings[i].Severity != severity {
			t.Errorf("want a failed probe as %s:\n%s", severity, d.text)
		}
	}

	c = newProbedClinic(t, "time.sleep(1000)\n")
	c.finds(c.diagnose("--probe", "--timeout", "1"), "probe-failed", "warning", "core.so", `time limit`, `--timeout`)
}

func pythonPackage(name, code string) standin.Tree {
	return standin.Tree{name + "/__init__.py": standin.Text(code)}
}

func TestProbeTriesWhatAnExtraNames(t *testing.T) {
	t.Parallel()
	c := newProbedClinic(t, "raise KeyError('labels')\n")
	c.install("umbrella", "1.0", nil, "solver; extra == 'all'")
	c.finds(c.diagnose("--probe"), "probe-failed", "error", "core.so", `KeyError`)
}

func TestProbeThatPassesRepeatsNoNote(t *testing.T) {
	t.Parallel()
	c := newProbedClinic(t, "try: ctypes.CDLL(os.path.dirname(__file__) + '/../codec/libvideo.so')\nexcept OSError: pass\n")
	c.install("codec", "1.0", c.tree(map[string]standin.Object{
		"codec/core.so": linking("libcudart.so.12"), "codec/libvideo.so": linking("libcudart.so.12", "libabsent.so.1"),
	}))
	if d := c.diagnose("--probe"); len(d.Findings) != 1 || !strings.Contains(d.Findings[0].Summary, "codec 1.0") {
		t.Errorf("want one note, of the package:\n%s", d.text)
	}
}

func TestProbeWantsNoGPUOfACPUBuild(t *testing.T) {
	t.Parallel()
	c := newProbedClinic(t, "")
	c.driver("550.54.15")
	c.install("jaxlib", "0.5.0", pythonPackage("jax", "def devices(*_): raise RuntimeError('no such backend')"))
	d := c.diagnose("--probe")
	c.finds(d, "cpu-only-build", "warning", "")
	c.match(d.text, `!probe-failed`, `"package": "jaxlib 0.5.0",\s+"passed": true`)
}

func TestProbeImportsFirstTheFrameworkThatLoadsAMissingLibrary(t *testing.T) {
	t.Parallel()
	c := newProbedClinic(t, "")
	const load = "import ctypes, os\nctypes.CDLL(os.path.dirname(__file__) + '/%s')\n"
	files := c.one("torch/lib/libtorch_cuda.so", standin.Object{Needs: []string{"libnvrtc.so.12"}, RPath: c.toolkit("own", "nvrtc@12.4.1")})
	maps.Copy(files, pythonPackage("torch", fmt.Sprintf(load, "lib/libtorch_cuda.so")))
	c.install("torch", "2.5.1", files)
	files = c.one("kernels/ops.so", linking("libnvrtc.so.12"))
	maps.Copy(files, pythonPackage("kernels", fmt.Sprintf(load, "ops.so")))
	c.install("kernels", "1.0", files)
	c.match(c.diagnose("--probe").text, `"package": "kernels 1.0",\s+"passed": true`)
}

func TestProbeOfWhatCameWithAFrameworkOnlyWarns(t *testing.T) {
	t.Parallel()
	c := newProbedClinic(t, "")
	c.driver("550.54.15")
	c.setenv("CC", "no-such-compiler")
	c.install("torch", "2.9.0", nil, "triton")
	c.install("triton", "3.5.0", pythonPackage("triton",
		"raise RuntimeError('Failed to find C compiler. Please specify via CC environment variable.')"))
	d := c.diagnose("--probe")
	ofTriton := slices.DeleteFunc(d.Findings, func(f finding) bool { return !strings.HasPrefix(strings.ToLower(f.Summary), "triton") })
	if len(ofTriton) != 1 || ofTriton[0].Kind != "jit-toolchain" || ofTriton[0].Severity != "warning" {
		t.Errorf("want the missing compiler once, as a warning:\n%s", d.text)
	}
}

func TestProbeShowsWhatALateStepPrints(t *testing.T) {
	t.Parallel()
	c := newProbedClinic(t, "")
	c.driver("550.54.15")
	c.install("ctranslate2", "4.6.0", pythonPackage("ctranslate2", "def get_cuda_device_count(): raise KeyError('late')"))
	got := c.finish(c.command("gpuenv", "doctor", "--probe"))
	c.match(got.stdout+got.stderr, `fails at the step "device"`, `^ +gpuenv doctor --probe -v .venv$`, `!doctor --probe$`, `!Traceback`)
	c.match(c.finish(c.command("gpuenv", "doctor", "--probe", "-v", ".venv")).stderr, `in get_cuda_device_count`)
}

func TestProbeLoadsWhatItCompilesThoughTheTemporaryFolderIsNoExec(t *testing.T) {
	t.Parallel()
	c := newProbedClinic(t, "import shutil\nctypes.CDLL(shutil.copy(os.path.dirname(__file__) + '/core.so', os.path.expanduser('~')))\n")
	needTools(t, "unshare", "mount")
	c.needNamespaces("--map-root-user", "--mount", "true")
	const script = `mount -t tmpfs -o noexec none "$TMPDIR"; mount -t tmpfs none "$HOME"; gpuenv doctor --probe; ls -A "$HOME"`
	c.match(c.run("unshare", "--map-root-user", "--mount", "sh", "-ec", script), `import passed`, `!gpuenv-probe`)
}

func TestDoctorWritesAReportWithoutNames(t *testing.T) {
	t.Parallel()
	c := newClinic(t)
	c.mixedTorch()
	c.setenv("USER", "mvolkonsky")
	c.setenv("HF_TOKEN", "s3cr3t-value-of-mine")
	c.setenv("NCCL_COMM_ID", "trainer7:2345")
	c.search("/scratch/mvolkonsky/lib")
	c.write("log", "KeyError: ``` s3cr3t-value-of-mine in /home/otherperson/data \x1b]0;title\a ['curl', '-u', 'bob:hunter2'] 192.168.44.17:80 "+
		strings.Repeat("x ", 70)+"https://jsmith:Tr0ub4dor-and-three-more-horses@example.org/simple\n")
	got := c.finish(c.command("gpuenv", "doctor", "--report", "--log", "log"))
	c.match(got.stdout, `^## gpuenv doctor$`, `^### error: mixed-sublibraries$`, "^````text\nKeyError", `^torch 2.3.1$`,
		`^nvidia-cudnn-cu12 8.9.2.26$`, `^LD_LIBRARY_PATH=/scratch/USER/lib:`)
	host, _ := os.Hostname()
	for _, private := range []string{"mvolkonsky", "s3cr3t", "otherperson", "trainer7", "hunter2", "Tr0ub", "jsmith", "192.168.44.17", "\x1b", " " + host + " "} {
		if strings.Contains(got.stdout, private) {
			t.Errorf("the report has %q:\n%s", private, got.stdout)
		}
	}
	other := c.startKernel([]string{"USER=bsmithers", "CUDA_HOME=/data/bsmithers/cuda"}, standin.Probe(t))
	c.match(c.finish(c.command("gpuenv", "doctor", "--report", "--pid", other)).stdout, `^CUDA_HOME=/data/USER/cuda$`)
	if got.status != 1 {
		t.Errorf("exit status %d for a broken stack", got.status)
	}
}
