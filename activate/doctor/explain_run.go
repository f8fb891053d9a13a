package doctor

import "slices"

// explainRun explains what a command printed. It reports whether anything accounts for the command's failure.
func (fs *faults) explainRun(p *picture, r *run) bool {
	if !r.failed() {
		// It did without whatever it complained of, so its lines prove no failure.
		var mild logFacts
		for _, c := range r.log.clues {
			softened := *c.rule
			softened.severity = softened.severity.atMost(warning)
			c.rule = &softened
			mild.clues = append(mild.clues, c)
		}
		return fs.explain(p, mild, false)
	}
	explained := fs.explain(p, r.log, true)
	for _, f := range fs.all {
		f.inRun = true
	}
	if explained || slices.ContainsFunc(fs.all, func(f *fault) bool { return f.severity == failure }) {
		return true
	}
	fs.add(unexplainedRun{judgement{kind: notTheStack, severity: info, topic: r.title}, r})
	return false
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
	return d.fix(advise("look in the program itself; an error of the GPU shows at its own line with", "export CUDA_LAUNCH_BLOCKING=1"))
}
