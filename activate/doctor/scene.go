package doctor

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/loader"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// scene is one process, imagined or replayed.
type scene struct {
	*loader.Process
	subjects    []*subject // in the order of import
	paired      bool       // two unrelated subjects share it
	libraryPath string
	askers      map[*loader.Lookup]*subject // whose import led to each look-up
	wishes      []wish
	seen        map[string]string // what a real process loaded; nil for an imagined one
}

// wish is a library that is opened at run time, under the first of its names that loads.
type wish struct {
	tries    []*loader.Lookup
	name     string   // the one to report
	severity Severity // of its absence; "" if that does no harm
}

func (e *exam) start(program string, seen map[string]string) *scene {
	launch := loader.Launch{Program: program, Dir: e.dir, LibraryPath: e.env["LD_LIBRARY_PATH"], Preload: e.env["LD_PRELOAD"], Seen: seen}
	return &scene{Process: e.system.Start(launch), libraryPath: launch.LibraryPath, askers: map[*loader.Lookup]*subject{}, seen: seen}
}

// play imports the subjects in order, and then lets each open what it opens on first use.
func (e *exam) play(subjects ...*subject) *scene {
	sc := e.stage(subjects, false)
	retries := slices.ContainsFunc(sc.subjects, func(s *subject) bool { return slices.Contains(s.habit.preloads, "?") })
	if retries && slices.ContainsFunc(sc.Lookups, func(l *loader.Lookup) bool { return l.Winner == nil && e.wheelFile(l.Name) != "" }) {
		sc = e.stage(subjects, true)
	}
	for _, s := range sc.subjects {
		e.openNeeds(sc, s)
		sc.credit(s)
	}
	e.openLate(sc)
	return sc
}

func (e *exam) stage(subjects []*subject, retry bool) *scene {
	program := subjects[0].program
	if program == "" && e.python != nil && (subjects[0].dist.Name != "" || subjects[0].after != nil) {
		program = e.python.Python
	}
	sc := e.start(program, nil)
	sc.paired = len(subjects) > 1
	for _, s := range subjects {
		if s.after != nil {
			sc.subjects = appendOnce(sc.subjects, s.after)
		}
		sc.subjects = appendOnce(sc.subjects, s)
	}
	for _, s := range sc.subjects {
		e.preload(sc, s, retry || len(s.files) == 0)
		for _, file := range s.files {
			path, global := strings.CutPrefix(file, "+")
			sc.wishes = append(sc.wishes, wish{[]*loader.Lookup{sc.Open(path, nil, global)}, path, failure})
		}
		sc.credit(s)
	}
	return sc
}

// credit gives the look-ups that have no asker yet to s.
func (sc *scene) credit(s *subject) {
	for _, l := range sc.Lookups {
		if sc.askers[l] == nil {
			sc.askers[l] = s
		}
	}
}

// own lists the objects that are the subject's own files, or failing those the program.
func (sc *scene) own(s *subject) []*loader.Object {
	var all []*loader.Object
	for _, o := range sc.Objects {
		if (s.holds(o.Name) || sc.askers[o.Found] == s && s.role != ambient && sc.isPayload(o)) && !isGPU(o.Name) {
			all = append(all, o)
		}
	}
	if s.program != "" || len(all) == 0 {
		all = slices.Insert(all, 0, sc.Program)
	}
	return all
}

// isPayload reports whether an object is one that was asked for by path or links a GPU library, and so no part of the system.
func (sc *scene) isPayload(o *loader.Object) bool {
	return strings.Contains(o.Found.Name, "/") || slices.ContainsFunc(o.Needed, isGPU)
}

func (e *exam) wheelFile(soname string) string {
	for _, site := range e.sites() {
		for _, library := range e.held {
			if library.Place == pyenv.InWheel && filepath.Base(library.Path) == soname && below(library.Path, site) {
				return library.Path
			}
		}
	}
	return ""
}

func (e *exam) sites() []string {
	if e.python == nil {
		return nil
	}
	return e.python.Sites
}

// preload loads wheels by their paths, as frameworks do to get ahead of the search path.
func (e *exam) preload(sc *scene, s *subject, retry bool) {
	all := slices.Contains(s.habit.preloads, "*") || retry && slices.Contains(s.habit.preloads, "?")
	var load func(soname string, depth int)
	load = func(soname string, depth int) {
		path := e.wheelFile(soname)
		f, err := e.system.Read(path)
		if err != nil || depth > 8 || sc.Loaded(soname) != nil {
			return
		}
		// Frameworks keep an order in which each library comes after those that it links.
		for _, needed := range f.Needed {
			load(needed, depth+1)
		}
		sc.Open(path, nil, true)
	}
	for _, library := range e.held {
		name := filepath.Base(library.Path)
		majors := nvidia.MajorsOfSoname(name)
		suits := s.cuda.IsZero() || len(majors) == 0 || slices.Contains(majors, nvidia.Major(s.cuda.Major()))
		if (all || slices.Contains(s.habit.preloads, library.Component.Name)) && suits && isMain(name) {
			load(name, 0)
		}
	}
}

// openNeeds opens what a framework asks for by name, what a program's strings name, and the driver.
func (e *exam) openNeeds(sc *scene, s *subject) {
	callers := sc.own(s)
	if !s.cpuOnly && (s.habit.by == "dlopen" || len(s.files) == 0) {
		required, spare := s.build.Opens()
		for _, entry := range slices.Concat(required, spare, s.habit.opens) {
			wanted, optional := strings.CutPrefix(entry, "?")
			optional = optional || slices.Contains(spare, wanted)
			severity := failureIf(!s.build.Unverified && !optional)
			if optional && !isDriver(wanted) {
				severity = ""
			}
			if name := nameFor(s, wanted); name != "" && !linksItself(callers, name) {
				sc.wish(e.withFlags(s, name), name, callers, severity)
			}
		}
	}
	if s.role == named && sc.seen == nil {
		for _, o := range callers {
			e.openMentioned(sc, o)
		}
	}
	if s.role != ambient && slices.ContainsFunc(sc.Objects, func(o *loader.Object) bool { return isGPU(o.Name) }) {
		sc.wish([]string{"libcuda.so.1"}, "libcuda.so.1", callers, failure)
	}
}

// nameFor is the name under which a framework opens a component, or "" if its build does not.
func nameFor(s *subject, wanted string) string {
	if nvidia.Soname(wanted).IsLibrary() {
		return wanted
	}
	component, release := nvidia.Named(wanted), version.Version{}
	var need *frameworks.Need
	for i, n := range s.build.Needs {
		if n.Component == wanted && !n.Compile && !n.Bundled {
			need, release = cmp.Or(need, &s.build.Needs[i]), cmp.Or(release, n.Pin, n.Range.Floor())
		}
	}
	// The table of habits names a library outright where a build opens another than its CUDA release has.
	isNamed := func(soname string) bool { other, _ := componentOf(soname); return other.Name == wanted }
	if need == nil || slices.ContainsFunc(s.habit.opens, isNamed) {
		return ""
	}
	if component.InToolkit() {
		release = s.build.CUDA
	}
	sonames := component.Sonames(cmp.Or(need.CUDA, nvidia.Major(s.build.CUDA.Major())), release)
	switch {
	case len(sonames) == 0 || release.IsZero():
		return ""
	case need.Unversioned:
		return string(nvidia.Soname(sonames[0]).Unversioned())
	}
	return sonames[0]
}

// linksItself reports whether the callers already link that library, perhaps as a private copy.
func linksItself(callers []*loader.Object, name string) bool {
	return !suffixOf(name).IsZero() && slices.ContainsFunc(callers, func(o *loader.Object) bool {
		return slices.ContainsFunc(o.Needed, func(needed string) bool { return stemOf(needed) == stemOf(name) })
	})
}

func (e *exam) withFlags(s *subject, name string) []string {
	var names []string
	for _, flag := range s.habit.flags {
		if dir := e.env[flag]; dir != "" {
			names = append(names, filepath.Join(dir, name))
		}
	}
	return append(names, name)
}

// wish tries each name from each caller, since it is not known which of a framework's files calls dlopen.
func (sc *scene) wish(names []string, report string, callers []*loader.Object, severity Severity) {
	w := wish{name: report, severity: severity}
	for _, name := range names {
		for _, caller := range callers {
			if w.tries = append(w.tries, sc.Open(name, caller, false)); w.granted() != nil {
				sc.wishes = append(sc.wishes, w)
				return
			}
		}
	}
	sc.wishes = append(sc.wishes, w)
}

func (w wish) granted() *loader.Object { return w.tries[len(w.tries)-1].Winner }

// disagree reports whether two scenes take one soname from different files, so that the order of imports matters.
func disagree(a, b *scene) bool {
	return slices.ContainsFunc(a.Objects, func(o *loader.Object) bool {
		other := b.Loaded(o.Soname)
		return isGPU(o.Soname) && other != nil && !b.Is(other, o.Name)
	})
}

// order says, for a scene of several subjects, in what order they were imported.
func (sc *scene) order() []string {
	if !sc.paired {
		return nil
	}
	var titles []string
	for _, s := range sc.subjects {
		titles = append(titles, s.title)
	}
	return []string{"this happens with " + strings.Join(titles, " loaded before ")}
}
