package pydeps

import (
	"strings"

	"gpuenv/resolver/frameworks"
)

// readPylock reads a lockfile of PEP 751. It is flat: each package's marker says whether it is installed.
func (r *reader) readPylock(root value) error {
	if v := root.get("lock-version"); !strings.HasPrefix(v.text(), "1.") {
		v.fail("gpuenv reads only lock-version 1")
	}
	if err := r.choosePython(allowedPythons(root.get("requires-python"))); err != nil {
		return err
	}
	r.declared.extras = append(r.declared.extras, normalized(root.get("extras").texts())...)
	r.declared.groups = append(r.declared.groups, normalized(root.get("dependency-groups").texts())...)
	r.env.Groups = append(normalized(root.get("default-groups").texts()), r.chosen.groups...)
	g := newGraph(root.get("packages"))
	for _, l := range g.all {
		l.reached = r.holds(r.markerOf(l.entry.get("marker")), r.chosen.extras, l.Name, l.entry.at)
	}
	r.Packages = append(r.Packages, g.packages(func(l *locked) bool {
		l.Index = l.entry.get("index").text() + l.entry.get("archive", "url").text()
		if l.entry.get("vcs").exists() || l.entry.get("directory").exists() {
			l.Foreign = frameworks.Source
		}
		return true
	})...)
	r.readHashes(g)
	return root.err()
}
