package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"gpuenv/activate"
	"gpuenv/activate/project"
	"gpuenv/activate/report"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
)

// call is one use of a command.
type call struct {
	startedIn string // the working folder before -C, or ""
	commandLine
	options  *cli.Context
	settings project.Settings
	out      io.Writer // stdout for people, made safe for a terminal; messages go to settings.Report
	data     io.Writer // stdout for programs, exact
}

func newCall(options *cli.Context, line commandLine) (*call, error) {
	settings, err := project.ReadSettings()
	if err != nil {
		return nil, err
	}
	var startedIn string
	if dir := options.String("directory"); dir != "" {
		startedIn, _ = os.Getwd() // it may have been deleted
		if err := os.Chdir(dir); err != nil {
			return nil, problem.BadInput("-C: %w", err).Hint("name a folder that exists")
		}
	}
	if settings.Dir, err = os.Getwd(); err != nil {
		return nil, problem.BadInput("the current folder cannot be read: %w", err).
			Hint("change to the project's folder")
	}
	settings.Env = selectedEnv(options, line, settings.Dir)
	settings.Offline = settings.Offline || options.Bool("offline")
	settings.Report = &report.Reporter{Out: os.Stderr, Terminal: term.IsTerminal(int(os.Stderr.Fd()))}
	if options.Bool("quiet") {
		settings.Report.Level = report.Quiet
	} else if options.Bool("verbose") {
		settings.Report.Level = report.Verbose
	}
	return &call{startedIn: startedIn,
		commandLine: line, options: options, settings: settings, out: report.Writer(os.Stdout), data: os.Stdout,
	}, nil
}

// selectedEnv is the named environment that a command acts on.
// That is the one of -e, or else the one that is active in the same project.
func selectedEnv(options *cli.Context, line commandLine, dir string) string {
	if options.IsSet("env") {
		return strings.ToLower(options.String("env"))
	}
	switch line.path[0] {
	case "hook": // if it followed the active environment, the hook could never go back to the default one
		return manifest.DefaultEnv
	case "init", "lock", "restore": // they act on the whole project
		return manifest.DefaultEnv
	}
	if other := options.String("project"); other != "" {
		dir, _ = filepath.Abs(other)
	}
	return activate.ActiveEnv(dir)
}

// interruptible returns a context that Ctrl-C and SIGTERM cancel.
// Catching signals starts a thread, so a warm `run` does not call it.
func interruptible() (context.Context, context.CancelFunc) {
	if signal.Ignored(os.Interrupt) { // as for a script's background job
		return signal.NotifyContext(context.Background(), syscall.SIGTERM)
	}
	return signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
}

func (c *call) printLines(lines ...string) {
	for _, line := range lines {
		fmt.Fprintln(c.out, report.Line(line))
	}
}

func (c *call) wantsJSON() bool { return c.options.Bool("json") }

func (c *call) printJSON(value any) error {
	encoder := json.NewEncoder(c.data)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
