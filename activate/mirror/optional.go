package mirror

import (
	"context"
	"slices"

	"gpuenv/activate/project"
	"gpuenv/resolver/lockfile"
)

// withoutOptionalCompilers splits the compilers that the manifest does not force from the rest of a lock.
// Most hosts never fetch one, so a mirror that cannot get it is still of use.
func withoutOptionalCompilers(lock *lockfile.Lock) (rest *lockfile.Lock, optional []lockfile.Component) {
	rest, compilers := &lockfile.Lock{Stacks: slices.Clone(lock.Stacks)}, &lockfile.Lock{}
	for i, stack := range rest.Stacks {
		if stack.GCC != nil && !stack.GCC.Forced {
			rest.Stacks[i].GCC, compilers.Stacks = nil, append(compilers.Stacks, lockfile.Stack{GCC: stack.GCC})
		}
	}
	return rest, archivesOf(compilers)
}

// addOptional copies the optional compilers if it can, and counts the new files.
func (w *writer) addOptional(
	ctx context.Context, p *project.Project, lock *lockfile.Lock, optional []lockfile.Component,
) int {
	const lacks = "the mirror lacks the locked GCC, which only a host with no compiler for nvcc needs"
	missing, from := slices.DeleteFunc(optional, w.findCopy), p.Addresses(lock)
	before := len(w.copies)
	if len(missing) == 0 {
		return 0
	} else if from.Conda.IsZero() && len(p.Settings.Mirrors) == 0 {
		p.Settings.Report.Info("note: %s; to copy it, name a conda channel in GPUENV_CONDA", lacks)
	} else if err := w.fetch(ctx, p.Settings, from, missing); err != nil && ctx.Err() == nil {
		p.Settings.Report.Warn("%s: %v", lacks, err)
	}
	return len(w.copies) - before
}
