package cli

import (
	"github.com/urfave/cli/v2"

	"gpuenv/activate"
	"gpuenv/activate/project"
)

func attachCommand() command {
	return command{
		name:    "attach",
		summary: "give the locked libraries to the virtualenv's plain python",
		about: `Syncs, then puts start-up files in the project's virtualenv. Every start of its
Python then loads what it would under gpuenv run: from an editor, a notebook,
uv run or cron. Where a sync is needed, Python says so in one line and starts as
it would have. A virtualenv outside the project needs gpuenv allow --edit.
gpuenv restore undoes it.`,
		examples: []string{"gpuenv attach", "gpuenv attach -e legacy"},
		flags:    []cli.Flag{lockedFlag()},
		run:      runAttach,
	}
}

func runAttach(c *call) error {
	ctx, stop := interruptible()
	defer stop()
	p, err := project.Open(c.settings)
	if err != nil {
		return err
	}
	if err := activate.CheckAttach(p); err != nil { // before any download
		return err
	}
	result, err := activate.Prepare(ctx, p, c.activationOptions(activate.ToSync))
	if err != nil {
		return err
	}
	c.warnOf(&result.Activation)
	return activate.Attach(ctx, p)
}
