package pydeps

import (
	"path"
	"slices"
	"strings"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/pypi"
)

// poetryLock is one reading of a poetry.lock. The file does not hold the project itself, so the walk starts
// from the pyproject.toml beside it. Without one, it starts from the packages that no other package needs.
type poetryLock struct {
	*reader
	*graph
	groups     []string
	hasProject bool
	picked     map[string]*locked
}

func (r *reader) readPoetryLock(root value) error {
	if !root.get("package").exists() && !root.get("metadata").exists() {
		root.fail("this is not a poetry.lock: it has no [[package]] and no [metadata]")
	}
	if err := r.choosePython(allowedPythons(root.get("metadata", "python-versions"))); err != nil {
		return err
	}
	project, err := r.toml(path.Join(path.Dir(root.document.name), "pyproject.toml"))
	if err != nil {
		return err
	}
	p := &poetryLock{
		reader: r, graph: newGraph(root.get("package")),
		groups: append([]string{"main"}, r.chosen.groups...), picked: map[string]*locked{},
	}
	r.declared.extras = append(r.declared.extras, keysOf(root.get("extras"))...)
	for _, l := range p.all {
		r.declared.groups = append(r.declared.groups, groupsOf(l)...)
	}
	r.declared.groups = sortedSet(append(r.declared.groups, "main"))
	if project.get("project", "dependencies").exists() || project.get("tool", "poetry", "dependencies").exists() {
		p.hasProject = true
		err = p.startFromProject(project)
	} else {
		p.startFromLock(root.get("extras"))
	}
	p.walk(p.follow)
	r.Packages = append(r.Packages, p.packages(describePoetry)...)
	r.readHashes(p.graph)
	if err != nil {
		return err
	}
	return root.err()
}

// groupsOf is empty in lockfiles of version 2.0, which name no groups.
func groupsOf(l *locked) []string {
	return normalized(append(l.entry.get("groups").texts(), l.entry.get("category").texts()...))
}

func (p *poetryLock) startFromProject(project value) error {
	p.declare(project)
	packages, err := p.projectPackages(project, p.chosen)
	fits := map[string][]func(*locked) bool{}
	for _, wanted := range packages {
		fits[wanted.Name] = append(fits[wanted.Name], func(l *locked) bool {
			source := l.entry.get("source")
			sameIndex := strings.TrimSuffix(source.get("url").text(), "/") == strings.TrimSuffix(wanted.Index, "/") ||
				!source.exists() && !strings.Contains(wanted.Index, "/")
			return hasVersionIn(l, wanted.Specifier) && (wanted.Index == "" || sameIndex)
		})
	}
	for _, wanted := range packages {
		if wanted.Constraint {
			continue
		}
		if l := p.pick(wanted.Name, fits[wanted.Name]...); l != nil {
			p.reach(l, nil, wanted.Extras)
		} else if len(p.byName[wanted.Name]) == 0 {
			// The lock is older than the project. Poetry would stop here, but the requirement is known all the same.
			p.Packages = append(p.Packages, wanted)
		}
	}
	return err
}

func hasVersionIn(l *locked, specifier pypi.Specifier) bool {
	v, err := pypi.ParseVersion(l.entry.get("version").text())
	return err == nil && specifier.Contains(v)
}

func (p *poetryLock) startFromLock(extras value) {
	needed := map[string]bool{}
	for _, l := range p.all {
		if p.applies(l) {
			for name := range l.entry.get("dependencies").fields() {
				needed[pypi.Normalize(name)] = true
			}
		}
	}
	for _, l := range p.all {
		if l.entry.get("optional").isTrue() || !p.applies(l) || p.pick(l.Name) != l {
			continue
		}
		if !needed[l.Name] {
			p.reach(l, nil, nil)
		} else if l.entry.get("groups").exists() {
			// From version 2.1 each package has its own marker, and that decides.
			p.include(l, nil)
		}
	}
	for _, extra := range p.chosen.extras {
		for _, name := range normalized(lookUp(extras, extra).texts()) {
			if l := p.pick(name); l != nil {
				p.reach(l, nil, nil)
			}
		}
	}
}

// applies judges a package's own groups and markers.
func (p *poetryLock) applies(l *locked) bool {
	groups, markers := groupsOf(l), l.entry.get("markers")
	if len(groups) == 0 {
		groups = []string{"main"}
	}
	return slices.ContainsFunc(groups, func(group string) bool {
		marker := markers
		if markers.exists() && !markers.isText() {
			marker = lookUp(markers, group)
		}
		// Before version 2.0, every group but the main one was called dev.
		chosen := slices.Contains(p.groups, group) || l.entry.get("category").exists() && len(p.groups) > 1
		return chosen && p.holds(p.markerOf(marker), p.chosen.extras, l.Name, l.entry.at)
	})
}

// pick chooses among the locked versions of a name, by each of fits in turn, then by the chosen extras.
// Markers are not enough, since Poetry writes the same one on builds that only extras tell apart.
func (p *poetryLock) pick(name string, fits ...func(*locked) bool) *locked {
	if l, ok := p.picked[name]; ok {
		return l
	}
	candidates := slices.DeleteFunc(slices.Clone(p.byName[name]), func(l *locked) bool { return !p.applies(l) })
	narrow := func(keep func(*locked) bool) {
		if len(candidates) > 1 && slices.ContainsFunc(candidates, keep) {
			candidates = slices.DeleteFunc(candidates, func(l *locked) bool { return !keep(l) })
		}
	}
	for _, fit := range fits {
		narrow(fit)
	}
	label := func(l *locked) string {
		return strings.ToLower(l.entry.get("version").text() + " " + l.entry.get("source", "reference").text())
	}
	for _, extra := range p.chosen.extras {
		narrow(func(l *locked) bool { return strings.Contains(label(l), extra) })
	}
	var l *locked
	if len(candidates) > 1 {
		all := slices.Clone(candidates)
		narrow(func(l *locked) bool { return strings.Contains(label(l), "+cu") })
		narrow(func(l *locked) bool { return !strings.Contains(label(l), "cpu") })
		p.noteChoice(all, candidates[len(candidates)-1])
	}
	if len(candidates) > 0 {
		l = candidates[len(candidates)-1]
	}
	p.picked[name] = l
	return l
}

func (p *poetryLock) noteChoice(all []*locked, chosen *locked) {
	if !isFramework(chosen.Name) {
		return
	}
	var versions []string
	for _, l := range all {
		versions = append(versions, l.entry.get("version").text())
	}
	p.note("%s holds %s as %s; took %s: set extras under [python], or name %s under [frameworks], to choose otherwise",
		chosen.At.File, chosen.Name, listOr(versions, ""), chosen.entry.get("version").text(), chosen.Name)
}

func (p *poetryLock) follow(s step) {
	extras := s.from.Extras
	if !p.hasProject {
		// An optional dependency is in the file only if something asked for its extra.
		extras = keysOf(s.from.entry.get("extras"))
	}
	for written, edges := range s.from.entry.get("dependencies").fields() {
		name := pypi.Normalize(written)
		for _, edge := range edges.oneOrMany() {
			if !p.poetryApplies(name, edge, extras) {
				continue
			}
			var wanted []string
			if !edge.isText() {
				wanted = normalized(edge.get("extras").texts())
			}
			if l := p.pick(name, func(l *locked) bool { return hasVersionIn(l, poetryVersion(edge)) }); l != nil {
				p.reach(l, s.from, wanted)
			}
		}
	}
}

func describePoetry(l *locked) bool {
	source := l.entry.get("source")
	if kind := source.get("type").text(); kind == "git" || kind == "directory" {
		if l.Foreign = frameworks.Source; kind == "git" {
			url, commit := source.get("url").text(), source.get("resolved_reference").text()
			l.URL = repositoryURL(url, commit, source.get("subdirectory").text())
		}
	} else {
		l.Index = source.get("url").text()
	}
	return true
}
