package doctor

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/paths"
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
	return slices.Contains(paths.NamesIn(filepath.Dir(path)), filepath.Base(path))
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
	if (s.habit.advises == "torch" || s.role == other) && e.torch() != nil && e.play(e.torch()).Loaded(a.name) != nil {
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
		} else if a.subject.habit.cpu == "runs" && e.isCPUMachine() {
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
		if f, err := e.system.Read(filepath.Join(dir, name)); err == nil && f.Native() && filepath.IsAbs(dir) {
			return filepath.Join(dir, name)
		}
	}
	return ""
}

func (e *exam) classifyDriver(a *absence) bool {
	granted := strings.Split(cmp.Or(e.env["NVIDIA_DRIVER_CAPABILITIES"], "compute,utility"), ",")
	switch {
	case !e.hasDriver() && e.env["NVIDIA_DRIVER_CAPABILITIES"] == "" || !e.hasDriver() && stemOf(a.name) == "libcuda":
		// A machine without a GPU is healthy. Only what cannot even start is worth a word.
		a.kind, a.severity, a.note = missingSoname, failureIf(a.subject.role == named), "this machine has no NVIDIA driver"
		return a.linked
	case e.inContainer() && !slices.Contains(granted, "all") && !slices.Contains(granted, capabilities()[stemOf(a.name)]):
		a.kind, a.note = containerCapability, "the container's driver capabilities are "+strings.Join(granted, ",")
	case e.inContainer() && stemOf(a.name) == "libcuda":
		a.kind, a.note = containerCapability, "the container seems to have been started without a GPU"
		a.severity = failureIf(a.linked && a.severity == failure)
	default:
		a.kind, a.note = missingSoname, "the driver is installed only in part"
		if stemOf(a.name) == "libcuda" && e.machine.Module.IsZero() && !a.linked {
			a.severity = warning // only nvidia-smi speaks for a driver
		}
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
			if len(users) > 0 && isMain(library.Path) {
				return library, users[0].String()
			}
		}
	}
	return wheel, ""
}
