package doctor

import (
	"errors"
	"path/filepath"
	"slices"

	"gpuenv/activate/internal/sh"
	"gpuenv/activate/loader"
	"gpuenv/activate/wheels"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/problem"
)

// checkProject holds the manifest, the lock, the view and the Python environment against each other.
func checkProject(p *picture) (all []observation) {
	lp := p.project
	if lp == nil {
		return nil
	}
	at := func(severity Severity, file, topic string) judgement {
		return judgement{kind: drift, severity: severity, file: file, topic: topic}
	}
	if lp.stale != nil {
		all = append(all, staleLock{at(warning, lp.lockPath(), "stale"), lp.stale})
	}
	if lp.refusal != nil {
		all = append(all, refusal{at(failure, lp.lockPath(), "refused"), lp.refusal})
	}
	in := lp.inspection
	if in == nil {
		return all
	}
	if len(in.Drift) > 0 {
		all = append(all, beyondLock{at(warning, in.Python.Prefix, "beyond"), in.Drift})
	}
	if err := in.Wheels.Refusal(); err != nil {
		all = append(all, refusal{at(failure, in.Wheels.Prefix(), "wheels"), err})
	}
	if len(in.Wheels.Lost) > 0 {
		all = append(all, lostWheels{at(failure, in.Wheels.Prefix(), "lost"), in.Wheels.Lost})
	}
	if in.Obstacle != nil {
		all = append(all, refusal{judgement{kind: unreadable, severity: failure, file: in.View}, in.Obstacle})
	}
	if lp.view == "" {
		all = append(all, unbuiltView{at(warning, lp.lockPath(), "unbuilt")})
	}
	if lp.willRedirect() && in.Jail == nil {
		all = append(all, pendingRedirect{at(warning, in.Wheels.Mixes[0].Folder, "redirect"), in.Wheels.Mixes})
	}
	return all
}

// refusal is what `gpuenv run` would refuse with.
type refusal struct {
	judgement
	err error
}

func (o refusal) describe(*picture) description {
	d := description{summary: o.err.Error()}
	if known, ok := errors.AsType[*problem.Error](o.err); ok && len(known.Hints) > 0 {
		d.evidence = known.Details
		return d.fix(advise(known.Hints[0]))
	}
	return d.fix(advise("see what sync says", "gpuenv sync --dry-run"))
}

type staleLock struct {
	judgement
	err error
}

func (o staleLock) describe(p *picture) description {
	d := refusal(o).describe(p)
	d.remedies = nil
	return d.fix(remedy{sentence: "lock the project", lock: &lockRequest{isOnlyLock: true}},
		advise("see what stands in the way of a lock", "gpuenv lock"))
}

// beyondLock is an installed framework that the lock lacks, or that needs more than the lock gives.
type beyondLock struct {
	judgement
	lines []string
}

func (o beyondLock) describe(p *picture) description {
	d := description{summary: "the Python environment needs more than the lock gives", evidence: o.lines}
	return d.fix(remedy{sentence: "lock what is installed", lock: &lockRequest{from: o.file, isOnlyLock: true}},
		advise("install the locked builds in their place", "gpuenv install"))
}

type lostWheels struct {
	judgement
	requirements []string
}

func (o lostWheels) describe(p *picture) description {
	d := description{summary: "the libraries of some redirected wheels are links to nothing", evidence: o.requirements}
	again := append([]string{"--force-reinstall", "--no-deps"}, o.requirements...)
	return d.fix(advise("install them again", p.pip("install", again...)))
}

type unbuiltView struct{ judgement }

func (unbuiltView) describe(*picture) description {
	return summarise("the locked stack is not built yet, so this shell's libraries were judged in its place").
		fix(advise("build it, and ask again", "gpuenv sync && gpuenv doctor"))
}

type pendingRedirect struct {
	judgement
	mixes []wheels.Mix
}

func (o pendingRedirect) describe(*picture) description {
	d := summarise("the Python environment holds other releases than the locked ones")
	for _, mix := range o.mixes {
		d.say("%s", mix)
	}
	return d.fix(advise("let gpuenv redirect them, as `gpuenv run` does too", "gpuenv sync"))
}

// checkLocked is the promise itself: what is locked is what loads.
func checkLocked(p *picture, proc *process) (all []observation) {
	for _, o := range proc.gpuLibraries() {
		locked, ok := p.lockedFor(sonameOf(o))
		if !ok || p.view() == "" || p.isLocked(o) || proc.keepsPrivate(o) {
			continue
		}
		isKnown := !p.releaseOf(o.Name).IsZero()
		if isKnown || !sameContent(o.Path, filepath.Join(p.view(), "lib", sonameOf(o))) {
			j := judgement{kind: drift, severity: failureIf(isKnown), file: tidy(o.Name), topic: locked.String()}
			all = append(all, notLocked{j, o, locked})
		}
	}
	return all
}

// keepsPrivate reports whether only a package's own renamed name leads to a library.
// Such a copy may keep its public soname, and then it answers to that too if it is the first to load.
func (proc *process) keepsPrivate(o *loader.Object) bool {
	isPublic := func(l *loader.Lookup) bool { return l.Winner == o && !isPrivate(l.Name) }
	return isPrivate(o.Name) && !slices.ContainsFunc(proc.Lookups, isPublic)
}

// notLocked is a library that loads in place of the locked one.
type notLocked struct {
	judgement
	library *loader.Object
	locked  lockfile.Component
}

func (o notLocked) describe(p *picture) description {
	d := summarise("the lock has %s, but another %s loads", o.locked, sonameOf(o.library))
	d.say("loads: %s", p.account(o.library))
	return d.fix(p.enforceLock(o.library))
}

// enforceLock keeps a library from winning over the view's.
func (p *picture) enforceLock(o *loader.Object) remedy {
	if by := o.Found.Decider; by.Rule == loader.RPath {
		owner := tidy(by.Owner.Name)
		if isPackages := p.python.exists() && p.python.Holds(owner); !isPackages {
			return advise("bind the file whose run path leads there to the view",
				"gpuenv rpath "+sh.Word(p.shorten(owner)))
		}
	}
	return advise("start it again through gpuenv, hiding the other copies", "gpuenv run --isolate -- COMMAND")
}
