package doctor

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/sh"
	"gpuenv/activate/loader"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// unfitLibrary is a library that loads and does not suit its user.
// It is shadowed where it won over a copy that does, through no other package's doing.
type unfitLibrary struct {
	judgement
	proc    *process
	user    *subject
	library *loader.Object
	fitting string // the copy that it hides, or ""

	// The demand is a need of the user's build, or else the first unbound symbol.
	need       frameworks.Need
	otherMajor bool // an unversioned name leads to another CUDA major than the need's
}

func (p *picture) newUnfit(proc *process, s *subject, o *loader.Object, severity Severity, fits func(string) bool) unfitLibrary {
	found := unfitLibrary{proc: proc, user: s, library: o}
	found.judgement = judgement{
		kind: versionConflict, severity: severity, file: tidy(o.Name), about: componentName(sonameOf(o)),
	}
	_, isPackaged := p.python.libraryAt(o.Path)
	isUsersDoing := !proc.isPair || proc.importerOf(o) == s && isByUser(o)
	if rival := first(p.rivals(proc, o), func(c loader.Candidate) bool { return fits(c.Path) }); rival.Path != "" {
		if !isPackaged && isUsersDoing {
			found.kind, found.fitting = shadowed, rival.Path
		}
	}
	return found
}

// isByUser reports whether a library won through one of the loader's variables.
func isByUser(o *loader.Object) bool {
	return o.Found != nil && (o.Found.How == loader.Preloaded || o.Found.Decider.Rule == loader.LibraryPath)
}

// checkDemands holds what loads against the ranges that each framework's build accepts.
func checkDemands(p *picture, proc *process) (all []observation) {
	for _, s := range proc.subjects {
		for _, need := range proc.needsOf(s) {
			if o := proc.serving(s, need.Component); o != nil && !need.Compile && !need.JITOnly {
				all = append(all, checkDemand(p, proc, s, need, o)...)
			}
		}
	}
	return all
}

func (proc *process) needsOf(s *subject) []frameworks.Need {
	build, _ := proc.buildInformation(s)
	if build == nil || build.CuDNN.IsZero() {
		return s.build.Needs
	}
	accepted := version.AtLeast(build.CuDNN.Prefix(2)).And(version.Within(build.CuDNN.Prefix(1)))
	return []frameworks.Need{
		{Component: "cudnn", Range: accepted, Why: "it was built with cuDNN " + build.CuDNN.String()},
	}
}

func checkDemand(p *picture, proc *process, s *subject, need frameworks.Need, o *loader.Object) (all []observation) {
	majors := nvidia.MajorsOfSoname(sonameOf(o))
	canTell := need.Unversioned && need.CUDA != 0 && len(majors) > 0
	if canTell && !slices.Contains(majors, need.CUDA) {
		found := p.newUnfit(proc, s, o, failureIf(!s.build.Unverified && !need.Optional), func(string) bool {
			return false
		})
		found.need, found.otherMajor = need, true
		all = append(all, found)
	}
	// A file may state its release less exactly than the range's floor does.
	release := p.releaseOf(o.Name)
	if release.IsZero() || need.Range.Contains(release) || need.Range.Floor().HasPrefix(release) {
		return all
	}
	isSure := !need.Unverified && !s.build.Unverified && !isPrivate(o.Name)
	found := p.newUnfit(proc, s, o, failureIf(isSure), func(path string) bool {
		return need.Range.Contains(p.releaseOf(path))
	})
	found.need = need
	return append(all, found)
}

// serving returns the main library of a component that a subject gets, or nil.
func (proc *process) serving(s *subject, component string) *loader.Object {
	for _, l := range proc.Lookups {
		if l.Winner == nil || !isMain(sonameOf(l.Winner)) || componentName(sonameOf(l.Winner)) != component {
			continue
		}
		if proc.importers[l] == s || s.holds(l.By.Name) {
			return l.Winner
		}
	}
	return nil
}

func (o unfitLibrary) describe(p *picture) description {
	component, _ := componentOf(sonameOf(o.library))
	title := strings.TrimSpace(cmp.Or(component.Title, sonameOf(o.library)) + " " +
		p.releaseOf(o.library.Name).String())
	d := summarise("%s gets %s, which it cannot use", o.user.title, title)
	d.say("%s", o.demand())
	d.say("loads: %s", p.account(o.library))
	library, _ := p.python.libraryAt(o.library.Path)
	if claim, ok := pyenv.Owner(library.Claims); ok {
		for _, user := range p.python.requiredBy[claim.By.Name] {
			d.say("  %s requires %s", user, p.python.requirementText(user, claim.By.Name))
		}
	}
	rivals := p.rivals(o.proc, o.library)
	for _, c := range rivals[:min(len(rivals), 4)] {
		d.say("loses: %s%s", p.label(c.Path), byRule(c))
	}
	d.evidence = append(d.evidence, o.proc.importOrder()...)
	if o.kind == shadowed {
		d.summary = fmt.Sprintf("%s hides the copy that %s needs", title, o.user.title)
		d.evidence = append(d.evidence, o.proc.emptyEntry()...)
		return d.fix(p.dropFromPath(o.proc, o.library), o.overrideRunPath(),
			advise("put the right copy first", prependPath(filepath.Dir(tidy(o.fitting)))))
	}
	return d.fix(p.lockNeedsOf("lock one release that suits every user", o.proc.toLock()),
		advise("install a release of "+cmp.Or(component.Title,
			title)+" that suits every user, or keep the users apart"))
}

// overrideRunPath is for a library that wins by DT_RPATH, which LD_LIBRARY_PATH cannot outrank.
func (o unfitLibrary) overrideRunPath() remedy {
	if o.library.Found == nil || o.library.Found.Decider.Rule != loader.RPath {
		return remedy{}
	}
	return advise("load the right copy first", "export LD_PRELOAD="+sh.Word(tidy(o.fitting)))
}

func (o unfitLibrary) demand() string {
	switch {
	case o.otherMajor:
		return fmt.Sprintf("%s is built for CUDA %s, and %s.so leads to %s",
			o.user.title, o.need.CUDA, stemOf(o.library.Name), sonameOf(o.library))
	case o.need.Component == "":
		return o.unbound[0].demand(o.library)
	}
	return strings.TrimSuffix(fmt.Sprintf("%s needs %s %s: %s", o.user.title, o.need.Component, o.need.Range,
		o.need.Why), ": ")
}

// hiddenCopy is a library that beats the copy on its user's own run path, where no demand says that this is fatal.
type hiddenCopy struct {
	judgement
	proc    *process
	library *loader.Object
	hidden  loader.Candidate
}

func checkShadows(p *picture, proc *process) (all []observation) {
	for _, o := range proc.gpuLibraries() {
		if isDriver(o.Name) || !isByUser(o) || p.isLocked(o) {
			continue
		}
		won := p.releaseOf(o.Name)
		hidden := first(p.rivals(proc, o), func(c loader.Candidate) bool {
			isOwnCopy := (c.Rule == loader.RPath || c.Rule == loader.RunPath) && family(c.Owner) != family(o)
			return isOwnCopy && !won.Agrees(p.releaseOf(c.Path)) && !sameContent(o.Path, c.Path)
		})
		if hidden.Path == "" {
			continue
		}
		// cuDNN promises nothing to a program that was built with a later minor.
		component := componentName(sonameOf(o))
		severity := failureIf(component == "cudnn" && olderMinor(won, p.releaseOf(hidden.Path)))
		j := judgement{kind: shadowed, severity: severity, file: tidy(o.Name), about: component}
		all = append(all, hiddenCopy{j, proc, o, hidden})
	}
	return all
}

func (o hiddenCopy) describe(p *picture) description {
	user := o.proc.importerOf(o.hidden.Owner)
	d := summarise("another %s hides the one that %s comes with", sonameOf(o.library), user.title)
	d.say("loads: %s", p.account(o.library))
	d.say("loses: %s%s", p.label(o.hidden.Path), byRule(o.hidden))
	d.evidence = append(d.evidence, o.proc.emptyEntry()...)
	return d.fix(p.dropFromPath(o.proc, o.library), p.lockNeedsOf("lock what it needs", user),
		advise("put its own copy first", prependPath(filepath.Dir(tidy(o.hidden.Path)))))
}
