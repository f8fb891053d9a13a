package doctor

import (
	"path/filepath"

	"gpuenv/activate"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/startup"
	"gpuenv/resolver/manifest"
)

// attachState is what a plain start of the examined Python gets.
type attachState int

const (
	notAttached attachState = iota
	attachedHere
	attachedToOtherProject
	attachedToOtherEnv

	// In the states from here on, it is attached and gets no stack.
	recordDamaged
	pythonChanged
	projectGone
	programGone
	needsIsolation
	needsSync
)

// attachment is the state of an attached Python. It is an observation where the state is a fault.
type attachment struct {
	judgement
	state  attachState
	record startup.Attachment
	err    error
}

func (a attachment) isBroken() bool { return a.state >= recordDamaged }

func checkAttachment(p *picture) []observation {
	if a := p.attachment(); a.isBroken() {
		return []observation{a}
	}
	return nil
}

func (p *picture) attachment() (a attachment) {
	if !p.python.exists() {
		return a
	}
	var attached bool
	a.record, attached, a.err = startup.Read(p.python.Prefix)
	a.judgement = judgement{kind: drift, severity: warning, file: p.python.Prefix, topic: "attachment"}
	switch {
	case !attached:
	case a.err != nil:
		a.state = recordDamaged
	case !startup.Reaches(p.python.Prefix, p.python.Sites):
		a.state = pythonChanged
	case !paths.Exists(filepath.Join(a.record.Project, manifest.Name)):
		a.state = projectGone
	case !paths.Exists(a.record.Program) && len(p.onPath("gpuenv")) == 0:
		a.state = programGone
	case p.project == nil || paths.Real(a.record.Project) != paths.Real(p.project.Root):
		a.state = attachedToOtherProject
	case a.record.Env != p.project.Env.Name:
		a.state = attachedToOtherEnv
	case p.project.Env.Isolate:
		a.state = needsIsolation
	case !p.project.canStart():
		a.state = needsSync
	default:
		a.state = attachedHere
	}
	return a
}

// canStart reports whether an attached Python, which may not lock, download or edit, would get the stack.
func (lp *lockedProject) canStart() bool {
	in := lp.inspection
	if in == nil || lp.stale != nil {
		return false
	}
	wasSynced := in.Built || paths.Exists(filepath.Join(lp.Root, ".gpuenv", lp.Env.Name))
	return wasSynced && in.View != "" && len(in.Wheels.Mixes) == 0
}

// canAttach reports whether the examined Python is the project's, is not attached yet, and may be.
func (p *picture) canAttach() bool {
	if p.project == nil || !p.python.exists() || activate.CheckAttach(p.project.Project) != nil {
		return false
	}
	return paths.Real(p.python.Prefix) == paths.Real(p.project.Python().Prefix) && p.attachment().state == notAttached
}

func (a attachment) describe(p *picture) description {
	d := summarise("the %s is attached, but its plain python does not get the locked libraries", p.python.Kind)
	switch a.state {
	case recordDamaged:
		d.say("%v", a.err)
	case pythonChanged:
		d.say("it was attached when it had another Python than %v", p.python.Version)
	case projectGone:
		d.say("its project, %s, has no %s", a.record.Project, manifest.Name)
	case programGone:
		d.say("%s has gone, and there is no gpuenv on PATH", a.record.Program)
	case needsIsolation:
		d.say("the project asks for isolation, which plain python cannot enter")
		return d.fix(advise("start it through gpuenv, and take the start-up files out", "gpuenv restore"))
	case needsSync:
		d.say("%s", p.project.whyItCannotStart())
		return d.fix(advise("sync the project", "gpuenv sync"))
	}
	return d.fix(advise("attach it again, in its project", "gpuenv attach"))
}

func (lp *lockedProject) whyItCannotStart() string {
	switch {
	case lp.inspection == nil:
		return "the project has no stack that can be used"
	case lp.stale != nil:
		return lp.stale.Error()
	case len(lp.inspection.Wheels.Mixes) > 0:
		return lp.inspection.Wheels.Mixes[0].Copy.String() + " must be redirected"
	}
	return "the locked stack is not built"
}

// attachedLine is what the doctor and `which` say of an attached Python, or "".
func (p *picture) attachedLine() string {
	a, state := p.attachment(), "attached, but its plain python does not get this now"
	switch a.state {
	case notAttached:
		return ""
	case attachedHere:
		state = "attached, so its plain python gets the same"
	case attachedToOtherProject:
		state = "attached to the project " + a.record.Project
	case attachedToOtherEnv:
		state = "attached to the environment " + a.record.Env
	}
	return p.shorten(p.python.Prefix) + " is " + state
}
