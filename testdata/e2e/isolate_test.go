package e2e

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"gpuenv/testdata/standin"
)

// hostWithCUDA gives a synced project, and a function that prepares shell code to run on a host which has CUDA 11.8 and
// cuDNN 8.7 in /usr/local/cuda, a forward-compatible driver beside them, and cuFFT in a folder that the loader always searches.
func hostWithCUDA(t *testing.T) (*world, func(code string) *exec.Cmd) {
	if _, err := os.Stat("/etc/ld.so.cache"); err != nil {
		t.Skip("this host has no ld.so.cache")
	}
	w := newWorld(t)
	w.unsetenv("GPUENV_SYSROOT")
	w.write("gpuenv.toml", lockedCuDNN)
	w.run("gpuenv", "sync")
	local := filepath.Join(w.root, "local")
	standin.Files(t, "cuda=11.8.0", "cudnn=8.7.0.84@11").Write(t, local+"/cuda-11.8")
	standin.Files(t, "cufft@13").Write(t, w.root+"/usr")
	standin.Tree{
		"cuda": {Link: "cuda-11.8"}, "cuda-11.8/lib64": {Link: "lib"}, "etc/kept": standin.Text("kept\n"),
		"cuda-11.8/compat/libcuda.so.1": standin.Object{Soname: "libcuda.so.1", Version: "550.54.15"}.File(t),
		"lib/libother.so.1":             standin.Object{Soname: "libother.so.1", Version: "1"}.File(t),
	}.Write(t, local)
	w.setenv("ROOT", w.root)
	return w, func(code string) *exec.Cmd {
		return w.asNobody("", `
			mount --bind "$ROOT/local" /usr/local
			mkdir -p "$ROOT/lib" "$ROOT/below"
			mount --rbind /usr/lib "$ROOT/below"
			ln -sf "$ROOT"/below/* "$ROOT/lib"
			cp -a "$ROOT"/usr/lib/*.so* "$ROOT/lib"
			mount --bind "$ROOT/lib" /usr/lib
			[ ! -d /var/cache/ldconfig ] || mount -t tmpfs none /var/cache/ldconfig
			ldconfig -X -C "$ROOT/ld.so.cache" /usr/local/cuda/lib64 /usr/local/cuda/compat /usr/local/lib
			mount --bind "$ROOT/ld.so.cache" /etc/ld.so.cache`, "sh", "-ec", code)
	}
}

func TestIsolateHoldsWithNoEnvironment(t *testing.T) {
	t.Parallel()
	w, onHost := hostWithCUDA(t)
	w.setenv("PROBE", binDir+"/probe libcudnn.so.8 try:libnvjpeg.so.11 try:libcufft.so.12 libother.so.1 libcuda.so.1")
	w.match(w.succeed(onHost(`gpuenv run -- env -i $PROBE`)),
		`^loaded libcudnn.so.8 8.7.0.84 `, `^loaded libnvjpeg.so.11 `, `^loaded libcufft.so.12 `)

	w.match(w.succeed(onHost(`gpuenv run --isolate -- env -i $PROBE call:cudnnConvolutionForward libcudnn.so libcuda.so`)),
		loadsLocked, `^cudnnConvolutionForward = 0$`, `!8\.7\.0`, `^absent libnvjpeg.so.11$`, `^absent libcufft.so.12$`,
		`^loaded libother.so.1 `, `^loaded libcuda.so.1 550.54.15 `)

	// The host's toolkit cannot be reached by path or by run path either.
	standin.Object{Needs: []string{"libcudnn.so.8"}, RPath: "/usr/local/cuda-11.8/lib64"}.Write(t, w.path("bound"))
	w.match(w.succeed(onHost(`gpuenv run ./bound`)), `8\.7\.0`)
	w.match(w.succeed(onHost(`gpuenv run --isolate ./bound /usr/local/cuda/lib64/libcudart.so try:/usr/local/cuda-11.8/lib64/libnvjpeg.so`)),
		loadsLocked, `^loaded libcudart.so.12 12.4.127 `, `^absent .*libnvjpeg.so$`)
}

func TestIsolateChangesOnlyTheNamespace(t *testing.T) {
	t.Parallel()
	w, onHost := hostWithCUDA(t)
	view, err := filepath.EvalSymlinks(w.path(".gpuenv/default"))
	w.check(err)
	w.match(w.succeed(onHost(`
		state() { cat /etc/ld.so.cache /etc/ld.so.conf /proc/self/mountinfo /usr/local/cuda/lib64/*.so; ls -lR /usr/local; }
		state >before
		gpuenv run --isolate -- sh -ec 'ldconfig -p; cat /etc/ld.so.conf /usr/local/etc/kept; gpuenv run --isolate probe libcudnn.so.8; ls /proc/sys'
		state | cmp before -`)),
		`libcudnn.so.8 .* => `+view+`/lib/libcudnn.so.8$`, `libc.so.6 .* => `, `!libnvjpeg`, `!\tlibcudnn.so.8.9`, `!cuda/lib64`, `^`+view+`/lib `, `^kept$`, loadsLocked, `^kernel$`)
}

func TestIsolateNestsAndCoversEveryPartOfCuDNN9(t *testing.T) {
	t.Parallel()
	w, onHost := hostWithCUDA(t)
	w.write("gpuenv.toml", lockedCuDNN+"[env.next.libraries]\ncudnn = \"9.20\"\n")
	standin.Files(t, "cudnn=9.21.0.1@12").Write(t, w.root+"/usr") // it has a part that 9.20 asks for and lacks
	w.setenv("PROBE", binDir+"/probe libcudnn.so.9 call:cudnnConvolutionForward")
	w.match(w.succeed(onHost(`gpuenv run -e next env -i $PROBE`)), `9\.21\.0`)
	w.match(w.succeed(onHost(`gpuenv run --isolate gpuenv run -e next --isolate env -i $PROBE try:libcudnn.so.8 /usr/local/cuda/lib64/libcudnn.so libcuda.so.1`)),
		`^cudnnConvolutionForward = 0$`, `^loaded libcudnn_ops.so.9 9.20.0.48 `, `!9\.21\.0`, `^absent libcudnn.so.8$`, `^loaded libcuda.so.1 550`)
}

func TestIsolateKeepsTheUserAndGivesNothing(t *testing.T) {
	t.Parallel()
	w, onHost := hostWithCUDA(t)
	w.setenv("WHO", `id -u; id -g; pwd; ulimit -n; grep -E '^(Cap|SigIgn|SigBlk|NoNewPrivs)' /proc/self/status; ls /proc/self/fd; cat <&7; cat`)
	const launch = `ulimit -Sn 512; trap '' HUP; echo input | %s sh -c "$WHO" 7<gpuenv.toml`
	outside := w.succeed(onHost(strings.Replace(launch, "%s", "", 1)))
	if inside := w.succeed(onHost(strings.Replace(launch, "%s", "gpuenv run --isolate", 1))); inside != outside {
		t.Errorf("inside:\n%s\noutside:\n%s", inside, outside)
	}
	w.match(outside, `^65534$`, `^CapEff:\s0+$`, `^input$`)
}

func TestIsolatePassesSignalsAndStatus(t *testing.T) {
	t.Parallel()
	w, onHost := hostWithCUDA(t)
	for code, want := range map[string]int{`sh -c 'exit 42'`: 42, `no-such-program`: 127, `./gpuenv.toml`: 126} {
		if got := w.finish(onHost("exec gpuenv run --isolate " + code)); got.status != want {
			t.Errorf("%s: status %d, want %d\n%s", code, got.status, want, got.stderr)
		}
	}
	for _, c := range []struct {
		signal syscall.Signal
		trap   string
		want   string
	}{
		{syscall.SIGTERM, `trap "exit 7" TERM`, "exit status 7"},
		{syscall.SIGUSR1, `trap "exit 8" USR1`, "exit status 8"},
		{syscall.SIGINT, `trap "exit 9" INT`, "exit status 9"},
		{syscall.SIGUSR2, `:`, "signal: user defined signal 2"},
		{syscall.SIGKILL, `:`, "signal: killed"},
	} {
		cmd := onHost(`exec gpuenv run --isolate sh -c '` + c.trap + `; echo ready; for i in $(seq 300); do sleep 0.1; done; echo survived'`)
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		stdout, err := cmd.StdoutPipe()
		w.check(err)
		w.check(cmd.Start())
		lines := bufio.NewScanner(stdout)
		lines.Scan()
		w.check(cmd.Process.Signal(c.signal))
		if survived := lines.Scan(); cmd.Wait() == nil || cmd.ProcessState.String() != c.want || survived {
			t.Errorf("%v: ended with %q, want %q; the program survived: %v", c.signal, cmd.ProcessState, c.want, survived)
		}
	}
}

func TestIsolateKeepsTheTerminal(t *testing.T) {
	t.Parallel()
	needTools(t, "script")
	w, onHost := hostWithCUDA(t)
	standin.Object{Source: `#include <fcntl.h>
		#include <signal.h>
		#include <stdio.h>
		#include <unistd.h>
		static volatile int count;
		static void note(int signal) { count++; }
		int main(void) {
			signal(SIGINT, note);
			if (tcgetpgrp(0) != getpgrp() || open("/dev/tty", O_RDWR) < 0 || creat("ready", 0600) < 0) return 1;
			for (int i = 0; i < 3000 && !count; i++) usleep(10000);
			usleep(300000);
			printf("interrupts: %d\n", count);
		}`}.Write(t, w.path("count"))
	w.match(w.succeed(onHost(`
		(for i in $(seq 300); do [ -e ready ] || sleep 0.1; done; printf '\003') |
		SHELL=/bin/sh script -qec 'exec gpuenv run --isolate ./count' /dev/null`)), `interrupts: 1\s`)
}

func TestIsolateSaysWhenItIsDenied(t *testing.T) {
	t.Parallel()
	w, onHost := hostWithCUDA(t)
	// The limit is that of a user namespace made for this test.
	got := w.finish(onHost(`exec unshare --map-root-user sh -ec '
		echo 0 >/proc/sys/user/max_mnt_namespaces
		exec gpuenv run --isolate touch ran'`))
	if _, err := os.Stat(w.path("ran")); got.status != 1 || err == nil {
		t.Errorf("status %d; the program ran: %v", got.status, err == nil)
	}
	w.match(got.stderr, `this host denies one`, `user.max_mnt_namespaces is 0`, `^hint: .*sysctl`)
}

func TestIsolateAsRootExecs(t *testing.T) {
	t.Parallel()
	w, onHost := hostWithCUDA(t)
	pids := strings.Fields(w.succeed(onHost(`exec unshare --map-root-user sh -ec '
		echo $$
		exec gpuenv run --isolate sh -ec "echo \$\$; env -i $(command -v probe) libcudnn.so.8 | grep -c 8.9.7.29"'`)))
	if len(pids) != 3 || pids[0] != pids[1] || pids[2] != "1" {
		t.Errorf("want one pid twice, and 1: %q", pids)
	}
}
