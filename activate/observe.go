package activate

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"gpuenv/activate/download"
	"gpuenv/activate/host"
	"gpuenv/activate/internal/gcc"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/recorder"
	"gpuenv/activate/internal/state"
	"gpuenv/activate/isolate"
	"gpuenv/activate/project"
	"gpuenv/activate/pyenv"
	"gpuenv/activate/wheels"
	"gpuenv/resolver"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/perhost"
	"gpuenv/resolver/problem"
	"gpuenv/store"
)

// observation holds every fact that an activation is planned from.
// The facts are read through a recorder, whose record then becomes the stamp.
type observation struct {
	options Options
	root    string // of the project
	dir     string // where the command was started
	home    state.Home
	env     manifest.Env
	stack   *lockfile.Stack

	caller  callerFacts
	machine machineFacts
	python  pythonFacts

	homeIsNoExec bool
	hasChannel   bool // conda packages have a source or a mirror

	// withStore fills in the rest, which a download changes.
	listings  []*store.Listing // one for each of archives(); nil where the store lacks it
	compiler  gcc.Host
	lockedGCC lockedGCC
	compat    lockedCompat
}

// callerFacts is what the caller's variables say, without any earlier activation.
type callerFacts struct {
	hasPath        bool
	jailedView     string // the view of the `--isolate` namespace that the caller is in, or ""
	cmakeToolchain string

	hasTorchArchitectures, hasCMakeArchitectures bool
}

type machineFacts struct {
	host.Machine
	libraries    []string // the names that the loader could find
	driver       string   // the real libcuda.so.1, or ""
	besideDriver []string // the names in its folder
}

type pythonFacts struct {
	env      *pyenv.Env // nil if there is none
	drift    []string
	request  wheels.Request
	packages []string // the names of all that are installed

	// withSurvey fills in the rest, which another process may change until the environment is locked.
	wheels  *wheels.Plan
	refusal error
	mayEdit bool
	edits   bool // there is something to tidy, restore or redirect, and it may be done
}

// observe reads the project, the machine and the Python environment. It changes nothing.
func observe(
	ctx context.Context, r *recorder.Recorder, p *project.Project, lock *lockfile.Lock, options Options,
) (observation, error) {
	platform := host.Platform()
	stack, ok := lock.Stack(p.Env.Name, platform)
	if !ok {
		return observation{}, problem.Refused("%s has no stack for %s in the environment %q",
			lockfile.Name, platform, p.Env.Name).
			Hint("add %q to [target] platforms in %s, then run `gpuenv lock`", platform, manifest.Name)
	}
	o := observation{
		options: options, root: p.Root, dir: p.Settings.Dir,
		home: state.Home(p.Settings.Home), env: p.Env, stack: stack,
		caller: observeCaller(r), machine: observeMachine(ctx, r, options.Purpose),
		homeIsNoExec: paths.IsNoExec(filepath.Join(p.Settings.Home, "store")),
		hasChannel:   len(p.Settings.Mirrors) > 0 || !p.Addresses(lock).Conda.IsZero(),
	}
	var err error
	o.python, err = observePython(r, p, o)
	return o, err
}

func observeCaller(r *recorder.Recorder) callerFacts {
	return callerFacts{
		hasPath:        r.Getenv("PATH") != "",
		jailedView:     r.Getenv(isolate.Variable),
		cmakeToolchain: r.Getenv("CMAKE_TOOLCHAIN_FILE"),

		hasTorchArchitectures: r.Getenv(torchArchitectures) != "",
		hasCMakeArchitectures: r.Getenv(cmakeArchitectures) != "",
	}
}

func observeMachine(ctx context.Context, r *recorder.Recorder, purpose Purpose) machineFacts {
	var m machineFacts
	if purpose == ToSync {
		m.Machine = host.Detect(ctx)
	} else {
		m.Machine = host.Quick()
	}
	for _, dir := range slices.Concat(r.SearchPath("LD_LIBRARY_PATH"), host.DefaultDirs()) {
		m.libraries = append(m.libraries, r.NamesIn(dir)...)
	}
	r.Watch(host.Path("/etc/ld.so.cache"))
	cache, _ := host.Cache()
	for _, entry := range cache {
		m.libraries = append(m.libraries, entry.Name)
	}
	r.Watch(host.DriverDirs()...)
	if m.driver, _ = host.DriverLibrary(driverSoname, r.Getenv("LD_LIBRARY_PATH")); m.driver != "" {
		r.Watch(m.driver)
		m.besideDriver = r.NamesIn(filepath.Dir(m.driver))
	}
	return m
}

func observePython(r *recorder.Recorder, p *project.Project, o observation) (pythonFacts, error) {
	root, err := r.EvalSymlinks(p.Root)
	if err != nil {
		return pythonFacts{}, err
	}
	env := pyenv.FindRecorded(r, p.Root, p.Env.Python.Venv)
	request := wheels.Request{
		Python: env, Stack: o.stack, Root: root, Anchors: o.home.Anchors(),
		Keep: p.Env.Python.KeepWheels, Once: o.options.once, Isolate: o.isolates(),
		Jailed: o.caller.jailedView, LibraryPath: r.Getenv("LD_LIBRARY_PATH"),
	}
	var packages []string
	if env != nil {
		// The watch comes before the reading, so that an install during a long download outdates the stamp.
		r.Watch(env.Sites...)
		request.Allowed = p.Allowed(env.Prefix)
		installed := env.Installed()
		for _, one := range installed {
			packages = append(packages, one.Name)
		}
		request.Builds, request.Drift = findDrift(installed, p.Env, o.stack)
		request.Declared, request.GPUs = frameworks.Declarations(installed, o.stack.Platform), o.machine.Architectures()
		for _, gpu := range p.Env.Target.GPUs {
			request.GPUs = append(request.GPUs, gpu.SM)
		}
	}
	return pythonFacts{env: env, drift: request.Drift, request: request, packages: packages}.withSurvey()
}

// findDrift identifies the builds of the installed frameworks.
// drift has a line for each framework that the lock lacks,
// and for each need of a locked one that the lock does not meet.
func findDrift(
	installed []frameworks.Installed, env manifest.Env, stack *lockfile.Stack,
) (builds []frameworks.Build, drift []string) {
	for _, use := range frameworks.Identify(installed, stack.Platform).Uses {
		build := use.Builds[0]
		builds = append(builds, build)
		isDisabled := func(f manifest.Framework) bool { return f.Package == use.Package && f.Disabled }
		switch {
		case slices.ContainsFunc(env.Frameworks, isDisabled):
		case !slices.ContainsFunc(stack.Frameworks, func(f lockfile.Framework) bool { return f.Name == use.Package }):
			drift = append(drift, fmt.Sprintf("%v is installed, and the lock does not have it", build))
		default:
			drift = append(drift, resolver.Unmet(stack, build)...)
		}
	}
	return builds, drift
}

// withSurvey compares the environment's libraries with the lock.
func (f pythonFacts) withSurvey() (pythonFacts, error) {
	survey, err := wheels.Survey(f.request)
	if err != nil {
		return f, err
	}
	f.wheels, f.refusal, f.mayEdit, f.edits = survey, survey.Refusal(), survey.MayEdit(), survey.Edits()
	return f, nil
}

// readListings reads the archives' listings in parallel, as each reading checks every one of the archive's files.
func readListings(s *store.Store, archives []lockfile.Component) []*store.Listing {
	listings := make([]*store.Listing, len(archives))
	var readers sync.WaitGroup
	for i, c := range archives {
		readers.Go(func() { listings[i] = download.Stored(s, c) })
	}
	readers.Wait()
	return listings
}

// withListings adds the archives' listings, and the host compiler. That depends on them, as nvcc's archive limits it.
func (o observation) withListings(r *recorder.Recorder, listings []*store.Listing) observation {
	o.listings = listings
	if nvcc, ok := o.stack.Compiler(); ok {
		o.compiler = gcc.Find(r, o.programPath(r), cmp.Or(o.gccLimit(nvcc), perhost.LimitsOf(nvcc.Version).GCC))
	}
	return o
}

// programPath lists the folders that PATH will have, less the views.
func (o observation) programPath(r *recorder.Recorder) []string {
	folders := r.SearchPath("PATH")
	if !o.caller.hasPath {
		folders = systemPath()
	}
	if python := o.python.env; python != nil && python.OfProject {
		folders = slices.Insert(folders, 0, filepath.Join(python.Prefix, "bin"))
	}
	return folders
}

// gccLimit is the newest GCC major that the locked nvcc accepts, or 0 if the store does not have its header yet.
// The header is read from the store, as the view may not be built. Stored files never change, so it is not recorded.
func (o observation) gccLimit(nvcc lockfile.Component) int {
	for i, c := range o.archives() {
		if c.CUDA != nvcc.CUDA || o.listings[i] == nil {
			continue
		}
		for _, file := range o.listings[i].Files {
			if strings.HasSuffix(file.Path, gcc.Header) && file.Link == "" {
				header, _ := os.ReadFile(file.Object)
				return gcc.Limit(header)
			}
		}
	}
	return 0
}
