package activate

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"gpuenv/activate/environ"
	"gpuenv/activate/internal/state"
	"gpuenv/activate/isolate"
	"gpuenv/activate/project"
	"gpuenv/activate/shell"
	"gpuenv/resolver/problem"
)

// The statuses that a shell gives for a program that it cannot start.
const (
	statusCannotRun problem.Status = 126
	statusNotFound  problem.Status = 127
)

// Exec replaces this process with a program in the activation. It returns only on
// failure, or with the program's status where isolation needs a parent to wait.
func (a *Activation) Exec(argv []string) (status int, err error) {
	return a.exec(argv, environ.Parse(os.Environ()).With(a.Changes))
}

// Shell is Exec for an interactive shell, which gets a prompt mark and is activated again after its rc files.
func (a *Activation) Shell(settings project.Settings, program string) (status int, err error) {
	env := environ.Parse(os.Environ()).With(a.Changes)
	kind, err := shell.Parse(program)
	if err != nil {
		settings.Report.Warn("%s is not bash, zsh or fish: its prompt is not marked, "+
			"and its rc files may put other libraries first", program)
		return a.exec([]string{program}, env)
	}
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	giveBack := KeepHomeOwner(settings)
	folder, err := state.Home(settings.Home).Make(state.Layer{Kind: string(kind), Texts: kind.StartupFiles(self)})
	if giveBack(); err != nil {
		return 0, err
	}
	return a.exec(append([]string{program}, kind.Start(folder, env)...), env)
}

func (a *Activation) exec(argv []string, env environ.Env) (int, error) {
	program, err := findProgram(argv[0], env["PATH"])
	if err != nil {
		return 0, cannotStart(argv[0], err)
	}
	if a.Jail != nil {
		status, err := isolate.Run(*a.Jail, program, argv, env.Pairs())
		if known, ok := problem.Editable(err); ok && status != 0 {
			known.Status = problem.Status(status)
			err = known
		}
		return status, err
	}
	err = syscall.Exec(program, argv, env.Pairs())
	if errors.Is(err, syscall.ENOEXEC) && isText(program) { // a script without #!, which shells run themselves
		err = syscall.Exec("/bin/sh", append([]string{"sh", program}, argv[1:]...), env.Pairs())
	}
	return 0, cannotStart(argv[0], err)
}

// findProgram searches as a shell does: a file that may not be run is reported only if there is no other.
func findProgram(name, path string) (string, error) {
	if strings.Contains(name, "/") {
		_, err := os.Stat(name)
		return name, err
	}
	failure := fs.ErrNotExist
	for _, dir := range filepath.SplitList(path) {
		candidate := dir + "/" + name
		if info, err := os.Stat(candidate); err != nil || info.IsDir() {
			continue
		}
		const mayExecute = 1
		if failure = syscall.Access(candidate, mayExecute); failure == nil {
			return candidate, nil
		}
	}
	return "", failure
}

func isText(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, 128)
	n, _ := file.Read(start)
	return !strings.Contains(string(start[:n]), "\x00")
}

func cannotStart(name string, cause error) error {
	failure := problem.BadInput("%s cannot be run: %w", name, cause).
		Hint("check that it is a program for this machine, and that `chmod +x` has been run on it")
	failure.Status = statusCannotRun
	if !errors.Is(cause, fs.ErrNotExist) {
		return failure
	}
	failure = problem.BadInput("%s: command not found", name)
	failure.Status = statusNotFound
	if _, err := os.Stat(name); err == nil && !strings.Contains(name, "/") {
		return failure.Hint("write ./%s for the file in this folder", name)
	}
	if name == "nvcc" {
		return failure.Hint("run `gpuenv add nvcc`")
	}
	return failure.Hint("check the spelling and PATH and, for a script, the program on its #! line")
}
