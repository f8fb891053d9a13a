package cli

import (
	"cmp"

	"gpuenv/activate"
	"gpuenv/activate/project"
)

func restoreCommand() command {
	return command{
		name:    "restore",
		summary: "undo every change made to the virtualenv",
		about: `Puts back the wheels' own libraries wherever gpuenv's links still stand and the
same wheel is still installed. The next sync, run or shell redirects them again,
unless you use --isolate or set wheels = "keep". It also removes the start-up
files of gpuenv attach.`,
		examples:   []string{"gpuenv restore"},
		writesHome: true,
		run:        runRestore,
	}
}

func runRestore(c *call) error {
	ctx, stop := interruptible()
	defer stop()
	p, err := project.Open(c.settings)
	if err != nil {
		return err
	}
	detached, err := activate.Detach(ctx, p)
	for _, prefix := range detached {
		c.settings.Report.Info("Detached %s", prefix)
	}
	restored, failure := activate.Restore(ctx, p)
	err = cmp.Or(failure, err)
	for _, one := range restored {
		c.settings.Report.Info("Restored %v", one)
	}
	if err == nil && len(restored)+len(detached) == 0 {
		c.settings.Report.Info("Nothing to restore")
	}
	return err
}
