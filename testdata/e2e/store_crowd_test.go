package e2e

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"gpuenv/testdata/standin"
)

func TestStoreServesACrowd(t *testing.T) {
	for _, fault := range []string{"none", "noflock", "nolink"} {
		t.Run(fault, func(t *testing.T) {
			w := newWorld(t)
			argv := []string{"gpuenv", "run", "probe", "libcudnn.so.8", "call:cudnnCnnInferVersionCheck"}
			if fault != "none" {
				argv = append([]string{w.useFaults(), fault, "0"}, argv...)
			}
			w.setenv("GPUENV_INDEX", w.serve(defaultIndex))
			w.write("gpuenv.toml", lockedCuDNN)
			w.run("gpuenv", "lock")
			var crowd sync.WaitGroup
			for range 64 {
				crowd.Go(func() {
					if out, err := w.command(argv[0], argv[1:]...).CombinedOutput(); err != nil || !strings.Contains(string(out), "cudnnCnnInferVersionCheck = 0") {
						t.Errorf("%v\n%s", err, out)
					}
				})
			}
			crowd.Wait()
			if got, want := w.requests.archives.Load(), strings.Count(w.read("gpuenv.lock"), "sha256 ="); int(got) != want {
				t.Errorf("%d downloads of %d archives", got, want)
			}
			w.run("gpuenv", "store", "verify")
		})
	}
}

// haltingIndex serves the default index, but stops half-way through the first download of cuDNN until it is let go.
type haltingIndex struct {
	halted, letGo chan struct{}
	resumedAt     atomic.Value
}

func (w *world) useHaltingIndex() *haltingIndex {
	x := &haltingIndex{halted: make(chan struct{}), letGo: make(chan struct{})}
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		isCuDNN := strings.HasPrefix(filepath.Base(r.URL.Path), "cudnn-")
		if !isCuDNN || requests.Add(1) > 1 {
			if isCuDNN {
				x.resumedAt.Store(r.Header.Get("Range"))
			}
			http.FileServer(http.Dir(defaultIndex)).ServeHTTP(out, r)
			return
		}
		data, _ := os.ReadFile(filepath.Join(defaultIndex, r.URL.Path))
		out.Write(data[:1000])
		out.(http.Flusher).Flush()
		close(x.halted)
		select {
		case <-x.letGo:
			out.Write(data[1000:])
		case <-r.Context().Done():
		}
	}))
	w.t.Cleanup(server.Close)
	w.setenv("GPUENV_INDEX", server.URL)
	w.write("gpuenv.toml", lockedCuDNN)
	return x
}

// haltedSync starts a sync, and returns once it has written the first part of cuDNN.
func (w *world) haltedSync(x *haltingIndex, prefix ...string) *exec.Cmd {
	argv := append(prefix, "gpuenv", "sync")
	cmd := w.command(argv[0], argv[1:]...)
	w.check(cmd.Start())
	<-x.halted
	for ; ; time.Sleep(5 * time.Millisecond) {
		parts, _ := filepath.Glob(w.getenv("GPUENV_HOME") + "/store/v1/downloads/*")
		for _, part := range parts {
			if info, err := os.Stat(part); err == nil && info.Size() == 1000 {
				return cmd
			}
		}
	}
}

func TestStoreResumesAfterASignal(t *testing.T) {
	for _, c := range []struct {
		signal  syscall.Signal
		status  int
		noFlock bool
	}{{syscall.SIGKILL, -1, false}, {syscall.SIGKILL, -1, true}, {syscall.SIGINT, 130, false}} {
		w := newWorld(t)
		var prefix []string
		if c.noFlock {
			prefix = []string{w.useFaults(), "noflock", "0"}
		}
		x := w.useHaltingIndex()
		cmd := w.haltedSync(x, prefix...)
		cmd.Process.Signal(c.signal)
		cmd.Wait()
		w.run("gpuenv", "store", "verify")
		w.wantCuDNN("8.9.7", append(prefix, "gpuenv", "run")...)
		if cmd.ProcessState.ExitCode() != c.status || x.resumedAt.Load() != "bytes=1000-" {
			t.Errorf("%+v: %v, then a request for %q", c, cmd.ProcessState, x.resumedAt.Load())
		}
	}
}

func TestStoreGivesUpOnAStall(t *testing.T) {
	w := newWorld(t)
	x := w.useHaltingIndex()
	w.setenv("GPUENV_HTTP_TIMEOUT", "soon")
	w.exits(2, "gpuenv", "sync")
	w.setenv("GPUENV_HTTP_TIMEOUT", "0.5")
	w.wantCuDNN("8.9.7", "gpuenv", "run")
	if got := x.resumedAt.Load(); got != "bytes=1000-" {
		t.Errorf("resumed with %q", got)
	}
}

func TestStoreBesideASyncInProgress(t *testing.T) {
	w := newWorld(t)
	x := w.useHaltingIndex()
	first := w.haltedSync(x)
	w.match(w.run("gpuenv", "store", "gc"), "^Nothing to remove")

	second := w.command("gpuenv", "sync")
	said, _ := second.StderrPipe()
	w.check(second.Start())
	var line string
	for lines := bufio.NewScanner(said); !strings.HasPrefix(line, "Waiting for the lock on cudnn") && lines.Scan(); {
		line = lines.Text()
	}
	w.match(line, fmt.Sprintf("held by pid %d ", first.Process.Pid))
	close(x.letGo)
	io.Copy(io.Discard, said)
	w.check(first.Wait())
	w.check(second.Wait())
	if x.resumedAt.Load() != nil {
		t.Error("cuDNN was downloaded twice")
	}
}

func TestStoreDownloadsThroughAProxyWithALogin(t *testing.T) {
	w := newWorld(t)
	proxy := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); r.Host != "index.invalid" || user != "team" || password != "hunter2" {
			out.WriteHeader(http.StatusUnauthorized)
			return
		}
		http.FileServer(http.Dir(defaultIndex)).ServeHTTP(out, r)
	}))
	defer proxy.Close()
	w.setenv("HTTP_PROXY", proxy.URL)
	w.setenv("GPUENV_INDEX", "http://index.invalid")
	w.write("gpuenv.toml", lockedCuDNN)
	w.match(w.exits(3, "gpuenv", "sync").stderr, "401", "netrc")

	w.write(w.getenv("HOME")+"/.netrc", "machine index.invalid login team password hunter2\n")
	said := w.exits(0, "gpuenv", "sync", "-v").stderr
	w.check(os.Remove(w.getenv("HOME") + "/.netrc"))
	w.setenv("GPUENV_INDEX", "http://team:hunter2@index.invalid")
	w.setenv("GPUENV_HOME", w.path("second"))
	said += w.exits(0, "gpuenv", "sync", "-v").stderr
	w.match(said, "^Using http://index.invalid, a source other than NVIDIA", "!hunter2")
	w.exits(1, "grep", "-r", "hunter2", w.root)
}

func TestStoreRefusesUnsafeArchives(t *testing.T) {
	for want, files := range map[string]standin.Tree{
		"leaves its folder": {"../../../../escaped": standin.Text("x")},
		"/etc/passwd":       {"lib/libcurand.so.10": {Link: "/etc/passwd"}},
		"lies below":        {"lib": {Link: "."}, "lib/x": standin.Text("x")},
	} {
		w := newWorld(t)
		w.write("gpuenv.toml", "[libraries]\ncuda = \"12.4\"\n")
		w.run("gpuenv", "sync")
		published := func() string {
			tree := w.getenv("GPUENV_HOME") + "/store/v1/"
			return snapshot(t, tree+"objects") + snapshot(t, tree+"listings") + snapshot(t, tree+"downloads") + snapshot(t, tree+"tmp") + snapshot(t, w.path(".gpuenv"))
		}
		before := published()
		files["lib.txt"] = standin.Text("harmless")
		archive := files.Pack(t, "bad.tar")
		w.write("files/bad.tar", string(archive))
		w.write("gpuenv.toml", fmt.Sprintf("%s[[archive]]\nurl = %q\nsha256 = \"%x\"\n", w.read("gpuenv.toml"), w.serve("files")+"/bad.tar", sha256.Sum256(archive)))
		w.match(w.exits(2, "gpuenv", "sync").stderr, "bad.tar is unsafe.*"+want, "^hint: ")
		if published() != before {
			t.Errorf("%s: something was published", want)
		}
	}
}
