package cli

import "gpuenv/activate/project"

func initCommand() command {
	return command{
		name:    "init",
		summary: "write gpuenv.toml for this folder",
		about: `Looks at the dependency files, the virtualenv, and this machine's driver and
GPUs, and writes what it finds into gpuenv.toml. It runs no Python and no code
of the project. Edit [target] if the lock must suit other machines.`,
		examples: []string{"gpuenv init"},
		run:      runInit,
	}
}

func runInit(c *call) error {
	ctx, stop := interruptible()
	defer stop()
	if _, err := project.Init(ctx, c.settings); err != nil {
		return err
	}
	c.settings.Report.Info("Next: `gpuenv add cuda@12.4 cudnn` names libraries, and `gpuenv lock` solves the stack")
	return nil
}
