package cli

import (
	"io"
	"os"

	"github.com/urfave/cli/v2"

	"gpuenv/activate"
	"gpuenv/activate/environ"
	"gpuenv/activate/shell"
)

func hookCommand() command {
	return command{
		name:    "hook",
		args:    "bash|zsh|fish",
		summary: "activate on entering a project, and undo on leaving it",
		about: `Prints the code for your shell's rc file. The hook activates only projects that
you have passed to gpuenv allow. It never locks, downloads or edits a virtualenv:
where that is needed, it says so once.`,
		examples: []string{`eval "$(gpuenv hook bash)"`, `eval "$(gpuenv hook zsh)"`, "gpuenv hook fish | source"},
		flags: []cli.Flag{
			toggle("prompt", "print the changes for this prompt, as the hook's code asks"),
			toggle("follow", "the same for the active project alone, as gpuenv shell asks"),
		},
		run: runHook,
	}
}

func runHook(c *call) error {
	if len(c.args) != 1 {
		return c.misuse("`gpuenv hook` needs one shell: bash, zsh or fish")
	}
	syntax, err := shell.Parse(c.args[0])
	if err != nil {
		return err
	}
	if follow := c.options.Bool("follow"); follow || c.options.Bool("prompt") {
		now, atPrompt := environ.Parse(os.Environ()), activate.AtPrompt
		if follow {
			atPrompt = activate.Follow
		}
		if next, changed := atPrompt(c.settings, now); changed {
			_, err = io.WriteString(c.data, syntax.Script(now, next))
		}
		return err
	}
	self, err := os.Executable()
	if err == nil {
		_, err = io.WriteString(c.data, syntax.Hook(self))
	}
	return err
}
