package e2e

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	asksForCUDA = "[libraries]\ncuda = \"12.4\"\n"
	netrcLogin  = "ann:HIDDEN"
)

// newLoginWorld has a netrc login for 127.0.0.1, and none for localhost.
func newLoginWorld(t *testing.T) *world {
	t.Parallel()
	w := newWorld(t)
	w.write(filepath.Join(w.getenv("HOME"), ".netrc"), "machine 127.0.0.1 login ann password HIDDEN\n")
	w.write("gpuenv.toml", asksForCUDA)
	return w
}

// syncAfresh syncs with no lock and an empty store, so that both the index and an archive are read.
func (w *world) syncAfresh(status int) string {
	w.t.Helper()
	removeTree(w.getenv("GPUENV_HOME"))
	os.Remove(w.path("gpuenv.lock"))
	stderr := w.exits(status, "gpuenv", "sync").stderr
	w.match(stderr, "!HIDDEN")
	return stderr
}

func (w *world) wantNoSecretBelow(dir string) {
	w.t.Helper()
	w.check(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && strings.Contains(w.read(path), "HIDDEN") {
			w.t.Errorf("%s holds a secret", path)
		}
		return err
	}))
}

func TestHTTPSNeedsATrustedAuthority(t *testing.T) {
	w := newLoginWorld(t)
	s := w.newSource(w.newAuthority("ca.pem"), needsLogin(netrcLogin, servesFolder(defaultIndex)))
	w.newAuthority("other.pem")
	// Over https, a source that only the manifest names gets the login.
	w.unsetenv("GPUENV_INDEX")
	w.write("gpuenv.toml", asksForCUDA+fmt.Sprintf("[source]\nindex = %q\n", s.URL))
	w.setenv("SSL_CERT_FILE", w.path("other.pem"))
	w.match(w.syncAfresh(3), "unknown authority", "SSL_CERT_FILE")
	w.wantLogins(s)
	w.setenv("SSL_CERT_FILE", w.path("ca.pem"))
	w.syncAfresh(0)
	w.wantLogins(s, netrcLogin)
}

func TestHTTPSRedirects(t *testing.T) {
	w := newLoginWorld(t)
	certificate := w.newAuthority("ca.pem")
	w.setenv("SSL_CERT_FILE", w.path("ca.pem"))
	plain, secure := w.newSource(nil, servesFolder(defaultIndex)), w.newSource(certificate, servesFolder(defaultIndex))
	first := w.newSource(certificate, redirectsTo(plain.URL))
	w.setenv("GPUENV_INDEX", first.withLogin("bob:HIDDEN"))
	w.match(w.syncAfresh(3), "refused a redirect from https to http")
	w.wantLogins(plain)

	first.become(redirectsTo(strings.Replace(secure.URL, "127.0.0.1", "localhost", 1)))
	w.syncAfresh(0)
	w.wantLogins(secure)

	// Another port does not get the URL's login. The netrc names a host, with all its ports.
	first.become(redirectsTo(secure.URL))
	w.syncAfresh(0)
	w.wantLogins(secure, netrcLogin)
	w.wantLogins(first, "bob:HIDDEN")
}

func TestLoginOverHTTPNeedsTheUsersWord(t *testing.T) {
	w := newLoginWorld(t)
	s := w.newSource(nil, needsLogin(netrcLogin, servesFolder(defaultIndex)))
	w.setenv("GPUENV_INDEX", s.URL)
	w.run("gpuenv", "lock")
	w.wantLogins(s, netrcLogin)

	// Now only the lock names it, and then only the manifest.
	w.unsetenv("GPUENV_INDEX")
	const hint = "^hint: .*`gpuenv allow --sources`"
	w.match(w.exits(3, "gpuenv", "sync").stderr, "401", hint)
	w.match(w.exits(3, "gpuenv", "add", "nvrtc").stderr, hint)
	w.write("gpuenv.toml", asksForCUDA+fmt.Sprintf("[source]\nindex = %q\n", s.URL+"/"))
	w.match(w.syncAfresh(3), hint)
	w.run("gpuenv", "allow", "--hook")
	w.exits(3, "gpuenv", "sync")
	w.wantLogins(s)

	w.run("gpuenv", "allow", "--sources")
	w.run("gpuenv", "sync")
	w.wantLogins(s, netrcLogin)
	w.run("gpuenv", "deny", "--sources")
	w.exits(3, "gpuenv", "add", "nvrtc")
	w.wantLogins(s)

	// The permission lapses with the sources, and covers no redirect.
	w.run("gpuenv", "allow")
	first := w.newSource(nil, redirectsTo(s.URL))
	w.write("gpuenv.toml", asksForCUDA+fmt.Sprintf("[source]\nindex = %q\n", first.URL))
	w.exits(3, "gpuenv", "lock")
	w.wantLogins(first)
	w.run("gpuenv", "allow")
	w.match(w.exits(3, "gpuenv", "lock").stderr, "^hint: no login follows a redirect to plain http")
	w.wantLogins(first, netrcLogin)
	w.wantLogins(s)
}

func TestAwkwardPasswordInAMirror(t *testing.T) {
	w := newLoginWorld(t)
	w.run("gpuenv", "lock")
	w.unsetenv("GPUENV_INDEX") // the lock does not name its folder, so only a mirror can serve
	for _, login := range []string{"bob:a/HIDDEN", "bob:12,HIDDEN", "bob:HIDDEN#?HIDDEN", "bob:HIDDEN@HIDDEN,/"} {
		removeTree(w.getenv("GPUENV_HOME"))
		s := w.newSource(nil, needsLogin(login, servesFolder(defaultIndex)))
		w.setenv("GPUENV_MIRROR", w.path("nowhere")+","+s.withLogin(login)+"?key=HIDDEN,HIDDEN")
		w.match(w.exits(0, "gpuenv", "sync", "-v").stderr+w.run("gpuenv", "export", "jupyter"), "!HIDDEN", s.URL)
		w.wantNoSecretBelow(w.getenv("GPUENV_HOME"))
	}
}

func TestArchiveKeepsItsSecretInTheManifest(t *testing.T) {
	w := newLoginWorld(t)
	w.write("files/extra/include/extra.h", "")
	w.run("tar", "-C", "files", "-czf", "files/extra-1.0.tar.gz", "extra")
	needsToken := func(out http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery != "token=HIDDEN" {
			out.WriteHeader(http.StatusForbidden)
			return
		}
		servesFolder(w.path("files"))(out, r)
	}
	s := w.newSource(nil, needsLogin("bob:a/HIDDEN", needsToken))
	useArchiveAt := func(server string) {
		digest := sha256.Sum256([]byte(w.read("files/extra-1.0.tar.gz")))
		w.write("gpuenv.toml", fmt.Sprintf("[[archive]]\nurl = \"%s/extra-1.0.tar.gz?token=HIDDEN\"\nsha256 = \"%x\"\n", server, digest))
	}
	saysNoSecret := func(commands ...string) {
		for _, command := range commands {
			got := w.exits(0, "gpuenv", strings.Fields(command)...)
			w.match(got.stdout+got.stderr, "!HIDDEN")
		}
	}
	useArchiveAt(s.withLogin("bob:a/HIDDEN"))
	saysNoSecret("sync", "mirror ../copy", "list --json", "why extra --json", "export cyclonedx", "allow")
	w.read(".gpuenv/default/include/extra.h")
	w.wantNoSecretBelow(w.getenv("GPUENV_HOME"))
	w.wantNoSecretBelow(w.path("../copy"))
	clean := w.read("gpuenv.lock")
	w.match(clean, "!HIDDEN")

	// Release 0.1.0 took no login there, and locked the query.
	s.become(needsToken)
	useArchiveAt(s.URL)
	old := strings.ReplaceAll(clean, s.URL+"/extra-1.0.tar.gz", s.URL+"/extra-1.0.tar.gz?token=HIDDEN")
	w.write("gpuenv.lock", old)
	removeTree(w.getenv("GPUENV_HOME"))
	w.match(w.exits(0, "gpuenv", "lock", "--check").stderr, "warning: gpuenv.lock holds a URL with its query")
	saysNoSecret("lock --check", "sync --locked", "list --json", "export cyclonedx", "lock")
	if got := w.read("gpuenv.lock"); got != clean || old == clean {
		t.Errorf("the next lock is:\n%s", got)
	}
	w.write("gpuenv.lock", old)
	w.write("gpuenv.toml", "")
	w.match(w.exits(1, "gpuenv", "lock", "--check").stderr, "gone: archive extra", "!HIDDEN")
}
