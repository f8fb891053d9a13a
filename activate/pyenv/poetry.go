package pyenv

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/recorder"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/version"
)

// poetryPrefix is the virtualenv that Poetry has made for the project in its own folder.
// It is "" if there is none, or if Poetry would take another active environment or the project's .venv.
// It follows EnvManager.get in poetry/utils/env/env_manager.py.
func poetryPrefix(r *recorder.Recorder, root string, project pyproject) string {
	realRoot, err := r.EvalSymlinks(root)
	if err != nil {
		return ""
	}
	config := readPoetryConfig(r, root)
	if !config.create || config.mayUseDotVenv && r.Exists(filepath.Join(root, ".venv")) {
		return ""
	}
	name := poetryName(cmp.Or(project.Project.Name, project.Tool.Poetry.Name, "non-package-mode"), realRoot)
	var versions []version.Version
	for _, folder := range r.NamesIn(config.virtualenvs) {
		if python, ok := strings.CutPrefix(folder, name+"-py"); ok && !pythonVersion(python).IsZero() {
			versions = append(versions, pythonVersion(python))
		}
	}
	if len(versions) == 0 {
		return ""
	}
	stem := filepath.Join(config.virtualenvs, name+"-py")
	if python := poetryChoice(r, config, name); !python.IsZero() {
		return stem + python.String()
	}
	// Most users have conda's base active all the time, so Poetry does not count it.
	if env := active(r); env != nil && r.Getenv("CONDA_DEFAULT_ENV") != "base" {
		if strings.HasPrefix(env.Prefix, stem) {
			return env.Prefix
		}
		return ""
	}
	return stem + poetryDefault(r, config, versions).String()
}

// poetryName is the start of the name of each of a project's virtualenvs: its own name, and a digest of its real path.
func poetryName(project, realRoot string) string {
	name := []rune(pypi.Normalize(project))
	for i, letter := range name {
		if strings.ContainsRune(" $`!*@\"\\\r\n\t", letter) {
			name[i] = '_'
		}
	}
	digest := sha256.Sum256([]byte(realRoot))
	return string(name[:min(len(name), 42)]) + "-" + base64.URLEncoding.EncodeToString(digest[:])[:8]
}

// poetryChoice is the Python that `poetry env use` has chosen for the project, or zero.
// It outranks an active environment.
func poetryChoice(r *recorder.Recorder, config poetryConfig, name string) version.Version {
	var chosen map[string]struct{ Minor string }
	readTOML(r, filepath.Join(config.virtualenvs, "envs.toml"), &chosen)
	return pythonVersion(strings.TrimSpace(chosen[name].Minor))
}

// poetryDefault picks among the versions that have a virtualenv: that of `python` on PATH, else that of Poetry itself.
// If the project does not support that Python, Poetry has made the virtualenv with another, and the newest is taken.
func poetryDefault(r *recorder.Recorder, config poetryConfig, versions []version.Version) version.Version {
	if len(versions) == 1 {
		return versions[0]
	}
	python := onPath(r, "", "python")
	if python == "" || config.usePoetryPython {
		python = interpreterOf(r, onPath(r, "", "poetry"))
	}
	if python != "" {
		if env := ofInterpreter(r, python); env != nil && slices.Contains(versions, env.Version) {
			return env.Version
		}
	}
	return slices.MaxFunc(versions, version.Version.Compare)
}

// interpreterOf returns the program on a script's #! line, or "".
func interpreterOf(r *recorder.Recorder, script string) string {
	text, _ := r.ReadFile(script, 4096)
	line, _, _ := strings.Cut(text, "\n")
	command, isScript := strings.CutPrefix(line, "#!")
	if words := strings.Fields(command); isScript && len(words) > 0 {
		return words[0]
	}
	return ""
}
