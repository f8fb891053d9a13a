package doctor

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/elffile"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/loader"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

func (e *exam) checkScene(sc *scene) {
	e.checkMissing(sc)
	e.checkMixed(sc)
	for _, s := range sc.subjects {
		e.checkDemands(sc, s)
	}
	e.checkSymbols(sc)
	e.checkShadows(sc)
	for _, o := range sc.gpuLibraries() {
		e.checkStub(o)
		e.checkImpostor(sc, o)
		e.checkLibraryFits(sc, o)
		e.checkLocked(o)
		e.record(sc, o)
	}
}

func (sc *scene) gpuLibraries() []*loader.Object {
	return slices.DeleteFunc(slices.Clone(sc.Objects), func(o *loader.Object) bool { return o.Found == nil || !isGPU(sonameOf(o)) })
}

func (e *exam) record(sc *scene, o *loader.Object) {
	library := Library{Soname: sonameOf(o), Version: e.releaseOf(o.Name), Path: tidy(o.Name), Rule: o.Found.Decider.Rule}
	for _, path := range sc.seen {
		library.Loaded = library.Loaded || sc.Is(o, path)
	}
	if i := slices.IndexFunc(e.libraries, func(other Library) bool { return sc.Is(o, other.Path) }); i < 0 {
		e.libraries = append(e.libraries, library)
	} else if library.Loaded {
		e.libraries[i] = library
	}
}

// sources is the arguments that make `gpuenv add` learn what a scene's subjects need. A new project reads its Python environment by itself.
func (e *exam) sources(sc *scene) []string {
	for _, s := range sc.subjects {
		if s.role == named || s.framework() == "opencv" {
			return e.source(s)
		}
	}
	return e.source(sc.subjects[0])
}

// checkDemands holds what loads against the ranges that a framework's build accepts.
func (e *exam) checkDemands(sc *scene, s *subject) {
	needs := s.build.Needs
	if build := e.openCV(sc, s); build != nil && !build.CuDNN.IsZero() {
		accepted := version.AtLeast(build.CuDNN.Prefix(2)).And(version.Within(build.CuDNN.Prefix(1)))
		needs = []frameworks.Need{{Component: "cudnn", Range: accepted, Why: "it was built with cuDNN " + build.CuDNN.String()}}
	}
	for _, need := range needs {
		o := sc.serving(s, need.Component)
		if o == nil || need.Compile || need.JITOnly {
			continue
		}
		if majors := nvidia.MajorsOfSoname(sonameOf(o)); need.Unversioned && need.CUDA != 0 && len(majors) > 0 && !slices.Contains(majors, need.CUDA) {
			demand := fmt.Sprintf("%s is built for CUDA %s, and %s.so leads to %s", s.title, need.CUDA, stemOf(o.Name), sonameOf(o))
			e.reportUnfit(sc, s, o, failureIf(!s.build.Unverified && !need.Optional), demand, func(string) bool { return false })
		}
		release := e.releaseOf(o.Name)
		if release.IsZero() || need.Range.Contains(release) || need.Range.Floor().HasPrefix(release) {
			continue
		}
		demand := fmt.Sprintf("%s needs %s %s", s.title, need.Component, need.Range)
		if need.Why != "" {
			demand += ": " + need.Why
		}
		sure := !need.Unverified && !s.build.Unverified && !isPrivate(o.Name)
		e.reportUnfit(sc, s, o, failureIf(sure), demand, func(path string) bool { return need.Range.Contains(e.releaseOf(path)) })
	}
}

// serving returns the main library of a component that a subject gets.
func (sc *scene) serving(s *subject, name string) *loader.Object {
	for _, l := range sc.Lookups {
		if l.Winner == nil || sc.askers[l] != s && !s.holds(l.By.Name) {
			continue
		}
		if component, _ := componentOf(sonameOf(l.Winner)); component.Name == name && isMainPart(l.Winner) {
			return l.Winner
		}
	}
	return nil
}

// openCV returns the build information of the OpenCV that a subject is or links, or nil.
func (e *exam) openCV(sc *scene, s *subject) *elffile.OpenCV {
	for _, o := range sc.Objects {
		name := filepath.Base(o.Name)
		if sc.askers[o.Found] == s && (strings.HasPrefix(name, "libopencv_") || strings.HasPrefix(name, "cv2")) {
			if build, _ := o.OpenCV(); build != nil { // a file that was just read has at worst none
				return build
			}
		}
	}
	return nil
}

// rivals lists the other files that answer to a loaded library's name: those that a search reached too late, then the environment's.
func (e *exam) rivals(sc *scene, o *loader.Object) []loader.Candidate {
	var all []loader.Candidate
	consider := func(c loader.Candidate) {
		known := slices.ContainsFunc(all, func(other loader.Candidate) bool { return paths.Real(other.Path) == paths.Real(c.Path) })
		if c.Err == nil && !known && !sc.Is(o, c.Path) {
			all = append(all, c)
		}
	}
	for _, l := range sc.Lookups {
		if l.Winner == o {
			for _, c := range l.Candidates {
				consider(c)
			}
		}
	}
	for _, library := range e.held {
		if filepath.Base(library.Path) == sonameOf(o) && library.Place != pyenv.Private && paths.Exists(library.Path) {
			consider(loader.Candidate{Path: library.Path})
		}
	}
	return all
}

func isOwnCopy(c loader.Candidate) bool { return c.Rule == loader.RPath || c.Rule == loader.RunPath }

// reportUnfit blames a library that does not suit its user. It is shadowed if it won over a copy that does, through no other package's doing.
func (e *exam) reportUnfit(sc *scene, s *subject, o *loader.Object, severity Severity, demand string, fits func(path string) bool) *Finding {
	component, _ := componentOf(sonameOf(o))
	title := strings.TrimSpace(cmp.Or(component.Title, sonameOf(o)) + " " + e.releaseOf(o.Name).String())
	f := Finding{Kind: versionConflict, Severity: severity, File: tidy(o.Name), topic: tidy(o.Name), library: component.Name}
	f.say("%s", demand)
	f.say("loads: %s", e.account(o))
	library, held := e.heldAt(o.Path)
	if claim, ok := pyenv.Owner(library.Claims); ok && held {
		for _, d := range e.requirers(claim.By.Name) {
			f.say("  %s requires %s", d, e.requirementText(d, claim.By.Name))
		}
	}
	rivals := e.rivals(sc, o)
	for _, c := range rivals[:min(len(rivals), 4)] {
		f.say("loses: %s%s", e.label(c.Path), byRule(c))
	}
	f.Evidence = append(f.Evidence, sc.order()...)
	fitting := slices.IndexFunc(rivals, func(c loader.Candidate) bool { return fits(c.Path) })
	if drop := e.dropFix(o); fitting >= 0 && drop != "" && !held && (!sc.paired || sc.askers[o.Found] == s) {
		f.Kind, f.Fix = shadowed, drop
		f.Summary = fmt.Sprintf("%s hides the copy that %s needs", title, s.title)
		e.noteEmptyEntry(&f, sc)
	} else if fitting >= 0 && !held && !sc.paired {
		f.Kind, f.Summary = shadowed, fmt.Sprintf("%s hides the copy that %s needs", title, s.title)
		f.Fix = advice("put the right copy first", prependPath(filepath.Dir(tidy(rivals[fitting].Path))))
	} else {
		f.Summary = fmt.Sprintf("%s gets %s, which it cannot use", s.title, title)
		f.Fix = e.lockFix("lock one release that suits every user", e.sources(sc)...)
	}
	return e.add(f)
}

func byRule(c loader.Candidate) string {
	if c.Rule == "" {
		return ", which is not on the search path"
	}
	return ", by " + reason(c)
}

func (e *exam) noteEmptyEntry(f *Finding, sc *scene) {
	if sc.libraryPath != "" && slices.Contains(strings.Split(sc.libraryPath, ":"), "") {
		f.say("LD_LIBRARY_PATH also has an empty entry, which means the working folder")
	}
}

// checkShadows finds a library that beats the copy on its user's own run path, where no demand says that this is fatal.
func (e *exam) checkShadows(sc *scene) {
	for _, o := range sc.gpuLibraries() {
		if isDriver(o.Name) || e.isLocked(o) || e.blames(o) || o.Found.How != loader.Preloaded && o.Found.Decider.Rule != loader.LibraryPath {
			continue
		}
		for _, c := range e.rivals(sc, o) {
			won, lost := e.releaseOf(o.Name), e.releaseOf(c.Path)
			if !isOwnCopy(c) || won.Agrees(lost) || sameContent(o.Path, c.Path) || family(c.Owner) == family(o) {
				continue
			}
			component, _ := componentOf(sonameOf(o))
			s := cmp.Or(sc.askers[c.Owner.Found], sc.subjects[0])
			// cuDNN promises nothing to a program that was built with a later minor.
			f := Finding{Kind: shadowed, Severity: failureIf(component.Name == "cudnn" && olderMinor(won, lost)), File: tidy(o.Name), topic: tidy(o.Name), library: component.Name}
			f.Summary = fmt.Sprintf("another %s hides the one that %s comes with", sonameOf(o), s.title)
			f.Fix = cmp.Or(e.dropFix(o), e.lockFix("lock what it needs", e.source(s)...))
			f.say("loads: %s", e.account(o))
			f.say("loses: %s%s", e.label(c.Path), byRule(c))
			e.noteEmptyEntry(&f, sc)
			e.add(f)
			break
		}
	}
}

// blames reports whether an error already names the library or its family.
func (e *exam) blames(o *loader.Object) bool {
	return slices.ContainsFunc(e.findings, func(f *Finding) bool {
		return f.Severity == failure && (f.File == tidy(o.Name) || f.topic == family(o))
	})
}

// checkImpostor finds a name that was linked by hand to a library of another major, and returns that finding or nil.
func (e *exam) checkImpostor(sc *scene, o *loader.Object) *Finding {
	component, ok := componentOf(o.Soname)
	if !ok || o.Found == nil || stemOf(o.Found.Name) != stemOf(o.Soname) || !suffixOf(o.Found.Name).Prefix(1).Differs(suffixOf(o.Soname).Prefix(1)) || strings.Contains(o.Found.Name, "/") {
		return nil
	}
	s := sc.askers[o.Found]
	return e.add(Finding{
		Kind: missingSoname, Severity: failureIf(s.role != ambient), File: tidy(o.Name), topic: tidy(o.Name), library: component.Name,
		Summary:  fmt.Sprintf("%s needs %s, and the file of that name is really %s", s.title, o.Found.Name, o.Soname),
		Evidence: []string{"loads: " + e.account(o), "one major cannot stand in for another"},
		Fix:      e.lockFix("remove that link or copy, and lock the version that is needed", specOf(component, o.Found.Name)),
	})
}
