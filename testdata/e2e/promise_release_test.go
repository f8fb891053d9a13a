package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// pastRelease is a released commit, unpacked and built in the user's cache folder.
type pastRelease struct{ source, binary string }

// promisesRequired is set by `make promises`, which may download Go modules and may not skip a release.
func promisesRequired() bool { return os.Getenv("GPUENV_TEST_PROMISES") != "" }

// eachRelease runs a test against every line of .ci/releases.
func eachRelease(t *testing.T, test func(*testing.T, pastRelease)) {
	t.Parallel()
	list, err := os.ReadFile(filepath.Join(moduleRoot, ".ci/releases"))
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(list)) {
		fields := strings.Fields(line)
		if len(fields) == 0 || strings.HasPrefix(line, "#") {
			continue
		}
		if len(fields) != 2 {
			t.Fatalf(".ci/releases: want a version and a commit, got %q", line)
		}
		t.Run(fields[0], func(t *testing.T) {
			t.Parallel()
			test(t, cachedRelease(t, fields[1]))
		})
	}
}

// releaseCacheLock keeps parallel tests from building one release several times.
var releaseCacheLock sync.Mutex

func cachedRelease(t *testing.T, commit string) pastRelease {
	releaseCacheLock.Lock()
	defer releaseCacheLock.Unlock()
	cache, err := os.UserCacheDir()
	skipUnlessRequired(t, "there is no cache folder to build the release in", err)
	dir := filepath.Join(cache, "gpuenv-releases", commit)
	release := releaseIn(dir)
	if _, err := os.Stat(release.binary); err != nil {
		buildRelease(t, commit, dir)
	}
	return release
}

func releaseIn(dir string) pastRelease {
	return pastRelease{source: filepath.Join(dir, "source"), binary: filepath.Join(dir, "gpuenv")}
}

// buildRelease builds aside and then renames, so the cache never holds half a release.
func buildRelease(t *testing.T, commit, dir string) {
	archive, err := outputOf(inCheckout(t, "git", "archive", commit))
	skipUnlessRequired(t, "the git history lacks the released commit; try `git fetch --unshallow`", err)

	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	check(os.MkdirAll(filepath.Dir(dir), 0o755))
	draft, err := os.MkdirTemp(filepath.Dir(dir), "draft-")
	check(err)
	defer os.RemoveAll(draft)
	release := releaseIn(draft)
	check(os.Mkdir(release.source, 0o755))
	unpack := exec.Command("tar", "-x", "-C", release.source)
	unpack.Stdin = strings.NewReader(archive)
	_, err = outputOf(unpack)
	check(err)
	_, err = outputOf(goCommand(release.source, "go", "build", "-o", release.binary, "."))
	skipUnlessRequired(t, "the release cannot be built; `make promises` downloads its modules", err)

	// Another test process may have been quicker, and its build is as good.
	if err := os.Rename(draft, dir); !os.IsExist(err) {
		check(err)
	}
}

func skipUnlessRequired(t *testing.T, why string, err error) {
	t.Helper()
	switch {
	case err != nil && promisesRequired():
		t.Fatalf("%s\n%v", why, err)
	case err != nil:
		t.Skipf("%s\n%v", why, err)
	}
}

// goCommand runs go, or a tool that calls it, with the settings of `make build`, so that they share compiled packages.
func goCommand(dir, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GOFLAGS=-trimpath -buildvcs=false -tags=urfave_cli_no_docs")
	if !promisesRequired() {
		cmd.Env = append(cmd.Env, "GOPROXY=off")
	}
	return cmd
}

// outputOf returns a command's stdout. Its error holds the stderr.
func outputOf(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%v: %w\n%s", cmd, err, &stderr)
	}
	return string(stdout), err
}
