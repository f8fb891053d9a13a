package activate

import (
	"context"
	"maps"
	"slices"
	"strings"

	"gpuenv/activate/environ"
	"gpuenv/activate/isolate"
	"gpuenv/activate/project"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/problem"
)

// hookVariable marks an activation that the prompt hook made. Where the hook could not activate, it is the only change.
// It then holds the digest of the warning, so that the warning is printed once and not at every prompt.
const hookVariable = "GPUENV_HOOK"

// staleVariable holds such a digest in a `gpuenv shell` whose project needs a sync.
const staleVariable = "GPUENV_STALE"

// AtPrompt gives the environment that a shell with env should have in settings.Dir, and whether it differs from env.
// It never locks, downloads or edits a Python environment, and leaves alone what `gpuenv shell` or `env` activated.
func AtPrompt(settings project.Settings, env environ.Env) (environ.Env, bool) {
	active := env.Changes()
	if active != nil && !slices.ContainsFunc(active, func(c environ.Change) bool { return c.Name == hookVariable }) {
		return env, false
	}
	return repairThenUpdate(env, func(env environ.Env) environ.Env {
		root, err := project.Find(settings)
		if err != nil {
			return env.Undone()
		}
		a, err := forPrompt(settings, root, Options{})
		if err != nil {
			return switchTo(settings, env, failure("gpuenv did not activate "+root, err, hookVariable, nil))
		}
		a.Changes = append(a.Changes, set(hookVariable, "active"))
		return switchTo(settings, env, a)
	})
}

// Follow is AtPrompt for `gpuenv shell`, which stays with its project. It takes up what a sync has changed,
// and warns where one is needed, as after pip has installed a wheel at another version than the lock's.
func Follow(settings project.Settings, env environ.Env) (environ.Env, bool) {
	active := slices.DeleteFunc(env.Changes(), func(c environ.Change) bool { return c.Name == staleVariable })
	if len(active) == 0 || env[hookVariable] != "" {
		return env, false
	}
	return repairThenUpdate(env, func(env environ.Env) environ.Env {
		if env[isolate.Variable] != "" || env[onceVariable] != "" {
			return env
		}
		settings.Dir, settings.Env = env[projectVariable], env[envVariable]
		a, err := forPrompt(settings, settings.Dir, Options{inProjectShell: true})
		if err != nil {
			a = failure("this shell's libraries no longer suit the project", err, staleVariable, active)
		}
		return switchTo(settings, env, a)
	})
}

// repairThenUpdate repairs what the last command has done to the activation's variables, and then applies next.
// It also reports whether the result differs from env.
func repairThenUpdate(env environ.Env, next func(environ.Env) environ.Env) (environ.Env, bool) {
	now := env
	// A view without an activation is that of a modulefile or a .env file, whose entries are not the hook's to remove.
	isExported := env[ViewVariable] != "" && !slices.Contains(env.Changes(), set(ViewVariable, env[ViewVariable]))
	if !isExported {
		now = env.Mended().Noted(env[ViewVariable])
	}
	now = next(now)
	now = now.Noted(now[ViewVariable])
	return now, !maps.Equal(env, now)
}

// failure returns an activation with a warning about err. It keeps changes, and sets variable to the warning's digest.
func failure(verdict string, err error, variable string, changes []environ.Change) *Activation {
	warning := verdict + ": " + explainCompactly(err)
	digest := artifact.Sum([]byte(warning)).String()[:12]
	return &Activation{Changes: append(changes, set(variable, digest)), Warnings: []string{warning}}
}

// explainCompactly renders an error with its details and hints, and without empty lines, for use inside a warning.
func explainCompactly(err error) string {
	return strings.ReplaceAll(strings.TrimSpace(problem.Explain(err)), "\n\n", "\n")
}

// switchTo applies an activation and gives its warnings, unless it is the one in force.
func switchTo(settings project.Settings, env environ.Env, a *Activation) environ.Env {
	if slices.Equal(env.Changes(), a.Changes) {
		return env
	}
	for _, warning := range a.Warnings {
		settings.Report.Warn("%s", warning)
	}
	return env.With(a.Changes)
}

// forPrompt returns a project's activation where that takes no lock, download or edit, and an error otherwise.
func forPrompt(settings project.Settings, root string, options Options) (*Activation, error) {
	options.Purpose, options.Locked = toPrompt, true
	if a, ok := recall(settings, root, options); ok {
		return a, nil
	}
	settings.Offline = true
	p, err := project.OpenUntrusted(settings)
	if err != nil {
		return nil, err
	}
	if !options.inProjectShell && !p.Allowed("") {
		return nil, problem.Refused("it is not allowed").
			Hint("read its gpuenv.toml and, if you trust it, run `gpuenv allow --hook`")
	}
	if p.Env.Isolate {
		return nil, problem.Refused("it asks for isolation, which a running shell cannot enter").
			Hint("run `gpuenv shell`")
	}
	result, err := Prepare(context.Background(), p, options)
	if err != nil {
		return nil, err
	}
	return &result.Activation, nil
}

func errNeedsSync(format string, args ...any) error {
	return problem.Refused(format, args...).Hint("run `gpuenv sync`")
}
