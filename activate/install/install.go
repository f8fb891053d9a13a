// Package install has a project's own installer install the builds of its lock, and then syncs.
//
// It resolves and installs nothing itself. It finds or makes the Python environment, and starts uv, Poetry,
// pip, conda or pixi there. Unlike the rest of gpuenv, it thereby runs the code of the project and of its packages.
//
// NVIDIA's libraries are downloaded once: the installer brings the frameworks with their wheels before
// the first sync, which then uses those in place. See docs/install.md.
package install

import (
	"context"
	"os"
	"path/filepath"
	"runtime"

	"gpuenv/activate"
	"gpuenv/activate/download"
	"gpuenv/activate/environ"
	"gpuenv/activate/host"
	"gpuenv/activate/internal/constraints"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/recorder"
	"gpuenv/activate/internal/startup"
	"gpuenv/activate/project"
	"gpuenv/activate/pyenv"
	"gpuenv/activate/report"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
)

// Options are the choices of the command line.
type Options struct {
	Locked  bool     // change neither gpuenv's lock nor the installer's
	Offline bool     // the installers may use no network either
	Args    []string // for the installer
}

// Result is a project that is installed and synced.
type Result struct {
	*activate.Result
	Project *project.Project
}

// Run locks, installs, syncs and attaches. The result is nil after an installer's dry run.
func Run(ctx context.Context, settings project.Settings, options Options) (*Result, error) {
	if runtime.GOOS != "linux" {
		return nil, problem.BadInput("NVIDIA's libraries do not run on %s", runtime.GOOS).
			Hint("use lock, list and why here, and this command on Linux")
	}
	open := project.OpenOrInit
	if options.Locked {
		open = func(_ context.Context, s project.Settings) (*project.Project, error) { return project.Open(s) }
	}
	p, err := open(ctx, settings)
	if err != nil {
		return nil, err
	}
	j := &job{
		ctx: ctx, Options: options, project: p, reporter: settings.Report,
		caller: callerVariables(), wheels: map[wheelQuestion]bool{},
	}
	j.read = recorder.New(j.getenv)
	if err := j.lock(); err != nil {
		return nil, err
	}
	release, err := j.lockProject()
	if err != nil {
		return nil, err
	}
	defer release()
	wasInstalled := isInstalled(settings, p.Root, options)
	if !wasInstalled {
		if err := j.install(); err != nil || j.isDryRun() {
			return nil, err
		}
	}
	synced, err := j.sync(activate.ToSync)
	if err != nil {
		return nil, err
	}
	j.attach(synced)
	if !wasInstalled && len(options.Args) == 0 {
		j.writeStamp()
	}
	return &Result{synced, j.project}, ctx.Err()
}

// attach attaches the project's Python, so that it loads the stack without `gpuenv run`.
// It skips a project that has no Python of its own, and one whose settings rule attaching out.
func (j *job) attach(synced *activate.Result) {
	env, python := j.project.Env, synced.Python
	if python == nil || python.Kind == pyenv.System {
		return
	}
	isProjects := j.python != nil || python.OfProject
	isRuledOut := env.Isolate || env.Python.KeepWheels
	if !isProjects || isRuledOut || len(synced.Stack.Components) == 0 {
		return
	}
	if !activate.AttachIfPossible(j.ctx, j.project) {
		return
	}
	// `gpuenv restore` removes these files, and the next install must then attach again.
	for _, trace := range startup.Traces(paths.Real(python.Prefix)) {
		j.read.WatchPresence(filepath.Join(python.Prefix, trace))
	}
	// The new files outdate the sync's stamp. Without another, the first run would repeat its messages.
	silent := *j.project
	silent.Settings.Report = nil
	_, _ = activate.Prepare(j.ctx, &silent, activate.Options{Purpose: activate.ToRun, Locked: true})
}

// job is one installation. Its steps fill in the groups of fields in order.
type job struct {
	ctx context.Context
	Options
	project  *project.Project
	reporter *report.Reporter
	caller   environ.Env        // the caller's variables, with any activation undone
	read     *recorder.Recorder // what was read, for the stamp

	lockFile      *lockfile.Lock
	stack         *lockfile.Stack
	constraintSet constraints.Set // the locked builds and pins that the installers must keep to

	inputs

	scratch string // a private folder for the files that installers are given
	python  *pyenv.Env
	isNew   bool   // this job made the Python environment
	uv      string // the program, or "" where pip does the work

	wheels        map[wheelQuestion]bool // what the index has answered
	indexTimedOut bool                   // a question has timed out, so no more are asked

	activation   []environ.Change // nil until the locked toolkit is needed
	unbuilt      []extension      // those that are not installed yet
	isUnisolated bool             // a build that gpuenv did not foresee has asked for PyTorch
	hasLoosePins bool             // a package has refused the pins of the builds' wheels
}

func callerVariables() environ.Env { return environ.Parse(os.Environ()).Undone() }

func (j *job) getenv(name string) string { return j.caller[name] }

// lock locks if that is needed.
func (j *job) lock() (err error) {
	if j.lockFile, err = j.project.LockToInstall(j.ctx, j.Locked); err != nil {
		return err
	}
	var ok bool
	if j.stack, ok = j.lockFile.Stack(j.project.Env.Name, host.Platform()); !ok {
		return problem.Refused("%s has no stack for %s in the environment %q",
			lockfile.Name, host.Platform(), j.project.Env.Name).
			Hint("add %q to [target] platforms in %s, then run `gpuenv install`", host.Platform(), manifest.Name)
	}
	j.watchInputs()
	return nil
}

// reopen forgets what was read of the dependency files, as an installer may write its lockfile.
func (j *job) reopen() error {
	settings := j.project.Settings
	if !paths.Inside(j.project.Root, settings.Dir) {
		settings.Dir = j.project.Root
	}
	p, err := project.Open(settings)
	if err == nil {
		j.project = p
	}
	return err
}

// lockProject waits for any other installation in the project, since pip takes no lock.
func (j *job) lockProject() (release func(), err error) {
	s := download.OpenStore(j.project.Settings)
	unlock, err := s.LockVirtualenv(j.ctx, "the packages of "+paths.Real(j.project.Root))
	if err != nil {
		s.Close()
		return func() {}, j.ctx.Err() // a read-only home gives no lock, and may still have all that is needed
	}
	return func() { unlock(); s.Close() }, nil
}

func (j *job) sync(purpose activate.Purpose) (*activate.Result, error) {
	if err := j.reopen(); err != nil {
		return nil, err
	}
	return activate.Prepare(j.ctx, j.project, activate.Options{Purpose: purpose, Locked: j.Locked})
}

func (j *job) install() (err error) {
	if err := j.readInputs(""); err != nil {
		return err
	}
	if len(j.sources)+len(j.constraintSet.Builds) == 0 {
		j.reporter.Info("No Python package to install, as %s has no file in from under [python], and no framework",
			manifest.Name)
		return nil
	}
	if len(j.sources) == 0 && len(j.Args) == 0 {
		j.reporter.Info("note: no file lists the project's packages, so only the frameworks are installed; " +
			"`gpuenv install -- NAME...` adds others")
	}
	if j.scratch, err = os.MkdirTemp("", "gpuenv-install-"); err != nil {
		return problem.Failed("cannot make a temporary folder: %w", err).
			Hint("free some space, or set TMPDIR to a folder that you can write")
	}
	defer os.RemoveAll(j.scratch)
	if err := j.provideEnvironment(); err != nil || j.python == nil {
		return err
	}
	// Markers are judged again, for the Python that will run.
	if err := j.readInputs(j.python.Version.String()); err != nil {
		return err
	}
	before := j.installed()
	err = j.installPackages()
	for j.applyWorkaround(err) {
		err = j.installPackages()
	}
	if err == nil {
		j.warnOfDefaultVariants(before)
	}
	return j.explain(err)
}

func (j *job) installPackages() error {
	if j.compiles() {
		if err := j.prepareToCompile(); err != nil {
			return err
		}
	}
	if err := j.runInstallers(); err != nil || j.isDryRun() {
		return err
	}
	// The installer may have written its lockfile, which then says what the project installs.
	if err := j.reopen(); err != nil {
		return err
	}
	if err := j.lock(); err != nil {
		return err
	}
	if err := j.readInputs(j.python.Version.String()); err != nil {
		return err
	}
	if err := j.installBuilds(j.missingBuilds()); err != nil {
		return err
	}
	return j.matchCompanions()
}

// runInstallers runs the installers that have lockfiles first, so that pip or uv only adds to what they chose.
func (j *job) runInstallers() error {
	for _, s := range j.sources {
		var err error
		switch s.kind {
		case uvProject:
			err = j.uvSync(s)
		case poetryProject:
			err = j.poetryInstall(s)
		}
		if err != nil {
			return err
		}
	}
	return j.installWithPip()
}
