package pydeps

import (
	"slices"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/pypi"
)

// locked is a package of a lockfile, and how a walk from the project has reached it.
type locked struct {
	frameworks.Package
	entry   value
	reached bool
}

// graph is a lockfile's packages. A walk keeps its own queue, since a chain of them may be as long as the file.
type graph struct {
	all    []*locked
	byName map[string][]*locked
	queue  []step
}

// step is a package whose dependencies, or those of one of its extras, are still to be followed.
type step struct {
	from  *locked
	extra string
}

func newGraph(packages value) *graph {
	g := &graph{byName: map[string][]*locked{}}
	for _, entry := range packages.items() {
		l := &locked{entry: entry}
		l.Name, l.Locked = pypi.Normalize(entry.get("name").text()), true
		if l.Name == "" {
			entry.fail("a package has no name")
			continue
		}
		if l.At = entry.get("name").at(); len(g.byName[l.Name]) == maxMentions {
			entry.fail(l.Name + " is locked at too many versions")
			continue
		}
		g.all, g.byName[l.Name] = append(g.all, l), append(g.byName[l.Name], l)
	}
	return g
}

// reach marks l as installed with some extras. from is nil where the project itself asks for it.
func (g *graph) reach(l, from *locked, extras []string) {
	if from == nil {
		l.Direct = true
	} else if len(l.Via) == 0 || l.Via[len(l.Via)-1] != from.Name {
		l.Via = append(l.Via, from.Name)
	}
	g.include(l, extras)
}

func (g *graph) include(l *locked, extras []string) {
	if !l.reached {
		l.reached, g.queue = true, append(g.queue, step{from: l})
	}
	for _, extra := range extras {
		if len(l.Extras) < maxMentions && !slices.Contains(l.Extras, extra) {
			l.Extras, g.queue = append(l.Extras, extra), append(g.queue, step{l, extra})
		}
	}
}

func (g *graph) walk(follow func(step)) {
	for len(g.queue) > 0 {
		next := g.queue[0]
		g.queue = g.queue[1:]
		follow(next)
	}
}

// packages lists the packages that the walk reached, each with its version.
// describe fills in a package's source, and says whether to list it.
func (g *graph) packages(describe func(*locked) (keep bool)) []frameworks.Package {
	var packages []frameworks.Package
	for _, l := range g.all {
		if !l.reached || !describe(l) {
			continue
		}
		// Other packages may have versions from before PEP 440.
		v, err := pypi.ParseVersion(l.entry.get("version").text())
		if err == nil {
			l.Specifier = pypi.Exactly(v)
		} else if l.Foreign == "" && l.entry.get("version").exists() && frameworks.Knows(l.Name) {
			l.entry.fail(l.Name + ": " + err.Error())
		}
		packages = append(packages, l.Package)
	}
	return packages
}
