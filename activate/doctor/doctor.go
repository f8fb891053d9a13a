// Package doctor finds out which file each GPU library resolves to, and what is wrong with the result.
//
// It changes nothing, and starts no program but nvidia-smi and the command that it is asked to watch.
// Each installed framework, or each named file, is a subject. The loader model plays the import of each
// subject, alone and in pairs, with what it opens later; such a process is a scene, and the checks judge it.
package doctor

import (
	"cmp"
	"context"
	"io"
	"runtime"
	"slices"

	"gpuenv/activate/environ"
	"gpuenv/activate/host"
	"gpuenv/activate/loader"
	"gpuenv/activate/project"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
)

// Request says what to examine. With none of Files, PID and Command, it is the Python environment that will run.
type Request struct {
	Settings project.Settings
	Env      environ.Env // the caller's variables
	Files    []string    // programs, libraries, or one Python environment
	PID      int
	Command  []string
	Output   io.Writer // gets the command's standard output
	Log      io.Reader // an error log to explain
}

// Report is the doctor's answer.
type Report struct {
	Verdict   string    `json:"verdict"`
	Findings  []Finding `json:"findings"` // the gravest first
	Checked   []string  `json:"checked"`  // the machine, the environment and the subjects, in words
	Libraries []Library `json:"libraries"`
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

// exam is the state of one examination.
type exam struct {
	machine host.Machine
	driver  version.Version // that of the libcuda in use, where it is a compatibility driver; else the machine's
	system  *loader.System
	dir     string
	env     environ.Env // of the processes that are judged
	caller  environ.Env // of gpuenv itself, activated; it differs from env only for another process
	project *lockedProject

	python    *pyenv.Env
	installed []pyenv.Distribution
	imported  map[string]pyenv.Distribution // the first of each name
	held      []pyenv.Library
	subjects  []*subject

	origins   map[string]origin
	names     map[string][]string
	absences  []absence
	findings  []*Finding
	libraries []Library
	checked   []string
}

func newExam(settings project.Settings, env environ.Env, files ...string) (*exam, error) {
	if runtime.GOOS != "linux" {
		return nil, problem.BadInput("the doctor knows only Linux's loader").Hint("run it on the machine where the program runs")
	}
	e := &exam{system: loader.NewSystem(), dir: settings.Dir, env: env, origins: map[string]origin{}, names: map[string][]string{}}
	err := e.enterProject(followAttachment(settings, env, files))
	e.caller = e.env
	return e, err
}

func (e *exam) getenv(name string) string { return e.env[name] }

// Examine runs every check that applies. Its error is for a request that cannot be carried out, never for a finding.
func Examine(request Request) (*Report, error) {
	e, err := newExam(request.Settings, request.Env, request.Files...)
	if err != nil {
		return nil, err
	}
	var log logFacts
	if request.Log != nil {
		if log, err = readLog(request.Log); err != nil {
			return nil, err
		}
	}
	e.machine = host.Detect(context.Background())
	var run *outcome
	switch {
	case request.Command != nil:
		run, err = e.examineCommand(request.Command, request.Output)
	case request.PID != 0:
		err = e.examineProcess(request.PID)
	default:
		err = e.examineFiles(request.Files)
	}
	if err != nil {
		return nil, err
	}
	if line := e.attachedLine(); line != "" {
		e.checked = slices.Insert(e.checked, 0, line)
	}
	e.reportAbsences()
	if !e.explain(log.clues, false) && request.Log != nil {
		e.checked = append(e.checked, "the log, which has no line that gpuenv knows as a GPU library's")
	}
	if run != nil {
		e.explainOutcome(run)
	}
	e.deferToLock()
	return e.report(), nil
}

func (e *exam) examineFiles(files []string) error {
	named, err := e.openFiles(files)
	if err != nil {
		return err
	}
	e.checkDriver()
	if len(named) > 0 {
		e.checkSubjects(named)
		return nil
	}
	e.checkEnvironment()
	return nil
}

// checkEnvironment judges every package that uses a GPU and, failing those, whatever the search path offers.
func (e *exam) checkEnvironment() {
	subjects := slices.Concat(e.subjects, e.otherPackages())
	e.checkSubjects(subjects)
	if len(subjects) == 0 || e.project != nil {
		e.checkScene(e.play(e.ambient()))
	}
	e.checkInstalled(e.installed)
	e.checkCompiler()
}

func (e *exam) checkSubjects(subjects []*subject) {
	var scenes []*scene
	for _, s := range subjects {
		alone := e.play(s)
		e.checkScene(alone)
		e.checkBuild(s, alone)
		e.checked = appendOnce(e.checked, s.describe())
		scenes = append(scenes, alone)
	}
	for i, first := range subjects {
		for j, second := range subjects {
			if i != j && first.canShare() && second.canShare() && disagree(scenes[i], scenes[j]) {
				e.checkScene(e.play(first, second))
			}
		}
	}
}

func (e *exam) report() *Report {
	r := &Report{Findings: []Finding{}, Libraries: append([]Library{}, e.libraries...), Checked: slices.Concat(e.setting(), e.checked)}
	for _, f := range e.findings {
		f.Evidence = append([]string{}, f.Evidence...)
		r.Findings = append(r.Findings, *f)
	}
	slices.SortStableFunc(r.Findings, func(a, b Finding) int { return b.Severity.rank() - a.Severity.rank() })
	slices.SortStableFunc(r.Libraries, func(a, b Library) int { return cmp.Compare(a.Soname, b.Soname) })
	r.Verdict = r.verdict()
	return r
}
