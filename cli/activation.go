package cli

import (
	"github.com/urfave/cli/v2"

	"gpuenv/activate"
	"gpuenv/activate/project"
)

func lockedFlag() cli.Flag {
	return toggle("locked", "fail if the lock is stale, and do not lock again")
}

func isolateFlag() cli.Flag {
	return toggle("isolate", "use a private mount namespace: hide the host's CUDA, and edit no file")
}

func (c *call) activationOptions(purpose activate.Purpose) activate.Options {
	return activate.Options{Purpose: purpose, Locked: c.options.Bool("locked"), Isolate: c.options.Bool("isolate")}
}

// activation returns the activation from the stamp if that still holds, and syncs otherwise. It prints the warnings.
func (c *call) activation(purpose activate.Purpose) (*activate.Activation, error) {
	a, ok := activate.Recall(c.settings, c.activationOptions(purpose))
	if !ok {
		result, err := c.prepare(purpose)
		if err != nil {
			return nil, err
		}
		a = &result.Activation
	}
	c.warnOf(a)
	return a, nil
}

func (c *call) prepare(purpose activate.Purpose) (*activate.Result, error) {
	ctx, stop := interruptible()
	defer stop()
	p, err := project.Open(c.settings)
	if err != nil {
		return nil, err
	}
	result, err := activate.Prepare(ctx, p, c.activationOptions(purpose))
	if err != nil {
		return nil, err
	}
	if purpose == activate.ToSync {
		activate.RenewAttachment(ctx, p, result.Python)
	}
	return result, ctx.Err()
}

func (c *call) warnOf(a *activate.Activation) {
	for _, warning := range a.Warnings {
		c.settings.Report.Warn("%s", warning)
	}
}

// passOnStatus makes another program's exit status gpuenv's own.
func passOnStatus(status int, err error) error {
	if err != nil || status == 0 {
		return err
	}
	return exitStatus(status)
}
