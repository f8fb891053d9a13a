// Package pyenv reads Python environments from their files. It never runs Python.
package pyenv

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/paths"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
)

// Kind is the sort of environment.
type Kind string

const (
	Virtualenv Kind = "virtualenv"
	Conda      Kind = "conda environment"
	System     Kind = "Python installation" // a distribution's, pyenv's or one built by hand
)

// Env is one Python environment. Its paths are absolute.
type Env struct {
	Kind    Kind
	Prefix  string
	Python  string          // the interpreter, which may be a link or, in a broken environment, absent
	Version version.Version // major.minor; zero if unknown
	// Sites are the existing folders that packages are imported from, in Python's order. Those of
	// PYTHONPATH, the user and the base installation lie outside Prefix: see Holds.
	Sites []string
}

// Find returns the environment that will run: venv (the manifest's entry, relative to root), .venv in root,
// $VIRTUAL_ENV, $CONDA_PREFIX, else that of the python on PATH. Outside a project root is "".
// It returns nil if there is no Python, or if venv is named and not there yet.
func Find(root, venv string, getenv func(string) string) *Env {
	if venv != "" {
		if !filepath.IsAbs(venv) {
			venv = filepath.Join(root, venv)
		}
		return at(venv, getenv)
	}
	candidates := []string{getenv("VIRTUAL_ENV"), getenv("CONDA_PREFIX")}
	if root != "" {
		candidates = slices.Insert(candidates, 0, filepath.Join(root, ".venv"))
	}
	for _, prefix := range candidates {
		if env := at(prefix, getenv); env != nil {
			return env
		}
	}
	if python, ok := onPath(getenv); ok {
		return OfInterpreter(python, getenv)
	}
	return nil
}

// Open reads the environment whose prefix is dir.
func Open(dir string, getenv func(string) string) (*Env, error) {
	if env := at(dir, getenv); env != nil {
		return env, nil
	}
	return nil, problem.BadInput("%s is not a Python environment: it has no pyvenv.cfg, conda-meta or lib/python3.*/site-packages", dir).
		Hint("name the folder that holds bin/python")
}

// OfInterpreter returns the environment that a Python program runs in, or nil.
func OfInterpreter(python string, getenv func(string) string) *Env {
	python, err := filepath.Abs(throughShim(python, getenv))
	if err != nil {
		return nil
	}
	prefix := filepath.Dir(filepath.Dir(python))
	if paths.Exists(filepath.Join(prefix, "pyvenv.cfg")) {
		return at(prefix, getenv)
	}
	if python, err = filepath.EvalSymlinks(python); err != nil {
		return nil
	}
	env := &Env{Kind: System, Prefix: filepath.Dir(filepath.Dir(python)), Python: python, Version: pythonVersion(filepath.Base(python))}
	return env.complete(getenv)
}

func at(prefix string, getenv func(string) string) *Env {
	if prefix == "" {
		return nil
	}
	prefix, err := filepath.Abs(prefix)
	if err != nil {
		return nil
	}
	env := &Env{Kind: System, Prefix: prefix, Python: filepath.Join(prefix, "bin", "python")}
	if other := env.Python + "3"; !paths.Exists(env.Python) && paths.Exists(other) {
		env.Python = other
	}
	if real, err := filepath.EvalSymlinks(env.Python); err == nil {
		env.Version = pythonVersion(filepath.Base(real))
	}
	if env.complete(getenv); env.Kind == System && !slices.ContainsFunc(env.Sites, env.Holds) {
		return nil
	}
	return env
}

func (e *Env) complete(getenv func(string) string) *Env {
	config, isVirtual := readConfig(e.Prefix)
	if isVirtual {
		e.Kind = Virtualenv
	} else if paths.Exists(filepath.Join(e.Prefix, "conda-meta")) {
		e.Kind = Conda
	}
	if installed := installedVersions(e.Prefix); len(installed) > 0 && !slices.Contains(installed, e.Version) {
		e.Version = slices.MaxFunc(installed, version.Version.Compare)
	}
	sites := slices.DeleteFunc(filepath.SplitList(getenv("PYTHONPATH")), func(dir string) bool { return !filepath.IsAbs(dir) })
	switch {
	case !isVirtual:
		sites = slices.Concat(sites, e.userSites(getenv), e.sitesBelow(e.Prefix))
	case strings.EqualFold(config["include-system-site-packages"], "true") && filepath.IsAbs(config["home"]):
		sites = slices.Concat(sites, e.sitesBelow(e.Prefix), e.userSites(getenv), e.sitesBelow(filepath.Dir(config["home"])))
	default:
		sites = append(sites, e.sitesBelow(e.Prefix)...)
	}
	e.Sites = distinctFolders(sites)
	return e
}

// Holds reports whether path lies below the environment's own prefix. Links are not followed.
func (e *Env) Holds(path string) bool {
	relative, err := filepath.Rel(e.Prefix, path)
	return err == nil && filepath.IsLocal(relative)
}

func readConfig(prefix string) (map[string]string, bool) {
	data, err := readLimited(filepath.Join(prefix, "pyvenv.cfg"), 64<<10)
	config := map[string]string{}
	for line := range strings.Lines(data) {
		key, value, _ := strings.Cut(line, "=")
		config[strings.ToLower(strings.TrimSpace(key))] = strings.TrimSpace(value)
	}
	return config, err == nil
}

// pythonVersion reads 3.13 from "python3.13" or "python3.13t".
func pythonVersion(name string) version.Version {
	v, err := version.Parse(strings.TrimRight(strings.TrimPrefix(name, "python"), "tm"))
	if err != nil || v.Len() != 2 {
		return version.Version{}
	}
	return v
}

func installedVersions(prefix string) []version.Version {
	var all []version.Version
	for _, lib := range []string{"lib", "lib64"} {
		for _, name := range paths.NamesIn(filepath.Join(prefix, lib)) {
			if !strings.HasPrefix(name, "python") {
				continue
			}
			if v := pythonVersion(name); !v.IsZero() {
				all = append(all, v)
			}
		}
	}
	return all
}

// sitesBelow covers Python's own layout, Red Hat's lib64 and local, and Debian's dist-packages.
func (e *Env) sitesBelow(prefix string) []string {
	python := "python" + e.Version.String()
	var all []string
	for _, lib := range []string{"local/lib", "local/lib64", "lib", "lib64"} {
		for _, site := range []string{python + "/site-packages", python + "t/site-packages", python + "/dist-packages", "python3/dist-packages"} {
			all = append(all, filepath.Join(prefix, lib, site))
		}
	}
	return all
}

func (e *Env) userSites(getenv func(string) string) []string {
	base := getenv("PYTHONUSERBASE")
	if base == "" {
		base = filepath.Join(getenv("HOME"), ".local")
	}
	if getenv("PYTHONNOUSERSITE") != "" || !filepath.IsAbs(base) {
		return nil
	}
	return []string{filepath.Join(base, "lib", "python"+e.Version.String(), "site-packages")}
}

// distinctFolders drops what is absent, and what is another name for an earlier folder, as lib64 often is.
func distinctFolders(paths []string) []string {
	var kept []string
	var seen []os.FileInfo
	for _, path := range paths {
		info, err := os.Stat(path)
		if err == nil && info.IsDir() && !slices.ContainsFunc(seen, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
			kept, seen = append(kept, filepath.Clean(path)), append(seen, info)
		}
	}
	return kept
}
