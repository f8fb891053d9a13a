package install

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/constraints"
	"gpuenv/activate/internal/paths"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pydeps"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/version"
)

// interpreter is a release of Python.
type interpreter struct {
	program string // "" for one that uv would have to find or download
	minor   version.Version
	full    pypi.Version
}

func (j *job) makeVirtualenv(prefix string) error {
	python, err := j.choosePython()
	if err != nil {
		return err
	}
	j.reporter.Info("Making %s with Python %s", j.short(prefix), python.minor)
	// Without a pip of its own, `gpuenv run pip install` would reach the machine's. A uv project is not used that way.
	withPip := !j.has(uvProject)
	if python.program == "" {
		argv := []string{j.uv, "venv", "--no-project", "--python", python.minor.String(), prefix}
		if withPip {
			argv = append(argv, "--seed")
		}
		err = j.run(command{tool: "uv venv", argv: argv})
	} else {
		err = j.runVenv(python.program, prefix, withPip)
	}
	if err != nil {
		return err
	}
	_ = os.WriteFile(filepath.Join(prefix, ".gitignore"), []byte("*\n"), 0o666) // as uv and Python 3.13 do
	return nil
}

// runVenv makes a virtualenv at prefix, which is absent or an empty folder. A failure leaves it as it was.
func (j *job) runVenv(python, prefix string, withPip bool) error {
	existed := paths.Exists(prefix)
	answer, err := j.ask(command{argv: []string{python, "-I", "-m", "venv", "--without-pip", prefix}})
	if err == nil && withPip {
		// Debian's Python may lack ensurepip, and uv can do without.
		if answer, err = j.ensurePip(filepath.Join(prefix, "bin", "python")); j.uv != "" {
			err = j.ctx.Err()
		}
	}
	if err == nil {
		return nil
	}
	for _, name := range paths.NamesIn(prefix) {
		os.RemoveAll(filepath.Join(prefix, name))
	}
	if !existed {
		os.Remove(prefix)
	}
	failure := problem.Failed("%s could not make a virtualenv with pip in %s: %w", python, j.short(prefix), err).
		Detail("%s", lastLine(answer)).Hint("install uv, or on Debian and Ubuntu the package python3-venv")
	return j.unlessCancelled(failure)
}

// ensurePip installs the wheel of pip that comes with Python.
// It does not run ensurepip, which takes several seconds because it compiles every module.
func (j *job) ensurePip(python string) (answer string, err error) {
	const findWheel = `import ensurepip, glob, os, sysconfig
folders = [sysconfig.get_config_var("WHEEL_PKG_DIR"), os.path.join(ensurepip.__path__[0], "_bundled")]
print([wheel for folder in folders if folder for wheel in glob.glob(glob.escape(folder) + "/pip-*.whl")][0])`
	if answer, err = j.ask(command{argv: []string{python, "-I", "-c", findWheel}}); err != nil {
		return answer, err
	}
	wheel := lastLine(answer)
	argv := []string{
		python, "-I", wheel + "/pip", "--isolated", "install", "--no-compile", "--disable-pip-version-check",
	}
	if j.uv != "" {
		argv = []string{j.uv, "pip", "install", "--python", python}
	}
	return j.ask(command{argv: append(argv, "--no-index", wheel), dir: j.scratch})
}

// choosePython takes the first Python that the project allows and that the locked builds have wheels for.
// No table says which those are: the installer is asked, so the answer holds for releases newer than gpuenv.
func (j *job) choosePython() (interpreter, error) {
	found := j.interpreters()
	if j.ctx.Err() != nil {
		return interpreter{}, j.ctx.Err()
	}
	choices := j.pythonChoices(found)
	var asker string
	if len(found) > 0 {
		asker = found[0].program
	}
	var reasons []string
	for _, b := range j.constraintSet.Builds {
		suits := func(python interpreter) bool { return j.hasWheel(asker, b.Name, b.Version.Public(), python.minor) }
		// A build that has a wheel for no Python is built from source, or its index is out of reach.
		if first := slices.IndexFunc(choices, suits); first > 0 && !isFromOwnSource(b) {
			reasons = append(reasons, fmt.Sprintf("%s has no wheel for Python %s", b.Locked, choices[0].minor))
			choices = slices.DeleteFunc(choices[first:], func(python interpreter) bool { return !suits(python) })
		}
	}
	if len(choices) > 0 && (choices[0].program != "" || j.uv != "") {
		j.reportChoice(choices[0], reasons)
		return choices[0], j.ctx.Err()
	}
	failure := problem.Refused("this machine has no Python that suits the project")
	if allowed := j.all.AllowedPython; !allowed.IsAny() {
		failure.Detail("the project asks for Python %s", allowed)
	}
	failure.Details = append(failure.Details, reasons...)
	if len(choices) == 0 {
		return interpreter{}, failure.Hint("make a virtualenv yourself, and name it in venv under [python] in %s",
			manifest.Name)
	}
	failure.Hint("install Python %s, or install uv, which then fetches it", choices[0].minor)
	return interpreter{}, j.unlessCancelled(failure)
}

func isFromOwnSource(b constraints.Build) bool {
	return len(b.Mentions) > 0 && isWheel(b.Mentions[0].Index)
}

func (j *job) reportChoice(chosen interpreter, reasons []string) {
	for _, reason := range reasons {
		j.reporter.Info("note: %s", reason)
	}
	if !allowsMinor(j.all.PinnedPython, chosen.minor) {
		j.reporter.Warn(".python-version asks for Python %s, which is not here or does not suit the lock; taking %s",
			j.all.PinnedPython, chosen.minor)
	}
}

// pythonChoices lists the allowed releases, best first. The release of .python-version comes first if it can be had.
// Next come the one that uv resolved for, those on this machine, and then the others.
func (j *job) pythonChoices(found []interpreter) []interpreter {
	var choices []interpreter
	add := func(python interpreter) {
		if !slices.ContainsFunc(choices, func(other interpreter) bool { return other.minor == python.minor }) {
			choices = append(choices, python)
		}
	}
	for _, python := range found {
		if j.all.AllowedPython.Contains(python.full.Base()) {
			add(python)
		}
	}
	for _, minor := range pydeps.PythonMinors() {
		if allowsMinor(j.all.AllowedPython, minor) {
			add(interpreter{minor: minor})
		}
	}
	prefer := func(isWanted func(minor version.Version) bool, mayFetch bool) {
		suits := func(python interpreter) bool { return isWanted(python.minor) && (python.program != "" || mayFetch) }
		if i := slices.IndexFunc(choices, suits); i > 0 {
			choices = slices.Concat(choices[i:i+1], choices[:i], choices[i+1:])
		}
	}
	if answer := j.stack.Answer; answer != nil && answer.Python != "" {
		// uv resolves for an unusual Python only if some pin has no wheel for the usual one. That is worth a download.
		resolvedFor := version.Leading(answer.Python)
		isUsual := len(j.all.Pythons) == 0 || version.Leading(j.all.Pythons[0]).HasPrefix(resolvedFor)
		prefer(func(minor version.Version) bool { return minor.HasPrefix(resolvedFor) }, j.uv != "" && !isUsual)
	}
	if pinned := j.all.PinnedPython; !pinned.IsAny() {
		prefer(func(minor version.Version) bool { return allowsMinor(pinned, minor) }, j.uv != "")
	}
	return choices
}

func allowsMinor(allowed pypi.Specifier, minor version.Version) bool {
	series, _ := pypi.ParseSpecifier("==" + minor.String() + ".*")
	_, ok := allowed.And(series).Example()
	return ok
}

// interpreters lists this machine's CPython releases: the default one first, and then in the order that locks prefer.
func (j *job) interpreters() []interpreter {
	programs := []string{cmp.Or(j.onPath("python3"), j.onPath("python"))}
	for _, minor := range pydeps.PythonMinors() {
		program := j.onPath("python" + minor.String())
		// A shim of pyenv's fails unless its release is selected, and is slow besides.
		if shims := filepath.Dir(program); filepath.Base(shims) == "shims" {
			pattern := filepath.Join(shims, "..", "versions", minor.String()+".*", "bin", "python"+minor.String())
			installed, _ := filepath.Glob(pattern)
			if len(installed) > 0 {
				program = installed[len(installed)-1]
			}
		}
		programs = append(programs, program)
	}
	var found []interpreter
	for _, program := range programs {
		if python, ok := j.describe(program); ok {
			found = append(found, python)
		}
	}
	return found
}

func (j *job) describe(program string) (interpreter, bool) {
	if program == "" {
		return interpreter{}, false
	}
	const code = `import sys; print(sys.implementation.name, "%d.%d.%d" % sys.version_info[:3], sys.executable)`
	answer, err := j.ask(command{argv: []string{program, "-I", "-S", "-c", code}, dir: j.scratch})
	words := strings.SplitN(lastLine(answer), " ", 3)
	if err != nil || len(words) < 3 || words[0] != "cpython" {
		return interpreter{}, false
	}
	full, err := pypi.ParseVersion(words[1])
	return interpreter{words[2], version.Leading(words[1]).Prefix(2), full}, err == nil
}

// wheelQuestion is whether a release has a wheel for one Python.
type wheelQuestion struct {
	release string
	python  version.Version
}

// hasWheel asks the user's own index, through uv or through the pip of the Python named. It downloads no wheel.
// After one question that goes unanswered it asks no more, and says no.
func (j *job) hasWheel(python, name string, v pypi.Version, minor version.Version) bool {
	question := wheelQuestion{name + "==" + v.String(), minor}
	if has, ok := j.wheels[question]; ok || j.indexTimedOut {
		return has
	}
	c := command{dir: j.scratch, timeout: questionTimeout}
	if j.uv != "" {
		file, _ := j.writeScratch("question.txt", []string{question.release})
		c.argv = []string{j.uv, "pip", "compile", "--quiet", "--no-deps", "--no-header", file}
		c.variables = map[string]string{"UV_HTTP_RETRIES": "0", "UV_PYTHON_DOWNLOADS": "never"}
		if python != "" {
			c.variables["UV_PYTHON"] = python
		}
	} else {
		c.argv = []string{python, "-I", "-m", "pip", "index", "versions", name, "--pre", "--retries", "0"}
	}
	c.argv = append(c.argv, "--only-binary", ":all:", "--python-version", minor.String())
	c.argv = append(c.argv, j.absolute(sourceArgs(j.Args))...)
	answer, err := j.ask(c)
	j.indexTimedOut = err == context.DeadlineExceeded
	j.wheels[question] = err == nil && (j.uv != "" || listsVersion(answer, v))
	return j.wheels[question]
}

// absolute makes the paths among some arguments absolute, so that they hold in any working folder.
func (j *job) absolute(args []string) []string {
	for i, arg := range args {
		if !filepath.IsAbs(arg) && paths.Exists(j.abs(arg)) {
			args[i] = j.abs(arg)
		}
	}
	return args
}

// listsVersion reads the answer of `pip index versions`.
func listsVersion(answer string, v pypi.Version) bool {
	_, list, _ := strings.Cut(answer, "Available versions:")
	list, _, _ = strings.Cut(list, "\n")
	return slices.ContainsFunc(strings.Split(list, ","), func(text string) bool {
		listed, err := pypi.ParseVersion(strings.TrimSpace(text))
		return err == nil && pypi.Exactly(v).Contains(listed)
	})
}
