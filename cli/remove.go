package cli

import "gpuenv/activate/project"

func removeCommand() command {
	return command{
		name:    "remove",
		args:    "NAME...",
		summary: "take libraries or frameworks out of gpuenv.toml, then lock",
		about: `A framework that comes from a dependency file, and an entry that a named
environment inherits, is set to false instead. If the lock fails no file changes.`,
		examples:   []string{"gpuenv remove nvjpeg", "gpuenv remove numba"},
		writesHome: true,
		run:        runRemove,
	}
}

func runRemove(c *call) error {
	if len(c.args) == 0 {
		return c.misuse("`gpuenv remove` needs the name of a library or a framework")
	}
	p, err := project.Open(c.settings)
	if err != nil {
		return err
	}
	ctx, stop := interruptible()
	defer stop()
	return p.Remove(ctx, c.args)
}
