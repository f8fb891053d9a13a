package doctor

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/host"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/sh"
	"gpuenv/resolver/nvidia"
)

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
	if e.python != nil && paths.Real(f.File) == paths.Real(e.python.Python) {
		f.File = first.subject.place()
	}
	if f.File != "" {
		f.File = tidy(f.File)
	}
	if component, ok := componentOf(first.name); ok {
		f.library = component.Name
	}
	var names, notes, askers []string
	for _, a := range group {
		asker := tidy(a.by)
		if slices.Contains(askers, asker) {
			asker = filepath.Base(asker)
		}
		names, askers = append(names, a.name), append(askers, asker)
		f.say("%s%s", a.name, e.sourceOf(a, asker))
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

func (e *exam) sourceOf(a absence, asker string) (text string) {
	if component, ok := componentOf(a.name); ok {
		text = ", from " + component.Title
	} else if isDriver(a.name) {
		text = ", from the driver"
	}
	switch {
	case a.by == "" || e.python != nil && paths.Real(a.by) == paths.Real(e.python.Python):
		return text
	case a.linked:
		return text + ", is linked by " + asker
	}
	return text + ", is opened at run time by " + asker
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
	return "export LD_LIBRARY_PATH=" + sh.Word(dirs) + `"${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"`
}

func (e *exam) unversionedFix(a absence) string {
	if dir := filepath.Dir(a.file); paths.Exists(filepath.Join(dir, a.name)) {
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
