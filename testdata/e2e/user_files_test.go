package e2e

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

const onlyCUDA = "[libraries]\ncuda = \"12.4\"\n"

// together runs the commands at once. Each must succeed.
func (w *world) together(commands []*exec.Cmd) {
	w.t.Helper()
	var running sync.WaitGroup
	for _, cmd := range commands {
		running.Go(func() {
			if said, err := cmd.CombinedOutput(); err != nil {
				w.t.Errorf("%q: %v\n%s", cmd.Args, err, said)
			}
		})
	}
	running.Wait()
}

// wantNoLitter looks for drafts and claims anywhere in the project.
func (w *world) wantNoLitter() {
	w.t.Helper()
	w.match(w.run("find", ".", "-name", ".*"), `!/\.(gpuenv[-.]|draft|new)`)
}

func TestSimultaneousAddsAllSurvive(t *testing.T) {
	t.Parallel()
	for _, setting := range []string{"manifest", "no manifest", "noflock"} {
		t.Run(setting, func(t *testing.T) {
			w := newWorld(t)
			gpuenv := []string{"gpuenv"}
			if setting == "noflock" {
				gpuenv = []string{w.useFaults(), "noflock", "0", "gpuenv"}
			}
			if setting != "no manifest" {
				w.write("gpuenv.toml", onlyCUDA)
			}
			var commands []*exec.Cmd
			for i, args := range []string{"add curand", "lock", "add nvjpeg", "add cufft", "lock", "add nvrtc"} {
				cmd := w.command(gpuenv[0], slices.Concat(gpuenv[1:], strings.Fields(args))...)
				cmd.Env = append(cmd.Env, fmt.Sprint("GPUENV_HOME=", w.root, "/home", i))
				commands = append(commands, cmd)
			}
			w.together(commands)
			w.match(w.read("gpuenv.toml"), "^curand", "^nvjpeg", "^cufft", "^nvrtc")
			w.run("gpuenv", "lock", "--check")
			w.match(w.run("ls", "-A"), `\Agpuenv.lock\ngpuenv.toml\n\z`)
		})
	}
}

// pausedSolve starts a command, and holds it at its first request to the index until finish is called.
func (w *world) pausedSolve(args ...string) (finish func()) {
	asked, resume := make(chan struct{}), make(chan struct{})
	ask := sync.OnceFunc(func() { close(asked) })
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		ask()
		<-resume
		r.URL.Path = strings.TrimSuffix(r.URL.Path, "index.html")
		http.FileServer(http.Dir(defaultIndex)).ServeHTTP(out, r)
	}))
	w.t.Cleanup(server.Close)
	cmd, ended := w.command("gpuenv", args...), make(chan struct{})
	cmd.Env = append(cmd.Env, "GPUENV_INDEX="+server.URL)
	go func() {
		defer close(ended)
		w.together([]*exec.Cmd{cmd})
	}()
	select {
	case <-asked:
	case <-ended:
		w.t.Fatal("the command never asked the index")
	}
	finish = sync.OnceFunc(func() {
		close(resume)
		<-ended
	})
	w.t.Cleanup(finish)
	return finish
}

func TestAnEditSavedDuringASolveIsKept(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"add", "curand"}, {"remove", "cufft"}, {"lock"}, {"sync"}} {
		w := newWorld(t)
		w.write("gpuenv.toml", onlyCUDA+"cufft = \"*\"\n")
		finish := w.pausedSolve(args...)
		w.write("gpuenv.toml", w.read("gpuenv.toml")+"nvjpeg = \"*\" # saved meanwhile\n")
		finish()
		w.match(w.read("gpuenv.toml"), "saved meanwhile")
		w.match(w.read("gpuenv.lock"), `"nvjpeg"`)
		w.run("gpuenv", "lock", "--check")
	}
}

func TestOnlyAWriterWaitsForTheProject(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("gpuenv.toml", onlyCUDA)
	w.run("gpuenv", "lock")
	finish := w.pausedSolve("add", "curand")
	w.run("gpuenv", "run", "true")

	waiter := w.command("gpuenv", "add", "nvjpeg")
	stderr, err := waiter.StderrPipe()
	w.check(err)
	w.check(waiter.Start())
	said, _ := bufio.NewReader(stderr).ReadString('\n')
	w.match(said, `^Waiting for another gpuenv \(pid \d+\) to finish with the project in /`)
	w.check(waiter.Process.Signal(os.Interrupt))
	if err := waiter.Wait(); waiter.ProcessState.ExitCode() != 130 {
		t.Errorf("the interrupted wait ended with %v", err)
	}
	finish()
	w.match(w.read("gpuenv.toml"), "^curand", "!^nvjpeg")
}

func TestAnotherUsersProject(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("it takes root to be two users")
	}
	w := newWorld(t)
	w.write("conf/gpuenv.toml", onlyCUDA)
	w.check(os.Symlink("conf/gpuenv.toml", w.path("gpuenv.toml")))
	w.succeed(w.asNobody("", "umask 077", "gpuenv", "lock"))
	asOwner := func(args ...string) result {
		return w.finish(w.asNobody("", "", append([]string{"gpuenv"}, args...)...))
	}

	// Root's edit keeps the owner, the mode and the link. Its killed command blocks nobody.
	faults := w.useFaults()
	w.run("gpuenv", "add", "curand")
	w.match(w.run("stat", "-c", "%u:%g %a %F", "gpuenv.toml", "conf/gpuenv.toml", "gpuenv.lock"), `link\n65534:65534 644 .*\n65534:65534 600 `)
	w.exits(137, "sh", "-c", `umask 077; "$0" kill 1 gpuenv add nvjpeg`, faults)
	w.run("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "gpuenv", "add", "nvjpeg")
	w.wantNoLitter()

	w.run("chmod", "-R", "a-w", ".")
	for _, args := range [][]string{{"run", "--locked", "true"}, {"run", "true"}, {"lock"}} {
		if got := asOwner(args...); got.status != 0 {
			t.Errorf("%s in a read-only project: %s", args, got.stderr)
		}
	}
	w.match(asOwner("add", "cufft").stderr, `cannot write gpuenv.toml: .*permission denied`, "!busy")
}

func TestALinkOutOfTheProjectIsNotWrittenThrough(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("../outside.toml", onlyCUDA)
	w.check(os.Symlink("../outside.toml", w.path("gpuenv.toml")))
	w.match(w.exits(0, "gpuenv", "add", "curand").stderr, `^warning: gpuenv.toml was a link to "../outside.toml"`)
	w.match(w.read("gpuenv.toml"), "^cuda", "^curand")
	w.match(w.read("../outside.toml"), "!curand")
}

func TestAKilledWriteLeavesNothingOnceItIsRunAgain(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"add curand", "export excludes -o out/list", "export oci -o image", "export oci -o image.tar", "rpath program"} {
		t.Run(command, func(t *testing.T) {
			w := newWorld(t)
			faults, args := w.useFaults(), strings.Fields(command)
			if args[0] == "rpath" {
				needTools(t, "patchelf")
			}
			kills := 0
			for call := 1; !t.Failed(); call += 1 + call/4 { // an image takes dozens of calls that are much alike
				w.check(os.RemoveAll(w.dir))
				w.write("gpuenv.toml", onlyCUDA)
				w.run("cp", filepath.Join(binDir, "probe"), "program")
				w.run("gpuenv", "sync")
				w.check(os.Remove(w.path("gpuenv.lock")))
				if w.finish(w.command(faults, append([]string{"kill", fmt.Sprint(call), "gpuenv"}, args...)...)).status == 0 {
					break
				}
				kills++
				w.run("gpuenv", args...)
				w.wantNoLitter()
				w.run("gpuenv", "lock", "--check")
			}
			if kills < 3 {
				t.Errorf("it was killed only %d times", kills)
			}
		})
	}
}

func TestSimultaneousExportsKeepEveryTag(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.write("gpuenv.toml", onlyCUDA)
	var commands []*exec.Cmd
	var tags []string
	for i := range 6 {
		tags = append(tags, fmt.Sprint("tag", i))
		commands = append(commands, w.command("gpuenv", "export", "oci", "-o", "image", "--tag", tags[i]))
	}
	w.together(commands)
	w.match(w.read("image/index.json"), tags...)
	w.wantNoLitter()
}
