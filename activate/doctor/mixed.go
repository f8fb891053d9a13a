package doctor

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/paths"
	"gpuenv/activate/loader"
)

// family names the files that must be of one release: "cudnn 8". It is "" for a file that has none.
func family(o *loader.Object) string {
	component, ok := componentOf(sonameOf(o))
	if !ok {
		return ""
	}
	if isPrivate(sonameOf(o)) { // a private copy keeps its full version in its soname
		return fmt.Sprint(component.Name, " ", suffixOf(sonameOf(o)).Major())
	}
	return fmt.Sprint(component.Name, " ", suffixOf(sonameOf(o)))
}

// checkMixed wants all parts of one library from one release, even if every symbol resolves.
func (e *exam) checkMixed(sc *scene) {
	libraries := sc.gpuLibraries()
	for i, main := range libraries {
		for _, part := range libraries[i+1:] {
			if family(main) == "" || family(main) != family(part) || stemOf(main.Name) == stemOf(part.Name) {
				continue
			}
			a, b := e.releaseOf(main.Name), e.releaseOf(part.Name)
			private := isPrivate(main.Name) || isPrivate(part.Name)
			if !private && (a.Differs(b) || !a.Agrees(b) && sc.hasOwnCopy(main, part)) {
				e.reportMixed(sc, main, part, failure)
			} else if a.Differs(b) && part.Found.By == main {
				e.reportMixed(sc, main, part, warning)
			}
		}
	}
}

func isMainPart(o *loader.Object) bool { return isMain(sonameOf(o)) }

// hasOwnCopy reports whether main lies beside another file of the part's name than the one that loads.
func (sc *scene) hasOwnCopy(main, part *loader.Object) bool {
	own := filepath.Join(filepath.Dir(paths.Real(main.Path)), sonameOf(part))
	return paths.Exists(own) && !sc.Is(part, own) && !sameContent(own, part.Path)
}

func (e *exam) reportMixed(sc *scene, main, stray *loader.Object, severity Severity) *Finding {
	component, _ := componentOf(sonameOf(main))
	f := Finding{Kind: mixedSublibraries, Severity: severity, File: tidy(stray.Name), topic: family(main), library: component.Name}
	f.Summary = "parts of " + component.Title + " come from different copies"
	if a, b := e.releaseOf(main.Name), e.releaseOf(stray.Name); a.Differs(b) {
		f.Summary = fmt.Sprintf("%s %s would run with parts of %s", component.Title, a, b)
	}
	e.listParts(&f, sc, main)
	home := filepath.Dir(tidy(main.Name))
	if !paths.Exists(filepath.Join(home, sonameOf(stray))) {
		f.say("the first has no %s of its own, so putting it first on the path does not help", sonameOf(stray))
	}
	f.Evidence = append(f.Evidence, sc.order()...)
	f.Fix = cmp.Or(e.dropFix(stray), e.dropFix(main), e.lockFix("lock one release for everything; activation also hides other releases' parts", e.sources(sc)...))
	if home == filepath.Dir(tidy(stray.Name)) {
		f.Fix = e.lockFix("one folder holds files of two releases: install one afresh there, or lock one", component.Name+"@"+suffixOf(sonameOf(main)).Prefix(1).String())
	}
	return e.add(f)
}

// listParts says where each part of a library comes from, with one entry for each folder and release.
func (e *exam) listParts(f *Finding, sc *scene, main *loader.Object) {
	var dirs []string
	parts := slices.DeleteFunc(sc.gpuLibraries(), func(o *loader.Object) bool { return family(o) != family(main) })
	group := func(o *loader.Object) string {
		return filepath.Dir(tidy(o.Name)) + e.releaseOf(o.Name).Prefix(3).String()
	}
	for _, first := range parts {
		if slices.Contains(dirs, group(first)) {
			continue
		}
		dirs = append(dirs, group(first))
		f.say("%s", e.account(first))
		var rest []string
		for _, o := range parts {
			if o != first && group(o) == group(first) {
				rest = append(rest, sonameOf(o))
			}
		}
		if len(rest) > 0 {
			f.say("  with %s", strings.Join(rest, ", "))
		}
	}
}
