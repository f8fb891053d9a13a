package cli

import (
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"gpuenv/resolver/problem"
)

func runCommand() command {
	return command{
		name:    "run",
		args:    "[--] COMMAND...",
		summary: "run a command with the locked libraries",
		about: `Syncs if anything has changed, then becomes the command, so its signals and exit
status are the command's own. As in a shell, 127 means that the command was not
found and 126 that it could not be started. Options end at the command's name.`,
		examples: []string{
			"gpuenv run python train.py",
			"gpuenv run --with cuda@12.4,nvcc,cublas nvcc k.cu -lcublas",
			"srun gpuenv run --locked --offline -- python train.py",
		},
		flags: []cli.Flag{
			lockedFlag(), isolateFlag(), withFlag(),
			&cli.StringFlag{Name: "project", Usage: "use the project in `DIR`, and stay in this folder"},
		},
		verbatim: true,
		run:      runRun,
	}
}

func runRun(c *call) error {
	if len(c.rest) == 0 {
		return problem.BadInput("`gpuenv run` needs a command").
			Hint("name one, as in `gpuenv run python train.py`, or start a shell with `gpuenv shell`")
	}
	if dir := c.options.String("project"); dir != "" {
		if _, err := os.Stat(dir); err != nil {
			return problem.BadInput("--project: %w", err).Hint("name a folder that exists")
		}
		c.settings.Dir, _ = filepath.Abs(dir)
	}
	a, err := c.activationToRun()
	if err != nil {
		return err
	}
	if warning := a.WarningFor(c.rest); warning != "" {
		c.settings.Report.Warn("%s", warning)
	}
	return passOnStatus(a.Exec(c.rest))
}
