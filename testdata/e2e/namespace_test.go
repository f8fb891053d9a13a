package e2e

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const nobody = 65534

// asNobody prepares a program to run as a user without privileges, in namespaces of the test's own.
// The setup is shell code that runs there first, with the right to mount; none of it is seen outside.
func (w *world) asNobody(namespaces, setup string, argv ...string) *exec.Cmd {
	w.t.Helper()
	needTools(w.t, "unshare", "setpriv", "mount")
	unshare := append([]string{"--mount"}, strings.Fields(namespaces)...)
	become := "setpriv --reuid=65534 --regid=65534 --clear-groups"
	if os.Geteuid() != 0 {
		unshare, become = append(unshare, "--map-root-user"), "unshare --map-user=65534 --map-group=65534"
	} else {
		w.check(filepath.WalkDir(w.root, func(name string, _ fs.DirEntry, _ error) error { return os.Lchown(name, nobody, nobody) }))
	}
	trial := slices.Concat(unshare, strings.Fields(become), []string{"unshare", "--map-root-user", "--mount", "true"})
	w.needNamespaces(trial...)
	script := "PATH=$PATH:/usr/sbin:/sbin\n" + setup + "\nexec " + become + ` "$@"`
	return w.command("unshare", slices.Concat(unshare, []string{"sh", "-ec", script, "sh"}, argv)...)
}

// needNamespaces skips the test unless unshare succeeds with these arguments.
func (w *world) needNamespaces(trial ...string) {
	w.t.Helper()
	if got := w.finish(w.command("unshare", trial...)); got.status != 0 {
		w.t.Skipf("this host denies namespaces: %s", got.stderr)
	}
}

// succeed runs a prepared command that must succeed, and returns its stdout.
func (w *world) succeed(cmd *exec.Cmd) string {
	w.t.Helper()
	got := w.finish(cmd)
	if got.status != 0 {
		w.t.Fatalf("%q: exit status %d\n%s%s", cmd.Args, got.status, got.stdout, got.stderr)
	}
	return got.stdout
}

// lockedCuDNN is a manifest, and loadsLocked is what the probe prints for its cuDNN.
const (
	lockedCuDNN = "[libraries]\ncuda = \"12.4\"\ncudnn = \"8.9.7\"\n"
	loadsLocked = `^loaded libcudnn.so.8 8.9.7.29 `
)
