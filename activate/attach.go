package activate

import (
	"context"
	"embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"gpuenv/activate/download"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/startup"
	"gpuenv/activate/project"
	"gpuenv/activate/pyenv"
	"gpuenv/activate/wheels"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
)

//go:embed python/gpuenv/_startup/*.py
var startupCode embed.FS

// Attach gives the project's stack to every start of its Python.
// Call it after a sync, as such a start downloads and edits nothing.
func Attach(ctx context.Context, p *project.Project) error {
	a, changed, err := writeAttachment(ctx, p)
	if err != nil {
		return err
	}
	to, where := p.Settings.Report, shortPath(p.Settings.Dir, a.Prefix)
	if a.Env != manifest.DefaultEnv {
		where += " to the environment " + a.Env
	}
	if changed {
		to.Info("Attached %s: its plain python now gets the locked libraries (`gpuenv restore` undoes it)", where)
	} else {
		to.Info("Already attached %s", where)
	}
	if _, err := activationOf(ctx, p.Settings, a); err != nil {
		to.Warn("for now it starts without them: %s", problem.InOneLine(err))
	}
	return ctx.Err()
}

// AttachIfPossible is Attach for a command that has more to do. Where attaching is not permitted or fails, it says so.
func AttachIfPossible(ctx context.Context, p *project.Project) (attached bool) {
	err := Attach(ctx, p)
	if err != nil && ctx.Err() == nil {
		p.Settings.Report.Warn("plain python is not attached, so use `gpuenv run`: %s", problem.InOneLine(err))
	}
	return err == nil
}

// RenewAttachment points a Python that is attached to this project and environment at this gpuenv and its home.
func RenewAttachment(ctx context.Context, p *project.Project, python *pyenv.Env) {
	if python == nil {
		return
	}
	a, attached, err := startup.Read(python.Prefix)
	isAnothers := err == nil && (servesAnother(a, p) || a.Env != p.Env.Name)
	if !attached || isAnothers {
		return
	}
	if p.Env.Isolate {
		p.Settings.Report.Warn("%s is attached to no effect, as the project asks for isolation; run `gpuenv restore`",
			python.Prefix)
	}
	if CheckAttach(p) != nil { // another user's environment works as it is
		return
	}
	if _, _, err := writeAttachment(ctx, p); err != nil {
		p.Settings.Report.Warn("%s", problem.InOneLine(err))
	}
}

// CheckAttach says why the project's Python environment may not be attached, or cannot be.
func CheckAttach(p *project.Project) error {
	_, _, err := planAttachment(p)
	return err
}

// planAttachment describes the attachment to write, and the site-packages to put it in. It writes nothing.
func planAttachment(p *project.Project) (a startup.Attachment, site string, err error) {
	if err := checkPlace(p); err != nil {
		return a, "", err
	}
	python := p.Python()
	if python == nil || python.Kind == pyenv.System {
		return a, "", problem.Refused("the project has no virtualenv to attach").
			Hint("make one, as with `python3 -m venv .venv` or `uv sync`")
	}
	a = startup.Attachment{
		Prefix: paths.Real(python.Prefix), Project: paths.Real(p.Root), Env: p.Env.Name,
		Home: p.Settings.Home, Shared: p.Settings.Shared,
	}
	if a.Program, err = os.Executable(); err != nil {
		return a, "", err
	}
	site, hasSite := startup.Site(a.Prefix, python.Sites)
	old, attached, unreadable := startup.Read(a.Prefix)
	name := string(python.Kind) + " " + python.Prefix
	switch {
	case p.Env.Isolate:
		err = errIsolated()
	case p.Env.Python.KeepWheels:
		err = problem.Refused(`%s says wheels = "keep", so gpuenv does not touch the %s`, manifest.Name, name).
			Hint(`set wheels = "auto"`)
	case !wheels.Inside(a.Project, python) && !p.Allowed(python.Prefix):
		err = problem.Refused("the %s lies outside the project, so gpuenv does not edit it unasked", name).
			Hint("run `gpuenv allow --edit`, then `gpuenv attach`")
	case !python.Version.IsZero() && python.Version.Less(version.New(3, 8)):
		err = problem.Refused("the %s has Python %v, and attaching needs 3.8 or later", name, python.Version).
			Hint("start it with `gpuenv run`")
	case !hasSite:
		err = problem.Refused("the %s has no site-packages of its own", name).Hint("make it again")
	case unix.Access(filepath.Join(a.Prefix, site), unix.W_OK) != nil:
		err = problem.Refused("the %s is read-only", name).Hint("run `gpuenv attach` once where it can be written")
	case attached && unreadable == nil && servesAnother(old, p):
		err = problem.Refused("the %s is attached to %s, and can serve one project at a time", name, old.Project).
			Hint("run `gpuenv restore` first")
	}
	return a, site, err
}

func errIsolated() error {
	return problem.Refused("the project asks for isolation, which plain python cannot enter").
		Hint("start it with `gpuenv run`")
}

// servesAnother reports whether an attachment belongs to another project that still exists.
// One whose project is gone may be this project's own, from before a move.
func servesAnother(a startup.Attachment, p *project.Project) bool {
	_, err := os.Lstat(filepath.Join(a.Project, manifest.Name))
	return paths.Real(a.Project) != paths.Real(p.Root) && !errors.Is(err, fs.ErrNotExist)
}

func writeAttachment(ctx context.Context, p *project.Project) (a startup.Attachment, changed bool, err error) {
	a, site, err := planAttachment(p)
	if err != nil {
		return a, false, err
	}
	defer KeepHomeOwner(p.Settings)()
	s := download.OpenStore(p.Settings)
	defer s.Close()
	// A read-only home gives no lock. Each file is still replaced in one step.
	if release, err := s.LockVirtualenv(ctx, a.Prefix); err == nil {
		defer release()
	} else if ctx.Err() != nil {
		return a, false, err
	}
	code, _ := fs.Sub(startupCode, "python/gpuenv/_startup")
	if changed, err = startup.Write(a, site, p.Python().Version, code); err != nil {
		err = problem.Failed("the start-up files cannot be written to %s: %w", a.Prefix, err).
			Hint("mend that, and run `gpuenv attach` again")
	}
	return a, changed, err
}

// Detach undoes Attach, for the Python environments that Restore works on. It lists those that were attached.
func Detach(ctx context.Context, p *project.Project) (prefixes []string, _ error) {
	for _, python := range pythonsToRestore(p) {
		prefix := paths.Real(python.Prefix)
		a, attached, unreadable := startup.Read(prefix)
		isKnown := attached && unreadable == nil
		isOtherEnv := isKnown && p.Env.Name != manifest.DefaultEnv && a.Env != p.Env.Name
		if len(startup.Traces(prefix)) == 0 || isOtherEnv {
			continue
		}
		isOurs := isKnown && paths.Real(a.Project) == paths.Real(p.Root) || !attached // a killed attach serves nobody
		if !isOurs && !wheels.Inside(paths.Real(p.Root), python) && !p.Allowed(prefix) {
			const hint = "run `gpuenv restore` there, or `gpuenv allow --edit` here first"
			p.Settings.Report.Warn("%s stays attached for another project; %s", python.Prefix, hint)
			continue
		}
		if err := removeAttachment(ctx, p, prefix); err != nil {
			return prefixes, problem.Failed("the start-up files cannot be removed from %s: %w", prefix, err).
				Hint("run `gpuenv restore` as a user who may write there")
		}
		prefixes = append(prefixes, shortPath(p.Settings.Dir, python.Prefix))
	}
	return prefixes, nil
}

func removeAttachment(ctx context.Context, p *project.Project, prefix string) error {
	s := download.OpenStore(p.Settings)
	defer s.Close()
	if release, err := s.LockVirtualenv(ctx, prefix); err == nil {
		defer release()
	} else if ctx.Err() != nil {
		return err
	}
	return startup.Remove(prefix)
}
