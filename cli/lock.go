package cli

import (
	"github.com/urfave/cli/v2"

	"gpuenv/activate"
	"gpuenv/activate/project"
	"gpuenv/resolver"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
)

func lockCommand() command {
	return command{
		name:    "lock",
		args:    "[NAME...]",
		summary: "solve one stack for the project and write gpuenv.lock",
		about: `Solves every environment and platform of gpuenv.toml. Where there is none, it
runs init first: in the nearest folder of the repository that has dependency
files, else at its root. Earlier choices are kept while they fit. The built-in
catalog needs no network; NVIDIA's index is read only for --upgrade, or for a
demand that the catalog cannot meet. For Python requirements with no lockfile,
uv is asked what it would install, unless the lock is fresh.`,
		examples: []string{
			"gpuenv lock", "gpuenv lock --check", "gpuenv lock --upgrade cudnn --dry-run",
			"gpuenv lock --driver 535 --gpus A100,H100",
		},
		flags: append([]cli.Flag{
			toggle("check", "exit with 1 if the lock is out of date, and change nothing"),
			toggle("upgrade", "forget earlier choices: those of each NAME, or all", "U"),
			toggle("dry-run", "print what would change, and change nothing"),
		}, targetFlags()...),
		json:       true,
		writesHome: true,
		run:        runLock,
	}
}

func runLock(c *call) error {
	check, upgrade := c.options.Bool("check"), resolver.Upgrade{All: c.options.Bool("upgrade") && len(c.args) == 0}
	for _, name := range c.args {
		upgrade.Names = append(upgrade.Names, manifest.Canonical(name))
	}
	if len(c.args) > 0 && !c.options.Bool("upgrade") {
		return c.misuse("`gpuenv lock` takes names only after --upgrade; `gpuenv add %s` adds one", c.args[0])
	}
	if check && upgrade.Any() {
		return c.misuse("--check and --upgrade do not go together")
	}
	if check && c.hasTarget() {
		return c.misuse("--check changes nothing, so it takes no --driver or --gpus; " +
			"--dry-run shows what those would give")
	}
	if err := c.readTarget(); err != nil {
		return err
	}
	var lock *lockfile.Lock
	var err error
	if check {
		lock, err = c.checkLock()
	} else {
		lock, err = c.lock(upgrade)
	}
	if err != nil || !c.wantsJSON() {
		return err
	}
	stack, err := c.shownStack(lock)
	if err != nil {
		return err
	}
	return c.printJSON(listingOf(lock, stack))
}

func (c *call) checkLock() (*lockfile.Lock, error) {
	p, err := project.Open(c.settings)
	if err != nil {
		return nil, err
	}
	lock, err := p.Check()
	if err == nil {
		c.settings.Report.Info("%s is up to date", lockfile.Name)
		p.WarnOfFaults(lock)
	}
	return lock, err
}

func (c *call) lock(upgrade resolver.Upgrade) (*lockfile.Lock, error) {
	ctx, stop := interruptible()
	defer stop()
	if c.options.Bool("dry-run") {
		defer activate.KeepHomeOwner(c.settings)() // what it reads of an index is still cached
		return project.DryLock(ctx, c.settings, upgrade)
	}
	p, err := project.OpenOrInit(ctx, c.settings)
	if err != nil {
		return nil, err
	}
	return p.Lock(ctx, upgrade)
}
