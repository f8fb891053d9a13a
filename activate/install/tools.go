package install

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"gpuenv/activate/download"
	"gpuenv/activate/internal/paths"
	"gpuenv/resolver/problem"
)

// onPath finds a program as the caller's shell would, but not in a relative folder, which would lie in the clone.
func (j *job) onPath(name string) string {
	for _, dir := range filepath.SplitList(j.getenv("PATH")) {
		if program := filepath.Join(dir, name); filepath.IsAbs(dir) && paths.IsProgram(program) {
			return program
		}
	}
	return ""
}

// tool finds uv or Poetry. Where PATH lacks it, pip installs it once into a virtualenv of its own in GPUENV_HOME,
// as only the real tool reads its lockfile in full.
func (j *job) tool(name string) (string, error) {
	if program := j.onPath(name); program != "" {
		return program, nil
	}
	prefix := filepath.Join(j.project.Settings.Home, "installers", name)
	program, complete := filepath.Join(prefix, "bin", name), filepath.Join(prefix, "complete")
	isReady := func() bool { return paths.Exists(complete) && paths.Exists(filepath.Join(prefix, "bin", "python")) }
	if isReady() {
		return program, nil
	}
	s := download.OpenStore(j.project.Settings)
	defer s.Close()
	release, err := s.LockVirtualenv(j.ctx, prefix)
	if err != nil {
		return "", err
	}
	defer release()
	if isReady() {
		return program, nil
	}
	j.reporter.Info("The project is for %s, which is not on PATH, so gpuenv keeps one in %s", name, prefix)
	if err = j.installTool(name, prefix); err == nil {
		err = os.WriteFile(complete, nil, 0o666)
	}
	if err != nil {
		os.RemoveAll(prefix)
		failure := problem.Failed("the project needs %s, and it could not be fetched: %w", name, err)
		failure.Hint("install it, as with `pipx install %s`, and run `gpuenv install` again", name)
		return "", j.unlessCancelled(failure)
	}
	return program, nil
}

// unlessCancelled returns the cancellation in place of a failure, which the cancellation has then caused.
func (j *job) unlessCancelled(failure error) error { return cmp.Or(j.ctx.Err(), failure) }

// installTool runs outside the project, so that only the user's own settings say where the tool comes from.
func (j *job) installTool(name, prefix string) error {
	found := j.interpreters()
	if len(found) == 0 {
		return problem.Failed("PATH has no Python")
	}
	if err := os.RemoveAll(prefix); err != nil {
		return err
	}
	if err := j.runVenv(found[0].program, prefix, j.uv == ""); err != nil {
		return err
	}
	python := filepath.Join(prefix, "bin", "python")
	argv := []string{python, "-I", "-m", "pip", "install", "--no-compile"}
	if j.uv != "" {
		argv = []string{j.uv, "pip", "install", "--python", python}
	}
	argv = append(argv, "--quiet", "--only-binary", ":all:", name)
	return j.run(command{tool: j.pipName(), argv: argv, dir: j.scratch})
}

// pipCommand starts a command of pip or of `uv pip` that acts on the job's Python environment and no other.
func (j *job) pipCommand(verb string) ([]string, error) {
	if j.uv != "" {
		return []string{j.uv, "pip", verb, "--python", j.python.Python}, nil
	}
	hasPip := slices.ContainsFunc(j.python.Sites, func(site string) bool {
		return paths.Exists(filepath.Join(site, "pip"))
	})
	if !hasPip {
		if answer, err := j.ensurePip(j.python.Python); err != nil {
			failure := problem.Failed("%s has no pip, and none could be added: %w", j.short(j.python.Prefix), err).
				Detail("%s", lastLine(answer))
			return nil, j.unlessCancelled(failure.Hint("install uv, or on Debian and Ubuntu the package python3-venv"))
		}
	}
	return []string{j.python.Python, "-m", "pip", verb}, nil
}

func (j *job) pipName() string {
	if j.uv != "" {
		return "uv pip"
	}
	return "pip"
}
