package wheels

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"gpuenv/activate/pyenv"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
)

// Inside reports whether a Python environment lies in the project at root.
// Real paths decide, so a symlink in the project does not make an outside environment its own.
func Inside(root string, python *pyenv.Env) bool {
	if python == nil || python.Kind == pyenv.System {
		return false
	}
	prefix, err := filepath.EvalSymlinks(python.Prefix)
	return err == nil && strings.HasPrefix(prefix+"/", strings.TrimSuffix(root, "/")+"/")
}

func (p *Plan) inProject() bool { return Inside(p.request.Root, p.request.Python) }

// MayEdit reports whether the environment may be changed, and can be.
func (p *Plan) MayEdit() bool {
	isLeftAlone := p.request.Keep || p.request.Once || p.request.Isolate
	isPermitted := !isLeftAlone && (p.inProject() || p.request.Allowed)
	return p.prefix != "" && isPermitted && isWritable(p.prefix)
}

func isWritable(folder string) bool { return unix.Access(folder, unix.W_OK) == nil }

// owner is what the journal records as the owner of the redirects.
// project is "" for an environment inside the project, so that the two can be moved together.
func (p *Plan) owner() (env, project string) {
	if p.inProject() {
		return p.request.Stack.Env, ""
	}
	return p.request.Stack.Env, p.request.Root
}

// isOurs reports whether this project and named environment may change the redirects. They may if they made them,
// if the project that made them has moved away, or if no redirect is intact.
func (p *Plan) isOurs() bool {
	env, project := p.owner()
	hasMovedAway := p.journal.Project != "" && isGone(p.journal.Project)
	isOwner := p.journal.Env == env && (p.journal.Project == asInJournal(project) || hasMovedAway)
	return isOwner || !slices.ContainsFunc(p.journal.Redirects, func(r *redirect) bool { return r.isIntact(p.prefix) })
}

// isGone reports whether a path of the journal is known not to exist. One that JSON has altered cannot be looked up.
func isGone(project string) bool {
	_, err := os.Stat(project)
	return errors.Is(err, fs.ErrNotExist) && !strings.Contains(project, "\ufffd")
}

// asInJournal is a path as JSON gives it back, with U+FFFD for each byte that is not UTF-8.
func asInJournal(path string) string { return string([]rune(path)) }

// Refusal says why the mixes cannot be mended, or is nil if they can.
func (p *Plan) Refusal() error {
	if len(p.Mixes) == 0 {
		return nil
	}
	refusal := problem.Refused("the %s %s would load other GPU libraries than the lock's",
		p.request.Python.Kind, p.request.Python.Prefix)
	var installs []string
	for _, mix := range p.Mixes {
		refusal.Detail("%v", mix)
		if _, isElsewhere := p.Use(mix.Locked); !mix.Locked.IsDownloadable() && !isElsewhere {
			installs = append(installs, requirement(mix.Locked))
		}
	}
	isProvisional := slices.ContainsFunc(p.Mixes, func(m Mix) bool { return m.Locked.Provisional })
	if isProvisional && len(p.hazards)+len(installs) == 0 {
		refusal.Hint("the lock was made before these were installed; `gpuenv lock` takes them as they are")
	}
	const isolate = "`gpuenv run --isolate` and `gpuenv shell --isolate` lay the locked libraries over these, " +
		"and change no file"
	switch {
	case len(p.hazards) > 0:
		refusal.Details = append(refusal.Details, p.hazards...)
		return refusal.Hint("that redirect is not safe; `gpuenv lock` keeps what is installed, " +
			"unless gpuenv.toml asks for another release").
			Hint("`gpuenv why NAME` shows what holds a library to its version")
	case p.request.Isolate && len(installs) == 0:
		return nil
	case len(p.request.Drift) > 0:
		for _, drift := range p.request.Drift {
			refusal.Detail("%s", drift)
		}
		return refusal.Hint("lock what is installed with `gpuenv add --from %s`", p.request.Python.Prefix).
			Hint("or, for a framework that you do not use on the GPU, write NAME = false under [frameworks]")
	case len(installs) > 0:
		refusal.Detail("the lock names no file of %s to put in its place", strings.Join(installs, " or "))
		return refusal.Hint("run `pip install --force-reinstall --no-deps %s`", strings.Join(installs, " ")).
			Hint("or lock what is installed, where the project allows it: `gpuenv lock`")
	case p.request.Once:
		return refusal.Detail("--with edits no file").Hint(isolate).Hint("or make the change last, with `gpuenv add`")
	case p.request.Keep:
		return refusal.Detail(`gpuenv.toml says wheels = "keep"`).
			Hint(isolate).Hint(`or install the locked versions, or set wheels = "auto"`)
	case slices.ContainsFunc(p.Mixes, func(m Mix) bool { return p.relative(m.Folder) == "" }):
		return refusal.Detail("those files lie outside the environment's own folder, " +
			"which is all that gpuenv ever edits").
			Hint(isolate).Hint("or give the project a virtualenv of its own: `python3 -m venv .venv`")
	case !p.inProject() && !p.request.Allowed:
		return refusal.Detail("it lies outside the project, so gpuenv does not edit it unasked").
			Hint(isolate).
			Hint("or run `gpuenv allow --edit` to let this project redirect them; `gpuenv restore` undoes that")
	case !isWritable(p.prefix) || slices.ContainsFunc(p.Mixes, func(m Mix) bool { return !isWritable(m.Folder) }):
		return refusal.Detail("it is read-only").Hint(isolate).Hint("or run `gpuenv sync` once where it can be written")
	case !p.isOurs():
		return refusal.Detail("it is redirected for %s, and can serve one at a time", p.journal.describeOwner()).
			Hint(isolate).Hint("or run `gpuenv restore` first, or give each environment its own [python] venv")
	}
	return nil
}

func (j *journal) describeOwner() string {
	if j.Project == "" {
		return fmt.Sprintf("the environment %q", j.Env)
	}
	return fmt.Sprintf("the environment %q of %s", j.Env, j.Project)
}

// requirement names a component's wheel as pip takes it.
func requirement(c lockfile.Component) string {
	return nvidia.Named(c.Name).Wheel(c.CUDA) + "==" + c.Version.String()
}

func (m Mix) String() string {
	has := m.Copy.String()
	if m.leadsTo != "" {
		has += ", redirected to " + m.leadsTo
	}
	locked := m.Locked.Version.String()
	if m.cuda != 0 && m.Locked.CUDA != 0 && m.cuda != m.Locked.CUDA {
		locked += " for CUDA " + m.Locked.CUDA.String()
	}
	return has + ": the lock has " + locked
}
