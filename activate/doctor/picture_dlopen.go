package doctor

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/loader"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// open tries each name from each caller, since it is not known which of a package's files calls dlopen.
func (proc *process) open(names []string, reported string, callers []*loader.Object, severity Severity) {
	d := dlopen{name: reported, severity: severity}
	for _, name := range names {
		for _, caller := range callers {
			if len(d.tries) == 0 || d.loaded() == nil {
				d.tries = append(d.tries, proc.Open(name, caller, false))
			}
		}
	}
	proc.dlopens = append(proc.dlopens, d)
}

// openByName opens what a framework is known to ask for, what other files name in their strings, and the driver.
func (p *picture) openByName(proc *process, s *subject) {
	callers := proc.own(s)
	if !s.cpuOnly && (s.profile.opensByName || len(s.files) == 0) {
		p.openKnownNeeds(proc, s, callers)
	}
	switch {
	case s.role == named && proc.seen == nil:
		p.openMentioned(proc, callers)
	case s.role == other:
		p.openMentionedByPackage(proc, s, callers)
	}
	if s.role != anyone && len(proc.gpuLibraries()) > 0 {
		proc.open([]string{libcuda}, libcuda, callers, failure)
	}
}

func (p *picture) openKnownNeeds(proc *process, s *subject, callers []*loader.Object) {
	required, spare := s.build.Opens()
	for _, entry := range slices.Concat(required, spare, s.profile.opens) {
		wanted, isOptional := strings.CutPrefix(entry, "?")
		isOptional = isOptional || slices.Contains(spare, wanted)
		// Without the package's files, only the table speaks for the need.
		severity := failureIf(!isOptional && !s.build.Unverified && len(s.files) > 0)
		if isOptional && !isDriver(wanted) {
			severity = harmless
		}
		if name := s.sonameFor(wanted); name != "" && !linksLibrary(callers, name) {
			proc.open(p.namesToTry(s, name), name, callers, severity)
		}
	}
}

// sonameFor is the name under which a framework opens a component, or "" if its build does not.
func (s *subject) sonameFor(wanted string) string {
	if nvidia.Soname(wanted).IsLibrary() {
		return wanted
	}
	needs := filter(s.build.Needs, func(n frameworks.Need) bool {
		return n.Component == wanted && !n.Compile && !n.Bundled
	})
	// A profile names a library outright where a build opens another than its CUDA release has.
	isNamed := slices.ContainsFunc(s.profile.opens, func(soname string) bool { return componentName(soname) == wanted })
	if len(needs) == 0 || isNamed {
		return ""
	}
	component, release := nvidia.Named(wanted), version.Version{}
	for _, n := range needs {
		release = cmp.Or(release, n.Pin, n.Range.Floor())
	}
	if component.InToolkit() {
		release = s.build.CUDA
	}
	soname := component.Soname(cmp.Or(needs[0].CUDA, nvidia.Major(s.build.CUDA.Major())), release)
	switch {
	case soname == "" || release.IsZero():
		return ""
	case needs[0].Unversioned:
		return string(nvidia.Soname(soname).Unversioned())
	}
	return soname
}

// linksLibrary reports whether the callers already link a versioned library, perhaps as a private copy.
func linksLibrary(callers []*loader.Object, name string) bool {
	isSame := func(needed string) bool { return stemOf(needed) == stemOf(name) }
	return !suffixOf(name).IsZero() &&
		slices.ContainsFunc(callers, func(o *loader.Object) bool { return slices.ContainsFunc(o.Needed, isSame) })
}

// namesToTry puts the folders that a framework's own variables name before the loader's search.
func (p *picture) namesToTry(s *subject, name string) []string {
	var names []string
	for _, dir := range p.values(s.profile.flags...) {
		if dir != "" {
			names = append(names, filepath.Join(dir, name))
		}
	}
	return append(names, name)
}

// mentionedGroups lists the GPU libraries that a file may open. Each group has the names of one library.
func (p *picture) mentionedGroups(o *loader.Object) [][]string {
	names := filter(p.mentions(o), isGPU)
	if len(names) == 0 || !p.callsDlopen(o) {
		return nil
	}
	var groups [][]string
	for len(names) > 0 {
		stem := stemOf(names[0])
		isAlike := func(name string) bool { return stemOf(name) == stem }
		groups, names = append(groups, filter(names, isAlike)), slices.DeleteFunc(names, isAlike)
	}
	return groups
}

// openMentioned opens the GPU libraries that the user's own files name. They may never ask for them.
func (p *picture) openMentioned(proc *process, callers []*loader.Object) {
	for _, o := range callers {
		for _, names := range p.mentionedGroups(o) {
			proc.open(names, names[0], []*loader.Object{o}, warning)
		}
	}
}

// openMentionedByPackage opens the components that a package's files name. One that is missing counts as an optional
// feature, unless the user asked for this package and it gets no GPU library at all.
func (p *picture) openMentionedByPackage(proc *process, s *subject, callers []*loader.Object) {
	start, getsAny := len(proc.dlopens), false
	for _, o := range callers {
		if regularSize(o.Path) > maxScannedSize {
			continue
		}
		for _, names := range p.mentionedGroups(o) {
			reported := p.nameToLock(names)
			// Its Python code may look into the wheels' folders.
			if inWheel := slices.ContainsFunc(names, p.python.hasWheelFile); inWheel || reported == "" {
				getsAny = getsAny || inWheel
				continue
			}
			proc.open(names, reported, []*loader.Object{o}, info)
			getsAny = getsAny || proc.dlopens[len(proc.dlopens)-1].loaded() != nil
		}
	}
	linksAny := slices.ContainsFunc(callers, func(o *loader.Object) bool {
		return slices.ContainsFunc(o.Needed, isGPUOrBase)
	})
	isUseless := !getsAny && !linksAny
	if isUseless && p.python.isChosen(s.dist) && !frameworks.Knows(s.dist.Name) {
		for i := start; i < len(proc.dlopens); i++ {
			proc.dlopens[i].severity = failure
		}
	}
}

// nameToLock picks among the majors of a library that a file would take. It is the newest that the driver runs,
// so that all of a package's libraries come from one CUDA. It is "" if no name has a version.
func (p *picture) nameToLock(names []string) string {
	versioned := filter(names, isVersionedComponent)
	runs := filter(versioned, func(name string) bool {
		return cudaMajorOf(name) == 0 || p.driverRuns(version.New(cudaMajorOf(name)))
	})
	if len(runs) == 0 {
		return cmp.Or(versioned...)
	}
	return slices.MaxFunc(runs, func(a, b string) int { return suffixOf(a).Compare(suffixOf(b)) })
}

func (py *pythonEnv) hasWheelFile(soname string) bool { return py.wheelFile(soname) != "" }

// openLate opens what NVIDIA's libraries open on first use. A successful import has loaded none of it.
func (p *picture) openLate(proc *process) {
	for i := 0; i < len(proc.Objects); i++ {
		o := proc.Objects[i]
		stem := stemOf(sonameOf(o))
		for _, row := range lateOpens() {
			if slices.Contains(row.openers, stem) {
				p.openLateRow(proc, o, row)
			}
		}
		proc.credit(proc.importerOf(o))
	}
}

func (p *picture) openLateRow(proc *process, o *loader.Object, row lateOpen) {
	release := p.releaseOf(o.Name)
	isGuess := release.IsZero() && !row.always // the file's strings will confirm it
	if !row.versions.Contains(release) && !isGuess {
		return
	}
	if row.opens == "parts" {
		p.openParts(proc, o, release, row.optional)
		return
	}
	name := strings.ReplaceAll(row.opens, "{minor}", release.Prefix(2).String())
	if proc.Loaded(name) != nil {
		return
	}
	// The strings take long to read, so they are read only where it matters.
	if row.always || len(proc.Search(name, o)) > 0 || slices.Contains(p.mentions(o), name) {
		proc.open([]string{name}, name, []*loader.Object{o}, failure)
	}
}

// openParts opens the parts of cuDNN that a file names. One that builds their names gets all that the tables know.
func (p *picture) openParts(proc *process, o *loader.Object, release version.Version, optional []string) {
	component, _ := componentOf(sonameOf(o))
	major := suffixOf(sonameOf(o)).Prefix(1)
	sonameOfPart := func(stem string) string { return stem + ".so." + major.String() }
	var known, stems []string
	for _, soname := range component.Sonames(nvidia.NewestMajor()-1, major) {
		known = append(known, stemOf(soname))
	}
	for _, name := range p.mentions(o) {
		if componentName(name) == component.Name && !isMain(name) && stemOf(name) != stemOf(o.Name) {
			stems = appendOnce(stems, stemOf(name))
		}
	}
	required := filter(stems, func(stem string) bool { return slices.Contains(known, stem) })
	namesNoPart := len(stems) == 0 && isMain(sonameOf(o))
	if namesNoPart && len(known) > 1 && p.callsDlopen(o) {
		// Not every release has every part, so one is missed only where none at all is in reach.
		stems = known[1:]
		if !slices.ContainsFunc(stems, func(stem string) bool { return len(proc.Search(sonameOfPart(stem), o)) > 0 }) {
			required = stems[:1]
		}
	}
	for _, stem := range stems {
		severity := harmless
		if slices.Contains(required, stem) && !slices.Contains(optional, stem) {
			severity = failure
		}
		proc.open(partNames(stem, major, release), sonameOfPart(stem), []*loader.Object{o}, severity)
	}
}

// partNames lists the names under which cuDNN tries to open a part.
func partNames(stem string, major, release version.Version) []string {
	if major.Major() < 9 {
		return []string{stem + ".so." + major.String()}
	}
	var names []string
	for _, suffix := range []version.Version{release.Prefix(3), release.Prefix(2), major} {
		if !suffix.IsZero() {
			names = appendOnce(names, stem+".so."+suffix.String())
		}
	}
	return append(names, stem+".so")
}
