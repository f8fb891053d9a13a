//go:build linux

package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"gpuenv/testdata/standin"
)

const redirectedTorch = "[frameworks]\ntorch = \"2.5.1+cu124\"\n[libraries]\ncudnn = \"9.20\"\n"

// installOlderTorch gives the project a PyTorch whose cuDNN is not redirectedTorch's, and returns a probe's arguments that use it.
func (w *world) installOlderTorch() []string {
	venv, specs := w.path(".venv"), []string{"cudnn=9.1.0.70@12", "cudart@12.4", "cublas@12.4", "nvrtc@12.4"}
	for _, d := range append(standin.Wheels(w.t, specs...), standin.Torch(w.t, "2.5.1+cu124", specs...)) {
		d.Install(w.t, venv)
	}
	return []string{standin.SitePackages(w.t, venv) + "/torch/lib/libtorch_cuda.so", "call:cudnnConvolutionForward"}
}

// launchRanks starts 64 of a command at once, and wants all to load only what is locked.
func (w *world) launchRanks(prepare func(*exec.Cmd), args []string, patterns ...string) {
	w.t.Helper()
	ranks, outputs := make([]*exec.Cmd, 64), make([]bytes.Buffer, 64)
	for i := range ranks {
		ranks[i] = w.command("gpuenv", args...)
		ranks[i].Stdout, ranks[i].Stderr = &outputs[i], &outputs[i]
		prepare(ranks[i])
		w.check(ranks[i].Start())
	}
	for i, rank := range ranks {
		if err := rank.Wait(); err != nil {
			w.t.Fatalf("rank %d: %v\n%s", i, err, &outputs[i])
		}
		w.check(checkLocked(w.path("gpuenv.lock"), "default", outputs[i].String()))
		w.match(outputs[i].String(), append(patterns, "^cudnnConvolutionForward = 0$")...)
	}
}

func TestRanksRedirectOnceThenRunOnAReadOnlyNode(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("gpuenv.toml", redirectedTorch)
	probe := w.installOlderTorch()
	w.run("chmod", "-R", "a+w", ".venv")
	installed := snapshot(t, w.path(".venv"))
	w.run("gpuenv", "lock")
	w.launchRanks(func(*exec.Cmd) {}, append([]string{"run", "probe"}, probe...))

	// The node has a driver, no index, and may write only its own temporary folder.
	standin.Host{Driver: "535.104.05"}.Write(t, w.getenv("GPUENV_SYSROOT"))
	w.unsetenv("GPUENV_INDEX")
	w.run("chmod", "-R", "a+rX,a-w", w.dir, w.getenv("HOME"))
	w.check(os.Chmod(w.getenv("TMPDIR"), 0o777|os.ModeSticky))
	before := snapshot(t, w.dir) + snapshot(t, w.getenv("HOME"))
	asUser := func(cmd *exec.Cmd) {
		if os.Geteuid() == 0 {
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		}
	}
	w.launchRanks(asUser, append([]string{"run", "--locked", "--offline", "probe", "libcuda.so"}, probe...), "^loaded libcuda.so.1 535.104.05")
	if snapshot(t, w.dir)+snapshot(t, w.getenv("HOME")) != before {
		t.Error("the node wrote to the home or the project")
	}

	w.run("chmod", "-R", "a+w", w.dir) // as a project on a scratch disk is
	sync := w.command("gpuenv", "sync", "--locked", "--offline")
	asUser(sync)
	w.match(w.finish(sync).stderr, "^Synced")

	w.run("chmod", "-R", "u+w", w.getenv("HOME"))
	w.run("gpuenv", "restore")
	if snapshot(t, w.path(".venv")) != installed {
		t.Error("restore did not undo the ranks' redirect")
	}
}

func TestWarmRunNeedsOnlyItsStamp(t *testing.T) {
	t.Parallel()
	needTools(t, "strace")
	w := newWorld(t)
	w.write("gpuenv.toml", redirectedTorch)
	w.installOlderTorch()
	w.run("gpuenv", "sync")
	if w.finish(w.command("strace", "-o", os.DevNull, "true")).status != 0 {
		t.Skip("strace may not trace here")
	}
	w.run("strace", "-f", "-o", "../trace", "gpuenv", "run", "--locked", "/bin/true")
	trace := w.read("../trace")
	w.match(trace, "/stamps/", "!flock", `!\.db"`, "!O_CREAT", "!METADATA|RECORD", "!socket")
	if n := strings.Count(trace, " execve("); n != 2 {
		t.Errorf("%d programs were started, want gpuenv and the command", n)
	}
}

func TestIsolationCoversWheelsAndEditsNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("gpuenv.toml", redirectedTorch+"[python]\nwheels = \"keep\"\n[env.always.activate]\nisolate = true\n")
	probe := w.installOlderTorch()
	installed := snapshot(t, w.path(".venv"))
	w.exits(1, "gpuenv", "run", "true")
	if got := w.finish(w.command("gpuenv", "run", "--isolate", "true")); strings.Contains(got.stderr, "namespace") {
		t.Skip(got.stderr)
	}
	view := w.run("readlink", ".gpuenv/default")
	for env, line := range map[string]string{"default": "run --isolate probe", "always": "run -e always probe", "nested": "run --isolate gpuenv run probe"} {
		out := w.run("gpuenv", append(strings.Fields(line), probe...)...)
		w.match(out, "^cudnnConvolutionForward = 0$")
		w.check(checkLocked(w.path("gpuenv.lock"), strings.Replace(env, "nested", "default", 1), out))
	}
	w.exits(127, "gpuenv", "run", "--isolate", "no-such-program")
	w.exits(9, "gpuenv", "run", "--isolate", "sh", "-c", "exit 9")
	if snapshot(t, w.path(".venv")) != installed || w.run("readlink", ".gpuenv/default") != view {
		t.Error("isolation changed the virtualenv or the view")
	}
}
