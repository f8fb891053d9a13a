package activate

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"gpuenv/activate/download"
	"gpuenv/activate/environ"
	"gpuenv/activate/host"
	"gpuenv/activate/internal/state"
	"gpuenv/activate/isolate"
	"gpuenv/activate/project"
	"gpuenv/activate/report"
	"gpuenv/activate/view"
	"gpuenv/activate/wheels"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
	"gpuenv/store"
)

// job is one activation in the making.
type job struct {
	Result
	project *project.Project
	options Options
	report  *report.Reporter
	store   *store.Store
	home    state.Home
	base    environ.Env // the caller's environment, without any earlier activation
	request wheels.Request
	watches []state.Watch

	readOnly   bool // layers are looked for, and not made
	lacksLayer bool
}

func newJob(p *project.Project, options Options) (*job, error) {
	if runtime.GOOS != "linux" {
		return nil, problem.BadInput("NVIDIA's libraries do not run on %s", runtime.GOOS).Hint("use lock, list and why here, and this command on Linux")
	}
	if err := checkFolder("GPUENV_HOME", p.Settings.Home, "set GPUENV_HOME to another folder"); err != nil {
		return nil, err
	}
	if err := checkFolder("the project", p.Root, "rename that folder, or move the project"); err != nil {
		return nil, err
	}
	return &job{
		project: p, options: options, report: p.Settings.Report, store: download.OpenStore(p.Settings),
		home: state.Home(p.Settings.Home), base: environ.Parse(os.Environ()).Undone(),
	}, nil
}

// checkFolder refuses what has no escape: the loader splits its paths at : and ;, and it and nvcc expand $.
func checkFolder(what, path, hint string) error {
	if i := strings.IndexAny(path, ":;$\n"); i >= 0 {
		return problem.BadInput("the path of %s, %s, has a %q, which the loader and nvcc cannot take in a search path", what, path, path[i]).Hint("%s", hint)
	}
	return nil
}

// isolates is also true inside a jail, where the wheels' files are mounts and cannot be edited.
func (j *job) isolates() bool {
	asked := j.options.Isolate || j.project.Env.Isolate
	return asked && j.options.Purpose <= ToSync || j.base[isolate.Variable] != ""
}

func (j *job) sync(ctx context.Context, lock *lockfile.Lock) error {
	steady := j.watchInputs(lock)
	if err := j.survey(lock); err != nil {
		return err
	}
	edits := j.Wheels.Edits() && j.options.Purpose != toPrompt
	if edits {
		release, err := j.store.LockVirtualenv(ctx, j.Wheels.Prefix())
		// A read-only home gives no lock, and redirects that are right already need none.
		if edits = err == nil; edits {
			defer release()
			err = j.tidyPython()
		} else if len(j.Wheels.Mixes)+len(j.Wheels.Restores) == 0 {
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
	if j.project.Env.Isolate && !j.isolates() {
		j.Warnings = append(j.Warnings, "variables alone cannot isolate; use `gpuenv run` or `gpuenv shell` for that")
	}
	if err := j.checkPython(); err != nil {
		return err
	}
	if err := j.buildView(ctx); err != nil {
		return err
	}
	if err := j.compose(); err != nil {
		return err
	}
	if err := j.linkProject(ctx); err != nil {
		return err
	}
	if edits {
		if err := j.redirect(ctx); err != nil {
			return err
		}
	}
	j.watch(j.Wheels.Watched()...)
	j.checkMachine(ctx)
	if steady {
		j.remember()
	}
	return nil
}

// survey picks the stack, and compares the Python environment with it.
func (j *job) survey(lock *lockfile.Lock) error {
	platform := host.Platform()
	stack, ok := lock.Stack(j.project.Env.Name, platform)
	if !ok {
		return problem.Refused("%s has no stack for %s in the environment %q", lockfile.Name, platform, j.project.Env.Name).
			Hint("add %q to [target] platforms in %s, then run `gpuenv lock`", platform, manifest.Name)
	}
	j.lock, j.Stack = lock, stack
	return j.surveyPython()
}

// archives lists the components that the view takes from the store.
func (j *job) archives() []lockfile.Component {
	return slices.DeleteFunc(slices.Clone(j.Stack.Components), func(c lockfile.Component) bool { return !j.needsArchive(c) })
}

func (j *job) needsArchive(c lockfile.Component) bool {
	use, inPlace := j.Wheels.Use(c)
	return c.Provider == lockfile.FromArchive && (!inPlace || use.AndArchive)
}

func (j *job) buildView(ctx context.Context) error {
	listings, err := j.download(ctx)
	if err != nil {
		return err
	}
	if err := j.Wheels.Anchor(); err != nil {
		return j.store.Explain(err)
	}
	j.layOut(listings)
	j.View, err = j.store.BuildView(ctx, j.Layout.Entries())
	return err
}

// download returns a listing for each of the archives.
func (j *job) download(ctx context.Context) ([]*store.Listing, error) {
	var digests []artifact.Digest
	for _, c := range j.archives() {
		digests = append(digests, c.Archive.Digest)
	}
	if err := j.store.Keep(ctx, digests...); err != nil {
		return nil, err
	}
	if listings, complete := j.stored(); complete {
		return listings, nil
	}
	plan := download.NewPlan(j.project.Settings, j.store, j.project.Origin(j.lock), j.archives())
	if len(plan.Missing) > 0 && j.options.Purpose == toPrompt {
		return nil, errNeedsSync("%v is not downloaded yet", plan.Missing[0])
	}
	return plan.Run(ctx)
}

// stored reads the archives' listings, all at once: each takes a look at every one of its files.
func (j *job) stored() (listings []*store.Listing, complete bool) {
	archives := j.archives()
	listings = make([]*store.Listing, len(archives))
	var readers sync.WaitGroup
	for i, c := range archives {
		readers.Go(func() { listings[i], _ = j.store.Listing(c.Archive.Digest, c.Static) })
	}
	readers.Wait()
	return listings, !slices.Contains(listings, nil)
}

func (j *job) layOut(listings []*store.Listing) {
	var sources []view.Source
	for _, c := range j.Stack.Components {
		use, _ := j.Wheels.Use(c)
		source := view.Source{Component: c, InPlace: use.Files}
		if j.needsArchive(c) {
			source.Files, listings = listings[0].Files, listings[1:]
			if c.Static && j.options.Purpose == ToSync && !slices.ContainsFunc(source.Files, func(f store.File) bool { return f.Static }) {
				j.report.Warn("static = true brings nothing for %v: its archive has no large static library, as is usual in a recompressed index", c)
			}
		}
		sources = append(sources, source)
	}
	j.Layout = view.Lay(j.Stack.Toolkit(), sources)
}

// layer gives a layer's folder, or "" for an empty one.
func (j *job) layer(home state.Home, l state.Layer) (string, error) {
	if len(l.Texts)+len(l.Links) == 0 {
		return "", nil
	}
	if j.readOnly {
		folder, exists := home.Find(l)
		j.lacksLayer = j.lacksLayer || !exists
		return folder, nil
	}
	folder, err := home.Make(l)
	if err != nil {
		return "", err
	}
	j.watch(folder)
	return folder, checkFolder("the temporary folder", filepath.Dir(folder), "set TMPDIR to another folder")
}

func (j *job) watch(paths ...string) { j.watches = append(j.watches, state.Paths(paths...)...) }
