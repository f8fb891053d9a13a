package doctor

import (
	"slices"

	"gpuenv/activate/internal/sh"
)

// explainRun explains what a command printed. It reports whether anything accounts for the command's failure.
func (fs *faults) explainRun(p *picture, r *run) bool {
	explained := fs.explain(p, r.log, r)
	if !r.failed() {
		return explained
	}
	for _, f := range fs.all {
		f.inRun = true
	}
	if r.probed != nil {
		// Other packages' faults are in the picture too, so only a line of its own accounts for a probe.
		if !slices.ContainsFunc(fs.all, func(f *fault) bool { return f.accountsForFailureIn(r.log) }) {
			severity := p.stakesOfRun(r).atMost(failureIf(!r.timedOut))
			fs.add(failedProbe{judgement{kind: probeFailed, severity: severity, file: r.probed.place(), topic: r.title},
				r})
		}
		return explained
	}
	if explained || slices.ContainsFunc(fs.all, func(f *fault) bool { return f.severity == failure }) {
		return true
	}
	fs.add(unexplainedRun{judgement{kind: notTheStack, severity: info, topic: r.title}, r})
	return false
}

// stakesOfRun is the most that a run proves. The run is nil for a log that was given as a file.
func (p *picture) stakesOfRun(r *run) Severity {
	switch {
	case r == nil:
		return failure
	case !r.failed():
		return warning // it did without whatever it complained of
	case r.probed != nil && p.stakesOfLateTool(r.probed.dist) == info:
		return warning // it only came with its framework
	}
	return failure
}

// unexplainedRun is a command that failed, with nothing wrong in what it loaded.
type unexplainedRun struct {
	judgement
	run *run
}

func (o unexplainedRun) describe(*picture) description {
	d := summarise("%s %s, but the GPU libraries that it loaded fit together", o.run.title, o.run.ending())
	if !slices.ContainsFunc(o.run.images, func(i *image) bool { return i.usesGPU }) {
		d = summarise("%s %s before it loaded any GPU library", o.run.title, o.run.ending())
		return d.fix(advise("look in the program itself"))
	}
	return d.fix(advise("look in the program itself; an error of the GPU shows at its own line with",
		"export CUDA_LAUNCH_BLOCKING=1"))
}

// accountsForFailureIn wants a line of the log that is the fault's, where one of the two proves a failure.
func (f *fault) accountsForFailureIn(log logFacts) bool {
	return slices.ContainsFunc(log.clues, func(c clue) bool {
		return slices.Contains(f.logLines, c.line) && (f.severity == failure || c.gravity() == failure)
	})
}

// failedProbe is a package that fails when it is tried, where no error accounts for that.
type failedProbe struct {
	judgement
	run *run
}

func (o failedProbe) describe(p *picture) description {
	r := o.run
	d := summarise("%s fails before its import", r.title)
	if len(r.steps) > 0 {
		last := r.steps[len(r.steps)-1]
		if d = summarise("%s fails at the step %q", r.title, last.Name); last.Detail != "" {
			d.say("%s", last.Detail)
		}
	}
	if d.say("the probe %s", r.ending()); r.timedOut {
		d.summary = r.title + " was too slow to be tried"
		return d.fix(advise("give it more time", "gpuenv doctor --probe --timeout 600"))
	}
	if len(r.steps) > 1 { // its import passes
		return d.fix(advise("see all that it prints", "gpuenv doctor --probe -v "+sh.Word(p.shorten(p.python.Prefix))))
	}
	return d.fix(advise("see all that it prints",
		"gpuenv doctor -- "+sh.Word(p.shorten(p.python.Python))+" -c "+sh.Word("import "+r.probed.module())))
}
