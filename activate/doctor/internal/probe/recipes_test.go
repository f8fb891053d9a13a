package probe

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// fakeTorch computes in plain Python, and only on "cuda". FAULT makes it go wrong.
const fakeTorch = `
import os
from types import SimpleNamespace as Space

__version__, fault = "2.9.0", os.getenv("FAULT")

class Tensor:
    def __init__(self, values): self.values = values
    def tolist(self): return self.values
    def __neg__(self):
        negate = lambda v: [negate(x) for x in v] if isinstance(v, list) else -v
        return Tensor(negate(self.values))
    def __matmul__(self, other):
        error = float(fault) if fault in ("1", "nan") else 0
        return Tensor([[sum(map(float.__mul__, r, c)) + error for c in zip(*other.values)] for r in self.values])

def tensor(values, device):
    assert device == "cuda"
    return Tensor(values)

def conv2d(images, filters):
    (image,), (weights,) = images.values, filters.values
    taps = [(c, y, x) for c in range(2) for y in range(3) for x in range(3)]
    return Tensor([sum(weights[c][y][x] * image[c][i + y][j + x] for c, y, x in taps) for i in range(14) for j in range(14)])

def init():
    if fault == "blind":
        raise RuntimeError("No CUDA GPUs are available")

version, backends = Space(cuda="12.8"), Space(cudnn=Space(version=lambda: 91002))
nn = Space(functional=Space(conv2d=conv2d))
cuda = Space(init=init, get_device_name=lambda _: "H100", get_device_capability=lambda _: (9, 0))
`

func TestTorch(t *testing.T) {
	const imported, loaded, found = "import passed 2.9.0", "load passed built for CUDA 12.8", "device passed H100 (sm_90)"
	for _, c := range []struct {
		name, fault string
		hasGPU      bool
		status      int
		steps       []string
	}{
		{"healthy", "", true, 0, []string{found, "compute passed a convolution and a matrix product"}},
		{"no GPU", "blind", false, 0, []string{"device skipped there is no GPU", "compute skipped there is no GPU"}},
		{"an unseen GPU", "blind", true, 1, []string{"device failed RuntimeError: No CUDA GPUs"}},
		{"a wrong result", "1", true, 1, []string{found, "compute failed ProbeError: a matrix product gave"}},
		{"not a number", "nan", true, 1, []string{found, "compute failed ProbeError: a matrix product gave nan"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			x := newTrial(t, map[string]string{"torch.py": fakeTorch})
			x.env = append(x.env, "FAULT="+c.fault)
			x.probe("torch", c.hasGPU).want(c.status, append([]string{imported, loaded}, c.steps...)...)
		})
	}
}

func TestFallingBackToTheCPUFails(t *testing.T) {
	newTrial(t, map[string]string{"onnxruntime.py": `
def disable_telemetry_events(): pass
def get_available_providers(): return ["CUDAExecutionProvider", "CPUExecutionProvider"]
class SessionOptions: pass
class InferenceSession:
    def __init__(self, model, options, providers): pass
    def get_providers(self): return ["CPUExecutionProvider"]
`}).probe("onnxruntime", true).want(1, "import passed", "load skipped", "device failed ProbeError: ONNX Runtime could not start")
}

func TestAUsualBuildForTheCPUDoesNotFail(t *testing.T) {
	x := newTrial(t, map[string]string{"cv2.py": "def getBuildInformation(): return '  OpenCL: YES'"})
	x.probe("cv2", true).want(0, "import passed", "load skipped it is built without CUDA", "device skipped", "compute skipped")
}

func TestTorchcodecMayLackOnlyFFmpeg(t *testing.T) {
	lacking := func(second string) *trial {
		text := "libavutil.so.59: cannot open shared object; " + second + ": cannot open shared object"
		return newTrial(t, map[string]string{
			"torch.py": "", "torchcodec/__init__.py": "",
			"torchcodec/_core.py": "def get_ffmpeg_library_versions(): raise RuntimeError('" + text + "')",
		}).probe("torchcodec", false)
	}
	lacking("libavutil.so.58").want(0, "import passed", "load skipped it finds no FFmpeg")
	lacking("libnppicc.so.12").want(1, "import passed", "load failed RuntimeError")
}

// fakeCuDNN reacts to its late part as the real one does.
const fakeCuDNN = `
#include <stdlib.h>
int cudnnGetProperty(int which, int *value) { *value = 9 + which; return 0; }
const char *cudnnGetErrorString(int status) { return "CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH"; }
int cudnnOpsVersionCheck(void) { return 0; }
int cudnnCnnVersionCheck(void) {
	if (*getenv("PART") == 'm') abort();
	return *getenv("PART") == 'o' ? 1002 : 0;
}
`

func TestALoadedCuDNNOpensItsPartsWithNoGPU(t *testing.T) {
	if _, err := exec.LookPath("cc"); err != nil {
		t.Skip("there is no C compiler")
	}
	library := filepath.Join(t.TempDir(), "libcudnn-0a1b2c3d.so.9.10.11") // as auditwheel renames it
	build := exec.Command("cc", "-shared", "-fPIC", "-o", library, "-xc", "-")
	build.Stdin = strings.NewReader(fakeCuDNN)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	withPart := func(state string) *trial {
		x := newTrial(t, map[string]string{"torch.py": fakeTorch + "import ctypes\nctypes.CDLL(os.environ['CUDNN'])"})
		x.env = append(x.env, "CUDNN="+library, "PART="+state)
		return x.probe("torch", false)
	}
	withPart("fine").want(0, "import", "load passed built for CUDA 12.8, cuDNN 9.10.11", "device skipped", "compute skipped")
	withPart("old").want(1, "import", "load failed ProbeError: cudnnCnnVersionCheck gives CUDNN_STATUS_SUBLIBRARY")
	missing := withPart("missing")
	missing.want(-1, "import", "load started")
	missing.wantStderr("in load_cudnn_parts")
}

// TestRealRecipes tries installed frameworks. GPUENV_TEST_PROBE holds a device, a Python, and its modules to try.
// On "cpu" the operations run on the CPU, which not every framework allows. On "none" they are skipped.
func TestRealRecipes(t *testing.T) {
	words := strings.Fields(os.Getenv("GPUENV_TEST_PROBE"))
	if len(words) < 3 {
		t.Skip(`set GPUENV_TEST_PROBE, as in "cpu /p/.venv/bin/python torch triton"`)
	}
	for _, module := range words[2:] {
		t.Run(module, func(t *testing.T) {
			x := newTrial(t, nil)
			x.env = nil
			x.run(Command(words[1], module, Device(words[0]), x.resultFile))
			steps := Read(x.resultFile).Steps
			t.Log(steps)
			if x.status != 0 || !slices.ContainsFunc(steps, func(s Step) bool { return s.State == Passed }) {
				t.Errorf("the status is %d\n%s", x.status, &x.stderr)
			}
			if files, _ := os.ReadDir(x.home); len(files) > 0 {
				t.Errorf("it left %v in the home folder", files)
			}
		})
	}
}
