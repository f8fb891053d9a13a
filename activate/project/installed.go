package project

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"gpuenv/activate/environ"
	"gpuenv/activate/host"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/pyenv"
	"gpuenv/activate/wheels"
	"gpuenv/resolver"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/pypi"
)

// installation is what a Python environment has, as the resolver takes it. The zero value is no environment.
type installation struct {
	python   *pyenv.Env
	found    frameworks.Found
	copies   []resolver.Copy
	declared []frameworks.Declared
	versions map[string]pypi.Version // of every distribution
}

// Python finds the Python environment that will run for the selected environment, or returns nil.
func (p *Project) Python() *pyenv.Env { return p.pythonOf(p.Env) }

func (p *Project) pythonOf(env manifest.Env) *pyenv.Env {
	if p.adoptFrom != nil && env.Name == p.Env.Name {
		return p.adoptFrom
	}
	// Another project's activation may have set VIRTUAL_ENV and PATH.
	caller := environ.Parse(os.Environ()).Undone()
	return pyenv.Find(p.Root, env.Python.Venv, func(name string) string { return caller[name] })
}

// mayAdopt reports whether an environment's stack follows what is installed.
// A virtualenv that several share counts only for the selected one.
func (p *Project) mayAdopt(env manifest.Env) bool {
	return env.Name == p.Env.Name ||
		env.Python.Venv != "" && !slices.ContainsFunc(p.Manifest.Envs, func(other manifest.Env) bool {
			return other.Name != env.Name && other.Python.Venv == env.Python.Venv
		})
}

// installationOf reads an environment's Python, unless that is only active and another environment names it as its own.
func (p *Project) installationOf(env manifest.Env, deviceCode bool) installation {
	python := p.pythonOf(env)
	isOnlyActive := python != nil && !python.OfProject && p.adoptFrom == nil
	isAnothers := isOnlyActive && slices.ContainsFunc(p.Manifest.Envs, func(other manifest.Env) bool {
		if other.Python.Venv == "" {
			return false
		}
		own := p.pythonOf(other)
		return own != nil && paths.Real(own.Prefix) == paths.Real(python.Prefix)
	})
	if isAnothers {
		return installation{}
	}
	return readInstallation(python, deviceCode)
}

// readInstallation reads a Python environment, which may be nil. With deviceCode it also
// finds out which GPUs the frameworks serve, where the tables do not know that for sure.
func readInstallation(python *pyenv.Env, deviceCode bool) installation {
	if python == nil {
		return installation{}
	}
	packages := python.Installed()
	in := installation{
		python: python, found: frameworks.Identify(packages, host.Platform()),
		declared: frameworks.Declarations(packages, host.Platform()),
	}
	in.versions = map[string]pypi.Version{}
	for _, installed := range packages {
		if v, err := pypi.ParseVersion(installed.Version); err == nil && pypi.IsName(pypi.Normalize(installed.Name)) {
			in.versions[pypi.Normalize(installed.Name)] = v
		}
	}
	if deviceCode && slices.ContainsFunc(in.found.Uses, lacksGPUs) {
		in.found = frameworks.Identify(python.Measured(), host.Platform())
	}
	// The machine's own Python is often only what is left until the project has a virtualenv.
	if python.Kind == pyenv.System {
		in.found = in.found.WithoutCPUBuildsOf(func(string) bool { return true })
	}
	in.copies, _ = wheels.Installed(python) // sync reports a damaged journal, and a lock needs none
	return in
}

// besideGPUBuilds drops the CPU builds of frameworks that a stack holds for the GPUs of [target], and says so.
// One machine's CPU build must not empty the lock for all the others.
func (in installation) besideGPUBuilds(env manifest.Env, stack *lockfile.Stack) (_ installation, notes []string) {
	if stack == nil || len(env.Target.GPUs) == 0 && env.Target.Driver.IsZero() {
		return in, nil
	}
	in.found = in.found.WithoutCPUBuildsOf(func(name string) bool {
		i := slices.IndexFunc(stack.Frameworks, func(f lockfile.Framework) bool {
			return f.Name == name && f.Variant != "cpu"
		})
		if i >= 0 {
			notes = append(notes, fmt.Sprintf("the installed %s is a CPU build, "+
				"and the lock keeps %s for [target]; run `gpuenv install`, or write %[1]s = false under [frameworks]",
				name, stack.Frameworks[i]))
		}
		return i >= 0
	})
	return in, notes
}

func lacksGPUs(use frameworks.Use) bool {
	b := use.Builds[0]
	isUncertain := len(b.SM) == 0 || b.UnverifiedGPU || use.IsRebuilt()
	return frameworks.IsCompiled(b.Package) && isUncertain
}

// unnamedFrameworks lists the entries for the installed GPU frameworks that the project does not allow as they are.
// With exact, an entry names the installed build.
// Otherwise it names only a framework that no file does, and leaves the build open.
func (p *Project) unnamedFrameworks(in installation, exact bool) ([]manifest.Entry, error) {
	request, err := p.request(p.Env, host.Platform(), nil, in)
	if err != nil {
		return nil, err
	}
	var entries []manifest.Entry
	for _, installed := range in.found.Uses {
		i := slices.IndexFunc(request.Found.Uses, func(use frameworks.Use) bool {
			return use.Package == installed.Package
		})
		isDisabled := slices.ContainsFunc(p.Env.Frameworks, func(f manifest.Framework) bool {
			return f.Package == installed.Package && f.Disabled
		})
		isSettled := i >= 0 && (!exact || request.Found.Uses[i].Builds[0].Basis == frameworks.FromFiles)
		if isDisabled || isSettled {
			continue
		}
		name, spec := installed.Builds[0].Spec()
		if !exact {
			spec = frameworks.Auto
		}
		entries = append(entries, manifest.Entry{
			Framework: true, Name: name, Versions: []string{spec},
			Comment: "installed in " + filepath.Base(in.python.Prefix),
		})
	}
	return entries, nil
}
