package pydeps

import (
	"io/fs"
	"maps"
	"path"
	"slices"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pypi"
)

// markerOf reads a marker that may be absent.
func (f *files) markerOf(v value) pypi.Marker {
	text := v.text()
	marker, ok := f.markers[text]
	if ok || text == "" {
		return marker
	}
	marker, err := pypi.ParseMarker(text)
	if err != nil {
		v.fail(err.Error())
		return pypi.Marker{}
	}
	f.markers[text] = marker
	return marker
}

// applySource applies [tool.uv.sources] to a requirement, and gives the index that it is tied to.
func (p *pyproject) applySource(requirement *pypi.Requirement) (index string) {
	if p.sources == nil {
		p.sources = map[string]value{}
		for name, source := range p.root.get("tool", "uv", "sources").fields() {
			p.sources[pypi.Normalize(name)] = source
		}
	}
	for _, source := range p.sources[requirement.Name].oneOrMany() {
		extra, group := pypi.Normalize(source.get("extra").text()), pypi.Normalize(source.get("group").text())
		isForOtherExtra := extra != "" && !slices.Contains(p.wanted.extras, extra)
		isForOtherGroup := group != "" && !slices.Contains(p.wanted.groups, group)
		if isForOtherExtra || isForOtherGroup {
			continue
		}
		if !p.holds(p.markerOf(source.get("marker")), p.wanted.extras, requirement.Name, source.at) {
			continue
		}
		switch {
		case source.get("index").exists():
			return p.indexNamed(source.get("index"), p.root.get("tool", "uv", "index"))
		case source.get("git").exists():
			requirement.URL = "git+" + source.get("git").text()
		case source.get("workspace").isTrue():
			requirement.URL = p.member(requirement.Name)
		default:
			requirement.URL = source.get("url").text() + source.get("path").text()
		}
		break
	}
	return ""
}

// indexNamed finds an index's address. For an index defined elsewhere, as in a workspace's root, it gives the name.
func (p *pyproject) indexNamed(name, indexes value) string {
	for _, index := range indexes.items() {
		if pypi.Normalize(index.get("name").text()) == pypi.Normalize(name.text()) && index.get("url").exists() {
			return index.get("url").text()
		}
	}
	return name.text()
}

// member finds the folder of a workspace's member, relative to the project's own.
func (p *pyproject) member(name string) string {
	for _, pattern := range p.root.get("tool", "uv", "workspace", "members").texts() {
		files, _ := fs.Glob(p.fsys, path.Join(p.dir, pattern, "pyproject.toml"))
		for _, file := range files {
			if member, err := p.toml(file); err == nil && pypi.Normalize(member.get("project", "name").text()) == name {
				up := "."
				for dir := p.dir; dir != "."; dir = path.Dir(dir) {
					up += "/.."
				}
				return up + "/" + path.Dir(file)
			}
		}
	}
	return ""
}

// applyUV applies the overrides, constraints and indexes of [tool.uv], and PDM's indexes.
func (p *pyproject) applyUV() {
	uv := p.root.get("tool", "uv")
	required := len(p.packages)
	overridden := map[string]bool{}
	for _, entry := range uv.get("override-dependencies").items() {
		requirement, _ := pypi.ParseRequirement(entry.text())
		overridden[requirement.Name] = true
		p.require(entry, true)
	}
	overriding := map[string]bool{}
	for i, override := range p.packages[required:] {
		overriding[override.Name], p.packages[required+i].Override = true, true
	}
	for _, name := range slices.Sorted(maps.Keys(overridden)) {
		if !overriding[name] {
			p.Excluded = append(p.Excluded, name)
		}
	}
	for i := range p.packages[:required] {
		if replaced := &p.packages[i]; overridden[replaced.Name] {
			// An override whose marker is false takes the package out.
			replaced.Specifier = pypi.Specifier{}
			replaced.Constraint = replaced.Constraint || !overriding[replaced.Name]
		}
	}
	for _, entry := range uv.get("constraint-dependencies").items() {
		p.require(entry, true)
	}
	offerAsUV(p.packages, uv)
	var offers []string
	for _, index := range p.root.get("tool", "pdm", "source").items() {
		offers = append(offers, index.get("url").text())
	}
	offer(p.packages, offers)
}

// offer adds the indexes that are searched for all packages.
// The packages share one list where they can, to save memory in a large project.
func offer(packages []frameworks.Package, offers []string) {
	offers = slices.Clip(offers[:min(len(offers), maxMentions)])
	for i := range packages {
		if p := &packages[i]; len(p.Offers) == 0 {
			p.Offers = offers
		} else if frameworks.HasVariants(p.Name) || len(frameworks.Brings(p.Name, p.Extras)) > 0 {
			p.Offers = slices.Concat(p.Offers, offers)
		}
	}
}

// checkConflicts refuses extras or groups that uv would not install together.
func (r *reader) checkConflicts(conflicts value) error {
	for _, set := range conflicts.items() {
		var both []string
		for _, item := range set.items() {
			extra, group := pypi.Normalize(item.get("extra").text()), pypi.Normalize(item.get("group").text())
			isChosen := slices.Contains(r.chosen.extras, extra) || slices.Contains(r.chosen.groups, group)
			if isChosen && !slices.Contains(both, extra+group) {
				both = append(both, extra+group)
			}
		}
		if len(both) > 1 {
			return problem.BadInput("%s: %s and %s cannot be installed together, and %s names both",
				set.at(), both[0], both[1], manifest.Name).
				Hint("keep one of them under [python], and give the other an environment of its own: [env.%s.python]",
					both[1])
		}
	}
	return nil
}
