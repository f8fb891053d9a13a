package cli

import "gpuenv/activate/project"

func initCommand() command {
	return command{
		name:    "init",
		summary: "write gpuenv.toml for this folder",
		about: `Looks at the dependency files, the virtualenv, and this machine's driver and
GPUs, and writes what it finds into gpuenv.toml. It runs no Python and no code
of the project. --driver and --gpus name other machines than this one.`,
		examples: []string{"gpuenv init", "gpuenv init --driver 535 --gpus 'A100,RTX 4090'"},
		flags:    targetFlags(),
		run:      runInit,
	}
}

func runInit(c *call) error {
	if err := c.readTarget(); err != nil {
		return err
	}
	ctx, stop := interruptible()
	defer stop()
	if _, err := project.Init(ctx, c.settings); err != nil {
		return err
	}
	c.settings.Report.Info("Next: `gpuenv add cuda@12.4 cudnn` names libraries, " +
		"and `gpuenv install` locks and installs the project")
	return nil
}
