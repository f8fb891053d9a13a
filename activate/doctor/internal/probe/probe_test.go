package probe

import (
	"bytes"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// trial is one run of the child, in folders of its own.
type trial struct {
	t                   *testing.T
	python              string
	modules, home, work string
	resultFile          string
	env                 []string
	stderr              bytes.Buffer
	status              int
}

func newTrial(t *testing.T, modules map[string]string) *trial {
	python, err := exec.Command("python3", "-c", "import sys; print(sys.executable, end='')").Output()
	if err != nil {
		t.Skip("python3 does not run")
	}
	x := &trial{t: t, python: string(python), modules: t.TempDir(), home: t.TempDir(), work: t.TempDir()}
	x.resultFile = filepath.Join(t.TempDir(), "result")
	x.env = []string{"PYTHONPATH=" + x.modules}
	for name, text := range modules {
		write(t, filepath.Join(x.modules, name), text)
	}
	return x
}

func write(t *testing.T, file, text string) {
	if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(text), 0o644)); err != nil {
		t.Fatal(err)
	}
}

func (x *trial) probe(module string, hasGPU bool, importFirst ...string) *trial {
	device := NoGPU
	if hasGPU {
		device = GPU
	}
	return x.run(Command(x.python, module, device, x.resultFile, importFirst...))
}

func (x *trial) run(argv []string) *trial {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Stderr = x.work, &x.stderr
	cmd.Env = slices.Concat(os.Environ(), []string{"HOME=" + x.home}, x.env)
	if err := cmd.Run(); cmd.ProcessState == nil {
		x.t.Fatal(err)
	}
	x.status = cmd.ProcessState.ExitCode()
	return x
}

// want compares the exit status, and the start of each step as "name state detail".
func (x *trial) want(status int, steps ...string) {
	x.t.Helper()
	var got []string
	for _, step := range Read(x.resultFile).Steps {
		got = append(got, step.Name+" "+string(step.State)+" "+step.Detail)
	}
	if x.status != status || !slices.EqualFunc(got, steps, strings.HasPrefix) {
		x.t.Errorf("got status %d and %q\nwant status %d and %q\n%s", x.status, got, status, steps, &x.stderr)
	}
}

func (x *trial) wantStderr(text string) {
	x.t.Helper()
	if !strings.Contains(x.stderr.String(), text) {
		x.t.Errorf("stderr lacks %q:\n%s", text, &x.stderr)
	}
}

func TestAModuleWithNoRecipeIsImportedAfterTheOthers(t *testing.T) {
	newTrial(t, map[string]string{
		"base.py": "", "ops/__init__.py": "",
		"ops/fast.py": "import sys\nassert 'base' in sys.modules and sys.argv[1:] == []\n__version__ = '1.2'",
	}).probe("ops.fast", true, "base").want(0, "import passed 1.2")
}

func TestAFailureIsOneLineWithItsTracebackOnStderr(t *testing.T) {
	x := newTrial(t, map[string]string{"torch.py": `raise OSError("libcudnn.so.9:\n  cannot open " + "x " * 450)`})
	x.probe("torch", false).want(1, "import failed OSError: libcudnn.so.9: cannot open x x")
	x.wantStderr("Traceback")
	if detail := Read(x.resultFile).Steps[0].Detail; len(detail) > 400 {
		t.Errorf("the detail has %d bytes", len(detail))
	}
}

func TestAModuleThatExitsHasFailed(t *testing.T) {
	newTrial(t, map[string]string{"m.py": "raise SystemExit(0)"}).probe("m", false).want(1, "import failed SystemExit")
}

func TestAStepThatIsKilledStaysStarted(t *testing.T) {
	x := newTrial(t, map[string]string{"cv2.py": "import os\ndef getBuildInformation(): os.kill(os.getpid(), 9)"})
	x.probe("cv2", true).want(-1, "import passed", "load started")
}

func TestAThreadDoesNotHoldUpTheEnd(t *testing.T) {
	const module = "import threading\nthreading.Thread(target=threading.Event().wait).start()"
	newTrial(t, map[string]string{"m.py": module}).probe("m", false).want(0, "import passed")
}

func TestAMissingDriverFailsOnlyWithAGPU(t *testing.T) {
	modules := map[string]string{"llama_cpp.py": `
try:
    raise OSError("libcuda.so.1: cannot open shared object file")
except OSError:
    raise RuntimeError("no backend")
`}
	newTrial(t, modules).probe("llama_cpp", false).want(0, "import skipped it needs a GPU", "load skipped", "device skipped")
	newTrial(t, modules).probe("llama_cpp", true).want(1, "import failed RuntimeError: no backend")
}

func TestTheWorkingFolderIsNotImportedFrom(t *testing.T) {
	const planted = "raise SystemExit('imported from the working folder')"
	x := newTrial(t, map[string]string{"m.py": "__version__ = 'installed'"})
	write(t, filepath.Join(x.work, "m.py"), planted)
	x.env = []string{"PYTHONPATH=.:" + x.modules}
	x.probe("m", false).want(0, "import passed installed")

	write(t, filepath.Join(x.work, "json.py"), planted)
	x.env = []string{"PYTHONPATH=" + x.modules}
	x.probe("m", false).want(0, "import passed installed")
}

func TestNothingIsWrittenInTheUsersFolders(t *testing.T) {
	x := newTrial(t, map[string]string{"other.py": "", "m.py": `
import os, subprocess, sys, tempfile
for folder in "~", os.getenv("TRITON_CACHE_DIR", "~"), os.getenv("XDG_CACHE_HOME", "~"), tempfile.gettempdir():
    open(os.path.expanduser(folder + "/cache"), "w").close()
subprocess.run([sys.executable, "-c", "import other"], check=True)
`})
	x.env = append(x.env, "TRITON_CACHE_DIR="+x.home, "XDG_CACHE_HOME="+x.home, "TMPDIR="+x.home, "PYTHONDONTWRITEBYTECODE=")
	x.probe("m", false).want(0, "import passed")
	for folder, want := range map[string]int{x.home: 0, x.work: 0, x.modules: 2} {
		if files, _ := os.ReadDir(folder); len(files) != want {
			t.Errorf("%s holds %v", folder, files)
		}
	}
}

func TestTheNetworkIsRefused(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Skip(err)
	}
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	x := newTrial(t, map[string]string{"m.py": "import socket\nsocket.socket().connect(('127.0.0.1', " + port + "))"})
	x.probe("m", false).want(1, "import failed OSError")
	x.wantStderr("does not use the network")
}

func TestOtherPythons(t *testing.T) {
	prefixes := strings.Fields(os.Getenv("GPUENV_TEST_PYTHONS"))
	if len(prefixes) == 0 {
		t.Skip("GPUENV_TEST_PYTHONS names none")
	}
	for _, prefix := range prefixes {
		x := newTrial(t, map[string]string{"torch.py": fakeTorch})
		x.python = filepath.Join(prefix, "bin/python3")
		x.probe("torch", true).want(0, "import passed", "load passed", "device passed", "compute passed")
	}
}

func TestReadIgnoresWhatIsCutOff(t *testing.T) {
	file := filepath.Join(t.TempDir(), "result")
	if got := Read(file); got.Steps != nil {
		t.Errorf("no file gives %v", got)
	}
	write(t, file, `{"name": "import", "state": "started"}
{"name": "import", "state": "passed", "detail": "2.0"}
{"name": "load", "state": "started"}
{"name": "load", "state": "unheard of"}
{"name": "load", "state": "pas`)
	if got, want := Read(file).Steps, []Step{{"import", Passed, "2.0"}, {"load", Started, ""}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
