package pydeps

import (
	"fmt"
	"slices"
	"strings"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pypi"
)

const pythonVersionFile = ".python-version"

// pythonMinors are the releases of Python 3 in order of preference. A lock must not depend on the machine's Python.
func pythonMinors() []int { return []int{12, 11, 13, 10, 14, 9, 15, 8, 16, 7, 6} }

// latePatch stands for a patch release that a file does not name.
const latePatch = 99

// AnyPython lists the versions that a project with no bound on Python allows, best first.
func AnyPython() []string {
	var all []string
	for _, minor := range pythonMinors() {
		all = append(all, fmt.Sprintf("3.%d.%d", minor, latePatch))
	}
	return all
}

// choosePython settles the version that markers are judged on: that of .python-version, else the best that is allowed.
func (r *reader) choosePython(allowed pypi.Specifier) error {
	text, _, err := r.text(pythonVersionFile)
	if err != nil {
		return err
	}
	r.AllowedPython = r.AllowedPython.And(allowed)
	if pinned, ok := pinnedPython(string(text)); ok {
		if _, fits := allowed.And(pinned).Example(); fits {
			allowed, r.PinnedPython = allowed.And(pinned), pinned
		}
	}
	r.pythons = nil
	for _, minor := range pythonMinors() {
		series, _ := pypi.ParseSpecifier(fmt.Sprintf("==3.%d.*", minor))
		v, _ := pypi.ParseVersion(fmt.Sprintf("3.%d.%d", minor, latePatch))
		if allowed.Contains(v) {
			r.pythons = append(r.pythons, v.String())
		} else if v, ok := allowed.And(series).Example(); ok {
			r.pythons = append(r.pythons, fmt.Sprintf("3.%d.%d", minor, append(v.Release(), 0, 0)[2]))
		}
	}
	if len(r.pythons) == 0 {
		r.pythons = []string{fmt.Sprintf("3.%d.%d", pythonMinors()[0], latePatch)}
	}
	r.Pythons = r.pythons
	r.env.Python, r.pythons = r.Pythons[0], r.Pythons[1:]
	return nil
}

// pinnedPython reads "3.11", "3.11.9" or "cpython-3.11.9-linux".
// pyenv also allows the name of an environment there, which pins nothing.
func pinnedPython(text string) (pypi.Specifier, bool) {
	for line := range strings.Lines(text) {
		if start := strings.Index(line, "3."); start >= 0 && !strings.HasPrefix(strings.TrimSpace(line), "#") {
			rest := line[start:]
			number := rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789."))]
			pinned, err := pypi.ParseConda(number)
			return pinned, err == nil
		}
	}
	return pypi.Specifier{}, false
}

// holds evaluates the marker of a package. It adds a note if another Python would give the project other frameworks.
func (r *reader) holds(marker pypi.Marker, extras []string, name string, at func() problem.Position) bool {
	env := r.env
	env.Extras = extras
	holds := marker.Holds(env)
	differs := func(python string) bool {
		env.Python = python
		return marker.Holds(env) != holds
	}
	if isFramework(name) && slices.ContainsFunc(r.pythons, differs) {
		series := r.env.Python[:strings.LastIndex(r.env.Python, ".")]
		r.note("%s: what is installed of %s depends on Python's version; took %s, and a %s file chooses another",
			at().File, name, series, pythonVersionFile)
	}
	return holds
}

// allowedPythons reads requires-python, which Poetry writes in its own way.
func allowedPythons(v value) pypi.Specifier {
	allowed, err := pypi.ParsePoetry(v.text())
	if err != nil {
		v.fail(err.Error())
	}
	return allowed
}

// isFramework reports whether a choice about a package is worth a note. Triton only follows PyTorch.
func isFramework(name string) bool { return frameworks.Knows(name) && name != "triton" }
