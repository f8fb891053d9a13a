package mirror

import (
	"context"
	"slices"

	"gpuenv/activate/project"
	"gpuenv/resolver/lockfile"
)

// withoutSpareCompilers is the lock less the compilers that no manifest entry forces, and those as downloads.
// Most hosts never fetch one, so a mirror that cannot have it is still of use.
func withoutSpareCompilers(lock *lockfile.Lock) (rest *lockfile.Lock, spare []lockfile.Component) {
	rest, compilers := &lockfile.Lock{Stacks: slices.Clone(lock.Stacks)}, &lockfile.Lock{}
	for i, stack := range rest.Stacks {
		if stack.GCC != nil && !stack.GCC.Forced {
			rest.Stacks[i].GCC, compilers.Stacks = nil, append(compilers.Stacks, lockfile.Stack{GCC: stack.GCC})
		}
	}
	return rest, archivesOf(compilers)
}

// addSpare copies what it can of them, and counts the new files.
func (w *writer) addSpare(ctx context.Context, p *project.Project, lock *lockfile.Lock, spare []lockfile.Component) int {
	const lacks = "the mirror lacks the locked GCC, which only a host with no compiler for nvcc needs"
	missing, from := slices.DeleteFunc(spare, w.findCopy), p.Addresses(lock)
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
