package pydeps

import (
	"cmp"
	"path"
	"slices"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pypi"
)

// pyproject is one reading of a pyproject.toml.
type pyproject struct {
	*reader
	root     value
	dir      string
	name     string
	wanted   selection // grows as extras and groups name each other
	packages []frameworks.Package
	sources  map[string]value // of [tool.uv.sources], by package
	failure  error
}

func isPyproject(root value) bool {
	return slices.ContainsFunc([]string{"project", "tool", "dependency-groups", "build-system"}, func(key string) bool {
		return root.get(key).exists()
	})
}

func (r *reader) readPyproject(root value) error {
	if !isPyproject(root) {
		return problem.BadInput("%s has no [project] or [tool] table", root.document.name).
			Hint("name a pyproject.toml, a lockfile or a requirements file in from under [python]")
	}
	allowed := allowedPythons(root.get("project", "requires-python"))
	allowed = allowed.And(allowedPythons(root.get("tool", "poetry", "dependencies", "python")))
	allowed = allowed.And(r.declareSetup(path.Dir(root.document.name)))
	if err := cmp.Or(r.choosePython(allowed), r.checkConflicts(root.get("tool", "uv", "conflicts"))); err != nil {
		return err
	}
	r.declare(root)
	if err := root.err(); err != nil {
		return err
	}
	wanted := r.chosen
	if pixi := r.pixiTable(root); pixi.exists() {
		r.followed[localKey(path.Dir(root.document.name), nil)] = true // it lists itself
		if err := r.readPixi(pixi); err != nil {
			return err
		}
		wanted = selection{slices.Concat(wanted.extras, r.pixiFeatures), slices.Concat(wanted.groups, r.pixiFeatures)}
	}
	packages, err := r.projectPackages(root, wanted)
	r.Packages = append(r.Packages, packages...)
	return err
}

func keysOf(tables ...value) []string {
	var keys []string
	for _, table := range tables {
		for key := range table.fields() {
			keys = append(keys, pypi.Normalize(key))
		}
	}
	return keys
}

// declare records the extras and groups that a pyproject.toml offers.
func (r *reader) declare(root value) {
	tool := root.get("tool")
	r.declared.extras = append(r.declared.extras, keysOf(
		root.get("project", "optional-dependencies"),
		tool.get("poetry", "extras"),
		tool.get("setuptools", "dynamic", "optional-dependencies"),
	)...)
	r.declared.groups = append(r.declared.groups, keysOf(root.get("dependency-groups"), tool.get("poetry", "group"))...)
	if tool.get("uv", "dev-dependencies").exists() || tool.get("poetry", "dev-dependencies").exists() {
		r.declared.groups = append(r.declared.groups, "dev")
	}
}

// lookUp finds an extra, a group or a package in a table, however its name is spelt.
func lookUp(table value, name string) value {
	if exact := table.get(name); exact.exists() {
		return exact
	}
	for key, field := range table.fields() {
		if pypi.Normalize(key) == name {
			return field
		}
	}
	return value{document: table.document}
}

func (r *reader) projectPackages(root value, wanted selection) ([]frameworks.Package, error) {
	if root.document.Values > maxProjectValues {
		return nil, problem.BadInput("%s has more than %d values", root.document.name, maxProjectValues).
			Hint("check that it is the file you mean, or name its lockfile in from under [python]")
	}
	p := &pyproject{
		reader: r, root: root, dir: path.Dir(root.document.name),
		name:   pypi.Normalize(root.get("project", "name").text()),
		wanted: selection{slices.Clone(wanted.extras), slices.Clone(wanted.groups)},
	}
	dynamic := root.get("tool", "setuptools", "dynamic")
	var entries []value
	add := func(list value) {
		for _, entry := range list.items() {
			if !p.expands(entry) {
				entries = append(entries, entry)
			}
		}
	}
	add(root.get("project", "dependencies"))
	p.readFiles(dynamic.get("dependencies", "file"))
	for i := 0; i < len(p.wanted.groups); i++ {
		add(lookUp(root.get("dependency-groups"), p.wanted.groups[i]))
		if p.wanted.groups[i] == "dev" {
			add(root.get("tool", "uv", "dev-dependencies"))
		}
	}
	for i := 0; i < len(p.wanted.extras); i++ {
		add(lookUp(root.get("project", "optional-dependencies"), p.wanted.extras[i]))
		p.readFiles(lookUp(dynamic.get("optional-dependencies"), p.wanted.extras[i]).get("file"))
	}
	for _, entry := range entries {
		p.require(entry, false)
	}
	p.readBuildSystem()
	p.readPoetry()
	p.applyUV()
	return p.packages, cmp.Or(root.err(), p.failure)
}

// readBuildSystem adds what the setup files beside pyproject.toml declare,
// and the frameworks that the project is built against.
func (p *pyproject) readBuildSystem() {
	if p.asFirstRelease {
		return
	}
	fromSetup := p.setupPackages(p.dir, p.wanted.extras)
	p.packages = append(p.packages, fromSetup...)
	required := len(p.packages)
	for _, entry := range p.root.get("build-system", "requires").items() {
		if _, err := pypi.ParseRequirement(entry.text()); err == nil {
			p.require(entry, false)
		}
	}
	p.packages = append(p.packages[:required], p.requireToBuild(slices.Clone(p.packages[required:]))...)
}

// expands reports whether an entry stands for more of the project's own extras or groups, and adds those.
func (p *pyproject) expands(entry value) bool {
	grow := func(names *[]string, more ...string) {
		for _, name := range more {
			if len(*names) > maxMentions {
				entry.fail("more extras or groups name each other than gpuenv reads")
			} else if !slices.Contains(*names, name) {
				*names = append(*names, name)
			}
		}
	}
	if !entry.isText() {
		group := pypi.Normalize(entry.get("include-group").text())
		if !lookUp(p.root.get("dependency-groups"), group).exists() {
			entry.fail("this is neither a requirement in quotes nor the inclusion of a group that exists")
		}
		grow(&p.wanted.groups, group)
		return true
	}
	requirement, err := pypi.ParseRequirement(entry.text())
	if err != nil || requirement.Name != p.name {
		return false
	}
	if p.holds(requirement.Marker, p.wanted.extras, "", entry.at) {
		grow(&p.wanted.extras, requirement.Extras...)
	}
	return true
}

func (p *pyproject) require(entry value, constraint bool) {
	requirement, err := pypi.ParseRequirement(entry.text())
	if err != nil {
		p.failure = cmp.Or(p.failure, badRequirement(entry.at(), entry.text(), err))
		return
	}
	if !p.holds(requirement.Marker, p.wanted.extras, requirement.Name, entry.at) {
		return
	}
	index := p.applySource(&requirement)
	p.add(requirement, entry.at(), func(added *frameworks.Package) {
		added.Index, added.Constraint = cmp.Or(added.Index, index), constraint
	})
}

func (p *pyproject) add(requirement pypi.Requirement, at problem.Position, adjust func(*frameworks.Package)) {
	packages, err := p.resolve(requirement, p.dir, at)
	for i := range packages {
		adjust(&packages[i])
	}
	p.packages, p.failure = append(p.packages, packages...), cmp.Or(p.failure, err)
}

// readFiles reads the requirements files that setuptools takes dynamic dependencies from.
func (p *pyproject) readFiles(list value) {
	for _, file := range list.oneOrMany() {
		name, _ := locate(p.dir, file.text())
		// A requirements.txt that holds "-e ." is being read already.
		if slices.Contains(p.includeStack, name) {
			continue
		}
		in := p.newInstall()
		p.failure = cmp.Or(p.failure, in.apply(option{"--requirement", file.text()}, file.at(), false))
		p.packages = append(p.packages, in.finish()...)
	}
}
