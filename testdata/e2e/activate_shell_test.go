//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"gpuenv/testdata/standin"
)

// shellCase is how one shell is configured and spoken to.
type shellCase struct {
	name, rcFile string
	rc           string // it sets the prompt, and puts $OTHER first on the paths
	hook, load   string // load evaluates the output of the command in %s
}

var shellCases = []shellCase{
	{"bash", ".bashrc", "PROMPT_COMMAND='PS1=\"ready> \"'\nexport PATH=\"$OTHER/bin:$PATH\" LD_LIBRARY_PATH=\"$OTHER/lib:$LD_LIBRARY_PATH\"\n",
		`eval "$(gpuenv hook bash)"`, `eval "$(%s)"`},
	{"zsh", ".zshrc", "PS1='ready> '\nexport PATH=\"$OTHER/bin:$PATH\" LD_LIBRARY_PATH=\"$OTHER/lib:$LD_LIBRARY_PATH\"\n",
		`eval "$(gpuenv hook zsh)"`, `eval "$(%s)"`},
	{"fish", ".config/fish/config.fish", "function fish_prompt; printf 'ready> '; end\nset -g fish_autosuggestion_enabled 0\nset -gx PATH $OTHER/bin $PATH\nset -gx LD_LIBRARY_PATH $OTHER/lib $LD_LIBRARY_PATH\n",
		"gpuenv hook fish | source", "%s | source"},
}

// eachShell gives a world whose project and store have awkward names, and whose rc file brings another CUDA.
func eachShell(t *testing.T, test func(*world, shellCase)) {
	for _, shell := range shellCases {
		t.Run(shell.name, func(t *testing.T) {
			needTools(t, shell.name)
			t.Parallel()
			w := newWorld(t)
			w.dir = filepath.Join(w.root, `it's a "project" \ (é)`)
			w.write("gpuenv.toml", "[libraries]\ncuda = \"12.4\"\n")
			w.write("../second/gpuenv.toml", "[libraries]\ncuda = \"13.0\"\nnvcc = \"*\"\n")
			standin.Files(t, "cudart@12.1").Write(t, w.path("../other"))
			w.setenv("OTHER", w.path("../other"))
			w.setenv("GPUENV_HOME", w.path("../the store's home"))
			w.setenv("SHELL", shell.name)
			w.setenv("TERM", "dumb")
			w.write(filepath.Join(w.getenv("HOME"), shell.rcFile), shell.rc)
			// Without this folder fish starts a slow job in the background.
			w.check(os.MkdirAll(filepath.Join(w.getenv("HOME"), ".local/share/fish/generated_completions"), 0o755))
			test(w, shell)
		})
	}
}

// console is an interactive program on a pseudo-terminal.
type console struct {
	w        *world
	terminal *os.File
	wait     func() error
}

func (w *world) console(name string, args ...string) *console {
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	w.check(err)
	raw, err := terminal.SyscallConn()
	w.check(err)
	var number int
	w.check(raw.Control(func(fd uintptr) {
		w.check(unix.IoctlSetPointerInt(int(fd), unix.TIOCSPTLCK, 0))
		w.check(unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: 50, Col: 500}))
		number, err = unix.IoctlGetInt(int(fd), unix.TIOCGPTN)
	}))
	w.check(err)
	inner, err := os.OpenFile("/dev/pts/"+strconv.Itoa(number), os.O_RDWR|syscall.O_NOCTTY, 0)
	w.check(err)
	defer inner.Close()
	cmd := w.command(name, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = inner, inner, inner
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	w.check(cmd.Start())
	w.t.Cleanup(func() {
		terminal.Close()
		_ = cmd.Wait()
	})
	c := &console{w, terminal, cmd.Wait}
	c.until(`ready> `)
	return c
}

func (c *console) until(pattern string) string {
	c.w.t.Helper()
	c.w.check(c.terminal.SetReadDeadline(time.Now().Add(time.Minute)))
	var text string
	for buffer := make([]byte, 4096); !regexp.MustCompile(pattern).MatchString(text); {
		n, err := c.terminal.Read(buffer)
		if text += string(buffer[:n]); err != nil {
			c.w.t.Fatalf("waiting for %s: %v\n%s", pattern, err, text)
		}
	}
	return strings.ReplaceAll(text, "\r", "")
}

// enter types a line, and returns all that is shown up to and with the next prompt.
func (c *console) enter(line string) string {
	c.w.t.Helper()
	fmt.Fprintf(c.terminal, "%s; echo fin''ished\n", line)
	return c.until(`(?s)finished.*ready> `)
}

const (
	askRuntime = "probe libcudart.so out:cudaRuntimeGetVersion"
	saveEnv    = "env | grep -v '^\\(_\\|PWD\\|OLDPWD\\)=' | sort > $HOME/"
)

func TestShellComesFirstAfterTheRCFiles(t *testing.T) {
	eachShell(t, func(w *world, shell shellCase) {
		w.match(w.console(shell.name).enter(askRuntime), "-> 12010")

		c := w.console("gpuenv", "shell")
		w.match(c.enter(askRuntime), "-> 12040", `\(gpuenv:it_s_a__project_____é_\) ready> `, `!\) \(gpuenv`)
		w.match(c.enter("printenv PATH LD_LIBRARY_PATH ZDOTDIR"), `/views/\w+/bin:[^:]*/other/bin:`, `/views/\w+/lib:[^:]*/other/lib$`, "!layers/zsh")
		fmt.Fprintln(c.terminal, "exit 5")
		if err := c.wait(); err == nil || err.Error() != "exit status 5" {
			w.t.Errorf("the shell ended with %v, want status 5", err)
		}
	})
}

func TestShellFollowsItsProject(t *testing.T) {
	eachShell(t, func(w *world, shell shellCase) {
		c := w.console("gpuenv", "shell")
		w.match(c.enter("gpuenv add cuda@12.1"), "no longer suit", "gpuenv sync")
		w.match(c.enter(askRuntime), "-> 12040", "!no longer suit")
		c.enter("gpuenv sync")
		w.match(c.enter(askRuntime+"; printenv GPUENV_STALE"), `-> 12010`, "/views/", `!^[0-9a-f]{12}$`)

		// As if pip had just run. The prompt warns, and edits nothing.
		venv := w.path(".venv")
		standin.Wheels(w.t, "cudart@12.4")[0].Install(w.t, venv)
		installed := snapshot(w.t, venv)
		w.match(c.enter("true"), "must be redirected")
		if snapshot(w.t, venv) != installed {
			w.t.Error("the prompt changed the virtualenv")
		}
		w.match(c.enter("gpuenv sync"), "Redirected", "!no longer suit")
		w.match(c.enter("printenv VIRTUAL_ENV"), `\.venv$`)
	})
}

func TestEnvSwitchesAndUndoesExactly(t *testing.T) {
	eachShell(t, func(w *world, shell shellCase) {
		w.setenv("CUDA_HOME", "/usr/local/it's \"mine\"\nand more")
		w.setenv("XLA_FLAGS", "")
		c := w.console(shell.name)
		c.enter(saveEnv + "before")
		w.match(c.enter(fmt.Sprintf(shell.load, "gpuenv env")+"; "+askRuntime), "-> 12040")
		c.enter(saveEnv + "first")
		w.match(c.enter(fmt.Sprintf(shell.load, "gpuenv env -C ../second")+"; "+askRuntime+"; printenv CUDA_HOME"), "-> 13000", `/views/\w+$`)
		c.enter(fmt.Sprintf(shell.load, "gpuenv env") + "; " + saveEnv + "again")
		c.enter(fmt.Sprintf(shell.load, "gpuenv env --undo") + "; " + saveEnv + "after")
		w.run("sh", "-c", `cd "$HOME" && diff first again && diff before after`)
	})
}

func TestHookActivatesOnlyWhatIsAllowedAndSynced(t *testing.T) {
	eachShell(t, func(w *world, shell shellCase) {
		w.write(filepath.Join(w.getenv("HOME"), shell.rcFile), shell.rc+shell.hook+"\n")
		w.setenv("GPUENV_INDEX", w.serve(w.getenv("INDEX")))
		w.run("gpuenv", "lock")
		w.setenv("FIRST", w.dir)
		w.dir = w.root
		c := w.console(shell.name)
		c.enter(saveEnv + "before")

		w.match(c.enter(`cd "$FIRST"`), "not allowed", "gpuenv allow", `!\(gpuenv:`)
		w.match(c.enter(askRuntime), "-> 12010", "!not allowed")
		w.match(c.enter("gpuenv allow"), "cudart 12.4.127 is not downloaded yet", "gpuenv sync")
		if n := w.requests.archives.Load(); n != 0 {
			w.t.Errorf("the hook downloaded %d archives", n)
		}
		w.match(c.enter("gpuenv sync"), `\(gpuenv:it_s.*\) ready> `)
		w.match(c.enter(askRuntime), "-> 12040")
		w.match(c.enter("cd ../second; gpuenv sync; gpuenv allow"), `\(gpuenv:second\) ready> `, `!it_s.*\) \(`)
		w.match(c.enter(askRuntime), "-> 13000")

		// A wheel at another version is not redirected at a prompt.
		venv := w.path("second/.venv")
		standin.Wheels(w.t, "cudart=13.0.48@13.0.0")[0].Install(w.t, venv)
		installed := snapshot(w.t, venv)
		w.match(c.enter("true"), "must be redirected", `!finished(?s:.*)\(gpuenv:`)
		if snapshot(w.t, venv) != installed {
			w.t.Error("the hook changed the virtualenv")
		}

		w.match(c.enter(`cd "$FIRST"`), `finished(?s:.*)\(gpuenv:it_s`)
		w.match(c.enter("gpuenv deny"), "not allowed")
		c.enter("gpuenv allow")
		w.match(c.enter("cd .."), `!finished(?s:.*)\(gpuenv:`)
		c.enter(saveEnv + "after")
		w.run("sh", "-c", `cd "$HOME" && diff before after`)

		w.match(c.enter("mkdir gone; cd gone; rmdir ../gone"), "!gpuenv:")

		// What the user activated is not the hook's to undo.
		c.enter("cd; " + fmt.Sprintf(shell.load, `gpuenv env -C "$FIRST"`))
		w.match(c.enter(askRuntime), "-> 12040")
	})
}

// activateVenv is the command that runs a real virtualenv's script.
func (shell shellCase) activateVenv(dir string) string {
	if shell.name == "fish" {
		return "source " + dir + "/bin/activate.fish"
	}
	return "source " + dir + "/bin/activate"
}

const oneView = `!/views/.*/views/`

func TestShellMendsARestoredPath(t *testing.T) {
	python := systemPython(t, "venv")
	eachShell(t, func(w *world, shell shellCase) {
		w.run(python, "-m", "venv", "--without-pip", "../tools")
		w.setenv("VIRTUAL_ENV_DISABLE_PROMPT", "1")
		c := w.console("gpuenv", "shell")
		c.enter(`export PATH="/mine:$PATH" SAVED="$LD_LIBRARY_PATH"`)
		w.match(c.enter("printenv PATH"), `/mine:[^:]*/views/`, "!:/mine")

		c.enter(shell.activateVenv("../tools"))
		c.enter("gpuenv add cuda@12.1 nvcc; gpuenv sync")
		c.enter(`deactivate; export LD_LIBRARY_PATH="$SAVED"`)
		w.match(c.enter("nvcc --version; "+askRuntime), `release 12\.1`, "-> 12010")
		w.match(c.enter("printenv PATH LD_LIBRARY_PATH GPUENV_SEEN"), `/mine:[^:]*/views/`, "!:/mine", oneView, "!tools/bin", "!prepend")

		// As after `module purge`, which knows only the lists from before the shell.
		c.enter(`export LD_LIBRARY_PATH="$OTHER/lib"`)
		w.match(c.enter("printenv LD_LIBRARY_PATH"), `/views/\w+/lib:[^:]*/other/lib$`, oneView)
	})
}

func TestHookMendsARestoredPath(t *testing.T) {
	python := systemPython(t, "venv")
	eachShell(t, func(w *world, shell shellCase) {
		w.write(filepath.Join(w.getenv("HOME"), shell.rcFile), shell.rc+shell.hook+"\n")
		w.run(python, "-m", "venv", "--without-pip", "../tools")
		w.setenv("VIRTUAL_ENV_DISABLE_PROMPT", "1")
		for _, dir := range []string{".", "../second"} {
			w.run("gpuenv", "-C", dir, "sync")
			w.run("gpuenv", "-C", dir, "allow")
		}
		c := w.console(shell.name)
		c.enter(shell.activateVenv("../tools"))
		c.enter("cd ../second")
		c.enter("deactivate")
		w.match(c.enter("nvcc --version; printenv PATH"), `release 13\.0`, oneView, "!tools/bin")

		c.enter(shell.activateVenv("../tools"))
		c.enter("cd ..")
		c.enter("deactivate")
		w.match(c.enter("printenv PATH"), "/other/bin:", "!/views/", "!tools/bin")
	})
}
