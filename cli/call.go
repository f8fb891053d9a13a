package cli

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"gpuenv/activate/project"
	"gpuenv/activate/report"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
)

// call is one use of a command.
type call struct {
	commandLine
	options  *cli.Context
	settings project.Settings
	out      io.Writer // for data; everything else goes to settings.Report
}

func newCall(options *cli.Context, line commandLine) (*call, error) {
	settings, err := project.ReadSettings()
	if err != nil {
		return nil, err
	}
	if dir := options.String("directory"); dir != "" {
		if err := os.Chdir(dir); err != nil {
			return nil, problem.BadInput("-C: %w", err).Hint("name a folder that exists")
		}
	}
	if settings.Dir, err = os.Getwd(); err != nil {
		return nil, problem.BadInput("the current folder cannot be read: %w", err).Hint("change to the project's folder")
	}
	settings.Env = manifest.DefaultEnv
	if options.IsSet("env") {
		settings.Env = strings.ToLower(options.String("env"))
	}
	settings.Offline = settings.Offline || options.Bool("offline")
	settings.Report = &report.Reporter{Out: os.Stderr, Terminal: term.IsTerminal(int(os.Stderr.Fd()))}
	if options.Bool("quiet") {
		settings.Report.Level = report.Quiet
	} else if options.Bool("verbose") {
		settings.Report.Level = report.Verbose
	}
	return &call{commandLine: line, options: options, settings: settings, out: os.Stdout}, nil
}

// interruptible returns a context that Ctrl-C and SIGTERM cancel. It starts a thread, so a warm run avoids it.
func interruptible() (context.Context, context.CancelFunc) {
	return signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
}

func (c *call) wantsJSON() bool { return c.options.Bool("json") }

func (c *call) printJSON(value any) error {
	encoder := json.NewEncoder(c.out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
