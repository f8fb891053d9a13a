// Package activate turns a project's lock into a view, and into an environment in which the locked libraries, and only they, load.
//
// Prepare does the work and leaves a stamp. Recall answers from that stamp while nothing has changed.
// Inspect gives the same answer as Prepare and changes nothing. See docs/how-loading-works.md.
package activate

import (
	"context"

	"gpuenv/activate/download"
	"gpuenv/activate/environ"
	"gpuenv/activate/isolate"
	"gpuenv/activate/project"
	"gpuenv/activate/pyenv"
	"gpuenv/activate/view"
	"gpuenv/activate/wheels"
	"gpuenv/resolver/lockfile"
)

// ViewVariable names the active view.
const ViewVariable = "GPUENV_VIEW"

// Purpose is what an activation is for.
type Purpose int

const (
	ToRun   Purpose = iota // a program is about to start
	ToSync                 // the same, and nvidia-smi is asked about the machine
	ToPrint                // only variables can be passed on, so there is no isolation
	toPrompt
)

// Options are the choices of the command line.
type Options struct {
	Purpose Purpose
	Locked  bool // fail on a stale lock
	Isolate bool
	entered bool // the user started a shell in the project, so its prompts need no `allow`
}

// Activation is all that it takes to start a program in a project.
type Activation struct {
	View     string
	Changes  []environ.Change
	Layers   []string      // folders outside the view that belong on the library path: links to the driver, and masks
	Jail     *isolate.Jail // nil unless the program is to be isolated
	Warnings []string      // of failures that are sure to come; they are repeated at every start
}

// Result is an activation and what it was made from.
type Result struct {
	Activation
	lock   *lockfile.Lock
	Stack  *lockfile.Stack
	Layout *view.Layout
	Python *pyenv.Env   // nil if there is none
	Wheels *wheels.Plan // as it was before any change
	Drift  []string     // installed frameworks that the lock lacks, and what they need beyond it
}

// Prepare downloads what is missing, builds the view, and makes the Python environment agree with it.
func Prepare(ctx context.Context, p *project.Project, options Options) (*Result, error) {
	j, err := newJob(p, options)
	if err != nil {
		return nil, err
	}
	defer j.store.Close()
	lock, err := p.Current(ctx, options.Locked)
	if err != nil {
		return nil, err
	}
	if err := j.sync(ctx, lock); err != nil {
		return nil, err
	}
	return &j.Result, nil
}

// Inspection is what Prepare would give, and what it would have to do first.
type Inspection struct {
	Result                   // without a Layout, View or Changes while a download is missing
	Downloads *download.Plan // not to be run
	Built     bool           // the view and the layers exist
}

// Inspect looks at a project and one of its locks. It writes nothing, and opens no socket.
// Whether the Python environment can be mended is for Wheels.Refusal to say.
func Inspect(p *project.Project, lock *lockfile.Lock, options Options) (*Inspection, error) {
	j, err := newJob(p, options)
	if err != nil {
		return nil, err
	}
	defer j.store.Close()
	j.readOnly = true
	if err := j.survey(lock); err != nil {
		return nil, err
	}
	downloads := download.NewPlan(p.Settings, j.store, "", j.archives())
	listings, complete := j.stored()
	if !complete {
		return &Inspection{Result: j.Result, Downloads: downloads}, nil
	}
	j.layOut(listings)
	var built bool
	if j.View, built, err = j.store.FindView(j.Layout.Entries()); err != nil {
		return nil, err
	}
	if err := j.compose(); err != nil {
		return nil, err
	}
	return &Inspection{j.Result, downloads, built && !j.lacksLayer}, nil
}
