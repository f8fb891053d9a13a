package cli

import (
	"cmp"
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"gpuenv/activate"
	"gpuenv/activate/environ"
	"gpuenv/activate/shell"
	"gpuenv/resolver/problem"
)

func envCommand() command {
	return command{
		name:    "env",
		summary: "print the activation, for a shell or as JSON",
		about: `Syncs if anything has changed, then prints the commands that activate the project
in the current shell, in place of any earlier activation. JSON maps each variable
to its value, or to null if it is to be unset. --undo and --again need no project.`,
		examples: []string{`eval "$(gpuenv env)"`, "gpuenv env --shell fish | source", `eval "$(gpuenv env --undo)"`},
		flags: []cli.Flag{
			&cli.StringFlag{Name: "shell", Usage: "print for `SHELL`: bash, zsh, fish or json (default: by $SHELL)"},
			toggle("undo", "print what restores the environment as it was"),
			toggle("again", "print what puts the current activation first on the paths again"),
			lockedFlag(),
		},
		json: true,
		run:  runEnv,
	}
}

func runEnv(c *call) error {
	named := c.options.String("shell")
	asJSON := c.wantsJSON() || strings.EqualFold(named, "json")
	syntax, err := shell.Parse(cmp.Or(named, os.Getenv("SHELL")))
	if err != nil && named != "" && !asJSON {
		return problem.BadInput("--shell: %w", err).Hint("use bash, zsh, fish or json")
	}
	now := environ.Parse(os.Environ())
	next, err := c.nextEnvironment(now)
	if err != nil {
		return err
	}
	if !asJSON {
		_, err := io.WriteString(c.data, cmp.Or(syntax, shell.Bash).Script(now, next))
		return err
	}
	values := map[string]*string{}
	for _, name := range now.Touched(next) {
		values[name] = nil
		if value, isSet := next[name]; isSet {
			values[name] = &value
		}
	}
	return c.printJSON(values)
}

func (c *call) nextEnvironment(now environ.Env) (environ.Env, error) {
	switch undo, again := c.options.Bool("undo"), c.options.Bool("again"); {
	case undo && again:
		return nil, c.misuse("--undo and --again exclude each other")
	case undo:
		return now.Undone(), nil
	case again:
		return now.With(now.Changes()), nil
	}
	a, err := c.activation(activate.ToPrint)
	if err != nil {
		return nil, err
	}
	return now.With(a.Changes), nil
}
