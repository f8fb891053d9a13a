package cli

import (
	"path/filepath"
	"slices"

	"gpuenv/activate"
	"gpuenv/activate/project"
	"gpuenv/activate/rpath"
)

func rpathCommand() command {
	return command{
		name:    "rpath",
		args:    "FILE...",
		summary: "bind programs and libraries to the project's stack",
		about: `Each file gets .gpuenv/<env>/lib first in its DT_RPATH, and keeps its other
entries. It then runs with no activation, and follows later locks. This needs
patchelf. If one file cannot be bound, none is changed. The store's files and
NVIDIA's libraries are refused.`,
		examples: []string{"gpuenv rpath build/train build/libkernels.so"},
		run:      runRpath,
	}
}

func runRpath(c *call) error {
	files := slices.Concat(c.args, c.rest)
	if len(files) == 0 {
		return c.misuse("`gpuenv rpath` needs the files to bind")
	}
	p, err := project.Open(c.settings)
	if err != nil {
		return err
	}
	dir := filepath.Join(p.Root, ".gpuenv", p.Env.Name, "lib")
	edits, err := rpath.Plan(files, dir, append([]string{c.settings.Home}, c.settings.Shared...))
	if err != nil {
		return err
	}
	ctx, stop := interruptible()
	defer stop()
	if _, err := activate.Prepare(ctx, p, activate.Options{}); err != nil {
		return err
	}
	if err := rpath.Apply(ctx, edits); err != nil {
		return err
	}
	for _, edit := range edits {
		if edit.Done {
			c.settings.Report.Info("%s is bound already", edit.Name)
		} else {
			c.settings.Report.Info("Bound %s to %s", edit.Name, dir)
		}
	}
	return nil
}
