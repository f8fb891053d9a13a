package cli

import (
	"github.com/urfave/cli/v2"

	"gpuenv/activate/install"
)

func installCommand() command {
	return command{
		name:    "install",
		args:    "[-- ARG...]",
		summary: "lock, install the project's Python packages with its own installer, sync and attach",
		about: `Makes the virtualenv if there is none, and runs uv, Poetry, pip, conda or pixi
there, held to the locked builds and with the locked nvcc at hand. PyTorch goes
first where an extension must be built against it. Each ARG goes to the
installer, and its exit status is passed on. Unlike lock, this command runs the
build code of the project and of its packages.`,
		examples: []string{"gpuenv install", "gpuenv install --locked", "gpuenv install -- --group dev"},
		flags: []cli.Flag{
			toggle("locked", "fail if gpuenv's lock or the installer's is stale, and change neither"),
		},
		writesHome: true,
		run:        runInstall,
	}
}

func runInstall(c *call) error {
	if len(c.args) > 0 {
		return c.misuse("`gpuenv install` takes no names; "+
			"put %s in the project's dependency files, or after -- for this once", c.args[0])
	}
	options := install.Options{Locked: c.options.Bool("locked"), Offline: c.options.Bool("offline"), Args: c.rest}
	if install.IsDone(c.settings, options) {
		c.settings.Report.Info("The project is installed, and nothing has changed")
		return nil
	}
	ctx, stop := interruptible()
	defer stop()
	result, err := install.Run(ctx, c.settings, options)
	if err != nil || result == nil {
		return err
	}
	c.reportSync(result.Result)
	return nil
}
