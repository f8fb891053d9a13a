package cli

import (
	"cmp"
	"os"

	"github.com/urfave/cli/v2"
)

func shellCommand() command {
	return command{
		name:    "shell",
		summary: "start a shell with the locked libraries",
		about: `Syncs if anything has changed, then starts $SHELL. In bash, zsh and fish your rc
files run as usual, the project is put first on the paths after them, and the
prompt is marked. Leave with exit.`,
		examples: []string{"gpuenv shell", "gpuenv shell -e legacy --isolate"},
		flags: []cli.Flag{
			lockedFlag(), isolateFlag(), withFlag(),
			&cli.StringFlag{Name: "shell", Usage: "start `PROGRAM`, not $SHELL"},
		},
		run: runShell,
	}
}

func runShell(c *call) error {
	a, err := c.activationToRun()
	if err != nil {
		return err
	}
	return passOnStatus(a.Shell(c.settings, cmp.Or(c.options.String("shell"), os.Getenv("SHELL"), "bash")))
}
