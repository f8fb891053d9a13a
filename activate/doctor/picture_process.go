package doctor

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/environ"
	"gpuenv/activate/loader"
	"gpuenv/resolver/nvidia"
)

// process is one process in the loader model: a simulated import, or the replay of a real process.
type process struct {
	*loader.Process
	env       environ.Env
	subjects  []*subject                  // in the order of import
	isPair    bool                        // two unrelated subjects share it
	importers map[*loader.Lookup]*subject // whose import led to each look-up
	dlopens   []dlopen

	seen     map[string]string // the names that a real process loaded, and their files; nil for a simulated one
	isProbe  bool              // it is real, and a probe, which tries libraries of its own accord
	survived bool              // it is real, and did not fail
}

// dlopen is a library that is opened at run time, under the first of its names that loads.
type dlopen struct {
	tries    []*loader.Lookup
	name     string   // the one to report
	severity Severity // of its absence
}

// loaded is the library that was opened, or nil.
func (d dlopen) loaded() *loader.Object { return d.tries[len(d.tries)-1].Winner }

func (p *picture) start(program string, env environ.Env, seen map[string]string) *process {
	launch := loader.Launch{
		Program: program, Dir: p.dir, LibraryPath: env["LD_LIBRARY_PATH"], Preload: env["LD_PRELOAD"], Seen: seen,
	}
	return &process{Process: p.system.Start(launch), env: env, importers: map[*loader.Lookup]*subject{}, seen: seen}
}

// simulate imports the subjects in order, and then lets each open what it opens on first use.
func (p *picture) simulate(subjects ...*subject) *process {
	proc := p.importAll(subjects, false)
	retries := func(s *subject) bool { return slices.Contains(s.profile.preloads, onRetry) }
	wheelHasIt := func(l *loader.Lookup) bool { return l.Winner == nil && p.python.wheelFile(l.Name) != "" }
	if slices.ContainsFunc(proc.subjects, retries) && slices.ContainsFunc(proc.Lookups, wheelHasIt) {
		proc = p.importAll(subjects, true)
	}
	for _, s := range proc.subjects {
		p.openByName(proc, s)
		proc.credit(s)
	}
	p.openLate(proc)
	return proc
}

func (p *picture) importAll(subjects []*subject, isRetry bool) *process {
	lead := subjects[0]
	program := lead.program
	if runsInPython := lead.isPackage() || lead.base != nil; runsInPython && p.python.exists() {
		program = cmp.Or(program, p.python.Python)
	}
	proc := p.start(program, p.env, nil)
	proc.isPair = len(subjects) > 1
	for _, s := range subjects {
		if s.base != nil {
			proc.subjects = appendOnce(proc.subjects, s.base)
		}
		proc.subjects = appendOnce(proc.subjects, s)
	}
	for _, s := range proc.subjects {
		p.preload(proc, s, isRetry || len(s.files) == 0)
		for _, path := range s.files {
			lookup := proc.Open(path, nil, slices.Contains(s.global, path))
			proc.dlopens = append(proc.dlopens, dlopen{[]*loader.Lookup{lookup}, path, failure})
		}
		proc.credit(s)
	}
	return proc
}

// preload loads wheels by their paths, as frameworks do to get ahead of the search path.
func (p *picture) preload(proc *process, s *subject, isRetry bool) {
	preloads := s.profile.preloads
	loadsAll := slices.Contains(preloads, everyLibrary) || isRetry && slices.Contains(preloads, onRetry)
	for _, library := range p.python.libraries {
		name := filepath.Base(library.Path)
		isWanted := isMain(name) && (loadsAll || slices.Contains(preloads, library.Component.Name))
		isNamedPart := slices.Contains(preloads, stemOf(name))
		if (isWanted || isNamedPart) && s.acceptsMajorOf(name) {
			p.preloadWheel(proc, name, 0)
		}
	}
}

// preloadWheel loads a wheel's library after those that it links, which is the order that frameworks keep.
func (p *picture) preloadWheel(proc *process, soname string, depth int) {
	const maxDepth = 8 // damaged files may link each other
	path := p.python.wheelFile(soname)
	f, err := p.system.Read(path)
	if err != nil || depth > maxDepth || proc.Loaded(soname) != nil {
		return
	}
	for _, needed := range f.Needed {
		p.preloadWheel(proc, needed, depth+1)
	}
	proc.Open(path, nil, true)
}

// acceptsMajorOf reports whether a soname can be of the subject's CUDA major, as far as both are known.
func (s *subject) acceptsMajorOf(soname string) bool {
	majors := nvidia.MajorsOfSoname(soname)
	return s.cuda.IsZero() || len(majors) == 0 || slices.Contains(majors, nvidia.Major(s.cuda.Major()))
}

// credit gives the look-ups that have no importer yet to s.
func (proc *process) credit(s *subject) {
	for _, l := range slices.Backward(proc.Lookups) {
		if proc.importers[l] != nil {
			return
		}
		proc.importers[l] = s
	}
}

// importerOf is the subject whose import loaded an object.
func (proc *process) importerOf(o *loader.Object) *subject {
	return cmp.Or(proc.importers[o.Found], proc.subjects[0])
}

// last is the subject that a simulated process was made for.
func (proc *process) last() *subject { return proc.subjects[len(proc.subjects)-1] }

// judgedAlone lists the subjects whose builds are judged in this process. A base has a process of its own for that.
func (proc *process) judgedAlone() []*subject {
	switch {
	case proc.seen != nil:
		return proc.subjects
	case proc.isPair || proc.last().role == anyone:
		return nil
	}
	return []*subject{proc.last()}
}

// own lists the objects that are the subject's own files, or failing those the program.
func (proc *process) own(s *subject) []*loader.Object {
	all := filter(proc.Objects, func(o *loader.Object) bool {
		isBrought := proc.importers[o.Found] == s && s.role != anyone && !isSystemLibrary(o)
		return (isBrought || s.holds(o.Name)) && !isGPU(o.Name)
	})
	if s.program != "" || len(all) == 0 {
		all = slices.Insert(all, 0, proc.Program)
	}
	return all
}

// isSystemLibrary reports whether an object was found by a search and links no GPU library.
func isSystemLibrary(o *loader.Object) bool {
	return !strings.Contains(o.Found.Name, "/") && !slices.ContainsFunc(o.Needed, isGPU)
}

func (proc *process) gpuLibraries() []*loader.Object {
	return filter(proc.Objects, func(o *loader.Object) bool { return o.Found != nil && isGPU(sonameOf(o)) })
}

// disagree reports whether two processes take one soname from different files, so that the order of imports matters.
func disagree(a, b *process) bool {
	return slices.ContainsFunc(a.gpuLibraries(), func(o *loader.Object) bool {
		other := b.Loaded(o.Soname)
		return other != nil && !b.Is(other, o.Name)
	})
}
