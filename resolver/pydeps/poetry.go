package pydeps

import (
	"cmp"
	"strings"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/pypi"
)

// readPoetry reads [tool.poetry].
// If [project] lists the dependencies, Poetry's entries only constrain them and say where they come from.
func (p *pyproject) readPoetry() {
	poetry := p.root.get("tool", "poetry")
	if !poetry.exists() {
		return
	}
	optional := map[string]bool{}
	for _, extra := range p.wanted.extras {
		for _, name := range normalized(lookUp(poetry.get("extras"), extra).texts()) {
			optional[name] = true
		}
	}
	onlyConstrains := p.root.get("project", "dependencies").exists()
	for name, entries := range poetry.get("dependencies").fields() {
		for _, entry := range entries.oneOrMany() {
			leftOut := !entry.isText() && entry.get("optional").isTrue() && !optional[pypi.Normalize(name)]
			switch {
			case onlyConstrains, leftOut && p.root.get("project", "optional-dependencies").exists():
				p.requirePoetry(name, entry, true)
			case !leftOut:
				p.requirePoetry(name, entry, false)
			}
		}
	}
	for _, group := range p.wanted.groups {
		tables := []value{lookUp(poetry.get("group"), group).get("dependencies")}
		if group == "dev" {
			tables = append(tables, poetry.get("dev-dependencies"))
		}
		for _, table := range tables {
			for name, entries := range table.fields() {
				for _, entry := range entries.oneOrMany() {
					p.requirePoetry(name, entry, false)
				}
			}
		}
	}
	var offers []string
	for _, source := range poetry.get("source").items() {
		if priority := source.get("priority").text(); priority != "explicit" && priority != "supplemental" {
			offers = append(offers, source.get("url").text())
		}
	}
	offer(p.packages, offers)
}

func (p *pyproject) requirePoetry(name string, entry value, constraint bool) {
	requirement := pypi.Requirement{Name: pypi.Normalize(name)}
	if requirement.Name == "python" || !p.poetryApplies(requirement.Name, entry, p.wanted.extras) {
		return
	}
	index := ""
	if requirement.Specifier = poetryVersion(entry); !entry.isText() {
		requirement.Extras = normalized(entry.get("extras").texts())
		requirement.URL = entry.get("url").text() + entry.get("path").text()
		if entry.get("git").exists() {
			revision := cmp.Or(entry.get("rev").text(), entry.get("tag").text(), entry.get("branch").text())
			requirement.URL = repositoryURL(entry.get("git").text(), revision, entry.get("subdirectory").text())
		}
		if entry.get("source").exists() {
			index = p.indexNamed(entry.get("source"), p.root.get("tool", "poetry", "source"))
		}
	}
	p.add(requirement, entry.at(), func(added *frameworks.Package) {
		added.Index, added.Constraint = cmp.Or(added.Index, index), constraint
	})
}

// poetryVersion reads a dependency that is a constraint, or a table with one.
func poetryVersion(entry value) pypi.Specifier {
	if !entry.isText() {
		entry = entry.get("version")
	}
	specifier, err := pypi.ParsePoetry(entry.text())
	if err != nil {
		entry.fail(err.Error())
	}
	return specifier
}

// poetryApplies reports whether a dependency's platform, python and markers all hold.
func (r *reader) poetryApplies(name string, entry value, extras []string) bool {
	if entry.isText() {
		return true
	}
	python, _ := pypi.ParseVersion(r.env.Python)
	platform := strings.ToLower(entry.get("platform").text())
	return (platform == "" || strings.Contains(platform, "linux") != strings.HasPrefix(platform, "!=")) &&
		allowedPythons(entry.get("python")).Contains(python) &&
		r.holds(r.markerOf(entry.get("markers")), extras, name, entry.at)
}
