package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"gpuenv/testdata/standin"
)

// baseEnv is the whole environment of a test that owns the folder dir. A request
// for anything but loopback reaches its proxy, which calls trapped and passes nothing on.
func baseEnv(dir string, trapped func(request string)) (env []string, stop func()) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		trapped(r.Method + " " + r.RequestURI)
		http.Error(w, "tests may not use the network", http.StatusForbidden)
	}))
	home, sysroot, tmp := filepath.Join(dir, ".home"), filepath.Join(dir, ".sysroot"), filepath.Join(dir, ".tmp")
	for _, folder := range []string{home, sysroot, tmp} {
		_ = os.MkdirAll(folder, 0o755)
	}
	return []string{
		"PATH=" + binDir + ":" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + tmp, "LC_ALL=C.UTF-8",
		"GPUENV_HOME=" + filepath.Join(home, "gpuenv"), "GPUENV_SYSROOT=" + sysroot,
		"GPUENV_INDEX=" + defaultIndex, "INDEX=" + defaultIndex,
		"GPUENV_ASK_UV=0", // uv may be on PATH, and would ask PyPI
		"HTTPS_PROXY=" + proxy.URL, "HTTP_PROXY=" + proxy.URL, "NO_PROXY=127.0.0.1,localhost",
	}, proxy.Close
}

// counter counts the requests that loopback servers get.
type counter struct{ all, archives atomic.Int64 }

// serve publishes a folder on loopback.
func (c *counter) serve(dir string) *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.all.Add(1)
		if ext := filepath.Ext(r.URL.Path); ext != "" && ext != ".json" && ext != ".html" {
			c.archives.Add(1)
		}
		r.URL.Path = strings.TrimSuffix(r.URL.Path, "index.html") // or the file server would redirect
		http.FileServer(http.Dir(dir)).ServeHTTP(w, r)
	}))
}

// world is a Go test's own machine: a folder, and the environment that scripts get.
type world struct {
	t        *testing.T
	root     string // holds HOME, the store and the project
	dir      string // where commands start: root/project
	env      []string
	requests counter
}

func newWorld(t *testing.T) *world {
	t.Helper()
	root, err := os.MkdirTemp("", "gpuenv-") // t.TempDir is closed to other users, and long for a socket
	if err == nil {
		t.Cleanup(func() { removeTree(root) })
		root, err = filepath.EvalSymlinks(root)
	}
	w := &world{t: t, root: root, dir: filepath.Join(root, "project")}
	w.check(err)
	w.check(os.Chmod(root, 0o755))
	w.check(os.Mkdir(w.dir, 0o755))
	env, stop := baseEnv(root, func(request string) { t.Errorf("a request left loopback: %s", request) })
	t.Cleanup(stop)
	w.env = env
	return w
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) getenv(name string) string {
	for _, entry := range w.env {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

func (w *world) unsetenv(name string) {
	w.env = slices.DeleteFunc(slices.Clone(w.env), func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
}

func (w *world) setenv(name, value string) {
	w.unsetenv(name)
	w.env = append(w.env, name+"="+value)
}

// path makes a name absolute, from w.dir.
func (w *world) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(w.dir, name)
}

func (w *world) write(name, content string) {
	standin.Tree{w.path(name): standin.Text(content)}.Write(w.t, "/")
}

func (w *world) read(name string) string {
	w.t.Helper()
	data, err := os.ReadFile(w.path(name))
	w.check(err)
	return string(data)
}

// serve publishes a folder on loopback, counted in w.requests, and returns its URL.
func (w *world) serve(dir string) string {
	server := w.requests.serve(w.path(dir))
	w.t.Cleanup(server.Close)
	return server.URL
}

// command prepares a program, which is looked up on the world's own PATH.
func (w *world) command(name string, args ...string) *exec.Cmd {
	for _, dir := range filepath.SplitList(w.getenv("PATH")) {
		if found, err := exec.LookPath(filepath.Join(dir, name)); err == nil && !strings.Contains(name, "/") {
			name = found
		}
	}
	cmd := exec.CommandContext(w.t.Context(), name, args...)
	cmd.Dir, cmd.Env = w.dir, slices.Clone(w.env)
	return cmd
}

// result is how a program ended.
type result struct {
	stdout, stderr string
	status         int
}

// finish runs a prepared command to its end.
func (w *world) finish(cmd *exec.Cmd) result {
	w.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		w.t.Fatal(err)
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// exits runs a program that must end with that status.
func (w *world) exits(status int, name string, args ...string) result {
	w.t.Helper()
	got := w.finish(w.command(name, args...))
	if got.status != status {
		w.t.Fatalf("%s %q: exit status %d, want %d\n%s%s", name, args, got.status, status, got.stdout, got.stderr)
	}
	return got
}

// run runs a program that must succeed, and returns its stdout.
func (w *world) run(name string, args ...string) string {
	w.t.Helper()
	return w.exits(0, name, args...).stdout
}

// match wants each pattern in text. As in scripts, ^ and $ match at every line, and here a leading ! negates.
func (w *world) match(text string, patterns ...string) {
	w.t.Helper()
	for _, pattern := range patterns {
		expression, negated := strings.CutPrefix(pattern, "!")
		if regexp.MustCompile("(?m)"+expression).MatchString(text) == negated {
			w.t.Errorf("want %s in:\n%s", pattern, text)
		}
	}
}

// needTools skips the test unless every program is on PATH.
func needTools(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		if _, err := exec.LookPath(name); err != nil {
			t.Skipf("%s is not installed", name)
		}
	}
}

// snapshot describes every name, mode, link and byte below dir.
func snapshot(t standin.T, dir string) string {
	var text strings.Builder
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		var data []byte
		if info.Mode().IsRegular() {
			data, err = os.ReadFile(filepath.Join(dir, name))
		}
		link, _ := os.Readlink(filepath.Join(dir, name))
		fmt.Fprintf(&text, "%s %v %x %s\n", name, info.Mode(), sha256.Sum256(data), link)
		return err
	})
	if err != nil {
		t.Fatalf("%v", err)
	}
	return text.String()
}
