package doctor

import (
	"os"
	"path/filepath"
	"strings"

	"gpuenv/activate"
	"gpuenv/activate/environ"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/preload"
	"gpuenv/activate/internal/sh"
	"gpuenv/activate/internal/startup"
	"gpuenv/activate/project"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/manifest"
)

// followAttachment moves the settings to the project of an attached Python, since that Python gets the project's stack
// in any folder. It is the one among files or, outside a project, the active one.
func followAttachment(settings project.Settings, env environ.Env, files []string) project.Settings {
	getenv := func(name string) string { return env[name] }
	var python *pyenv.Env
	root, outside := project.Find(settings)
	if outside != nil && len(files) == 0 {
		python = pyenv.Find("", "", getenv)
	}
	for _, file := range files {
		if info, err := os.Stat(file); err == nil && info.IsDir() {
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
	isNamedHere := outside == nil && paths.Real(root) == paths.Real(a.Project) && settings.Env != manifest.DefaultEnv
	if !isNamedHere {
		settings.Dir, settings.Env = a.Project, a.Env
	}
	if env["GPUENV_HOME"] == "" && paths.Exists(a.Home) {
		settings.Home = a.Home
	}
	return settings
}

// attachment says in words what a plain start of the examined Python gets, or "" if it is not attached.
// It adds a finding where that is not the stack that was judged.
func (e *exam) attachment() string {
	if e.python == nil {
		return ""
	}
	a, attached, err := startup.Read(e.python.Prefix)
	if !attached {
		return ""
	}
	f := Finding{
		Kind: drift, Severity: warning, File: e.python.Prefix, Fix: advice("attach it again, in its project", "gpuenv attach"),
		Summary: "the " + string(e.python.Kind) + " is attached, but its plain python does not get the locked libraries",
	}
	isOurs := e.project != nil && paths.Real(a.Project) == paths.Real(e.project.root)
	switch {
	case err != nil:
		f.say("%v", err)
	case !startup.Reaches(e.python.Prefix, e.python.Sites):
		f.say("it was attached when it had another Python than %v", e.python.Version)
	case !paths.Exists(filepath.Join(a.Project, manifest.Name)):
		f.say("its project, %s, has no %s", a.Project, manifest.Name)
	case !paths.Exists(a.Program) && len(e.onPath("gpuenv")) == 0:
		f.say("%s has gone, and there is no gpuenv on PATH", a.Program)
	case !isOurs:
		return "attached to the project " + a.Project
	case a.Env != e.project.env:
		return "attached to the environment " + a.Env
	case e.project.startObstacle != "":
		f.say("%s", e.project.startObstacle)
		if f.Fix = advice("sync the project", "gpuenv sync"); e.project.isolates {
			f.Fix = advice("start it through gpuenv, and take the start-up files out", "gpuenv restore")
		}
	default:
		return "attached, so its plain python gets the same"
	}
	e.add(f)
	return "attached, but its plain python does not get this now"
}

// startObstacle says why an attached Python would go on without the stack, or "". It is given what the lock's check returned.
func startObstacle(p *project.Project, stale error, in *activate.Inspection) string {
	switch {
	case p.Env.Isolate:
		return "the project asks for isolation, which plain python cannot enter"
	case stale != nil:
		return stale.Error()
	case len(in.Wheels.Mixes) > 0:
		return in.Wheels.Mixes[0].Copy.String() + " must be redirected"
	case in.View == "" || !in.Built && !paths.Exists(filepath.Join(p.Root, ".gpuenv", p.Env.Name)):
		return "the locked stack is not built"
	}
	return ""
}

// attachFix is how a launcher that starts the project's Python can stay as it is, or "" if attaching would not do that.
func (e *exam) attachFix() string {
	if e.project == nil || e.python == nil || paths.Real(e.python.Prefix) != e.project.attachable {
		return ""
	}
	if _, attached, _ := startup.Read(e.python.Prefix); attached {
		return ""
	}
	return advice("give the stack to every start of this Python, then start it again", "gpuenv -C "+sh.Word(e.project.root)+" attach")
}

// withPreloading gives a process's variables as they are in effect. One that has called gpuenv.activate(), or that embeds
// an attached Python, has loaded a view's libraries by all their names, which is as if it searched that view.
func withPreloading(env environ.Env, maps string) environ.Env {
	for line := range strings.Lines(maps) {
		path := strings.TrimSuffix(line[max(strings.Index(line, "/"), 0):], "\n")
		if view, folders := preload.Origin(path); view != "" {
			env[activate.ViewVariable] = view
			env["LD_LIBRARY_PATH"] = strings.TrimSuffix(strings.Join(folders, ":")+":"+env["LD_LIBRARY_PATH"], ":")
			break
		}
	}
	return env
}

// attachedLine is what the doctor and `which` say of an attached Python, or "".
func (e *exam) attachedLine() string {
	if state := e.attachment(); state != "" {
		return e.shorten(e.python.Prefix) + " is " + state
	}
	return ""
}
