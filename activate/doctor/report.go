package doctor

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"gpuenv/activate/doctor/internal/probe"
	"gpuenv/activate/loader"
	"gpuenv/resolver/version"
)

// Report is the doctor's answer.
type Report struct {
	Verdict   string    `json:"verdict"`
	Findings  []Finding `json:"findings"` // the gravest first
	Checked   []string  `json:"checked"`  // the machine, the environment and the subjects, in words
	Libraries []Library `json:"libraries"`

	// Explained says whether a finding accounts for the log, or for the command's failure. It is nil with neither.
	Explained *bool `json:"explained,omitempty"`
	// Likeliest is the line of an unexplained log that most looks like the failure, if any does.
	Likeliest string `json:"likeliest,omitempty"`

	Probes []probeResult `json:"probes,omitempty"`

	background background
}

// probeResult is how far the trial of one package got.
type probeResult struct {
	Package string       `json:"package"`
	Passed  bool         `json:"passed"`
	Steps   []probe.Step `json:"steps"`
}

// Library is a GPU library that loads.
type Library struct {
	Soname  string          `json:"soname"`
	Version version.Version `json:"version"`
	Path    string          `json:"path"`
	Rule    loader.Rule     `json:"rule"`
	Loaded  bool            `json:"loaded"` // it was seen in a real process, and is not a prediction
}

// Failed reports whether any finding is an error.
func (r *Report) Failed() bool { return len(r.Findings) > 0 && r.Findings[0].Severity == failure }

// OfLog lists the findings that account for a line of the log, the gravest first.
func (r *Report) OfLog() []Finding {
	return filter(r.Findings, func(f Finding) bool { return f.inLog })
}

func (r *Report) isUnexplained() bool { return r.Explained != nil && !*r.Explained }

// newReport is the one pass from observations to words. The log may be nil.
func newReport(p *picture, observations []observation, log *logFacts) *Report {
	r := &Report{Findings: []Finding{}, Checked: p.checked(), Libraries: p.libraries(), background: p.background()}
	fs := merge(p, observations)
	if log != nil {
		r.noteExplained(fs.explain(p, *log, nil), log.likeliest)
	}
	for _, run := range p.runs {
		if explained := fs.explainRun(p, run); run.failed() {
			r.noteExplained(explained, run.log.likeliest)
		}
		if run.probed != nil {
			r.Probes = append(r.Probes, probeResult{run.title, run.state.Success(),
				append([]probe.Step{}, run.steps...)})
		}
	}
	fs.deferToLock(p)
	fs.rank()
	a := advisor{p, map[string]trial{}}
	for _, f := range fs.all {
		r.Findings = append(r.Findings, a.word(f))
	}
	r.Verdict = r.verdict(log != nil)
	return r
}

// noteExplained keeps the first failure that is not explained.
func (r *Report) noteExplained(explained bool, likeliest string) {
	if r.isUnexplained() {
		return
	}
	if r.Explained = &explained; !explained {
		r.Likeliest = likeliest
	}
}

func (a advisor) word(f *fault) Finding {
	const mostSymbols, mostLogLines = 6, 3
	d := f.observed.describe(a.picture)
	evidence := append([]string{}, d.evidence...)
	if len(f.unbound) > 0 {
		var lines []string
		for _, u := range f.unbound {
			lines = appendOnce(lines, "  "+u.message())
		}
		if lines = lines[:min(len(lines), mostSymbols)]; f.severity == info {
			lines = lines[:1]
		}
		evidence = slices.Concat(evidence, []string{"the loader would say:"}, lines)
	}
	for _, line := range f.logLines[:min(len(f.logLines), mostLogLines)] {
		evidence = append(evidence, "log: "+line)
	}
	fix, refusals := advise("the lock supplies it; build the stack", "gpuenv sync"), []string(nil)
	if !f.isPending {
		wasOutside := a.running != nil || len(f.logLines) > 0 && len(a.runs) == 0
		fix, refusals = a.choose(d.remedies, wasOutside)
	}
	return Finding{
		Kind: f.kind, Severity: f.severity, Summary: d.summary, File: f.file, Evidence: append(evidence, refusals...),
		Fix: fix.String(), inLog: len(f.logLines) > 0,
	}
}

func (r *Report) verdict(hasLog bool) string {
	counts := map[Severity]int{}
	for _, f := range r.Findings {
		counts[f.Severity]++
	}
	var tally []string
	for _, severity := range []Severity{failure, warning} {
		if counts[severity] > 0 {
			tally = append(tally, count(counts[severity], string(severity)))
		}
	}
	ofLog := r.OfLog()
	isOutside := len(ofLog) > 0 && !slices.ContainsFunc(ofLog, func(f Finding) bool { return f.Kind != notTheStack })
	opening := ""
	switch {
	case r.isUnexplained() && hasLog:
		opening = "gpuenv cannot explain this log."
	case r.isUnexplained():
		opening = "gpuenv cannot explain this failure."
	case r.Explained != nil && isOutside:
		opening = "What the log shows is most likely no fault of the GPU stack."
	case counts[failure] > 0 && slices.Contains([]Kind{missingSystemLib, hostTooOld, hostState}, r.Findings[0].Kind):
		return fmt.Sprintf("The system below the GPU stack is at fault: %s.", list(tally))
	case counts[failure] > 0:
		return fmt.Sprintf("The GPU stack is broken: %s.", list(tally))
	case counts[warning] > 0 && r.Explained != nil:
		return fmt.Sprintf("The log has a likely cause, and no sure one: %s.", list(tally))
	case counts[warning] > 0:
		return fmt.Sprintf("No error in the GPU stack, but %s.", list(tally))
	case r.Explained != nil:
		return "The log has a likely cause, and nothing else is wrong here."
	case len(r.Libraries) == 0:
		return "Nothing is wrong here, and no GPU library is in use."
	default:
		return "The GPU stack is fine."
	}
	if tally == nil {
		return opening
	}
	return fmt.Sprintf("%s The findings have %s.", opening, list(tally))
}

// libraries lists the GPU libraries of all processes, each file once.
func (p *picture) libraries() []Library {
	all := []Library{}
	for _, proc := range p.processes {
		for _, o := range proc.gpuLibraries() {
			library := Library{
				Soname: sonameOf(o), Version: p.releaseOf(o.Name), Path: tidy(o.Name), Rule: o.Found.Decider.Rule,
			}
			for _, path := range proc.seen {
				library.Loaded = library.Loaded || proc.Is(o, path)
			}
			if i := slices.IndexFunc(all, func(other Library) bool { return proc.Is(o, other.Path) }); i < 0 {
				all = append(all, library)
			} else if library.Loaded {
				all[i] = library
			}
		}
	}
	slices.SortStableFunc(all, func(a, b Library) int { return cmp.Compare(a.Soname, b.Soname) })
	return all
}

// checked describes what was judged.
func (p *picture) checked() []string {
	lines := []string{p.machineLine()}
	if p.view() != "" {
		lines = append(lines, "the project "+p.project.Root+", as `gpuenv run` activates it")
	}
	if p.python.exists() {
		lines = append(lines, fmt.Sprintf("the %s %s", p.python.Kind, p.python.Prefix))
	}
	if line := p.attachedLine(); line != "" {
		lines = append(lines, line)
	}
	if s := p.running; s != nil {
		lines = append(lines, fmt.Sprintf("process %d (%s), with its own environment", s.pid, s.program))
	}
	for _, r := range p.runs {
		if r.probed == nil {
			lines = append(lines, r.title+", which "+r.ending())
		}
	}
	if compat := p.machine.Compat; compat != nil && compat.Obstacle == "" && !p.machine.Module.IsZero() {
		dir := filepath.Dir(tidy(p.driverLookups[0].Winner.Name))
		lines = append(lines, fmt.Sprintf("compatibility driver %s in %s, over the kernel module %s", compat.Version,
			dir, p.machine.Module))
	}
	for _, proc := range p.processes {
		for _, s := range proc.judgedAlone() {
			if s.isPackage() || proc.seen == nil {
				lines = appendOnce(lines, s.titleWithCUDA())
			}
		}
	}
	return append(lines, p.compilerLines()...)
}

func (p *picture) machineLine() string {
	line := string(p.machine.Platform) + ", no NVIDIA driver"
	if v := cmp.Or(p.machine.Driver, p.machine.Module); !v.IsZero() {
		line = fmt.Sprintf("%s, driver %s", p.machine.Platform, v)
	} else if p.hasDriver() {
		line = string(p.machine.Platform) + ", a driver of unknown version"
	}
	for _, gpu := range appendOnce(nil, p.machine.GPUs...) {
		if line += ", " + gpu.Name; gpu.SM != 0 {
			line += " (" + gpu.SM.String() + ")"
		}
	}
	return line
}

func (p *picture) compilerLines() []string {
	nvcc := p.findNVCC()
	if nvcc == "" || !p.isWhole {
		return nil
	}
	lines := []string{"nvcc at " + nvcc}
	if release := p.toolRelease(nvcc); !release.IsZero() {
		lines[0] = fmt.Sprintf("nvcc %s at %s", release, nvcc)
	}
	if compiler := p.hostCompiler(nvcc); compiler.Major > 0 && p.inView(nvcc) {
		lines = append(lines, fmt.Sprintf("GCC %d at %s", compiler.Major, compiler.Program))
	}
	return lines
}
