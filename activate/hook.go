package activate

import (
	"context"
	"slices"
	"strings"

	"gpuenv/activate/environ"
	"gpuenv/activate/project"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/problem"
)

// hookVariable marks an activation as the hook's own. Where the hook could not activate, it
// is the only change, and holds the digest of the reason, so that the reason is given once.
const hookVariable = "GPUENV_HOOK"

// AtPrompt gives the environment that a shell with env should have in settings.Dir, and whether that is another.
// It never locks, downloads or edits a Python environment, and leaves alone what `gpuenv shell` or `env` activated.
func AtPrompt(settings project.Settings, env environ.Env) (environ.Env, bool) {
	active := env.Changes()
	if active != nil && !slices.ContainsFunc(active, func(c environ.Change) bool { return c.Name == hookVariable }) {
		return env, false
	}
	root, err := project.Find(settings)
	if err != nil {
		return env.Undone(), active != nil
	}
	var wanted []environ.Change
	var warnings []string
	if a, err := forPrompt(settings, root); err != nil {
		reason := strings.ReplaceAll(strings.TrimSpace(problem.Explain(err)), "\n\n", "\n")
		wanted = []environ.Change{set(hookVariable, artifact.Sum([]byte(root + reason)).String()[:12])}
		warnings = []string{"gpuenv did not activate " + root + ": " + reason}
	} else {
		wanted, warnings = append(a.Changes, set(hookVariable, "active")), a.Warnings
	}
	if slices.Equal(active, wanted) {
		return env, false
	}
	for _, warning := range warnings {
		settings.Report.Warn("%s", warning)
	}
	return env.With(wanted), true
}

func forPrompt(settings project.Settings, root string) (*Activation, error) {
	options := Options{Purpose: toPrompt, Locked: true}
	if a, ok := recall(settings, root, options); ok {
		return a, nil
	}
	settings.Offline = true
	p, err := project.OpenUntrusted(settings)
	if err != nil {
		return nil, err
	}
	if !p.Allowed("") {
		return nil, problem.Refused("it is not allowed").Hint("read its gpuenv.toml and, if you trust it, run `gpuenv allow`")
	}
	if p.Env.Isolate {
		return nil, problem.Refused("it asks for isolation, which a running shell cannot enter").Hint("run `gpuenv shell`")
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
