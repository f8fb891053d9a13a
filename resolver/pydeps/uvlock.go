package pydeps

import (
	"cmp"
	"fmt"
	"slices"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pypi"
)

// uvLock is one reading of a uv.lock.
type uvLock struct {
	*reader
	*graph
	members map[*locked]bool
	active  []string // the chosen extras and groups, as markers spell them
}

func (r *reader) readUVLock(root value) error {
	if v := root.get("version"); !v.exists() || v.node.Text != "1" || root.get("distribution").exists() {
		return problem.BadInput("%s is not a uv lockfile of version 1, or a poetry.lock", root.document.name).
			Hint("write its packages to a file with `uv export -o requirements.txt` " +
				"and name that in from under [python]")
	}
	allowed := allowedPythons(root.get("requires-python"))
	if err := cmp.Or(r.choosePython(allowed), r.checkConflicts(root.get("conflicts"))); err != nil {
		return err
	}
	u := &uvLock{reader: r, graph: newGraph(root.get("package")), members: map[*locked]bool{}}
	roots := u.findRoots(root.get("manifest"))
	for _, l := range roots {
		u.declared.extras = append(u.declared.extras, keysOf(l.entry.get("optional-dependencies"))...)
		u.declared.extras = append(u.declared.extras, normalized(l.entry.get("metadata", "provides-extras").texts())...)
		groups := keysOf(l.entry.get("dev-dependencies"), l.entry.get("metadata", "requires-dev"))
		u.declared.groups = append(u.declared.groups, groups...)
		u.activate("extra", l.Name, u.chosen.extras)
		u.activate("group", l.Name, u.chosen.groups)
	}
	// A script's lockfile, and a workspace with no project at its root, list their needs in the manifest.
	u.declared.groups = append(u.declared.groups, keysOf(root.get("manifest", "dependency-groups"))...)
	u.follow(nil, root.get("manifest", "requirements"))
	for _, group := range u.chosen.groups {
		u.follow(nil, lookUp(root.get("manifest", "dependency-groups"), group))
		for _, l := range roots {
			u.follow(l, lookUp(l.entry.get("dev-dependencies"), group))
		}
	}
	for _, l := range roots {
		u.include(l, u.chosen.extras)
	}
	u.walk(func(s step) {
		if s.extra == "" {
			u.follow(s.from, s.from.entry.get("dependencies"))
		} else {
			u.follow(s.from, lookUp(s.from.entry.get("optional-dependencies"), s.extra))
		}
	})
	u.noteOtherMembers()
	r.Packages = append(r.Packages, u.packages(u.describe)...)
	r.readHashes(u.graph)
	return root.err()
}

// noteOtherMembers tells of a framework that only a member outside the root project needs.
func (u *uvLock) noteOtherMembers() {
	for _, member := range u.all {
		if !u.members[member] || member.reached {
			continue
		}
		for _, edge := range member.entry.get("dependencies").items() {
			name := pypi.Normalize(edge.get("name").text())
			if isFramework(name) && !slices.ContainsFunc(u.byName[name], func(l *locked) bool { return l.reached }) {
				u.note("%s: the workspace member %s needs %s, and the root project does not; to lock it, "+
					"add that member's pyproject.toml to from under [python]", edge.at(), member.Name, name)
			}
		}
	}
}

func (u *uvLock) activate(kind, project string, names []string) {
	for _, name := range names {
		u.active = append(u.active, fmt.Sprintf("%s-%d-%s-%s", kind, len(project), project, name))
	}
}

// findRoots gives what `uv sync` installs: the project at the root, or all members if that needs nothing itself.
func (u *uvLock) findRoots(manifest value) []*locked {
	names := map[string]bool{}
	for _, name := range normalized(manifest.get("members").texts()) {
		names[name] = true
	}
	var members, top []*locked
	for _, l := range u.all {
		source := l.entry.get("source")
		folder := source.get("editable").text() + source.get("virtual").text() + source.get("directory").text()
		if folder == "." || names[l.Name] && folder != "" {
			members, u.members[l] = append(members, l), true
		}
		if folder == "." && len(l.entry.get("dependencies").items()) > 0 {
			top = append(top, l)
		}
	}
	if len(top) > 0 {
		return top
	}
	if len(members) == 0 && !manifest.get("requirements").exists() && !manifest.get("dependency-groups").exists() {
		// A lockfile with no project in it can only mean that all its packages are installed.
		for _, l := range u.all {
			if u.resolvedHere(l) {
				u.include(l, nil)
			}
		}
	}
	return members
}

func (u *uvLock) follow(from *locked, edges value) {
	if u.members[from] {
		from = nil
	}
	for _, edge := range edges.items() {
		name := pypi.Normalize(edge.get("name").text())
		if !u.holds(u.markerOf(edge.get("marker")), u.active, name, edge.at) {
			continue
		}
		if len(u.byName[name]) == 0 {
			edge.fail("the package " + name + " is needed here but not locked")
		}
		extras := normalized(append(edge.get("extra").texts(), edge.get("extras").texts()...))
		for _, l := range u.byName[name] {
			if len(u.byName[name]) == 1 || isTarget(edge, l.entry) && u.resolvedHere(l) {
				u.reach(l, from, extras)
			}
		}
	}
}

// isTarget reports whether an edge names this one of several packages with one name.
func isTarget(edge, entry value) bool {
	for key, part := range edge.get("source").fields() {
		if part.isText() && entry.get("source", key).text() != part.text() {
			return false
		}
	}
	return !edge.get("version").exists() || edge.get("version").text() == entry.get("version").text()
}

func (u *uvLock) resolvedHere(l *locked) bool {
	env := u.env
	env.Extras = u.active
	forks := l.entry.get("resolution-markers").items()
	return len(forks) == 0 || slices.ContainsFunc(forks, func(fork value) bool { return u.markerOf(fork).Holds(env) })
}

func (u *uvLock) describe(l *locked) bool {
	source := l.entry.get("source")
	l.Index = source.get("registry").text() + source.get("url").text() + source.get("path").text()
	if l.Index == "" && source.exists() {
		l.Foreign = frameworks.Source
	}
	return !u.members[l]
}
