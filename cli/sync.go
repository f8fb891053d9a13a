package cli

import (
	"fmt"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"gpuenv/activate"
	"gpuenv/activate/project"
	"gpuenv/resolver/lockfile"
)

func syncCommand() command {
	return command{
		name:    "sync",
		summary: "download the locked libraries and build the view",
		about: `Locks first where that is needed, downloads what the store lacks, and points
.gpuenv/<env> at the view. NVIDIA's wheels in the project's virtualenv are used in
place at the locked version, and redirected at any other. It needs no GPU.`,
		examples: []string{"gpuenv sync", "gpuenv sync --locked", "gpuenv sync --dry-run"},
		flags: []cli.Flag{
			lockedFlag(), isolateFlag(), toggle("dry-run", "print what would be done, and change nothing"),
		},
		json: true,
		run:  runSync,
	}
}

func runSync(c *call) error {
	if c.options.Bool("dry-run") {
		return previewSync(c)
	}
	result, err := c.prepare(activate.ToSync)
	if err != nil {
		return err
	}
	c.reportSync(result)
	if c.wantsJSON() {
		return c.printJSON(syncedOf(result))
	}
	return nil
}

func (c *call) reportSync(result *activate.Result) {
	for _, use := range result.Wheels.InPlace {
		c.settings.Report.Debug("Using %v in place", use.Copy)
	}
	c.warnOf(&result.Activation)
	summary := fmt.Sprintf("%d components", len(result.Stack.Components))
	if len(result.Stack.Components) == 1 {
		summary = "1 component"
	}
	if n := len(result.Wheels.InPlace); n > 0 {
		summary += fmt.Sprintf(", %d of them from the %s", n, result.Python.Kind)
	}
	c.settings.Report.Info("Synced %s: %s", filepath.Join(".gpuenv", result.Stack.Env), summary)
}

// synced is what a sync did or, in a dry run, would do.
type synced struct {
	View       string            `json:"view,omitempty"`
	WritesLock bool              `json:"writes_lock,omitempty"`
	Downloads  []listedComponent `json:"downloads,omitempty"`
	InPlace    []string          `json:"in_place"`
	Redirects  []string          `json:"redirects"`
}

func syncedOf(result *activate.Result) synced {
	s := synced{View: result.View, InPlace: []string{}, Redirects: []string{}}
	for _, use := range result.Wheels.InPlace {
		s.InPlace = append(s.InPlace, use.Copy.String())
	}
	for _, mix := range result.Wheels.Mixes {
		if result.Wheels.MayEdit() {
			s.Redirects = append(s.Redirects, mix.Copy.String())
		}
	}
	return s
}

func previewSync(c *call) error {
	ctx, stop := interruptible()
	defer stop()
	p, err := project.Open(c.settings)
	if err != nil {
		return err
	}
	lock, isNew, err := p.Preview(ctx, c.options.Bool("locked"))
	if err != nil {
		return err
	}
	plan, err := activate.Inspect(p, lock, c.activationOptions(activate.ToSync))
	if err != nil {
		return err
	}
	if err := plan.Wheels.Refusal(); err != nil {
		return err
	}
	for _, warning := range plan.SyncWarnings {
		c.settings.Report.Warn("%s", warning)
	}
	for _, note := range plan.Notes {
		c.settings.Report.Info("%s", note)
	}
	c.warnOf(&plan.Activation)
	if c.wantsJSON() {
		s := syncedOf(&plan.Result)
		s.WritesLock = isNew
		for _, component := range plan.Downloads.Missing {
			s.Downloads = append(s.Downloads, listed(lock, component))
		}
		return c.printJSON(s)
	}
	if isNew {
		fmt.Fprintln(c.out, "Would write", lockfile.Name)
	}
	fmt.Fprintln(c.out, plan.Downloads)
	for _, use := range plan.Wheels.InPlace {
		fmt.Fprintf(c.out, "Would use %v in place\n", use.Copy)
	}
	if !plan.Wheels.MayEdit() {
		return nil
	}
	for _, one := range plan.Wheels.Restores {
		fmt.Fprintf(c.out, "Would restore %v\n", one)
	}
	for _, mix := range plan.Wheels.Mixes {
		fmt.Fprintf(c.out, "Would redirect %v to %v\n", mix.Copy, mix.Locked.Version)
	}
	return nil
}
