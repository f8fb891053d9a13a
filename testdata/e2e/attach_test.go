package e2e

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gpuenv/testdata/standin"
)

const (
	lockedCuDNN9 = "[libraries]\ncuda = \"12.4\"\ncudnn = \"9.20\"\n"

	// gpu.py opens cuDNN by its unversioned name, and cuDNN's own C code then opens its parts, cuBLAS and NVRTC.
	gpuModule = `import ctypes, os

def use(*ignored):
    cudnn = ctypes.CDLL("libcudnn.so")
    return "cudnn %d %d %d" % (cudnn.cudnnGetVersion(), cudnn.cudnnCnnVersionCheck(), cudnn.cudnnConvolutionForward())

def loaded():
    paths = {line[line.index("/"):-1] for line in open("/proc/self/maps", errors="surrogateescape") if "/" in line}
    return ascii(sorted(path for path in paths if os.path.basename(path).startswith(("libcu", "libnv"))))

if __name__ == "__main__":
    print(use())
`
	useGPU     = "import gpu; print(gpu.use())"
	getsLocked = "cudnn 92000 0 0\n"
	getsHosts  = "cudnn 92100 0 0\n"
)

// basePythons gives python3, and the installations that GPUENV_TEST_PYTHONS names by their prefixes.
func basePythons(t *testing.T) []string {
	needTools(t, "python3")
	found, err := exec.Command("python3", "-c", "import sys; print(sys.executable)").Output()
	if err != nil {
		t.Skip("python3 does not run")
	}
	all := []string{strings.TrimSpace(string(found))}
	for _, prefix := range strings.Fields(os.Getenv("GPUENV_TEST_PYTHONS")) {
		all = append(all, prefix+"/bin/python3")
	}
	return all
}

// attachable is a project with a real virtualenv. The caller's LD_LIBRARY_PATH has a newer cuDNN, with a part that the locked one lacks.
type attachable struct {
	*world
	base, python string
}

func newAttachable(t *testing.T, base string) *attachable {
	t.Parallel()
	w := &attachable{world: newWorld(t), base: base}
	standin.Files(t, "cudnn=9.21.0.1@12", "cublas@12.1.1", "nvrtc@12.1.1").Write(t, w.path("../host"))
	w.setenv("LD_LIBRARY_PATH", w.path("../host/lib"))
	w.write("gpuenv.toml", lockedCuDNN9)
	w.python = w.makeVenv(".venv")
	return w
}

func newAttached(t *testing.T) *attachable {
	w := newAttachable(t, basePythons(t)[0])
	w.run("gpuenv", "attach")
	return w
}

func (w *attachable) makeVenv(dir string) (python string) {
	w.run(w.base, "-m", "venv", "--without-pip", dir)
	w.write(w.site(dir)+"/gpu.py", gpuModule)
	return w.path(dir + "/bin/python")
}

func (w *attachable) site(venv string) string {
	sites, _ := filepath.Glob(w.path(venv) + "/lib/python3*/site-packages")
	return sites[0]
}

// prints wants exactly that on stdout, and nothing on stderr.
func (w *attachable) prints(want, name string, args ...string) {
	w.t.Helper()
	if got := w.exits(0, name, args...); got.stdout != want || got.stderr != "" {
		w.t.Errorf("%s %q printed %q, want %q; on stderr:\n%s", name, args, got.stdout, want, got.stderr)
	}
}

// startsAsBefore wants the host's libraries, untouched variables, and one line that matches reason.
func (w *attachable) startsAsBefore(reason string) {
	w.t.Helper()
	got := w.exits(0, w.python, "-c", useGPU+"; import os; assert 'GPUENV_UNDO' not in os.environ")
	if got.stdout != getsHosts || strings.Count(got.stderr, "\n") != 1 {
		w.t.Errorf("want the host's cuDNN and one line on stderr, got:\n%s%s", got.stdout, got.stderr)
	}
	w.match(got.stderr, "^gpuenv: Python goes on without the locked libraries: .*"+reason)
}

func onEachPython(t *testing.T, test func(*attachable)) {
	t.Parallel()
	for _, base := range basePythons(t) {
		t.Run(filepath.Base(filepath.Dir(filepath.Dir(base))), func(t *testing.T) { test(newAttachable(t, base)) })
	}
}

func TestAttachLoadsWhatRunLoads(t *testing.T) {
	onEachPython(t, func(w *attachable) {
		const code = useGPU + "; print(gpu.loaded())"
		w.setenv("PYTHONDONTWRITEBYTECODE", "1")
		w.prints(getsHosts, w.python, "-c", useGPU)
		underRun := w.run("gpuenv", "run", "python", "-c", code)
		w.match(underRun, "^"+getsLocked, "!/host/", "libnvrtc")
		before := snapshot(w.t, w.path(".venv"))

		w.match(w.exits(0, "gpuenv", "attach").stderr, `^Attached \.venv`)
		w.match(w.exits(0, "gpuenv", "attach").stderr, `^Already attached`)
		w.prints(underRun, w.python, "-c", code)
		w.prints(underRun, "gpuenv", "run", "python", "-c", code)
		w.unsetenv("PYTHONDONTWRITEBYTECODE")
		w.prints(underRun, "env", "-i", "-C", "/", "GPUENV_SYSROOT="+w.getenv("GPUENV_SYSROOT"), w.python, "-B", "-c", code)
		w.prints(getsHosts, "env", "GPUENV_NO_ATTACH=1", w.python, "-c", useGPU)

		w.match(w.exits(0, "gpuenv", "restore").stderr, `^Detached \.venv`)
		removeTree(w.site(".venv") + "/__pycache__")
		if after := snapshot(w.t, w.path(".venv")); after != before {
			w.t.Errorf("after restore:\n%s\nwant:\n%s", after, before)
		}
		w.prints(getsHosts, w.python, "-c", useGPU)
	})
}

func TestAttachServesEveryKindOfStart(t *testing.T) {
	onEachPython(t, func(w *attachable) {
		w.run("gpuenv", "attach")
		w.write("script.py", useGPU+"\n")
		w.write("tool", "#!"+w.python+"\n"+useGPU+"\nprint(open('/proc/self/comm').read(), end='')\n")
		w.check(os.Chmod(w.path("tool"), 0o755))
		w.write("workers.py", `import gpu, multiprocessing, sys
if __name__ == "__main__":
    with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
        print(*set(pool.map(gpu.use, range(4))))
`)
		w.setenv("PYTHON", w.python)
		for _, line := range []string{
			`"$PYTHON" script.py`, `"$PYTHON" -m gpu`, `"$PYTHON" -I -W error -X dev -m gpu 2>&1`, `cat script.py | "$PYTHON"`, `"$PYTHON" - <script.py`,
			`"$PYTHON" /dev/fd/3 3<script.py`, `"$PYTHON" script.py <&- 2>&-`, `trap '' CHLD; exec "$PYTHON" script.py`,
			`PATH=$PWD/.venv/bin:$PATH; python script.py`, `cd .venv; bin/python ../script.py`,
			`gpuenv -q run env -u GPUENV_VIEW -u LD_LIBRARY_PATH python3 script.py`,
			`"$PYTHON" workers.py spawn`, `"$PYTHON" workers.py fork`, `"$PYTHON" workers.py forkserver`,
			`printf 'continue\nquit\n' | "$PYTHON" -m pdb script.py | grep -o 'cudnn [0-9 ]*'`,
			`"$PYTHON" -c 'import os, sys; os.execv(sys.executable, [sys.executable, "script.py"])'`,
			`"$PYTHON" -c 'import os, sys; os.system("LD_LIBRARY_PATH=../host/lib $PYTHON script.py")'`,
			`GPUENV_PYTHON=$PWD/.venv "$PYTHON" script.py`, `GPUENV_NO_ATTACH=0 "$PYTHON" script.py`,
			`"$PYTHON" -c 'import os, sys; os.system("env -u GPUENV_VIEW -u LD_LIBRARY_PATH $PYTHON script.py")'`,
			`"$PYTHON" -c 'import os, sys; os.system("GPUENV_NO_ATTACH=1 $PYTHON script.py")'`,
		} {
			w.prints(getsLocked, "sh", "-c", line)
		}
		w.prints(getsLocked+"tool\n", w.path("tool"))
		if w.run(w.python, "-c", "import sys; print(sys.version_info >= (3, 15))") == "True\n" { // it can stand in for 3.18
			w.write(w.site(".venv")+"/00-gpuenv.pth", "")
			w.write(w.site(".venv")+"/00-gpuenv.start", "_gpuenv_startup:start\n")
			w.prints(getsLocked+"tool\n", w.path("tool"))
		}
		w.match(w.run(w.python, "-c", "import os; os.system('probe libcudnn.so.9')"), `^loaded libcudnn.so.9 9\.20`)
	})
}

// TestAttachChangesNothingElse compares all that a program can see of its start, less gpuenv's own variables.
func TestAttachChangesNothingElse(t *testing.T) {
	onEachPython(t, func(w *attachable) {
		w.write("look.py", `import os, resource, sys
status = [line for line in open("/proc/self/status") if line.startswith(("Name", "SigBlk", "SigIgn", "Umask", "Threads"))]
names = ["LC_CTYPE", "VIRTUAL_ENV", "ODD", "GPUENV_RESTARTED"]
modules = sorted(set(sys.modules) - {"_gpuenv_startup", "encodings.utf_8_sig"})
print(ascii([sys.argv, getattr(sys, "orig_argv", None), sys.executable, sys.path, sys.flags, sys._xoptions, status, sys.stdin.read(),
    os.listdir("/proc/self/fd"), os.getpid() == int(os.environ["SHELL_PID"]), [os.environ.get(name) for name in names],
    resource.getrlimit(resource.RLIMIT_NOFILE), open("/proc/self/task/%d/children" % os.getpid()).read(), len(sys.meta_path)]))
print(modules)
sys.exit(7)
`)
		w.unsetenv("LC_ALL") // Python then turns its UTF-8 mode on, and sets LC_CTYPE
		w.setenv("ODD", "a=b\n\xff")
		look := func() result {
			const line = `trap '' USR1 TERM; ulimit -Sn 500; exec env SHELL_PID=$$ "$0" -OO -X any=1 look.py '' 'a b' "$ODD" <look.py`
			return w.exits(7, "sh", "-c", line, w.python)
		}
		before := look()
		w.run("gpuenv", "attach")
		if after := look(); after != before {
			w.t.Errorf("attached:\n%v\nwant:\n%v", after, before)
		}
	})
}

// TestAttachNeverRestartsARunningProgram has the start-up files run after some of the program has.
func TestAttachNeverRestartsARunningProgram(t *testing.T) {
	onEachPython(t, func(w *attachable) {
		w.write("gpuenv.toml", lockedCuDNN)
		w.run("gpuenv", "attach")
		const want = "once\ncudnn 8907\n"
		const use = "import ctypes; print('cudnn', ctypes.CDLL('libcudnn.so').cudnnGetVersion())"
		w.prints(want, w.base, "-uc", fmt.Sprintf("print('once'); import site; site.addsitedir(%q); %s", w.site(".venv"), use))
		w.prints(want, w.python, "-Suc", "print('once'); import site; site.main(); "+use)
		w.prints("once\nsub\n", "env", "GPUENV_NO_ATTACH=1", w.python, "-uc", `print('once')
import os; del os.environ["GPUENV_NO_ATTACH"]
try: import _interpreters as interpreters
except ImportError: import _xxsubinterpreters as interpreters
made = interpreters.create()
interpreters.run_string(made, "print('sub')")
interpreters.destroy(made)`)

		config := filepath.Join(filepath.Dir(w.base), "python3-config")
		flags := w.finish(w.command(config, "--embed", "--includes", "--ldflags"))
		source, _ := filepath.Abs("c/embed.c")
		lib := filepath.Join(filepath.Dir(filepath.Dir(w.base)), "lib")
		build := append([]string{source, "-o", ".venv/bin/server", "-L" + lib, "-Wl,-rpath," + lib, "-rdynamic"}, strings.Fields(flags.stdout)...)
		if built := w.finish(w.command("cc", build...)); built.status != 0 {
			w.t.Skipf("this Python cannot be embedded:\n%s", built.stderr)
		}
		w.prints(want, w.path(".venv/bin/server"), use)
		w.prints(want, w.path(".venv/bin/server"), fmt.Sprintf(`try: import _interpreters as interpreters; made = interpreters.create("legacy")
except ImportError: import _xxsubinterpreters as interpreters; made = interpreters.create()
interpreters.run_string(made, %q)
interpreters.destroy(made)`, use+"; import sys; sys.stdout.flush()"))
		w.prints("once\nFalse\n", w.path(".venv/bin/server"), "import json; print('libcudnn' in open('/proc/self/maps').read())")
	})
}

func TestAttachWritesWhatEachPythonReads(t *testing.T) {
	t.Parallel()
	for python, want := range map[string]string{"3.7": "", "3.17": "00-gpuenv.pth\n", "3.18": "00-gpuenv.pth\n00-gpuenv.start\n"} {
		w := newWorld(t)
		w.write("gpuenv.toml", "")
		w.write(".venv/pyvenv.cfg", "")
		site := w.path(".venv/lib/python" + python + "/site-packages")
		w.check(os.MkdirAll(site, 0o755))
		if said := w.finish(w.command("gpuenv", "attach")); want == "" {
			w.match(said.stderr, "needs 3.8 or later")
		}
		w.match(w.run("ls", site, "-I", "_*"), `\A`+want+`\z`)
		w.run("gpuenv", "restore")
		w.match(w.run("ls", "-A", site), `\A\z`)
	}
}

func TestAttachGoesOnWithoutTheStack(t *testing.T) {
	w := newAttached(t)
	w.setenv("GPUENV_INDEX", w.serve(defaultIndex))
	w.run("gpuenv", "sync")
	w.requests.all.Store(0)
	lock := w.read("gpuenv.lock")
	works := func() { t.Helper(); w.prints(getsLocked, w.python, "-c", useGPU) }

	w.write("gpuenv.toml", lockedCuDNN)
	w.startsAsBefore("out of date.*gpuenv lock")
	w.prints(getsHosts, "sh", "-c", `"$0" -m gpu 2>/dev/full`, w.python)
	w.match(w.run("gpuenv", "doctor"), "is attached, but its plain python does not get")
	w.write("gpuenv.toml", "[libraries\n")
	w.startsAsBefore("gpuenv.toml")
	w.write("gpuenv.toml", lockedCuDNN9+"[activate]\nisolate = true\n")
	w.startsAsBefore("isolation")
	w.match(w.exits(1, "gpuenv", "attach").stderr, "isolation")
	w.write("gpuenv.toml", lockedCuDNN9+"[python]\nvenv = 'other'\n")
	w.startsAsBefore("now names the virtualenv other")
	w.check(os.Rename(w.path("gpuenv.toml"), w.path("../gpuenv.toml")))
	w.startsAsBefore(`has no gpuenv.toml.*delete .*/00-gpuenv\.\*`)
	w.write("gpuenv.toml", lockedCuDNN9)
	works()

	view, _ := os.Readlink(w.path(".gpuenv/default"))
	removeTree(view)
	w.startsAsBefore("is gone; run `gpuenv sync`")
	removeTree(w.getenv("GPUENV_HOME"))
	removeTree(w.path(".gpuenv"))
	w.startsAsBefore("not downloaded yet; run `gpuenv sync`")
	if n := w.requests.all.Load(); n > 0 || w.read("gpuenv.lock") != lock {
		t.Errorf("Python's starts made %d requests, or changed the lock", n)
	}
	w.run("gpuenv", "sync")
	works()

	standin.Wheels(t, "cudnn=9.1.0.70@12")[0].Install(t, w.path(".venv"))
	w.startsAsBefore("must be redirected; run `gpuenv sync`")
	w.run("gpuenv", "sync")
	works()

	w.write(w.site(".venv")+"/_gpuenv_startup/attachment.txt", "")
	w.startsAsBefore("damaged; run `gpuenv attach` again")
	w.run("gpuenv", "sync")
	works()
}

func TestAttachOutlivesItsProgram(t *testing.T) {
	w := newAttachable(t, basePythons(t)[0])
	own := w.path("../own/gpuenv")
	w.run("install", "-D", gpuenvPath, own)
	w.run(own, "attach")
	path := w.getenv("PATH")
	w.setenv("PATH", "/usr/bin:/bin")

	// Release 0.1.0 refuses the command line, and a crash leaves half an answer.
	for _, script := range []string{"echo 'gpuenv: unknown option' >&2; exit 2", `printf 'set=A=b\0'; kill -9 $$`, "echo usage"} {
		w.write(own, "#!/bin/sh\n"+script+"\n")
		w.check(os.Chmod(own, 0o755))
		w.startsAsBefore("gave no answer")
	}
	w.check(os.Remove(own))
	w.startsAsBefore(`gpuenv is not installed; install it again, or delete .*00-gpuenv\.\*`)
	w.match(w.run(gpuenvPath, "doctor"), "own/gpuenv has gone")
	// Under `gpuenv run` there is nothing to do, so nothing is missed.
	w.prints(getsLocked, gpuenvPath, "run", "python", "-c", useGPU)
	w.prints(getsLocked, "env", "PATH="+path, w.python, "-c", useGPU)

	w.run(gpuenvPath, "sync")
	w.prints(getsLocked, w.python, "-c", useGPU)
}

func TestAttachFollowsTheProjectAndTheMachine(t *testing.T) {
	w := newAttached(t)
	w.run("gpuenv", "store", "gc")
	w.prints(getsLocked, w.python, "-c", useGPU)

	for _, name := range []string{"it's a \"moved\" \\ `one` #{0} é", "not \xff text"} {
		moved := filepath.Join(w.root, name)
		w.check(os.Rename(w.dir, moved))
		w.dir, w.python = moved, moved+"/.venv/bin/python"
		w.run("gpuenv", "store", "gc")
		w.prints(getsLocked, w.python, "-c", useGPU)
	}

	w.run("cp", "-a", ".", "../copy")
	w.run("gpuenv", "-C", "../copy", "add", "cudnn@9.10.2")
	w.run("gpuenv", "-C", "../copy", "sync")
	w.run("gpuenv", "store", "gc")
	w.prints("cudnn 91002 0 0\n", "../copy/.venv/bin/python", "-c", useGPU)
	w.prints(getsLocked, w.python, "-c", useGPU)

	// Nodes with different drivers share the home and the virtualenv, and neither has synced.
	for _, driver := range []string{"550.54.15", "570.86.10", "550.54.15"} {
		root := w.path("../" + driver)
		if _, err := os.Stat(root); err != nil {
			standin.Host{Driver: driver}.Write(t, root)
		}
		w.setenv("GPUENV_SYSROOT", root)
		w.match(w.run(w.python, "-c", "import ctypes, gpu; ctypes.CDLL('libcuda.so'); print(gpu.loaded())"), "/"+driver+"/.*libcuda")
	}
}

func TestAttachBesideOtherActivations(t *testing.T) {
	w := newAttached(t)
	const old = "cudnn 91002 0 0\n"
	w.write("gpuenv.toml", lockedCuDNN9+"[env.old.libraries]\ncudnn = \"9.10.2\"\n")
	w.run("gpuenv", "sync", "-e", "old")
	w.prints(getsLocked, w.python, "-c", useGPU)
	w.prints(old, "gpuenv", "run", "-e", "old", "python", "-c", useGPU)
	w.match(w.exits(0, "gpuenv", "attach", "-e", "old").stderr, "Attached .venv to the environment old")
	w.run("gpuenv", "sync")
	w.prints(old, w.python, "-c", useGPU)
	w.prints(getsLocked, "gpuenv", "run", "python", "-c", useGPU)
	w.match(w.run("gpuenv", "doctor"), ".venv is attached to the environment old")
	w.run("gpuenv", "attach")

	// Another project's stack holds for its own Python, and for no other.
	w.write("../other/gpuenv.toml", strings.Replace(lockedCuDNN9, "9.20", "9.10.2", 1))
	w.run("gpuenv", "-C", "../other", "sync")
	inOther := []string{"gpuenv", "run", "--project", "../other", w.python, "-c", useGPU}
	w.prints(getsLocked, "env", inOther...)
	w.prints(old, "env", append([]string{"VIRTUAL_ENV=" + w.path(".venv")}, inOther...)...)
	otherPython := w.makeVenv("../other/.venv")
	w.prints(getsLocked, "env", inOther...)
	w.run("gpuenv", "-C", "../other", "attach")
	w.prints(old, w.python, "-c", fmt.Sprintf("import gpu, subprocess; gpu.use(); subprocess.run([%q, '-m', 'gpu'])", otherPython))
}

func TestAttachedChildrenAfterANewLock(t *testing.T) {
	w := newAttached(t)
	// Each parent waits for a line, and then starts a Python.
	parent := func(first string) (child func() string) {
		cmd := w.command(w.python, "-uc", "import gpu, os, sys; "+first+"; print('ready')\nwhile sys.stdin.readline(): os.system(sys.executable + ' -m gpu 2>&1; :')")
		in, _ := cmd.StdinPipe()
		out, _ := cmd.StdoutPipe()
		w.check(cmd.Start())
		t.Cleanup(func() { in.Close(); _ = cmd.Wait() })
		lines := bufio.NewReader(out)
		_, err := lines.ReadString('\n')
		w.check(err)
		return func() string {
			fmt.Fprintln(in)
			line, _ := lines.ReadString('\n')
			return line
		}
	}
	job, server := parent("gpu.use()"), parent("pass")
	w.write("gpuenv.toml", strings.Replace(lockedCuDNN9, "9.20", "9.10.2", 1))
	w.match(job(), "^"+getsLocked)
	w.run("gpuenv", "sync")
	w.run("gpuenv", "store", "gc")
	w.match(job(), "^"+getsLocked)
	w.match(server(), "^cudnn 91002 0 0")
}

func TestAttachNeedsPermission(t *testing.T) {
	w := newAttachable(t, basePythons(t)[0])
	w.write("gpuenv.toml", lockedCuDNN9+"[python]\nwheels = 'keep'\n")
	w.match(w.exits(1, "gpuenv", "attach").stderr, `wheels = "keep"`)
	w.write("gpuenv.toml", lockedCuDNN9)
	removeTree(w.path(".venv"))
	w.match(w.exits(1, "gpuenv", "attach").stderr, "no virtualenv to attach")

	w.python = w.makeVenv("../outside")
	before := snapshot(t, w.path("../outside"))
	w.check(os.Symlink("../outside", w.path(".venv")))
	w.match(w.exits(1, "gpuenv", "attach").stderr, "outside the project", "allow --edit")
	w.check(os.Remove(w.path(".venv")))

	// A clone's virtualenv leads elsewhere through its folders, and through the start-up files' own names.
	w.makeVenv(".venv")
	site, victim := w.site(".venv"), w.site("../outside")
	w.check(os.Symlink(victim, site+"/_gpuenv_startup"))
	w.check(os.Symlink(victim+"/gpu.py", site+"/00-gpuenv.pth"))
	for _, command := range []string{"sync", "attach", "restore"} {
		w.run("gpuenv", command)
	}
	removeTree(site)
	w.check(os.Symlink(victim, site))
	w.match(w.exits(1, "gpuenv", "attach").stderr, "no site-packages of its own")
	if after := snapshot(t, w.path("../outside")); after != before {
		t.Errorf("the virtualenv outside was changed:\n%s", after)
	}
	removeTree(w.path(".venv"))

	// The variable by which gpuenv found this one is not there when Python starts.
	active := []string{"VIRTUAL_ENV=" + w.path("../outside"), "gpuenv"}
	w.run("env", append(active, "allow", "--edit")...)
	w.run("env", append(active, "attach")...)
	w.prints(getsLocked, w.python, "-c", useGPU)
	w.write("../second/gpuenv.toml", lockedCuDNN9)
	w.match(w.exits(0, "env", append(active, "-C", "../second", "restore")...).stderr, "stays attached for another project")
	w.run("env", append(active, "-C", "../second", "allow", "--edit")...)
	w.match(w.exits(1, "env", append(active, "-C", "../second", "attach")...).stderr, "one project at a time")
	w.run("env", append(active, "restore")...)
	w.prints(getsHosts, w.python, "-c", useGPU)
}

// TestAttachAfterAKill plants each state that attach and restore pass through.
func TestAttachAfterAKill(t *testing.T) {
	w := newAttached(t)
	site := w.site(".venv")
	order := []string{"00-gpuenv.pth", "_gpuenv_startup/starting.py", "_gpuenv_startup/attachment.txt"}
	for gone := range order {
		for _, next := range []string{"restore", "attach"} {
			w.run("gpuenv", "attach")
			for _, name := range order[:gone+1] {
				w.check(os.Remove(filepath.Join(site, name)))
			}
			w.prints("ok\n", w.python, "-c", "print('ok')")
			w.run("gpuenv", next)
			if left, _ := filepath.Glob(site + "/*gpuenv*"); next == "restore" && len(left) > 0 {
				t.Errorf("restore left %q", left)
			}
		}
		w.prints(getsLocked, w.python, "-c", useGPU)
	}
}

func TestAttachAfterAnotherPython(t *testing.T) {
	w := newAttached(t)
	w.write("gpuenv.toml", lockedCuDNN9+"[env.old.libraries]\ncudnn = \"9.10.2\"\n")
	w.run("gpuenv", "sync")
	// This is what `python -m venv` leaves of an earlier Python.
	site, earlier := w.site(".venv"), w.path(".venv/lib/python3.0/site-packages")
	w.check(os.MkdirAll(earlier, 0o755))
	for _, name := range []string{"/00-gpuenv.pth", "/_gpuenv_startup"} {
		w.check(os.Rename(site+name, earlier+name))
	}
	w.match(w.run("gpuenv", "doctor"), "attached when it had another Python", "!gets the same")

	w.run("gpuenv", "attach", "-e", "old")
	w.run("gpuenv", "sync")
	w.prints("cudnn 91002 0 0\n", w.python, "-c", useGPU)
	w.prints("", "ls", "-A", earlier)
}

func TestDoctorKnowsAnAttachedPython(t *testing.T) {
	w := newAttached(t)
	const same = `\.venv is attached, so its plain python gets the same`
	w.match(w.run("gpuenv", "doctor"), same, "!^warning")
	w.match(w.run("gpuenv", "which", "libcudnn.so"), same, `\A.*/views/.*9\.20`)
	w.setenv("VIRTUAL_ENV", w.path(".venv"))
	w.match(w.run("gpuenv", "-C", "/", "which", "libcudnn.so"), same, `\A.*/views/.*9\.20`)
	w.unsetenv("VIRTUAL_ENV")
	w.match(w.run("gpuenv", "-C", "/", "doctor", w.path(".venv")), same, "/views/")
	w.match(w.run("gpuenv", "-C", "/", "doctor", "--", w.python, "-m", "gpu"), "^"+getsLocked, `libcudnn.so.9 +9\.20`, "!^error")

	w.run("gpuenv", "restore")
	w.match(w.run("gpuenv", "doctor"), "!attached")
	ownPID := "import os; os.system('gpuenv run gpuenv doctor --pid %d' % os.getpid())"
	w.match(w.run(w.python, "-c", ownPID), `gpuenv -C .* attach$`)
}

func TestInstallersLeaveAnAttachmentAlone(t *testing.T) {
	needTools(t, "uv")
	w := newAttachable(t, basePythons(t)[0])
	w.setenv("UV_CACHE_DIR", w.path("../uv-cache"))
	w.setenv("UV_OFFLINE", "1")
	w.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
	w.write("pyproject.toml", "[project]\nname = 'p'\nversion = '1'\nrequires-python = '>=3.8'\n")
	w.run("uv", "sync")
	w.run("gpuenv", "attach")
	w.run("uv", "sync")
	wheel := standin.Wheels(t, "nvtx@12.4.1")[0].WriteWheel(t, w.path("../wheels"))
	w.prints(getsLocked, "uv", "run", "-q", "python", "-m", "gpu")
	w.prints(getsLocked+"True\n", "uv", "run", "-q", "--with", wheel, "python", "-c",
		useGPU+"; import shutil, sys; print(shutil.which('python') == sys.executable)")

	if w.finish(w.command(w.python, "-m", "ensurepip")).status != 0 {
		t.Skip("python3 has no ensurepip")
	}
	w.run(w.python, "-m", "pip", "install", "-U", "--no-index", wheel)
	w.prints("No broken requirements found.\n", w.python, "-m", "pip", "check")
	w.match(w.run(w.python, "-m", "pip", "freeze"), "!^_?gpuenv")
	w.write("gpuenv.toml", lockedCuDNN) // the warning of a stale lock must not disturb uv
	w.run("uv", "sync", "--no-cache")
}

// TestPythonPackage runs pytest on activate/python, with stand-ins.
func TestPythonPackage(t *testing.T) {
	t.Parallel()
	needTools(t, "pytest")
	w := newWorld(t)
	standin.Files(t, "cudnn=9.21.0.1@12", "cublas@12.1.1", "nvrtc@12.1.1").Write(t, w.path("../host"))
	w.setenv("HOST_LIBRARIES", w.path("../host/lib"))
	standin.Wheels(t, "cudnn=9.10.2.21@12")[0].Install(t, w.path("../installed"))
	w.setenv("CUDNN_WHEEL", standin.SitePackages(t, w.path("../installed")))
	w.setenv("PYTHONS", strings.Join(basePythons(t), ":"))
	w.setenv("PYTHONDONTWRITEBYTECODE", "1")
	tests, err := filepath.Abs(moduleRoot + "/activate/python/tests")
	w.check(err)
	w.match(w.run("pytest", "-q", "-p", "no:cacheprovider", tests), `^\d+ passed`)
}

// usesThePythonPackage has a wheel's package find the program beside it, with none on PATH.
func (w *world) usesThePythonPackage(prefix string) {
	python := []string{"PATH=/nowhere", prefix + "/bin/python"}
	w.match(w.run("env", append(python, "-m", "gpuenv", "--version")...), `^gpuenv 1\.2\.3$`)
	w.match(w.run("env", append(python, "-c", `import ctypes, gpuenv, os
gpuenv.activate()
print(ctypes.CDLL("libcudnn.so").cudnnGetVersion(), os.listdir(gpuenv.__path__[0]))`)...), `^8907 .*py\.typed`)
}
