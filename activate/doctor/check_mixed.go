package doctor

import (
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/paths"
	"gpuenv/activate/loader"
)

// mixedParts is a library that runs with a part of another release.
type mixedParts struct {
	judgement
	proc        *process
	main, stray *loader.Object
}

func newMixedParts(proc *process, main, stray *loader.Object, severity Severity) mixedParts {
	j := judgement{
		kind: mixedSublibraries, severity: severity, file: tidy(stray.Name), topic: family(main),
		about: componentName(sonameOf(main)),
	}
	return mixedParts{j, proc, main, stray}
}

// checkMixed wants all parts of one library from one release, even if every symbol resolves.
func checkMixed(p *picture, proc *process) (all []observation) {
	families := map[string][]*loader.Object{}
	for _, part := range proc.gpuLibraries() {
		name := family(part)
		for _, main := range families[name] {
			if severity := p.severityOfMix(proc, main, part); severity != harmless {
				all = append(all, newMixedParts(proc, main, part, severity))
			}
		}
		if name != "" {
			families[name] = append(families[name], part)
		}
	}
	return all
}

func (p *picture) severityOfMix(proc *process, main, part *loader.Object) Severity {
	a, b := p.releaseOf(main.Name), p.releaseOf(part.Name)
	switch {
	case stemOf(main.Name) == stemOf(part.Name):
	case isPrivate(main.Name) || isPrivate(part.Name):
		if a.Differs(b) && part.Found.By == main {
			return warning
		}
	case a.Differs(b), !a.Agrees(b) && proc.hasOwnCopy(main, part):
		return failure
	}
	return harmless
}

// hasOwnCopy reports whether main lies beside another file of the part's name than the one that loads.
func (proc *process) hasOwnCopy(main, part *loader.Object) bool {
	own := filepath.Join(filepath.Dir(paths.Real(main.Path)), sonameOf(part))
	return paths.Exists(own) && !proc.Is(part, own) && !sameContent(own, part.Path)
}

func (o mixedParts) describe(p *picture) description {
	component, _ := componentOf(sonameOf(o.main))
	d := summarise("parts of %s come from different copies", component.Title)
	if a, b := p.releaseOf(o.main.Name), p.releaseOf(o.stray.Name); a.Differs(b) {
		d = summarise("%s %s would run with parts of %s", component.Title, a, b)
	}
	d.evidence = o.listParts(p)
	home := filepath.Dir(tidy(o.main.Name))
	if !paths.Exists(filepath.Join(home, sonameOf(o.stray))) {
		d.say("the first has no %s of its own, so putting it first on the path does not help", sonameOf(o.stray))
	}
	d.evidence = append(d.evidence, o.proc.importOrder()...)
	if home == filepath.Dir(tidy(o.stray.Name)) {
		const cause = "one folder holds files of two releases: install one afresh there"
		return d.fix(lockSpecs(cause+", or lock one", specOfSoname(sonameOf(o.main))), advise(cause))
	}
	for _, part := range []*loader.Object{o.main, o.stray} {
		if p.view() != "" && !p.isLocked(part) && part.Found.Decider.Rule == loader.RPath {
			return d.fix(p.enforceLock(part))
		}
	}
	const oneRelease = "lock one release for everything; activation also hides other releases' parts"
	return d.fix(p.dropFromPath(o.proc, o.stray), p.dropFromPath(o.proc, o.main),
		p.lockNeedsOf(oneRelease, o.proc.toLock()).supplying([]string{sonameOf(o.main)}),
		lockSpecs(oneRelease, specOfSoname(sonameOf(o.main))),
		advise("keep only one release of "+component.Title+" where the loader looks"))
}

// listParts says where each part of the library comes from, with one entry for each folder and release.
func (o mixedParts) listParts(p *picture) (lines []string) {
	parts := filter(o.proc.gpuLibraries(), func(part *loader.Object) bool { return family(part) == family(o.main) })
	copyOf := func(part *loader.Object) string {
		return filepath.Dir(tidy(part.Name)) + p.releaseOf(part.Name).Prefix(3).String()
	}
	for len(parts) > 0 {
		lead := parts[0]
		isAlike := func(part *loader.Object) bool { return copyOf(part) == copyOf(lead) }
		var rest []string
		for _, part := range filter(parts[1:], isAlike) {
			rest = append(rest, sonameOf(part))
		}
		if lines = append(lines, p.account(lead)); len(rest) > 0 {
			lines = append(lines, "  with "+strings.Join(rest, ", "))
		}
		parts = slices.DeleteFunc(parts, isAlike)
	}
	return lines
}

// impostor is a name that was linked by hand to a library of another major.
type impostor struct {
	judgement
	library  *loader.Object
	importer *subject
}

func checkImpostors(_ *picture, proc *process) (all []observation) {
	for _, o := range filter(proc.gpuLibraries(), isImpostor) {
		all = append(all, newImpostor(proc, o))
	}
	return all
}

func isImpostor(o *loader.Object) bool {
	if o.Found == nil || componentName(o.Soname) == "" || strings.Contains(o.Found.Name, "/") {
		return false
	}
	return stemOf(o.Found.Name) == stemOf(o.Soname) &&
		suffixOf(o.Found.Name).Prefix(1).Differs(suffixOf(o.Soname).Prefix(1))
}

func newImpostor(proc *process, o *loader.Object) impostor {
	s := proc.importerOf(o)
	j := judgement{
		kind: missingSoname, severity: failureIf(s.role != anyone), file: tidy(o.Name), about: componentName(o.Soname),
	}
	return impostor{j, o, s}
}

func (o impostor) describe(p *picture) description {
	wanted := o.library.Found.Name
	d := summarise("%s needs %s, and the file of that name is really %s", o.importer.title, wanted, o.library.Soname)
	d.evidence = []string{"loads: " + p.account(o.library), "one major cannot stand in for another"}
	return d.fix(lockSpecs("remove that link or copy, and lock the version that is needed", specOfSoname(wanted)),
		advise("remove that link or copy, and use a build for "+o.library.Soname))
}
