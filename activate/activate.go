// Package activate turns a project's lock into a view, and into an environment in which only the locked libraries load.
//
// An activation has three steps. observe reads the project, the machine and the Python environment into a value,
// makePlan decides from that value alone, and apply carries the plan out.
//
// Prepare takes all three steps, and leaves a stamp of what was read. Recall answers from that stamp while nothing has
// changed. Inspect takes the first two steps, so it gives the same answer as Prepare and changes nothing.
// See docs/how-loading-works.md.
package activate

import (
	"context"
	"runtime"
	"slices"
	"strings"

	"gpuenv/activate/download"
	"gpuenv/activate/environ"
	"gpuenv/activate/internal/recorder"
	"gpuenv/activate/isolate"
	"gpuenv/activate/project"
	"gpuenv/activate/pyenv"
	"gpuenv/activate/view"
	"gpuenv/activate/wheels"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/problem"
	"gpuenv/store"
)

// ViewVariable names the active view.
const ViewVariable = "GPUENV_VIEW"

// Purpose is what an activation is for.
type Purpose int

const (
	ToRun    Purpose = iota // a program is about to start
	ToSync                  // the same, and nvidia-smi is asked about the machine
	ToPrint                 // only variables can be passed on, so there is no isolation
	toPrompt                // a prompt hook or a starting Python asks, so nothing may be downloaded or edited
)

// Options are the choices of the command line.
type Options struct {
	Purpose Purpose
	Locked  bool // fail on a stale lock
	Isolate bool

	inProjectShell bool // the user started `gpuenv shell` in the project, so its prompts need no `allow`
	once           bool // the lock is that of --with, so nothing of the project or its Python environment may change

	python          string // the prefix of the Python that asks for this activation, or ""
	isForeignPython bool   // that Python is not the project's, so the project's link and gc root stay as they are
}

// Activation is all that it takes to start a program in a project.
type Activation struct {
	View     string
	Changes  []environ.Change
	Layers   []string      // more folders for the library path: driver links, masks and GCC's libraries
	Jail     *isolate.Jail // nil unless the program is to be isolated
	Warnings []string      // about failures that are sure to come; every start repeats them

	IfInstalled string // a warning that holds only for a program that installs packages; see WarningFor
}

// Result is an activation and what it was made from.
type Result struct {
	Activation
	Stack  *lockfile.Stack
	Layout *view.Layout
	Python *pyenv.Env   // nil if there is none
	Wheels *wheels.Plan // as it was before any change
	Drift  []string     // installed frameworks that the lock lacks, and what they need beyond it
}

// Prepare downloads what is missing, builds the view, and makes the Python environment agree with it.
func Prepare(ctx context.Context, p *project.Project, options Options) (*Result, error) {
	if err := checkPlace(p); err != nil {
		return nil, err
	}
	defer KeepHomeOwner(p.Settings)()
	defer restoreFolderOwner(p.Root)
	lock, err := p.Current(ctx, options.Locked)
	if err != nil {
		return nil, err
	}
	return prepare(ctx, p, lock, options)
}

// PrepareOnce is Prepare for the project and lock that project.Once returns.
// It leaves no stamp, and gc may delete the view once no process uses it.
func PrepareOnce(ctx context.Context, p *project.Project, lock *lockfile.Lock, options Options) (*Result, error) {
	if err := checkPlace(p); err != nil {
		return nil, err
	}
	options.once = true
	return prepare(ctx, p, lock, options)
}

func prepare(ctx context.Context, p *project.Project, lock *lockfile.Lock, options Options) (*Result, error) {
	r := recorder.New(callerVariables())
	isUnchanged := !options.once && recordProject(r, p, lock)
	o, err := observe(ctx, r, p, lock, options)
	if err != nil {
		return nil, err
	}
	s := download.OpenStore(p.Settings)
	defer s.Close()
	if o.editsPython() {
		defer restoreFolderOwner(o.python.wheels.Prefix())
		var release func()
		o.python, release, err = lockPython(ctx, s, o.python)
		defer release()
		if err != nil {
			return nil, err
		}
	}
	archives := o.archives()
	if err := download.Keep(ctx, s, slices.Concat(archives, o.stack.PerHost())); err != nil {
		return nil, err
	}

	if o, err = o.withStore(r, s); err != nil {
		return nil, err
	}
	plan := makePlan(o)
	if plan.refusal != nil {
		return nil, plan.refusal
	}
	messages{warnings: plan.pythonWarnings}.report(p.Settings.Report)
	if plan, err = fetchMissing(ctx, r, p, s, lock, plan); err != nil {
		return nil, err
	}

	activation, err := apply(ctx, r, s, p.Settings.Report, plan)
	if err != nil {
		return nil, err
	}
	plan.messages.report(p.Settings.Report)
	if isUnchanged {
		remember(r, p, options, activation)
	}
	return new(plan.result(activation)), nil
}

// fetchMissing downloads what the first plan lacks, and returns a new plan if it tried any download.
// The per-host packages come last, because a header in nvcc's archive says which GCC it accepts.
func fetchMissing(
	ctx context.Context, r *recorder.Recorder, p *project.Project, s *store.Store, lock *lockfile.Lock, first plan,
) (plan, error) {
	o, needsDownloads := first.observation, len(first.downloads) > 0
	if needsDownloads {
		_, err := download.PlanFor(p, s, lock, o.archives()).Run(ctx)
		if err == nil {
			o, err = o.withStore(r, s)
		}
		if err != nil {
			return first, err
		}
	}
	triedArchives := fetchPreferredArchives(ctx, p, s, lock, first)
	triedPerHost, err := fetchPerHostPackages(ctx, p, s, lock, o)
	if err != nil {
		return first, err
	}
	if triedArchives || triedPerHost {
		if o, err = o.withStore(r, s); err != nil {
			return first, err
		}
	} else if !needsDownloads {
		return first, nil
	}
	return makePlan(o), nil
}

// Inspection is what Prepare would give, and what it would have to do first.
type Inspection struct {
	Result                   // without a Layout, View or Changes while a download is missing
	Downloads *download.Plan // not to be run
	Built     bool           // the view and the layers exist

	Obstacle       error  // why the view's libraries cannot load on this machine, or nil
	CompatObstacle string // why this machine needs the locked compatibility driver and cannot use it, or ""
	// What Prepare would say once, besides the Warnings that every start repeats.
	Notes, SyncWarnings []string
}

// Inspect plans the activation of a project with the given lock. It writes nothing, and opens no socket.
// A Python environment that cannot be made to agree with the lock is no error here: Wheels.Refusal reports that.
func Inspect(p *project.Project, lock *lockfile.Lock, options Options) (*Inspection, error) {
	if err := checkPlace(p); err != nil {
		return nil, err
	}
	r := recorder.New(callerVariables())
	o, err := observe(context.Background(), r, p, lock, options)
	if err != nil {
		return nil, err
	}
	s := download.OpenStore(p.Settings)
	defer s.Close()
	if o, err = o.withStore(r, s); err != nil {
		return nil, err
	}
	plan, wanted := makePlan(o), o.archives()
	for _, v := range o.perHostViews() {
		wanted = append(wanted, o.perHostDownloads(v)...)
	}
	in := &Inspection{
		Result:         plan.result(Activation{Warnings: plan.messages.recurring}),
		Downloads:      download.NewPlan(p.Settings, s, "", wanted),
		CompatObstacle: o.compat.obstacle,
		Notes:          plan.messages.notes,
		SyncWarnings:   slices.Concat(plan.pythonWarnings, plan.messages.warnings),
	}
	if obstacle := plan.noExec(); obstacle != nil {
		in.Obstacle = obstacle
	}
	if len(plan.downloads) > 0 {
		return in, nil
	}
	folder, hasView, err := s.FindView(plan.layout.Entries())
	if err != nil {
		return nil, err
	}
	found, hasLayers := plan.findLayers(folder)
	in.Activation, in.Built = plan.activation(found), hasView && hasLayers && !o.awaitsPerHostView()
	return in, nil
}

// checkPlace refuses a system or a folder in which no activation can work.
func checkPlace(p *project.Project) error {
	if runtime.GOOS != "linux" {
		return problem.BadInput("NVIDIA's libraries do not run on %s", runtime.GOOS).
			Hint("use lock, list and why here, and this command on Linux")
	}
	if err := checkFolder("GPUENV_HOME", p.Settings.Home, "set GPUENV_HOME to another folder"); err != nil {
		return err
	}
	return checkFolder("the project", p.Root, "rename that folder, or move the project")
}

// checkFolder refuses a path with a character that a search path has no escape for.
// The loader splits its paths at : and ;, and both the loader and nvcc expand $.
func checkFolder(what, path, hint string) error {
	if i := strings.IndexAny(path, ":;$\n"); i >= 0 {
		const format = "the path of %s, %s, has a %q, which the loader and nvcc cannot take in a search path"
		return problem.BadInput(format, what, path, path[i]).Hint("%s", hint)
	}
	return nil
}
