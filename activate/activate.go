// Package activate turns a project's lock into a view, and into an environment in which the locked libraries, and only they, load.
//
// An activation has three steps. observe reads the project, the machine and the Python environment into a value,
// makePlan decides from that value alone, and apply carries the plan out.
//
// Prepare takes all three, and leaves a stamp of what was read. Recall answers from that stamp while nothing has changed.
// Inspect takes the first two, so it gives the same answer as Prepare and changes nothing. See docs/how-loading-works.md.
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
	once    bool // the lock is not the project's, so nothing of the project or its Python environment may change

	python string // the prefix of a Python that asks for itself, and so needs no activating
	guest  bool   // that Python is not the project's, so the project's link and its root for gc stay as they are
}

// Activation is all that it takes to start a program in a project.
type Activation struct {
	View     string
	Changes  []environ.Change
	Layers   []string      // folders outside the view that belong on the library path: links to the driver, masks, and the compiler's libraries
	Jail     *isolate.Jail // nil unless the program is to be isolated
	Warnings []string      // of failures that are sure to come; they are repeated at every start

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
	defer giveBackOwnFolder(p.Root)
	lock, err := p.Current(ctx, options.Locked)
	if err != nil {
		return nil, err
	}
	return prepare(ctx, p, lock, options)
}

// PrepareOnce is Prepare for what project.Once gives. It leaves no stamp, and gc may take the view once no process uses it.
func PrepareOnce(ctx context.Context, p *project.Project, lock *lockfile.Lock, options Options) (*Result, error) {
	if err := checkPlace(p); err != nil {
		return nil, err
	}
	options.once = true
	return prepare(ctx, p, lock, options)
}

func prepare(ctx context.Context, p *project.Project, lock *lockfile.Lock, options Options) (*Result, error) {
	r := recorder.New(callerVariables())
	steady := !options.once && recordProject(r, p, lock)
	seen, err := observe(ctx, r, p, lock, options)
	if err != nil {
		return nil, err
	}
	s := download.OpenStore(p.Settings)
	defer s.Close()
	if seen.editsPython() {
		defer giveBackOwnFolder(seen.python.wheels.Prefix())
		var release func()
		seen.python, release, err = lockPython(ctx, s, seen.python)
		defer release()
		if err != nil {
			return nil, err
		}
	}
	archives := seen.archives()
	if err := download.Keep(ctx, s, slices.Concat(archives, seen.stack.PerHost())); err != nil {
		return nil, err
	}

	if seen, err = seen.withStore(r, s); err != nil {
		return nil, err
	}
	plan := makePlan(seen)
	if plan.refusal != nil {
		return nil, plan.refusal
	}
	messages{warnings: plan.pythonWarnings}.sayOnce(p.Settings.Report)
	if plan, err = fetchMissing(ctx, r, p, s, lock, plan); err != nil {
		return nil, err
	}

	activation, err := apply(ctx, r, s, p.Settings.Report, plan)
	if err != nil {
		return nil, err
	}
	plan.messages.sayOnce(p.Settings.Report)
	if steady {
		remember(r, p, options, activation)
	}
	return new(plan.result(activation)), nil
}

// fetchMissing downloads, and plans again. The side views come last, as nvcc's own header says which GCC it accepts.
func fetchMissing(ctx context.Context, r *recorder.Recorder, p *project.Project, s *store.Store, lock *lockfile.Lock, first plan) (plan, error) {
	seen := first.observation
	if len(first.downloads) > 0 {
		_, err := download.PlanFor(p, s, lock, seen.archives()).Run(ctx)
		if err == nil {
			seen, err = seen.withStore(r, s)
		}
		if err != nil {
			return first, err
		}
	}
	triedArchives := fetchPreferredArchives(ctx, p, s, lock, first)
	tried, err := fetchSideViews(ctx, p, s, lock, seen)
	if tried = tried || triedArchives; err == nil && tried {
		seen, err = seen.withStore(r, s)
	}
	if err != nil || !tried && len(first.downloads) == 0 {
		return first, err
	}
	return makePlan(seen), nil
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

// Inspect looks at a project and one of its locks. It writes nothing, and opens no socket.
// Whether the Python environment can be mended is for Wheels.Refusal to say.
func Inspect(p *project.Project, lock *lockfile.Lock, options Options) (*Inspection, error) {
	if err := checkPlace(p); err != nil {
		return nil, err
	}
	r := recorder.New(callerVariables())
	seen, err := observe(context.Background(), r, p, lock, options)
	if err != nil {
		return nil, err
	}
	s := download.OpenStore(p.Settings)
	defer s.Close()
	if seen, err = seen.withStore(r, s); err != nil {
		return nil, err
	}
	plan, wanted := makePlan(seen), seen.archives()
	for _, v := range seen.sideViews() {
		wanted = append(wanted, seen.sideDownloads(v)...)
	}
	in := &Inspection{
		Result:         plan.result(Activation{Warnings: plan.messages.standing}),
		Downloads:      download.NewPlan(p.Settings, s, "", wanted),
		CompatObstacle: seen.compat.obstacle,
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
	in.Activation, in.Built = plan.activation(found), hasView && hasLayers && !seen.awaitsSideView()
	return in, nil
}

// checkPlace refuses a system or a folder in which no activation can work.
func checkPlace(p *project.Project) error {
	if runtime.GOOS != "linux" {
		return problem.BadInput("NVIDIA's libraries do not run on %s", runtime.GOOS).Hint("use lock, list and why here, and this command on Linux")
	}
	if err := checkFolder("GPUENV_HOME", p.Settings.Home, "set GPUENV_HOME to another folder"); err != nil {
		return err
	}
	return checkFolder("the project", p.Root, "rename that folder, or move the project")
}

// checkFolder refuses what has no escape: the loader splits its paths at : and ;, and it and nvcc expand $.
func checkFolder(what, path, hint string) error {
	if i := strings.IndexAny(path, ":;$\n"); i >= 0 {
		return problem.BadInput("the path of %s, %s, has a %q, which the loader and nvcc cannot take in a search path", what, path, path[i]).Hint("%s", hint)
	}
	return nil
}
