package doctor

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"gpuenv/activate"
	"gpuenv/activate/environ"
	"gpuenv/activate/host"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/startup"
	"gpuenv/activate/isolate"
	"gpuenv/activate/loader"
	"gpuenv/activate/project"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/version"
)

// lockedProject is the project that the doctor was started in.
type lockedProject struct {
	*project.Project
	stale      error                // why the lock does not meet the project's demands, or nil
	refusal    error                // why the lock cannot be activated here, or nil
	stack      *lockfile.Stack      // nil without a lock
	inspection *activate.Inspection // nil without a lock, or after a refusal
	view       string               // "" unless it is built, and its activation is the environment that is judged
	redirected []string             // real paths of the wheels' files that lead, or will lead, to the view
}

func (lp *lockedProject) lockPath() string { return filepath.Join(lp.Root, lockfile.Name) }

// view is the project's built view, or "".
func (p *picture) view() string {
	if p.project == nil {
		return ""
	}
	return p.project.view
}

// stack is what the project has locked for this machine, or nil.
func (p *picture) stack() *lockfile.Stack {
	if p.project == nil {
		return nil
	}
	return p.project.stack
}

func (p *picture) inView(path string) bool { return p.view() != "" && below(path, p.view()) }

// addProject makes the variables those that `gpuenv run` would give, as far as that needs no change on disk.
func (p *picture) addProject() error {
	opened, err := project.Open(p.settings)
	if errors.Is(err, project.ErrNone) {
		return nil
	} else if err != nil {
		return err
	}
	lp := &lockedProject{Project: opened}
	p.project = lp
	lock, err := opened.Check()
	if lp.stale = err; err != nil {
		if lock, err = opened.ReadLock(); err != nil {
			return nil
		}
	}
	lp.stack, _ = lock.Stack(opened.Env.Name, host.Platform())
	in, err := activate.Inspect(opened, lock, activate.Options{})
	if lp.refusal = err; err != nil {
		return nil
	}
	lp.inspection = in
	// Inside the isolation the host looks different, so its layers seem not to be built. The variables are set already.
	if in.View != "" && p.env[isolate.Variable] == in.View {
		lp.view = in.View
		return nil
	}
	if !in.Built {
		return nil
	}
	lp.view, p.env = in.View, p.env.With(in.Changes)
	for _, mix := range in.Wheels.Redirected {
		lp.redirected = append(lp.redirected, mix.Paths()...)
	}
	if lp.willRedirect() {
		p.system.Replaced = in.Wheels.Covers(in.View, in.Layout)
		for _, mix := range in.Wheels.Mixes {
			lp.redirected = append(lp.redirected, mix.Paths()...)
		}
	}
	return nil
}

// willRedirect reports whether a run would put the view's files in the place of some wheels' first.
func (lp *lockedProject) willRedirect() bool {
	return lp.view != "" && len(lp.inspection.Wheels.Mixes) > 0 && lp.inspection.Wheels.Refusal() == nil
}

func (p *picture) isRedirected(path string) bool {
	real := filepath.Join(paths.Real(filepath.Dir(path)), filepath.Base(path))
	return p.project != nil && slices.Contains(p.project.redirected, real)
}

// lockedFor returns the locked component that has a soname.
func (p *picture) lockedFor(soname string) (lockfile.Component, bool) {
	component, ok := componentOf(soname)
	if !ok || p.stack() == nil {
		return lockfile.Component{}, false
	}
	for _, c := range p.stack().Components {
		if c.Name == component.Name && slices.Contains(component.Sonames(c.CUDA, c.Version), soname) {
			return c, true
		}
	}
	return lockfile.Component{}, false
}

// isLocked reports whether a library that loads is the view's, or another copy of a release that the lock allows.
func (p *picture) isLocked(o *loader.Object) bool {
	c, ok := p.lockedFor(sonameOf(o))
	if !ok || p.view() == "" {
		return false
	}
	allowed := append([]version.Version{c.Version}, c.Left...)
	return p.inView(o.Path) || slices.ContainsFunc(allowed, p.releaseOf(o.Name).Agrees)
}

// followAttachment moves the settings to the project of an attached Python, which gets that project's stack in any
// folder. The Python is the one among files. Outside a project, it may also be the active one.
func followAttachment(settings project.Settings, env environ.Env, files []string) project.Settings {
	getenv := func(name string) string { return env[name] }
	var python *pyenv.Env
	root, err := project.Find(settings)
	inProject := err == nil
	if !inProject && len(files) == 0 {
		python = pyenv.Find("", "", getenv)
	}
	for _, file := range files {
		if stat, err := os.Stat(file); err == nil && stat.IsDir() {
			python, _ = pyenv.Open(file, getenv)
		} else if isPython(file) {
			python = pyenv.OfInterpreter(file, getenv)
		}
	}
	if python == nil {
		return settings
	}
	a, attached, err := startup.Read(python.Prefix)
	if !attached || err != nil || !paths.Exists(filepath.Join(a.Project, manifest.Name)) {
		return settings
	}
	isNamedHere := inProject && paths.Real(root) == paths.Real(a.Project) && settings.Env != manifest.DefaultEnv
	if !isNamedHere {
		settings.Dir, settings.Env = a.Project, a.Env
	}
	if env["GPUENV_HOME"] == "" && paths.Exists(a.Home) {
		settings.Home = a.Home
	}
	return settings
}
