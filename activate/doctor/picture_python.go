package doctor

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/host"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/pypi"
)

// pythonEnv is a Python environment with its packages indexed, so that no check goes through all of them for each one.
type pythonEnv struct {
	*pyenv.Env // nil where there is no Python
	installed  []pyenv.Distribution
	libraries  []pyenv.Library // NVIDIA's

	imported   map[string]pyenv.Distribution   // of each name, the one that Python imports
	requires   map[string][]pypi.Requirement   // by .dist-info: what it needs here without extras
	requiredBy map[string][]pyenv.Distribution // by name; NVIDIA's wheels are left out of the lists
	inExtras   map[string]bool                 // the names that may have come with an extra of another package
	ships      map[string]bool                 // the name of every shared library that a RECORD lists
}

// defaultPython is the project's environment. Outside a project it is the active one, else .venv, else that on PATH.
func (p *picture) defaultPython() *pyenv.Env {
	switch {
	case p.project != nil:
		return pyenv.Find(p.project.Root, p.project.Env.Python.Venv, p.getenv)
	case p.env["VIRTUAL_ENV"] != "" || p.env["CONDA_PREFIX"] != "":
		return pyenv.Find("", "", p.getenv)
	}
	return pyenv.Find(p.dir, "", p.getenv)
}

// pythonHolding returns the environment in whose site-packages a file lies, or nil.
func (p *picture) pythonHolding(path string) *pyenv.Env {
	site, _, ok := strings.Cut(tidy(path), "/site-packages/")
	if !ok {
		return nil
	}
	python, _ := pyenv.Open(filepath.Dir(filepath.Dir(site)), p.getenv) // it may be a bare folder of that name
	if python == nil || python.Kind == pyenv.System {
		return nil
	}
	return python
}

func isPython(path string) bool {
	rest, ok := strings.CutPrefix(filepath.Base(path), "python")
	return ok && strings.Trim(rest, "0123456789.t") == ""
}

// addPython reads an environment, which may be nil, and finds its frameworks.
func (p *picture) addPython(env *pyenv.Env) {
	if env == nil {
		return
	}
	py := &pythonEnv{
		Env: env, imported: map[string]pyenv.Distribution{}, requires: map[string][]pypi.Requirement{},
		requiredBy: map[string][]pyenv.Distribution{}, ships: map[string]bool{}, inExtras: map[string]bool{},
	}
	var err error
	py.installed, _ = env.Distributions() // Libraries gives the same error
	if py.libraries, err = env.Libraries(); err != nil {
		p.damaged = append(p.damaged, damagedFile{err: err})
	}
	for _, d := range py.installed {
		py.index(d)
	}
	for _, d := range py.installed {
		py.indexExtras(d)
	}
	p.python = py
	p.frameworks = p.findFrameworks()
}

func (py *pythonEnv) index(d pyenv.Distribution) {
	if _, hidden := py.imported[d.Name]; !hidden {
		py.imported[d.Name] = d
	}
	for _, path := range binariesOf(d) {
		py.ships[filepath.Base(path)] = true
	}
	here := pypi.Environment{
		Machine: frameworks.Machine(host.Platform()), Python: cmp.Or(py.Version.String(), "3.12") + ".0",
	}
	for _, line := range d.Requires {
		if strings.Contains(line, "extra ==") {
			continue // indexExtras reads those
		}
		r, err := pypi.ParseRequirement(line)
		if err != nil || !r.Marker.Holds(here) {
			continue
		}
		isRepeated := py.requirement(d, r.Name).Name != ""
		if py.requires[d.Info] = append(py.requires[d.Info], r); !isRepeated && !isNVIDIAWheel(d.Name) {
			py.requiredBy[r.Name] = append(py.requiredBy[r.Name], d)
		}
	}
}

// indexExtras notes what a package's extras may have brought. Nothing records which extras were asked for,
// but one was not if a package of it is absent. Such lines are many and slow to parse, so they are only cut.
func (py *pythonEnv) indexExtras(d pyenv.Distribution) {
	members, isIncomplete := map[string][]string{}, map[string]bool{}
	for _, line := range d.Requires {
		pieces := strings.Split(line, "extra ==")
		if len(pieces) == 1 {
			continue
		}
		name := pypi.Normalize(line[:strings.IndexAny(line, " [(<>=!~;@")])
		// NVIDIA's wheels may have been left out for the store's copies.
		isLacking := !py.has(name) && !strings.Contains(line, " and ") && !isNVIDIAWheel(name)
		for _, piece := range pieces[1:] {
			extra, _, _ := strings.Cut(strings.TrimSpace(piece), " ")
			extra = strings.Trim(extra, `"')`)
			if isLacking {
				isIncomplete[extra] = true
			} else if py.has(name) && name != d.Name {
				members[extra] = append(members[extra], name)
			}
		}
	}
	for extra, names := range members {
		for _, name := range names {
			py.inExtras[name] = py.inExtras[name] || !isIncomplete[extra]
		}
	}
}

func binariesOf(d pyenv.Distribution) []string {
	claims, _ := d.Binaries() // a RECORD that cannot be read is among the picture's damaged files
	all := make([]string, len(claims))
	for i, claim := range claims {
		all[i] = claim.Path
	}
	return all
}

func isNVIDIAWheel(name string) bool {
	_, _, ok := nvidia.OfWheel(name)
	return ok
}

func (py *pythonEnv) exists() bool { return py.Env != nil }

func (py *pythonEnv) has(name string) bool { return py.imported[name].Name != "" }

func (py *pythonEnv) sites() []string {
	if !py.exists() {
		return nil
	}
	return py.Sites
}

// isImported reports whether no other distribution of the same name hides this one.
func (py *pythonEnv) isImported(d pyenv.Distribution) bool { return py.imported[d.Name].Site == d.Site }

// requirement is what a distribution asks of another, or the zero value.
func (py *pythonEnv) requirement(d pyenv.Distribution, name string) pypi.Requirement {
	return first(py.requires[d.Info], func(r pypi.Requirement) bool { return r.Name == name })
}

// requirementText writes that requirement as pip does.
func (py *pythonEnv) requirementText(d pyenv.Distribution, name string) string {
	if r := py.requirement(d, name); !r.Specifier.IsAny() {
		return name + r.Specifier.String()
	}
	return name
}

func (py *pythonEnv) isRequired(d pyenv.Distribution) bool { return len(py.requiredBy[d.Name]) > 0 }

// isChosen reports whether no other package can have brought this one, so that the user must have asked for it.
func (py *pythonEnv) isChosen(d pyenv.Distribution) bool {
	return !py.isRequired(d) && !py.inExtras[d.Name]
}

// dependencies names all that a distribution needs, directly or through others.
func (py *pythonEnv) dependencies(d pyenv.Distribution) []string {
	all, seen := []string{d.Name}, map[string]bool{d.Name: true}
	for i := 0; i < len(all); i++ {
		for _, r := range py.requires[py.imported[all[i]].Info] {
			if !seen[r.Name] {
				all, seen[r.Name] = append(all, r.Name), true
			}
		}
	}
	return all[1:]
}

// wheelFile is the file of that name in one of NVIDIA's wheels, or "".
func (py *pythonEnv) wheelFile(soname string) string {
	named := filter(py.libraries, func(l pyenv.Library) bool {
		return l.Place == pyenv.InWheel && filepath.Base(l.Path) == soname
	})
	for _, site := range py.sites() {
		if i := slices.IndexFunc(named, func(l pyenv.Library) bool { return below(l.Path, site) }); i >= 0 {
			return named[i].Path
		}
	}
	return ""
}
