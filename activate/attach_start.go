package activate

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"gpuenv/activate/environ"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/preload"
	"gpuenv/activate/internal/startup"
	"gpuenv/activate/project"
	"gpuenv/activate/pyenv"
	"gpuenv/activate/report"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
)

const (
	// pythonVariable marks an activation that a Python has made for itself, and holds that Python's prefix.
	pythonVariable = "GPUENV_PYTHON"
	libraryPath    = "LD_LIBRARY_PATH"
)

// Python is a process that asks gpuenv, through the start-up files or the package in the wheel.
type Python struct {
	PID      int
	Env      environ.Env
	Settings project.Settings // Dir and Env are those of its project

	prefix     string
	attachment *startup.Attachment // nil unless the project is the one that it is attached to
}

// PythonRequest is what such a process says of itself. Any field may be "".
type PythonRequest struct {
	Startup string // the folder of the start-up package, if it is attached
	Prefix  string // sys.prefix, if it is running already
	Project string
	Env     string
}

// AskingPython describes the Python that started gpuenv. Its project is the first of these: the one that it names,
// the active one, the one that it is attached to, and that of the current folder.
// The active project counts only for a Python that is running already.
func AskingPython(request PythonRequest) (*Python, error) {
	py := &Python{PID: os.Getppid(), Env: environ.Parse(os.Environ()), prefix: paths.Real(request.Prefix)}
	var attachment startup.Attachment
	var err error
	if request.Startup != "" {
		if attachment, err = startup.ReadFolder(request.Startup); err != nil {
			return nil, problem.BadInput("%w", err).Hint("run `gpuenv attach` again")
		}
		py.prefix = attachment.Prefix // under `uv run --with`, sys.prefix is a temporary one on top of it
		adoptStore(attachment)
	}
	if py.Settings, err = project.ReadSettings(); err != nil {
		return nil, err
	}
	py.Settings.Report = &report.Reporter{Out: io.Discard}
	here, _ := os.Getwd()
	var active, env string
	if request.Prefix != "" {
		active = py.Env[projectVariable]
	}
	py.Settings.Dir = cmp.Or(request.Project, active, attachment.Project, here)
	if root, err := project.Find(py.Settings); err == nil && request.Prefix != "" {
		py.Settings.Dir = root
	}
	if active != "" && paths.Real(active) == paths.Real(py.Settings.Dir) {
		env = py.Env[envVariable]
	}
	if request.Startup != "" && paths.Real(attachment.Project) == paths.Real(py.Settings.Dir) {
		py.attachment, env = &attachment, cmp.Or(env, attachment.Env)
	}
	py.Settings.Env = strings.ToLower(cmp.Or(request.Env, env, manifest.DefaultEnv))
	return py, nil
}

// adoptStore sets GPUENV_HOME and GPUENV_SHARED from the attachment, where an editor or cron has left them out.
// A home that does not exist here was another machine's, and is ignored.
func adoptStore(a startup.Attachment) {
	if os.Getenv("GPUENV_HOME") == "" && paths.Exists(a.Home) {
		os.Setenv("GPUENV_HOME", a.Home)
	}
	if os.Getenv("GPUENV_SHARED") == "" {
		os.Setenv("GPUENV_SHARED", strings.Join(a.Shared, ":"))
	}
}

// Start gives the variables that an attached Python should start with.
// It never locks, downloads or edits an environment.
func (py *Python) Start(ctx context.Context) (environ.Env, error) {
	if py.attachment == nil {
		return nil, problem.BadInput("this Python is not attached").Hint("run `gpuenv attach`")
	}
	if py.isActivatedByUser() {
		return withLibrariesFirst(py.Env), nil
	}
	a, err := activationOf(ctx, py.Settings, *py.attachment)
	if py.Env[pythonVariable] == py.prefix && py.hasWholeActivation() {
		// The workers of a running job keep the job's stack, even after a new lock.
		// A notebook server has loaded no GPU library, so its next kernel follows the lock.
		isCurrent := err == nil && slices.Equal(a.Changes, py.Env.Changes())
		if isCurrent || isPartOfJob(py.PID, py.Env[ViewVariable]) {
			return withLibrariesFirst(py.Env), nil
		}
	}
	if err != nil {
		return nil, err
	}
	return py.envWith(a), nil
}

// envWith returns the Python's variables under an activation. PYTHONHOME is never added: undoing an earlier
// activation could bring one back, and that would make this a different Python.
func (py *Python) envWith(a *Activation) environ.Env {
	env := py.Env.With(a.Changes)
	if _, isSet := py.Env["PYTHONHOME"]; !isSet {
		delete(env, "PYTHONHOME")
	}
	return env
}

// hasWholeActivation is false where a launcher has passed on only some of gpuenv's variables.
func (py *Python) hasWholeActivation() bool {
	return slices.Contains(py.Env.Changes(), set(ViewVariable, py.Env[ViewVariable]))
}

func (py *Python) activationIsOfItsProject() bool {
	return paths.Real(py.Env[projectVariable]) == paths.Real(py.Settings.Dir) && py.Env[envVariable] == py.Settings.Env
}

// isActivatedByUser reports whether `gpuenv run`, a shell or the hook has chosen a stack for this very Python.
// That choice holds, also where it is of another project or named environment than the attachment.
func (py *Python) isActivatedByUser() bool {
	if !py.hasWholeActivation() || py.Env[pythonVariable] != "" {
		return false
	}
	if py.activationIsOfItsProject() {
		return true
	}
	for _, change := range py.Env.Changes() {
		if change.Op == environ.Set && (change.Name == "VIRTUAL_ENV" || change.Name == "CONDA_PREFIX") {
			return paths.Real(change.Value) == py.prefix
		}
	}
	// That project has no Python of its own, so it took the one that was active.
	active := pyenv.Find("", "", callerVariables())
	return active != nil && paths.Real(active.Prefix) == py.prefix
}

// libraryFolders lists what an activation puts first on the library path.
func libraryFolders(changes []environ.Change) []string {
	if i := slices.IndexFunc(changes, func(c environ.Change) bool { return c.Name == libraryPath }); i >= 0 {
		return filepath.SplitList(changes[i].Value)
	}
	return nil
}

func startsWith(searchPath string, folders []string) bool {
	return strings.HasPrefix(searchPath+":", strings.Join(folders, ":")+":")
}

// withLibrariesFirst moves an inherited activation's folders back to the front of the library path.
// Any other variable that a parent has changed is left as it is.
func withLibrariesFirst(env environ.Env) environ.Env {
	folders := libraryFolders(env.Changes())
	if startsWith(env[libraryPath], folders) {
		return env
	}
	mended := environ.Env{libraryPath: env[libraryPath]}.With([]environ.Change{prepend(libraryPath, folders...)})
	return environ.Parse(append([]string{libraryPath + "=" + mended[libraryPath]}, env.Pairs()...))
}

// isPartOfJob reports whether an ancestor of a process has loaded a GPU library,
// from that view or by gpuenv.activate().
func isPartOfJob(pid int, view string) bool {
	read := func(name string) string {
		data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
		return string(data)
	}
	for {
		_, status, _ := strings.Cut(read("status"), "\nPPid:\t")
		parent, _, _ := strings.Cut(status, "\n")
		pid, _ = strconv.Atoi(parent)
		maps := read("maps")
		if !strings.Contains(read("environ"), view) && !strings.Contains(maps, "/"+preload.LayerKind+"-") {
			return false
		}
		for line := range strings.Lines(maps) {
			path := strings.TrimSuffix(strings.TrimSpace(line), " (deleted)")
			if _, isGPU := nvidia.OfLibrary(filepath.Base(path)); isGPU {
				return true
			}
		}
	}
}

// activationOf is what `gpuenv run --locked` would give an attached Python, where that takes no download and no edit.
func activationOf(ctx context.Context, settings project.Settings, a startup.Attachment) (*Activation, error) {
	settings.Dir, settings.Env = a.Project, a.Env
	if activation, ok := recall(settings, a.Project, optionsForPython(a.Prefix)); ok {
		return activation, nil
	}
	p, err := openAttached(settings, a)
	if err != nil {
		return nil, err
	}
	link := filepath.Join(p.Root, ".gpuenv", p.Env.Name)
	if _, err := os.Readlink(link); err == nil && !paths.Exists(link) {
		return nil, errNeedsSync("the view of %s is gone", p.Root)
	}
	result, err := prepareForPython(ctx, p, optionsForPython(a.Prefix))
	if err != nil {
		return nil, err
	}
	return &result.Activation, nil
}

// openAttached opens the project of an attachment, unless that no longer holds.
func openAttached(settings project.Settings, a startup.Attachment) (*project.Project, error) {
	file := filepath.Join(a.Project, manifest.Name)
	info, err := os.Lstat(file)
	if err != nil {
		return nil, problem.Refused("%s is attached to %s, which has no %s", a.Prefix, a.Project, manifest.Name).
			Hint("run `gpuenv attach` in its project, or delete %s", startup.EntryPattern(a.Prefix))
	}
	p, err := project.OpenUntrusted(settings)
	if err != nil {
		return nil, err
	}
	// A virtualenv that is moved alone, as to /tmp, takes the folder around it for its project.
	venv, err := os.Stat(a.Prefix)
	if err != nil {
		return nil, err
	}
	trusted := []uint32{0, uint32(os.Geteuid()), venv.Sys().(*syscall.Stat_t).Uid}
	if !slices.Contains(trusted, info.Sys().(*syscall.Stat_t).Uid) && !p.Allowed("") {
		return nil, problem.Refused("%s belongs to another user", file).
			Hint("read it and, if you trust it, run `gpuenv allow --hook` there")
	}
	if named := p.Env.Python.Venv; named != "" {
		if python := p.Python(); python == nil || paths.Real(python.Prefix) != a.Prefix {
			return nil, problem.Refused("%s now names the virtualenv %s", file, named).
				Hint("use that one, and run `gpuenv attach`")
		}
	}
	return p, nil
}

func optionsForPython(prefix string) Options {
	return Options{Purpose: toPrompt, Locked: true, python: prefix}
}

// prepareForPython is Prepare for the environment of the Python that asks.
// It names that environment outright, as the variables by which gpuenv would find it may be unset.
func prepareForPython(ctx context.Context, p *project.Project, options Options) (*Result, error) {
	if p.Env.Isolate {
		return nil, errIsolated()
	}
	p.Env.Python.Venv, p.Settings.Offline, p.Settings.Report = options.python, true, &report.Reporter{Out: io.Discard}
	result, err := Prepare(ctx, p, options)
	if err == nil && result.Jail != nil {
		return nil, problem.Refused("it runs isolated for another stack").
			Hint("start it outside that `gpuenv run --isolate`")
	}
	return result, err
}
