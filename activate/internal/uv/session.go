package uv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"gpuenv/activate/internal/paths"
	"gpuenv/activate/report"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/pypi"
)

const (
	settingsFile     = "uv.toml"
	requirementsFile = "requirements.in"
	constraintsFile  = "constraints.in"
	overridesFile    = "overrides.in"
	answerFile       = "answer.txt" // uv keeps what this holds already, where that fits
	pylockFile       = "pylock.toml"
)

// Session runs uv away from a project. Close it when done.
type Session struct {
	Memo *Memo // may be nil

	program, python string
	folder          string
	env             []string
	report          *report.Reporter

	progress    atomic.Int64 // grows while uv makes progress
	isReachable bool         // a check has shown that the index answers
	announce    sync.Once
}

// Start prepares to run a uv with the text of a uv.toml. Nothing in the folder untrusted is read or run.
func Start(program, settings, untrusted string, to *report.Reporter) (*Session, error) {
	temporary := os.TempDir()
	if !isTrusted(temporary, untrusted) {
		temporary = "/tmp"
	}
	folder, err := os.MkdirTemp(temporary, "gpuenv-uv-") // only the user can read it, as the settings may hold a login
	if err != nil {
		return nil, err
	}
	s := &Session{
		program: program, python: findPython(untrusted), folder: folder, env: environment(untrusted), report: to,
	}
	if err := os.WriteFile(filepath.Join(folder, settingsFile), []byte(settings), 0o600); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close removes the session's files.
func (s *Session) Close() { os.RemoveAll(s.folder) }

// findPython gives an interpreter for uv, which needs one though the answer does not depend on it.
// A virtualenv's is never taken, as it would run the .pth files of its packages.
// It returns "" if there is none, and uv then looks among those that it has installed itself.
func findPython(untrusted string) string {
	// The system's starts faster than a version manager's shim. On macOS it may be a stub that opens a dialog.
	if system := "/usr/bin/python3"; runtime.GOOS == "linux" && paths.Exists(system) {
		return system
	}
	for _, python := range slices.Concat(programsOnPath("python3", untrusted), programsOnPath("python", untrusted)) {
		if !paths.Exists(filepath.Join(filepath.Dir(python), "../pyvenv.cfg")) {
			return python
		}
	}
	return ""
}

// keptVariables are those of uv's that choose among releases, or say how to reach an index. Any other could turn
// building back on, or lead to the project.
const keptVariables = `UV_CACHE_DIR UV_NO_CACHE UV_OFFLINE UV_PYTHON_INSTALL_DIR
	UV_NATIVE_TLS UV_SYSTEM_CERTS UV_INSECURE_HOST UV_CREDENTIALS_DIR
	UV_HTTP_TIMEOUT UV_HTTP_CONNECT_TIMEOUT UV_HTTP_RETRIES UV_CONCURRENT_DOWNLOADS
	UV_EXCLUDE_NEWER UV_INDEX_STRATEGY UV_PRERELEASE UV_RESOLUTION UV_TORCH_BACKEND`

func environment(untrusted string) []string {
	dropped := []string{"VIRTUAL_ENV", "CONDA_PREFIX", "PYENV_DIR", "LD_PRELOAD", "PWD", "TMPDIR"}
	var env []string
	for _, pair := range os.Environ() {
		switch name, value, _ := strings.Cut(pair, "="); {
		case name == "PATH" || name == "LD_LIBRARY_PATH":
			env = append(env, name+"="+strings.Join(trustedFolders(value, untrusted), ":"))
		case strings.HasPrefix(name, "UV_") && !slices.Contains(strings.Fields(keptVariables), name):
		case strings.HasPrefix(name, "PYTHON"):
		case slices.Contains(dropped, name):
		default:
			env = append(env, pair)
		}
	}
	// The resolver's log is the only place where uv tells of releases that it passed over.
	return append(env, "RUST_LOG=uv_resolver=debug", "UV_NO_WRAP=1", "NO_COLOR=1")
}

// outcome is what one run of uv gave.
type outcome struct {
	answer  string // the text of the output file
	refusal string // why there is no solution; "" if there is one

	downgraded, abandoned []pypi.Requirement // as in a transcript
}

// call is the parts of a run that differ.
type call struct {
	options []string
	env     []string
	output  string // answerFile if ""

	onAbandon func(name string) // as in a transcript
}

// run runs `uv pip compile` once, for the first of the question's Pythons. To have no solution is no error.
func (s *Session) run(ctx context.Context, q Question, c call) (outcome, error) {
	folder, err := os.MkdirTemp(s.folder, "")
	if err != nil {
		return outcome{}, err
	}
	for name, lines := range q.files() {
		text := strings.Join(lines, "\n") + "\n"
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			return outcome{}, err
		}
	}
	if c.output == "" {
		c.output, c.options = answerFile, append(slices.Clip(c.options), "--no-header", "--no-strip-extras")
	}
	cmd := exec.CommandContext(ctx, s.program, slices.Concat([]string{
		"pip", "compile", requirementsFile, "--constraint", constraintsFile, "--override", overridesFile,
		"--output-file", c.output, "--config-file", filepath.Join(s.folder, settingsFile),
		"--no-build", "--keyring-provider", "disabled", "--no-python-downloads",
		"--python-version", q.Pythons[0], "--python-platform", pythonPlatform(q.Platform),
		"--no-progress", "--color", "never",
	}, s.pythonOptions(), c.options)...)
	log := transcript{onSelect: func() { s.progress.Add(1) }, onAbandon: c.onAbandon}
	cmd.Dir, cmd.Env, cmd.Stderr = folder, slices.Concat(s.env, []string{"TMPDIR=" + folder}, c.env), &log
	// A version manager's shim starts uv as a child, which must end too.
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Second
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err = cmd.Run()
	message := log.message()
	switch {
	case ctx.Err() != nil:
		return outcome{abandoned: log.abandoned}, context.Cause(ctx)
	case err != nil && isRefusal(message):
		s.progress.Add(1)
		return outcome{refusal: message}, nil
	case err != nil:
		return outcome{}, fmt.Errorf("uv failed: %s", artifact.MaskSecrets(summaryOf(message, err)))
	}
	answer, err := os.ReadFile(filepath.Join(folder, c.output))
	if err != nil {
		return outcome{}, errors.New("uv wrote no answer")
	}
	return outcome{answer: string(answer), downgraded: log.downgraded, abandoned: log.abandoned}, nil
}

func (s *Session) pythonOptions() []string {
	if s.python == "" {
		return []string{"--managed-python"}
	}
	return []string{"--python", s.python}
}
