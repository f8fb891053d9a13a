package install

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpuenv/activate/internal/child"
	"gpuenv/activate/internal/sh"
	"gpuenv/activate/pyenv"
	"gpuenv/activate/report"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/problem"
)

const questionTimeout = 15 * time.Second

// command is one run of an installer.
type command struct {
	purpose   string // what it installs, for people; "" if that has been said
	tool      string
	argv      []string
	dir       string            // "" for the project's root
	variables map[string]string // an empty value unsets one
	timeout   time.Duration     // only for a question
}

// run shows an installer's output as it comes. Under --quiet it shows it only after a failure.
func (j *job) run(c command) error {
	if c.purpose != "" {
		j.reporter.Info("Installing %s with %s", c.purpose, c.tool)
	}
	cmd := j.prepare(context.WithoutCancel(j.ctx), c) // child.Run passes the signal on, and waits
	cmd.Stdin = os.Stdin
	out := io.Discard
	if j.reporter != nil && j.reporter.Level > report.Quiet {
		out = j.reporter.Out
	}
	result, err := child.Run(j.ctx, cmd, out)
	switch {
	case err != nil && !errors.Is(err, context.Canceled):
		return problem.Failed("%s could not be started: %w", c.tool, err).Hint("check that %s runs", c.argv[0])
	case err != nil || result.Status == 0:
		return err
	case j.reporter != nil && out == io.Discard:
		_, _ = io.WriteString(report.Writer(j.reporter.Out), strings.ReplaceAll(result.Log, "\r", ""))
	}
	return &runFailure{c.tool, result}
}

// ask runs a program whose output is for gpuenv, and returns all of that.
func (j *job) ask(c command) (string, error) {
	ctx := j.ctx
	if c.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.timeout)
		defer cancel()
	}
	cmd := j.prepare(ctx, c)
	cmd.WaitDelay = time.Second
	answer, err := cmd.CombinedOutput()
	return string(answer), cmp.Or(ctx.Err(), err)
}

func (j *job) prepare(ctx context.Context, c command) *exec.Cmd {
	var words []string
	for _, arg := range c.argv {
		words = append(words, sh.Word(artifact.MaskSecrets(arg)))
	}
	j.reporter.Debug("Running %s", strings.Join(words, " "))
	cmd := exec.CommandContext(ctx, c.argv[0], c.argv[1:]...)
	env := maps.Clone(j.caller)
	// An attached Python would warn at each start that the packages are not yet those of the lock.
	env["GPUENV_NO_ATTACH"] = "1"
	if j.activation != nil {
		env = env.With(j.activation)
	}
	maps.Copy(env, c.variables)
	if j.python != nil {
		maps.Copy(env, activeVariables(j.python, env["PATH"]))
	}
	if j.Offline {
		env["UV_OFFLINE"], env["PIP_NO_INDEX"] = "1", "1"
	}
	maps.DeleteFunc(env, func(name, value string) bool {
		_, isOurs := c.variables[name]
		mayBeUnset := isOurs || name == "VIRTUAL_ENV" || name == "PYTHONHOME"
		return value == "" && mayBeUnset
	})
	cmd.Dir, cmd.Env = cmp.Or(c.dir, j.project.Root), env.Pairs()
	return cmd
}

// activeVariables activate a Python environment.
// Through them, builds find ninja and their own Python, and Poetry finds where to install.
func activeVariables(python *pyenv.Env, path string) map[string]string {
	bin := filepath.Join(python.Prefix, "bin")
	if !slices.Contains(filepath.SplitList(path), bin) {
		path = strings.TrimSuffix(bin+":"+path, ":")
	}
	if python.Kind == pyenv.Conda {
		return map[string]string{"PATH": path, "PYTHONHOME": "", "VIRTUAL_ENV": "", "CONDA_PREFIX": python.Prefix}
	}
	return map[string]string{"PATH": path, "PYTHONHOME": "", "VIRTUAL_ENV": python.Prefix}
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return text[strings.LastIndex(text, "\n")+1:]
}
