package doctor

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/host"
	"gpuenv/activate/loader"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/nvidia"
)

// absence is a name that the loader does not find.
type absence struct {
	name     string
	subject  *subject
	by       string // the file that asks, or ""
	linked   bool
	severity Severity
	kind     Kind
	file     string // the copy that would serve, or the one that is in its place
	note     string
}

func (e *exam) checkMissing(sc *scene) {
	for _, l := range sc.Lookups {
		for _, c := range l.Candidates {
			if c.Skipped && c.Err != loader.ErrForeign && isGPU(l.Name) && filepath.Base(c.Path) == l.Name {
				e.reportSkipped(c)
			}
		}
		if l.How == loader.Linked && l.Winner == nil && sc.Loaded(l.Name) == nil {
			e.miss(sc, wish{[]*loader.Lookup{l}, l.Name, failure})
		}
	}
	for _, w := range sc.wishes {
		if w.granted() == nil && w.severity != "" && sc.Loaded(w.name) == nil {
			e.miss(sc, w)
		}
	}
}

// reportSkipped blames the folder where it is the folder that cannot be searched.
func (e *exam) reportSkipped(c loader.Candidate) {
	if dir := filepath.Dir(c.Path); !isListed(c.Path) {
		e.reportUnreadable(dir, c.Err, warning)
	} else {
		e.reportUnreadable(c.Path, c.Err, warning)
	}
}

func isListed(path string) bool {
	return slices.Contains(namesIn(filepath.Dir(path)), filepath.Base(path))
}

func (e *exam) miss(sc *scene, w wish) {
	first := w.tries[0]
	s := sc.askers[first]
	a := absence{name: w.name, subject: s, by: first.By.Name, linked: first.How == loader.Linked, severity: w.severity}
	switch {
	case s.role == ambient || s.role == other && e.loadsInPart(sc, s):
		a.severity = warning
	case sc.paired && a.linked && !isGPU(a.by):
		return // it was reported for the subject alone
	}
	for _, try := range w.tries {
		if c := try.Decider; c != nil {
			e.reportUnreadable(c.Path, c.Err, a.severity).say("%s asks for %s, and the search ends here, at %s", s.title, filepath.Base(try.Name), reason(*c))
			return
		}
	}
	if !isGPU(a.name) && !isTorch(a.name) && s.role != named && !isGPU(a.by) {
		a.severity = warning // a package may load it by a path of its own
		if s.role == other {
			return
		}
	}
	if s.habit.after == "?torch" && e.torch() != nil && e.play(e.torch()).Loaded(a.name) != nil {
		a.severity, a.note = warning, "it loads only if torch is imported first"
	}
	if slices.ContainsFunc(first.Candidates, func(c loader.Candidate) bool { return c.Err == loader.ErrForeign }) {
		a.note = tidy(first.Candidates[0].Path) + " is built for another processor"
	}
	if e.classify(&a, sc.libraryPath) {
		e.absences = append(e.absences, a)
	}
}

// loadsInPart reports whether some file of a package finds all that it links: the others may be for other CUDA versions.
func (e *exam) loadsInPart(sc *scene, s *subject) bool {
	return slices.ContainsFunc(sc.Objects, func(o *loader.Object) bool {
		_, whole := o.Closure()
		return whole && s.holds(o.Name) && slices.ContainsFunc(o.Needed, isGPU)
	})
}

// classify finds out why a name is absent, and reports whether that is worth saying.
func (e *exam) classify(a *absence, libraryPath string) bool {
	stem, unversioned := stemOf(a.name), suffixOf(a.name).IsZero()
	exact := e.copiesOnDisk(func(name string) bool { return name == a.name })
	others := e.copiesOnDisk(func(name string) bool {
		return stemOf(name) == stem && e.suits(a.subject, name) && !suffixOf(name).IsZero()
	})
	switch inherited := e.reachableByCaller(a.name, libraryPath); {
	case inherited != "":
		a.kind, a.file = envNotInherited, inherited
	case unversioned && len(others) > 0 && (len(exact) == 0 || isDriver(a.name)):
		a.kind, a.file = unversionedMissing, others[0]
	case len(exact) > 0:
		a.kind, a.file = notOnPath, exact[0]
	case isDriver(a.name):
		return e.classifyDriver(a)
	default:
		a.kind = missingSoname
		if wheel, user := e.otherMajor(a); user != "" {
			a.kind, a.file, a.note = twoMajors, wheel.Path, user
		} else if a.subject.habit.cpu == "runs" && !e.hasDriver() && len(e.held) == 0 {
			a.severity, a.note = warning, "this machine has no driver, and "+a.subject.dist.Name+" runs on the CPU without them"
		}
	}
	return true
}

// suits reports whether a versioned name is of the major that the subject was built for, where that is known.
func (e *exam) suits(s *subject, name string) bool {
	component, ok := componentOf(name)
	if !ok {
		return true
	}
	for _, need := range s.build.Needs {
		if floor := need.Range.Floor(); need.Component == component.Name && !component.InToolkit() && !floor.IsZero() {
			return floor.Major() == suffixOf(name).Major()
		}
	}
	majors := nvidia.MajorsOfSoname(name)
	return s.cuda.IsZero() || suffixOf(name).Len() <= 2 && (len(majors) == 0 || slices.Contains(majors, nvidia.Major(s.cuda.Major())))
}

// reachableByCaller returns the file that the caller's LD_LIBRARY_PATH would give a process that has another.
func (e *exam) reachableByCaller(name, libraryPath string) string {
	if libraryPath == e.caller["LD_LIBRARY_PATH"] {
		return ""
	}
	for _, dir := range searchFolders(e.caller) {
		if _, err := e.system.Read(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) {
			return filepath.Join(dir, name)
		}
	}
	return ""
}

func (e *exam) classifyDriver(a *absence) bool {
	switch {
	case !e.hasDriver():
		// A machine without a GPU is healthy. Only what cannot even start is worth a word.
		a.kind, a.severity, a.note = missingSoname, failureIf(a.subject.role == named), "this machine has no NVIDIA driver"
		return a.linked
	case e.inContainer():
		a.kind, a.note = containerCapability, "NVIDIA_DRIVER_CAPABILITIES is "+cmp.Or(e.env["NVIDIA_DRIVER_CAPABILITIES"], "not set, which means compute,utility")
	default:
		a.kind, a.note = missingSoname, "the driver is installed only in part"
	}
	if stemOf(a.name) == "libcuda" && e.machine.Module.IsZero() && !a.linked && a.kind == missingSoname {
		a.severity = warning // only nvidia-smi speaks for a driver
	}
	return true
}

// otherMajor finds the wheel that holds another major of an absent library, and the package that needs it.
func (e *exam) otherMajor(a *absence) (wheel pyenv.Library, user string) {
	component, _ := componentOf(a.name)
	for _, library := range e.held {
		if library.Component.Name != component.Name || library.Place == pyenv.Private || suffixOf(library.Path).Major() == suffixOf(a.name).Major() {
			continue
		}
		for _, claim := range library.Claims {
			users := slices.DeleteFunc(e.requirers(claim.By.Name), func(d pyenv.Distribution) bool { return d.Name == a.subject.dist.Name })
			if len(users) > 0 && isMain(component, library.Path) {
				return library, users[0].String()
			}
		}
	}
	return wheel, ""
}

// reportAbsences makes one finding of all that one subject lacks for one reason.
func (e *exam) reportAbsences() {
	for len(e.absences) > 0 {
		first := e.absences[0]
		alike := func(a absence) bool {
			return a.kind == first.kind && a.subject.title == first.subject.title && isDriver(a.name) == isDriver(first.name)
		}
		var group []absence
		for _, a := range e.absences {
			if i := slices.IndexFunc(group, func(b absence) bool { return a.name == b.name }); alike(a) && i < 0 {
				group = append(group, a)
			} else if alike(a) && a.severity.rank() > group[i].severity.rank() {
				group[i] = a
			}
		}
		e.absences = slices.DeleteFunc(e.absences, alike)
		slices.SortStableFunc(group, func(a, b absence) int { return b.severity.rank() - a.severity.rank() })
		e.add(e.describeAbsences(group))
	}
}

func (e *exam) describeAbsences(group []absence) Finding {
	first := group[0]
	f := Finding{Kind: first.kind, Severity: first.severity, File: first.file}
	if f.File == "" || f.Kind == twoMajors {
		f.File = cmp.Or(first.by, first.subject.place())
	}
	if e.python != nil && realPath(f.File) == realPath(e.python.Python) {
		f.File = first.subject.place()
	}
	if f.File != "" {
		f.File = tidy(f.File)
	}
	if component, ok := componentOf(first.name); ok {
		f.library = component.Name
	}
	var names, notes []string
	for _, a := range group {
		names = append(names, a.name)
		f.say("%s%s", a.name, e.sourceOf(a))
		if a.file != "" {
			f.say("  on disk: %s", e.label(a.file))
		} else if near := e.copiesOnDisk(func(name string) bool { return stemOf(name) == stemOf(a.name) && suffixOf(name).Len() > 0 }); len(near) > 0 {
			f.say("  %s is another version, and cannot stand in for it", e.label(near[0]))
		}
		if a.note != "" && a.kind != twoMajors {
			notes = appendOnce(notes, a.note)
		}
	}
	f.Evidence, f.topic = append(f.Evidence, notes...), first.subject.title+" "+strings.Join(names, " ")+" "
	if len(names) > 3 {
		names = append(names[:2:2], fmt.Sprintf("%d more", len(names)-2))
	}
	f.Summary, f.Fix = e.wordAbsence(&f, group, list(names))
	return f
}

func (e *exam) sourceOf(a absence) (text string) {
	if component, ok := componentOf(a.name); ok {
		text = ", from " + component.Title
	} else if isDriver(a.name) {
		text = ", from the driver"
	}
	switch {
	case a.by == "" || e.python != nil && realPath(a.by) == realPath(e.python.Python):
		return text
	case a.linked:
		return text + ", is linked by " + tidy(a.by)
	}
	return text + ", is opened at run time by " + tidy(a.by)
}

func (e *exam) wordAbsence(f *Finding, group []absence, names string) (summary, fix string) {
	a := group[0]
	who := a.subject.title
	switch f.Kind {
	case envNotInherited:
		f.say("that folder is on LD_LIBRARY_PATH here, but the process was started without it; setting it later has no effect")
		return fmt.Sprintf("%s cannot find %s, because it did not inherit this shell's LD_LIBRARY_PATH", who, names), e.launcherFix()
	case unversionedMissing:
		return fmt.Sprintf("%s asks for %s with no version, and the loader finds only versioned names", who, names), e.unversionedFix(a)
	case notOnPath:
		f.say("that folder is not on LD_LIBRARY_PATH, on the asking file's run path or in ld.so.cache")
		return fmt.Sprintf("%s cannot find %s: installed, but not where the loader looks", who, names), pathFix(group)
	case containerCapability:
		capability := capabilities()[stemOf(a.name)]
		wanted := strings.Join(appendOnce([]string{"compute", "utility"}, capability), ",")
		return fmt.Sprintf("%s needs the driver's %s, which this container gets only with the %s capability", who, names, capability),
			advice("no lock can supply it: create the container again, as a running one cannot gain it", `docker run --gpus '"capabilities=`+wanted+`"' IMAGE`)
	case twoMajors:
		component, _ := componentOf(a.name)
		return fmt.Sprintf("%s needs %s %d, but %s brought %s %d, and pip can hold only one", who, component.Title, suffixOf(a.name).Major(), a.note, component.Title, suffixOf(a.file).Major()),
			e.twoMajorsFix(a)
	}
	return fmt.Sprintf("%s needs %s, which this machine lacks", who, names), e.missingFix(group)
}

func pathFix(group []absence) string {
	var dirs []string
	for _, a := range group {
		dirs = appendOnce(dirs, filepath.Dir(a.file))
	}
	return advice("put it on the search path, as `gpuenv run` does by itself", prependPath(strings.Join(dirs, ":")))
}

func prependPath(dirs string) string {
	return "export LD_LIBRARY_PATH=" + quote(dirs) + `"${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"`
}

func (e *exam) unversionedFix(a absence) string {
	if dir := filepath.Dir(a.file); exists(filepath.Join(dir, a.name)) {
		if dir == host.Path("/usr/lib/wsl/lib") {
			return advice("put WSL2's driver folder on the search path; never install a Linux driver in WSL2", prependPath(dir))
		}
		return advice("put its folder on the search path", prependPath(dir))
	}
	return e.lockFix("a locked stack has every library under all its names", e.source(a.subject)...)
}

func (e *exam) missingFix(group []absence) string {
	a := group[0]
	var specs []string
	for _, a := range group {
		if component, ok := componentOf(a.name); ok {
			specs = appendOnce(specs, specOf(component, a.name))
		}
	}
	switch {
	case isDriver(a.name) && e.machine.WSL:
		return "update NVIDIA's driver in Windows; never install a Linux driver in WSL2"
	case isDriver(a.name):
		return "install NVIDIA's whole driver from your distribution's packages; no lock can supply it"
	case isTorch(a.name) && a.subject.dist.Name != "":
		return advice("install a build of it made for this PyTorch", e.pip("install", "--force-reinstall", "--no-deps", a.subject.dist.Name))
	case len(specs) == 0:
		return "install the package that provides it, or put its folder on LD_LIBRARY_PATH"
	}
	sentence := "lock that version"
	if a.subject.dist.Name != "" {
		sentence = "install a build of " + a.subject.dist.Name + " for the CUDA that is here, or lock what this one needs"
		if !a.linked && len(e.source(a.subject)) > 0 && a.subject.role == framework {
			specs = e.source(a.subject)
		}
	}
	return e.lockFix(sentence, specs...)
}

func specOf(component nvidia.Component, soname string) string {
	if major := suffixOf(soname).Major(); major > 1 {
		return fmt.Sprintf("%s@%d", component.Name, major)
	}
	return component.Name
}
