package doctor

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate"
	"gpuenv/activate/host"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/sh"
	"gpuenv/activate/loader"
	"gpuenv/activate/project"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
)

// lockedProject is the project that the doctor was started in.
type lockedProject struct {
	root, venv     string
	stack          *lockfile.Stack // nil without a lock
	view           string          // "" unless it is built, and its activation is the environment that is judged
	compatObstacle string          // why the locked compatibility driver cannot be used here
	redirected     []string        // real paths of the wheels' files that lead, or will lead, to the view

	env           string
	isolates      bool
	attachable    string // the real prefix of its Python environment, if that may be attached
	startObstacle string // why an attached Python would go on without the stack
}

// holds reports whether a file lies in the view.
func (p *lockedProject) holds(path string) bool { return p.view != "" && below(path, p.view) }

// enterProject makes the environment the one that `gpuenv run` would give, as far as that needs no change on disk.
func (e *exam) enterProject(settings project.Settings) error {
	p, err := project.Open(settings)
	if errors.Is(err, project.ErrNone) {
		return nil
	} else if err != nil {
		return err
	}
	e.project = &lockedProject{root: p.Root, venv: p.Env.Python.Venv, env: p.Env.Name, isolates: p.Env.Isolate}
	e.project.startObstacle = "the project has no stack that can be used"
	if activate.CheckAttach(p) == nil {
		e.project.attachable = paths.Real(p.Python().Prefix)
	}
	lockPath := filepath.Join(p.Root, lockfile.Name)
	lock, stale := p.Check()
	if stale != nil {
		e.addProblem(stale, warning, lockPath).Fix = advice("lock the project", "gpuenv lock")
		if lock, err = p.ReadLock(); err != nil {
			return nil
		}
	}
	e.project.stack, _ = lock.Stack(p.Env.Name, host.Platform())
	inspection, err := activate.Inspect(p, lock, activate.Options{})
	if err != nil {
		e.addProblem(err, failure, lockPath)
		return nil
	}
	e.project.startObstacle = startObstacle(p, stale, inspection)
	e.adopt(inspection, lockPath)
	return nil
}

func (e *exam) adopt(in *activate.Inspection, lockPath string) {
	e.project.compatObstacle = in.CompatObstacle
	if len(in.Drift) > 0 {
		e.add(Finding{
			Kind: drift, Severity: warning, File: in.Python.Prefix, Evidence: in.Drift, Summary: "the Python environment needs more than the lock gives",
			Fix: advice("lock what is installed", "gpuenv add --from "+sh.Word(e.shorten(in.Python.Prefix))),
		})
	}
	refusal := in.Wheels.Refusal()
	if refusal != nil {
		e.addProblem(refusal, failure, in.Wheels.Prefix())
	}
	if lost := in.Wheels.Lost; len(lost) > 0 {
		e.add(Finding{
			Kind: drift, Severity: failure, File: in.Wheels.Prefix(), Evidence: lost, Summary: "the libraries of some redirected wheels are links to nothing",
			Fix: advice("install them again", "pip install --force-reinstall --no-deps "+strings.Join(lost, " ")),
		})
	}
	if in.Obstacle != nil {
		e.addProblem(in.Obstacle, failure, in.View).Kind = unreadable
	}
	if !in.Built {
		e.add(Finding{
			Kind: drift, Severity: warning, File: lockPath, Summary: "the locked stack is not built yet, so this shell's libraries were judged in its place",
			Fix: advice("build it, and ask again", "gpuenv sync && gpuenv doctor"),
		})
		return
	}
	e.project.view, e.env = in.View, e.env.With(in.Changes)
	for _, mix := range in.Wheels.Redirected {
		e.project.redirected = append(e.project.redirected, mix.Paths()...)
	}
	if refusal != nil || len(in.Wheels.Mixes) == 0 {
		return
	}
	e.system.Replaced = in.Wheels.Covers(in.View, in.Layout)
	f := Finding{Kind: drift, Severity: warning, File: in.Wheels.Mixes[0].Folder, Fix: advice("let gpuenv redirect them, as `gpuenv run` does too", "gpuenv sync")}
	f.Summary = "the Python environment holds other releases than the locked ones"
	for _, mix := range in.Wheels.Mixes {
		f.say("%s", mix)
		e.project.redirected = append(e.project.redirected, mix.Paths()...)
	}
	if in.Jail == nil {
		e.add(f)
	}
}

// addProblem turns what another command would refuse with into a finding.
func (e *exam) addProblem(err error, severity Severity, file string) *Finding {
	f := Finding{Kind: drift, Severity: severity, File: file, Summary: err.Error(), Fix: advice("see what sync says", "gpuenv sync --dry-run")}
	if known, ok := errors.AsType[*problem.Error](err); ok && len(known.Hints) > 0 {
		f.Evidence, f.Fix = known.Details, known.Hints[0]
	}
	return e.add(f)
}

func (e *exam) isRedirected(path string) bool {
	return e.project != nil && slices.Contains(e.project.redirected, filepath.Join(paths.Real(filepath.Dir(path)), filepath.Base(path)))
}

// lockedFor returns the locked component that a library's soname belongs to.
func (e *exam) lockedFor(o *loader.Object) (lockfile.Component, bool) {
	component, ok := componentOf(sonameOf(o))
	if !ok || e.project == nil || e.project.view == "" || isPrivate(o.Name) {
		return lockfile.Component{}, false
	}
	for _, c := range e.project.stack.Components {
		if c.Name == component.Name && slices.Contains(component.Sonames(c.CUDA, c.Version), sonameOf(o)) {
			return c, true
		}
	}
	return lockfile.Component{}, false
}

func (e *exam) isLocked(o *loader.Object) bool {
	c, ok := e.lockedFor(o)
	return ok && (e.project.holds(o.Path) || slices.ContainsFunc(append([]version.Version{c.Version}, c.Left...), e.releaseOf(o.Name).Agrees))
}

// checkLocked is the promise itself: what is locked is what loads.
func (e *exam) checkLocked(o *loader.Object) {
	c, ok := e.lockedFor(o)
	if !ok || e.isLocked(o) || e.releaseOf(o.Name).IsZero() && sameContent(o.Path, filepath.Join(e.project.view, "lib", sonameOf(o))) {
		return
	}
	f := Finding{Kind: drift, Severity: failureIf(!e.releaseOf(o.Name).IsZero()), File: tidy(o.Name), topic: c.String()}
	f.Summary = fmt.Sprintf("the lock has %s, but another %s loads", c, sonameOf(o))
	f.say("loads: %s", e.account(o))
	f.Fix = advice("start it again through gpuenv, hiding the other copies", "gpuenv run --isolate -- COMMAND")
	if rule := o.Found.Decider; rule.Rule == loader.RPath && (e.python == nil || !e.python.Holds(tidy(rule.Owner.Name))) {
		f.Fix = advice("bind the file whose run path leads there to the view", "gpuenv rpath "+sh.Word(e.shorten(tidy(rule.Owner.Name))))
	}
	e.add(f)
}

// deferToLock softens what was found in the caller's environment while the view, which would mend it, is not built.
func (e *exam) deferToLock() {
	if e.project == nil || e.project.view != "" || e.project.stack == nil {
		return
	}
	for _, f := range e.findings {
		if slices.ContainsFunc(e.project.stack.Components, func(c lockfile.Component) bool { return c.Name == f.library }) && f.Severity == failure && !f.happened {
			f.Severity, f.Fix = warning, advice("the lock supplies it; build the stack", "gpuenv sync")
		}
	}
}
