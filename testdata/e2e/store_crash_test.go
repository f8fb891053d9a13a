package e2e

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gpuenv/testdata/standin"
)

//go:embed c/fault.c
var faultSource string

// useFaults returns the path of c/fault.c's program.
func (w *world) useFaults() string {
	program := filepath.Join(w.root, "fault")
	standin.Object{Source: faultSource}.Write(w.t, program)
	if w.finish(w.command(program, "count", "0", "true")).status != 0 {
		w.t.Skip("this host denies seccomp")
	}
	return program
}

// wantCuDNN checks that a release loads whole, with the part that it opens late.
func (w *world) wantCuDNN(release string, prefix ...string) {
	w.t.Helper()
	argv := append(prefix, "probe", "libcudnn.so.8", "call:cudnnCnnInferVersionCheck")
	w.match(w.run(argv[0], argv[1:]...), "^cudnnCnnInferVersionCheck = 0$", "^loaded libcudnn_cnn_infer.so.8 "+release)
}

// eachFaultPoint runs a gpuenv command with a fault at seeded points of its course, each time from the same state.
// FAULT_POINTS=all tries every point.
func (w *world) eachFaultPoint(fault string, args []string, after func(got result)) {
	program, state := w.useFaults(), []string{w.getenv("GPUENV_HOME"), w.dir}
	saved := w.t.TempDir()
	w.run("cp", "-a", state[0], state[1], saved)
	var calls int
	fmt.Sscanf(strings.TrimSpace(w.run("sh", "-c", `"$0" count 0 gpuenv "$@" | tail -n 1`, program, args[0], args[1])), "calls: %d", &calls)
	if calls < 10 {
		w.t.Fatalf("only %d calls were seen", calls)
	}
	points := rand.New(rand.NewPCG(6, 6)).Perm(calls)
	if os.Getenv("FAULT_POINTS") != "all" {
		points = points[:min(calls, 12)]
	}
	for _, point := range points {
		for _, dir := range state {
			w.check(os.RemoveAll(dir))
			w.succeed(exec.Command("cp", "-a", filepath.Join(saved, filepath.Base(dir)), dir))
		}
		w.t.Logf("%s at call %d of %d", fault, point+1, calls)
		got := w.finish(w.command(program, append([]string{fault, fmt.Sprint(point + 1), "gpuenv"}, args...)...))
		w.run("gpuenv", "store", "verify")
		if after(got); w.t.Failed() {
			return
		}
	}
}

// aboutToUpgrade is synced at cuDNN 8.9.2 and locked at 8.9.7.
func aboutToUpgrade(t *testing.T) *world {
	t.Parallel()
	w := newWorld(t)
	w.setenv("GPUENV_INDEX", w.serve(defaultIndex))
	w.write("gpuenv.toml", "[libraries]\ncuda = \"12.1\"\ncudnn = \"8.9.2\"\n")
	w.run("gpuenv", "sync")
	w.write("gpuenv.toml", lockedCuDNN)
	w.run("gpuenv", "lock")
	return w
}

func (w *world) wantRecovery() {
	w.wantCuDNN(`8\.9\.[27]`, "env", "LD_LIBRARY_PATH="+w.path(".gpuenv/default/lib"))
	w.wantCuDNN("8.9.7", "gpuenv", "run")
	w.run("gpuenv", "store", "gc")
	w.run("gpuenv", "store", "verify")
	w.wantCuDNN("8.9.7", "gpuenv", "run", "--offline")
	if left, _ := filepath.Glob(w.getenv("GPUENV_HOME") + "/store/v1/[td][mo]*/*"); len(left) > 0 {
		w.t.Errorf("gc left %v", left)
	}
}

func TestStoreSurvivesAKilledSync(t *testing.T) {
	w := aboutToUpgrade(t)
	w.eachFaultPoint("kill", []string{"sync", "--locked"}, func(result) { w.wantRecovery() })
}

func TestStoreSurvivesRunningOutOfSpace(t *testing.T) {
	w := aboutToUpgrade(t)
	w.eachFaultPoint("full", []string{"sync", "--locked"}, func(got result) {
		if got.status != 0 {
			w.match(fmt.Sprint(got.status, got.stderr), "^3", "no space", "^hint: ")
		}
		w.wantRecovery()
	})
}

func TestStoreSurvivesAKilledGC(t *testing.T) {
	w := aboutToUpgrade(t)
	w.run("gpuenv", "sync")
	w.eachFaultPoint("kill", []string{"store", "gc"}, func(result) { w.wantRecovery() })
}

func TestStoreOnAFullDiskOfItsOwn(t *testing.T) {
	w := newWorld(t)
	noise := make([]byte, 600_000)
	rand.NewChaCha8([32]byte{}).Read(noise)
	standin.Index(t, w.path("../index"), "cudart@12.4.1")
	standin.Publish(t, w.path("../index"), "curand@12.4.1", standin.Tree{"lib/libcurand.so.10": {Data: noise}})
	zeros := standin.Tree{"lib/libzeros.so": {Data: make([]byte, 5e6)}}.Pack(t, "zeros.tar.gz")
	w.write("files/zeros.tar.gz", string(zeros))
	w.write("zeros.toml", fmt.Sprintf("[[archive]]\nurl = %q\nsha256 = \"%x\"\n", w.serve("files")+"/zeros.tar.gz", sha256.Sum256(zeros)))
	w.setenv("GPUENV_INDEX", w.serve("../index"))
	w.write("gpuenv.toml", "[libraries]\ncuda = \"12.4\"\n")
	w.check(os.Mkdir(w.getenv("GPUENV_HOME"), 0o777))
	got := w.succeed(w.asNobody("", `mount -t tmpfs -o size=600k,mode=777 none "$GPUENV_HOME"`, "sh", "-c", `exec 2>&1
		gpuenv sync -q; cp gpuenv.toml gpuenv.lock ..
		gpuenv add -q curand; gpuenv sync; echo too large: $?
		gpuenv remove -q curand; cat zeros.toml >> gpuenv.toml; gpuenv sync; echo unpacks too large: $?
		LD_LIBRARY_PATH=.gpuenv/default/lib probe libcudart.so.12; gpuenv store verify; echo verify: $?
		mv ../gpuenv.toml ../gpuenv.lock .; cat /dev/zero > "$GPUENV_HOME/filler"
		gpuenv run true; echo run: $?; gpuenv store gc; echo gc: $?`))
	w.match(got, "not enough disk space(.|\n)*^too large: 3", "no space is left for the store(.|\n)*^unpacks too large: 3", "^loaded libcudart", "^verify: 0", "^run: 0", "^gc: 0")
}

func TestStoreAndProjectMayBeReadOnly(t *testing.T) {
	w := newWorld(t)
	w.write("gpuenv.toml", lockedCuDNN)
	w.run("gpuenv", "sync")
	w.run("cp", "-r", w.dir, w.path("../clone"))
	w.write("../other/gpuenv.toml", "[libraries]\ncuda = \"11.8\"\n")
	w.run("gpuenv", "-C", "../other", "lock")
	before := snapshot(t, w.getenv("GPUENV_HOME"))
	setup := `for d in "$GPUENV_HOME" "$PWD" "$PWD/../clone"; do mount --bind "$d" "$d"; mount -o remount,ro,bind "$d"; done; cd "$PWD"`
	got := w.succeed(w.asNobody("", setup, "sh", "-c", `exec 2>&1
		for p in . ../clone; do gpuenv -C $p run --locked --offline probe libcudnn.so.8; done
		gpuenv store info && gpuenv store verify && gpuenv store gc --dry-run; echo reading: $?
		gpuenv store gc; echo gc: $?; gpuenv -C ../other sync; echo missing: $?`))
	w.match(got, loadsLocked+"(.|\n)*"+loadsLocked, "^reading: 0", "^gc: 3", "is read-only(.|\n)*GPUENV_SHARED.*\nmissing: 3")
	if snapshot(t, w.getenv("GPUENV_HOME")) != before {
		t.Error("the store changed")
	}
}

func TestStoreKeepsAnUnmountedProject(t *testing.T) {
	w := newWorld(t)
	w.write("gpuenv.toml", lockedCuDNN)
	w.check(os.Mkdir(w.path("disk"), 0o777))
	w.succeed(w.asNobody("", "mount -t tmpfs -o mode=777 none disk", "sh", "-ec", "mkdir disk/p; cp gpuenv.toml disk/p; gpuenv -C disk/p run probe libcudnn.so.8"))
	got := w.exits(0, "gpuenv", "store", "gc")
	w.match(got.stderr+got.stdout, "disk/p .* is unreachable.* not mounted", "^Nothing to remove")
	w.match(w.run("gpuenv", "store", "gc", "--drop-unreachable"), "^Removed cudnn")
}
