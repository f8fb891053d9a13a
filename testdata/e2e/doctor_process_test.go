package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"gpuenv/testdata/standin"
)

// startKernel starts the probe, lets it open the libraries, and returns its number while it waits.
func (c *clinic) startKernel(env []string, program string, libraries ...string) string {
	cmd := exec.CommandContext(c.t.Context(), program, append(libraries, "touch:ready", "wait:never")...)
	cmd.Dir, cmd.Env = c.dir, env
	c.check(cmd.Start())
	c.t.Cleanup(func() { _ = cmd.Wait() })
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		if os.Remove(c.path("ready")) == nil {
			return fmt.Sprint(cmd.Process.Pid)
		} else if time.Now().After(deadline) {
			c.t.Fatal("the probe did not get ready")
		}
	}
}

// mixedTorch installs a PyTorch whose cuDNN takes its parts from another release on LD_LIBRARY_PATH, and returns its library.
func (c *clinic) mixedTorch() string {
	c.torch("2.3.1", "cudart@12.1.1", "cudnn=8.9.2.26@12")
	c.search(c.toolkit("cuda", "cudnn=8.9.7.29@12"))
	return c.site + "/torch/lib/libtorch_cuda.so"
}

func (d diagnosis) loaded(soname string) string {
	for _, l := range d.Libraries {
		if l.Soname == soname && l.Loaded {
			return l.Version
		}
	}
	return ""
}

func TestDoctorWatchesACommand(t *testing.T) {
	t.Parallel()
	c := newClinic(t)
	torch := c.mixedTorch()
	standin.Object{Source: `void *dlopen(const char *, int); int main(int n, char **v) { dlopen(v[1], 2); dlopen(v[2], 2); return *(volatile int *)0; }`}.Write(t, c.path("crash"))
	for name, command := range map[string][]string{
		"itself":        {"probe", torch, "call:cudnnOpsInferVersionCheck"},
		"a grandchild":  {"sh", "-c", `sh -c "probe $0 call:cudnnOpsInferVersionCheck"; true`, torch},
		"after an exec": {"env", "A=1", "probe", torch, "call:cudnnOpsInferVersionCheck"},
		"a crash":       {"sh", "-c", `ulimit -c 0; exec ./crash $0 libcudnn_ops_infer.so.8`, torch},
	} {
		d := c.diagnose(append([]string{"--"}, command...)...)
		c.finds(d, "mixed-sublibraries", "error", "cuda/lib/libcudnn_ops_infer.so.8", `8.9.2.26 would run with parts of 8.9.7`)
		if d.loaded("libcudnn.so.8") != "8.9.2.26" || d.loaded("libcudnn_ops_infer.so.8") != "8.9.7" || d.loaded("libcudnn_adv_train.so.8") != "" {
			t.Errorf("%s: wrong account of what loaded:\n%s", name, d.text)
		}
	}
	c.unsetenv("LD_LIBRARY_PATH")
	c.match(c.run("gpuenv", "doctor", "--", "probe", torch, "call:cudnnOpsInferVersionCheck"), `^cudnnOpsInferVersionCheck = 0$`, `^The GPU stack is fine.$`, `^Loaded:$`)
	c.finds(c.diagnose("--", "sh", "-c", `ulimit -c 0; exec ./crash $0 $0`, torch), "not-the-stack", "info", "", `signal 11`)
	if left, _ := os.ReadDir(c.getenv("TMPDIR")); len(left) > 0 {
		t.Errorf("the trace was left behind: %v", left)
	}
}

func TestDoctorSeesWhatACommandMissed(t *testing.T) {
	t.Parallel()
	c := newClinic(t)
	standin.Object{Needs: []string{"libcublas.so.11"}}.Write(t, c.path("app"))
	c.finds(c.diagnose("--", "./app"), "missing-soname", "error", "/app", `libcublas.so.11`)
	c.finds(c.diagnose("--", "probe", "libnvjpeg.so.12"), "missing-soname", "error", "probe", `opened at run time`)
	c.finds(c.diagnose("--", "probe", "try:libnvjpeg.so.12"), "missing-soname", "warning", "probe")

	c.search(c.toolkit("cuda", "cublas@11.8.0", "cudnn=9.1.0.70@12"))
	if d := c.diagnose("--", "./app", "try:libcublas.so.12", "libcudnn.so.9", "call:cudnnCnnVersionCheck"); len(d.Findings) > 0 {
		t.Errorf("names that were only tried are reported:\n%s", d.text)
	}
	c.finds(c.diagnose("--", "env", "-u", "LD_LIBRARY_PATH", "./app"), "env-not-inherited", "error", "cuda/lib/libcublas.so.11")
	c.finds(c.diagnose("--", "env", "-i", "./app"), "env-not-inherited", "error", "cuda/lib/libcublas.so.11")
}

func TestDoctorFollowsAChildWithoutTheTrace(t *testing.T) {
	t.Parallel()
	c := newClinic(t)
	torch := c.mixedTorch()
	script := `env -i LD_LIBRARY_PATH=$LD_LIBRARY_PATH $(command -v probe) $0 touch:ready wait:done & until [ -e ready ]; do sleep 0.01; done; sleep 1; touch done; wait`
	c.finds(c.diagnose("--", "sh", "-c", script, torch), "mixed-sublibraries", "error", "cuda/lib/libcudnn_ops_infer.so.8")
}

func TestDoctorExaminesAProcess(t *testing.T) {
	t.Parallel()
	c := newClinic(t)
	torch := c.mixedTorch()
	mixed := c.startKernel(c.env, standin.Probe(t), torch, "call:cudnnOpsInferVersionCheck")
	c.unsetenv("LD_LIBRARY_PATH")
	sound := c.startKernel(c.env, standin.Probe(t), torch, "call:cudnnOpsInferVersionCheck")

	d := c.diagnose("--pid", mixed)
	c.finds(d, "mixed-sublibraries", "error", "cuda/lib/libcudnn_ops_infer.so.8")
	if d.loaded("libcudnn_ops_infer.so.8") != "8.9.7" {
		t.Errorf("the mapped part is not listed:\n%s", d.text)
	}
	if d := c.diagnose("--pid", sound); len(d.Findings) > 0 || d.loaded("libcudnn_ops_infer.so.8") != "8.9.2.26" {
		t.Errorf("want a sound process:\n%s", d.text)
	}
	c.wheels("cudnn=8.9.2.26@12")
	c.finds(c.diagnose("--pid", sound), "drift", "warning", ".so.8", `replaced after the process loaded it`)
}

func TestDoctorWatchesACommandWhereRunWouldStartIt(t *testing.T) {
	w, onHost := hostWithCUDA(t)
	w.write("gpuenv.toml", lockedCuDNN+"[activate]\nisolate = true\n")
	const command = `sh -c 'echo "in $GPUENV_ISOLATED"; probe libcudnn.so.8 /usr/local/cuda/lib64/libcudart.so.12'`
	got := w.finish(onHost("gpuenv sync -q && cd .. && gpuenv -C project doctor -- " + command))
	w.match(got.stdout+got.stderr, `^in /.*/views/`, `^The GPU stack is fine\.$`)
}
