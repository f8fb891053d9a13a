package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"gpuenv/testdata/standin"
)

const newestManifest = "redistrib_12.4.1.json"

// newIndexWorld serves CUDA 12.1.1 and 12.4.1 from the folder "index" to a project that takes either.
func newIndexWorld(t *testing.T) (w *world, s *source, well http.HandlerFunc) {
	t.Parallel()
	w = newWorld(t)
	standin.Index(t, w.path("index"), "cudart@12.1.1", "cudart@12.4.1")
	well = servesFolder(w.path("index"))
	s = w.newSource(nil, well)
	w.setenv("GPUENV_INDEX", s.URL)
	w.write("gpuenv.toml", "[libraries]\ncuda = \"12\"\n")
	return w, s, well
}

func TestChangedManifestIsReadAgain(t *testing.T) {
	w, _, _ := newIndexWorld(t)
	w.run("gpuenv", "lock")
	standin.Index(t, w.path("index"), "nvrtc@12.4.1")
	w.match(w.exits(0, "gpuenv", "add", "nvrtc").stderr, `\+ nvrtc 12\.4`)
}

func TestCacheKeepsOnlyManifests(t *testing.T) {
	w, s, well := newIndexWorld(t)
	for _, page := range []string{"<html>Sign in</html>", `{"errors": [{"status": 401}]}`} {
		s.become(answersAt(newestManifest, http.StatusOK, page, well))
		w.match(w.exits(2, "gpuenv", "lock").stderr, newestManifest, "^hint: .*login")
	}
	s.become(well)
	w.run("gpuenv", "lock")
	first := w.read("gpuenv.lock")

	// A login page does not replace a good copy.
	s.become(answersAt(newestManifest, http.StatusOK, "<html>", well))
	w.match(w.exits(0, "gpuenv", "lock").stderr, "warning: the index could not be read")
	os.Remove(w.path("gpuenv.lock"))
	w.run("gpuenv", "lock", "--offline")
	if got := w.read("gpuenv.lock"); got != first {
		t.Errorf("locked from the cache:\n%s", got)
	}

	// One that release 0.1.0 cached is dropped.
	copies, _ := filepath.Glob(filepath.Join(w.getenv("GPUENV_HOME"), "index/*/cuda/redist", newestManifest))
	w.write(copies[0], "<html>")
	s.become(well)
	w.match(w.exits(0, "gpuenv", "lock").stderr, "up to date", "!warning")
	w.match(w.read(copies[0]), "cuda_cudart")
}

func TestUnreadManifestChangesNoLock(t *testing.T) {
	w, s, well := newIndexWorld(t)
	s.become(answersAt(newestManifest, http.StatusServiceUnavailable, "", well))
	w.match(w.exits(3, "gpuenv", "lock").stderr, "the choice of cudart may depend on it", newestManifest+": HTTP 503", "--offline")
	if _, err := os.Stat(w.path("gpuenv.lock")); err == nil {
		t.Error("a lock was written")
	}
	w.match(w.exits(0, "gpuenv", "lock", "--offline").stderr, "warning: the index could not be read", `\+ cudart 12\.1`)

	// What is locked may stay, but an upgrade to the cache's newest is refused while the listing is a login page.
	s.become(well)
	w.run("gpuenv", "lock")
	s.become(answersAt("/cuda/redist/", http.StatusOK, "<html>Sign in</html>", well))
	w.match(w.exits(0, "gpuenv", "lock").stderr, "warning: the index could not be read", "up to date")
	w.exits(3, "gpuenv", "lock", "--upgrade")
	w.match(w.read("gpuenv.lock"), `12\.1\.105`)
}

func TestUnreadPartsThatCannotMatter(t *testing.T) {
	w, s, well := newIndexWorld(t)
	w.write("gpuenv.toml", "[libraries]\ncuda = \"12.1\"\n")
	for _, handler := range []http.HandlerFunc{
		answersAt(newestManifest, http.StatusNotFound, "", well),
		answersAt("/cublas/redist/", http.StatusServiceUnavailable, "", well),
		answersAt("/cublas/redist/", http.StatusForbidden, "", well),
		answersAt("/cublas/redist/", http.StatusOK, "<html>Sign in</html>", well),
	} {
		s.become(handler)
		w.match(w.syncAfresh(0), "^warning: ", `\+ cudart 12\.1`)
	}
}
