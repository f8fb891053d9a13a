package activate

import (
	"fmt"
	"path/filepath"
	"strings"

	"gpuenv/activate/environ"
	"gpuenv/activate/pyenv"
)

// pythonWarnings says what the Python environment has beyond the lock, and what it lacks.
func pythonWarnings(o observation) []string {
	var warnings []string
	for _, drift := range o.python.drift {
		// What a machine's own Python has is no concern of a project without frameworks.
		if o.python.env.Kind != pyenv.System || len(o.stack.Frameworks) > 0 {
			prefix := shortPath(o.dir, o.python.env.Prefix)
			warnings = append(warnings, fmt.Sprintf("%s; run `gpuenv add --from %s`", drift, prefix))
		}
	}
	var missing []string
	for _, c := range o.python.wheels.Missing {
		missing = append(missing, c.String())
	}
	if len(missing) > 0 {
		const format = "only Python packages have %s, and none that is installed does; " +
			"install the project's packages, as `gpuenv install` does"
		warnings = append(warnings, fmt.Sprintf(format, strings.Join(missing, ", ")))
	}
	if lost := o.python.wheels.Lost; len(lost) > 0 {
		const format = "%s has redirected wheels whose libraries are no longer in its .gpuenv folder; " +
			"run `pip install --force-reinstall --no-deps %s`"
		warnings = append(warnings, fmt.Sprintf(format, shortPath(o.dir, o.python.env.Prefix), strings.Join(lost, " ")))
	}
	if venv := o.env.Python.Venv; venv != "" && o.python.env == nil {
		if !filepath.IsAbs(venv) {
			venv = filepath.Join(o.root, venv)
		}
		const format = "there is no virtualenv at %s yet; gpuenv looks at its wheels once there is"
		warnings = append(warnings, fmt.Sprintf(format, venv))
	}
	return warnings
}

// shortPath gives a path as the user would type it in dir.
func shortPath(dir, path string) string {
	if relative, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(relative) {
		return relative
	}
	return path
}

// pythonChanges activate the project's own Python environment. One that is not the project's is active already.
func (p plan) pythonChanges() []environ.Change {
	if prefix := p.options.python; prefix != "" {
		return []environ.Change{set(pythonVariable, prefix)}
	}
	python := p.python.env
	if python == nil || !python.OfProject {
		return nil
	}
	changes := []environ.Change{
		prepend("PATH", filepath.Join(python.Prefix, "bin")), {Name: "PYTHONHOME", Op: environ.Unset},
	}
	switch python.Kind {
	case pyenv.Virtualenv:
		return append(changes, set("VIRTUAL_ENV", python.Prefix))
	case pyenv.Conda:
		return append(changes, set("CONDA_PREFIX", python.Prefix),
			environ.Change{Name: "VIRTUAL_ENV", Op: environ.Unset})
	}
	return changes
}
