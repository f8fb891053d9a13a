// Package pyenv reads Python environments from their files. It never runs Python.
package pyenv

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/recorder"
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
	// OfProject is set where Find took the environment as the project's, and not because the caller has it active.
	// It is no permission to edit the environment, which may lie anywhere.
	OfProject bool
}

// Open reads the environment whose prefix is dir.
func Open(dir string, getenv func(string) string) (*Env, error) {
	if env := at(recorder.New(getenv), dir); env != nil {
		return env, nil
	}
	const format = "%s is not a Python environment: it has no pyvenv.cfg, conda-meta or lib/python3.*/site-packages"
	return nil, problem.BadInput(format, dir).Hint("name the folder that holds bin/python")
}

// OfInterpreter returns the environment that a Python program runs in, or nil.
func OfInterpreter(python string, getenv func(string) string) *Env {
	return ofInterpreter(recorder.New(getenv), python)
}

func ofInterpreter(r *recorder.Recorder, python string) *Env {
	python, err := filepath.Abs(throughShim(r, python))
	if err != nil {
		return nil
	}
	prefix := filepath.Dir(filepath.Dir(python))
	if r.Exists(filepath.Join(prefix, "pyvenv.cfg")) {
		return at(r, prefix)
	}
	if python, err = r.EvalSymlinks(python); err != nil {
		return nil
	}
	env := &Env{
		Kind: System, Prefix: filepath.Dir(filepath.Dir(python)),
		Python: python, Version: pythonVersion(filepath.Base(python)),
	}
	return env.complete(r)
}

func at(r *recorder.Recorder, prefix string) *Env {
	if prefix == "" {
		return nil
	}
	prefix, err := filepath.Abs(prefix)
	if err != nil {
		return nil
	}
	env := &Env{Kind: System, Prefix: prefix, Python: filepath.Join(prefix, "bin", "python")}
	if other := env.Python + "3"; !r.Exists(env.Python) && r.Exists(other) {
		env.Python = other
	}
	if real, err := r.EvalSymlinks(env.Python); err == nil {
		env.Version = pythonVersion(filepath.Base(real))
	}
	if env.complete(r); env.Kind == System && !slices.ContainsFunc(env.Sites, env.Holds) {
		return nil
	}
	return env
}

func (e *Env) complete(r *recorder.Recorder) *Env {
	config, isVirtual := readConfig(r, e.Prefix)
	if isVirtual {
		e.Kind = Virtualenv
	} else if r.Exists(filepath.Join(e.Prefix, "conda-meta")) {
		e.Kind = Conda
	}
	if installed := installedVersions(r, e.Prefix); len(installed) > 0 && !slices.Contains(installed, e.Version) {
		e.Version = slices.MaxFunc(installed, version.Version.Compare)
	}
	sites := r.SearchPath("PYTHONPATH")
	switch {
	case !isVirtual:
		sites = slices.Concat(sites, e.userSites(r), e.sitesBelow(r, e.Prefix))
	case strings.EqualFold(config["include-system-site-packages"], "true") && filepath.IsAbs(config["home"]):
		base := filepath.Dir(config["home"])
		sites = slices.Concat(sites, e.sitesBelow(r, e.Prefix), e.userSites(r), e.sitesBelow(r, base))
	default:
		sites = append(sites, e.sitesBelow(r, e.Prefix)...)
	}
	e.Sites = distinctFolders(r, sites)
	return e
}

// Holds reports whether path lies below the environment's own prefix. Links are not followed.
func (e *Env) Holds(path string) bool {
	relative, err := filepath.Rel(e.Prefix, path)
	return err == nil && filepath.IsLocal(relative)
}

func readConfig(r *recorder.Recorder, prefix string) (map[string]string, bool) {
	data, err := r.ReadFile(filepath.Join(prefix, "pyvenv.cfg"), 64<<10)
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

func installedVersions(r *recorder.Recorder, prefix string) []version.Version {
	var all []version.Version
	for _, lib := range []string{"lib", "lib64"} {
		for _, name := range r.NamesIn(filepath.Join(prefix, lib)) {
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
func (e *Env) sitesBelow(r *recorder.Recorder, prefix string) []string {
	python := "python" + e.Version.String()
	sites := []string{
		python + "/site-packages", python + "t/site-packages", python + "/dist-packages", "python3/dist-packages",
	}
	var all []string
	for _, lib := range []string{"local/lib", "local/lib64", "lib", "lib64"} {
		// A warm start repeats every recorded check. For an absent folder, this records one and not four.
		if !r.Exists(filepath.Join(prefix, lib)) {
			continue
		}
		for _, site := range sites {
			all = append(all, filepath.Join(prefix, lib, site))
		}
	}
	return all
}

func (e *Env) userSites(r *recorder.Recorder) []string {
	base := r.Getenv("PYTHONUSERBASE")
	if base == "" {
		base = filepath.Join(r.Getenv("HOME"), ".local")
	}
	if r.Getenv("PYTHONNOUSERSITE") != "" || !filepath.IsAbs(base) {
		return nil
	}
	return []string{filepath.Join(base, "lib", "python"+e.Version.String(), "site-packages")}
}

// distinctFolders drops what is absent, and what is another name for an earlier folder, as lib64 often is.
func distinctFolders(r *recorder.Recorder, paths []string) []string {
	var kept []string
	var seen []os.FileInfo
	for _, path := range paths {
		info, err := r.Stat(path)
		isSame := func(other os.FileInfo) bool { return os.SameFile(info, other) }
		if err == nil && info.IsDir() && !slices.ContainsFunc(seen, isSame) {
			kept, seen = append(kept, filepath.Clean(path)), append(seen, info)
		}
	}
	return kept
}
