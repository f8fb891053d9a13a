package doctor

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/paths"
	"gpuenv/resolver/frameworks"
)

// missingLibraries is all that one subject lacks for one reason, the gravest first.
type missingLibraries struct {
	judgement
	all []missingLibrary
}

func (p *picture) groupMissing(all []missingLibrary) missingLibraries {
	lead := all[0]
	group := missingLibraries{
		judgement{kind: lead.kind, severity: lead.severity, file: lead.file, about: lead.about}, all,
	}
	if group.file == "" || group.kind == twoMajors {
		group.file = cmp.Or(lead.by, lead.subject.place())
	}
	if p.isInterpreter(group.file) {
		group.file = lead.subject.place()
	}
	if group.file != "" {
		group.file = tidy(group.file)
	}
	for _, m := range all {
		group.sonames = append(group.sonames, m.name)
	}
	group.topic = fmt.Sprint(lead.subject.title, group.sonames)
	return group
}

func (p *picture) isInterpreter(path string) bool {
	return p.python.exists() && paths.Real(path) == paths.Real(p.python.Python)
}

func (m missingLibrary) describe(p *picture) description {
	return p.groupMissing([]missingLibrary{m}).describe(p)
}

func (o missingLibraries) describe(p *picture) description {
	const most = 6
	var d description
	var notes, askers []string
	for _, m := range o.all[:min(len(o.all), most)] {
		asker := tidy(m.by)
		if slices.Contains(askers, asker) {
			asker = filepath.Base(asker)
		}
		askers = append(askers, asker)
		d.say("%s%s", m.name, m.provenance(p, asker))
		isOtherVersion := func(name string) bool { return stemOf(name) == stemOf(m.name) && !suffixOf(name).IsZero() }
		if m.file != "" {
			d.say("  on disk: %s", p.label(m.file))
		} else if near := p.copiesOnDisk(isOtherVersion); len(near) > 0 {
			d.say("  %s is another version, and cannot stand in for it", p.label(near[0]))
		}
		notes = appendOnce(notes, m.notes(p)...)
	}
	if len(o.all) > most {
		d.say("and %d more", len(o.all)-most)
	}
	d.evidence = append(d.evidence, notes...)
	return o.conclude(p, d)
}

func (m missingLibrary) provenance(p *picture, asker string) (text string) {
	if component, ok := componentOf(m.name); ok {
		text = ", from " + component.Title
	} else if isDriver(m.name) {
		text = ", from the driver"
	}
	switch {
	case m.by == "" || p.isInterpreter(m.by):
		return text
	case m.isLinked:
		return text + ", is linked by " + asker
	}
	return text + ", is opened at run time by " + asker
}

func (m missingLibrary) notes(p *picture) (notes []string) {
	if m.foreign != "" {
		notes = append(notes, tidy(m.foreign)+" is built for another processor")
	}
	switch m.cause {
	case needsImportFirst:
		return append(notes, "it loads only if "+cmp.Or(m.subject.profile.importFirst,
			"a framework")+" is imported first")
	case runsOnCPU:
		return append(notes, "this machine has no driver, and "+m.subject.dist.Name+" runs on the CPU without them")
	case noDriver:
		return append(notes, "this machine has no NVIDIA driver")
	case partialDriver:
		return append(notes, "the driver is installed only in part")
	case capabilityDenied:
		return append(notes, "the container's driver capabilities are "+strings.Join(p.grantedCapabilities(), ","))
	case containerHasNoGPU:
		return append(notes, "the container seems to have been started without a GPU")
	case presentHere:
		return append(notes, "this shell finds it, so the log is another machine's or a container's")
	}
	return notes
}

// conclude adds the summary and the remedies to the evidence.
func (o missingLibraries) conclude(p *picture, d description) description {
	lead, names := o.all[0], list(o.sonames)
	if len(o.sonames) > 3 {
		names = fmt.Sprintf("%s, %s and %d more", o.sonames[0], o.sonames[1], len(o.sonames)-2)
	}
	who := lead.subject.title
	if lead.severity == info && lead.cause != noDriver {
		who = "a part of " + who + " that it may not use"
	}
	d.summary = fmt.Sprintf("%s needs %s, which this machine lacks", who, names)
	switch o.kind {
	case envNotInherited:
		d.summary = fmt.Sprintf("%s cannot find %s, because it did not inherit this shell's LD_LIBRARY_PATH", who,
			names)
		d.say("that folder is on LD_LIBRARY_PATH here, but the process was started without it; setting it later has no effect")
		return d.fix(p.launcherRemedy())
	case unversionedMissing:
		d.summary = fmt.Sprintf("%s asks for %s with no version, and the loader finds only versioned names", who, names)
		if lead.file == "" {
			d.summary = names + " was asked for with no version, a name that many installations lack; this machine has it under no name"
		}
		return d.fix(o.unversionedRemedies(p)...)
	case notOnPath:
		d.summary = fmt.Sprintf("%s cannot find %s: installed, but not where the loader looks", who, names)
		d.say("that folder is not on LD_LIBRARY_PATH, on the asking file's run path or in ld.so.cache")
		return d.fix(advise("put it on the search path", prependPath(o.folders())))
	case containerCapability:
		capability := capabilities()[stemOf(lead.name)]
		wanted := strings.Join(appendOnce([]string{"compute", "utility"}, capability), ",")
		d.summary = fmt.Sprintf("%s needs the driver's %s, which a container gets only with the %s capability", who,
			names, capability)
		sentence := "no lock can supply it: create the container again, as a running one cannot gain it"
		if lead.cause == mayBeElsewhere {
			sentence = "on a host, install the whole of NVIDIA's driver; a container must be created again with that capability"
		}
		return d.fix(advise(sentence, `docker run --gpus '"capabilities=`+wanted+`"' IMAGE`))
	case twoMajors:
		component, _ := componentOf(lead.name)
		d.summary = fmt.Sprintf("%s needs %s %d, but %s brought %[2]s %[5]d, and pip can hold only one",
			who, component.Title, suffixOf(lead.name).Major(), lead.otherMajor, suffixOf(lead.file).Major())
		return d.fix(o.twoMajorsRemedies(p)...)
	case builtForOther:
		d.summary = fmt.Sprintf("%s links %s, which %s does not have", who, names, lead.subject.base.title)
		return d.fix(p.matchBase(lead.subject, lead.subject.base))
	case missingSystemLib:
		if lead.cause == presentHere {
			d.summary = fmt.Sprintf("%s did not find %s", who, names)
		}
		return d.fix(p.systemRemedy(o.sonames))
	}
	return d.fix(o.missingRemedies(p)...)
}

// folders joins the folders of the copies that would serve.
func (o missingLibraries) folders() string {
	var dirs []string
	for _, m := range o.all {
		dirs = appendOnce(dirs, filepath.Dir(m.file))
	}
	return strings.Join(dirs, ":")
}

// specs is what `gpuenv add` takes to lock the missing components.
func (o missingLibraries) specs() (specs []spec) {
	for _, m := range o.all {
		if componentName(m.name) != "" {
			specs = appendOnce(specs, specOfSoname(m.name))
		}
	}
	// A name with a version says more than the same name alone.
	return filter(specs, func(s spec) bool {
		isExact := func(other spec) bool { return other.name == s.name && other.versions != "" }
		return s.versions != "" || !slices.ContainsFunc(specs, isExact)
	})
}

func (o missingLibraries) unversionedRemedies(p *picture) []remedy {
	const allNames = "a locked stack has every library under all its names"
	lead := o.all[0]
	if dir := filepath.Dir(lead.file); lead.file != "" && paths.Exists(filepath.Join(dir, lead.name)) {
		if dir == wslDriverFolder() {
			return []remedy{
				advise("put WSL2's driver folder on the search path; never install a Linux driver in WSL2",
					prependPath(dir)),
			}
		}
		return []remedy{advise("put its folder on the search path", prependPath(dir))}
	}
	if stemOf(lead.name) == libcudaStem {
		return driverLinkRemedies()
	}
	return []remedy{p.lockNeedsOf(allNames, lead.subject).supplying(o.sonames), lockSpecs(allNames, o.specs()...),
		advise("install the library's development package, which has that name")}
}

func (o missingLibraries) missingRemedies(p *picture) []remedy {
	lead := o.all[0]
	s := lead.subject
	switch {
	case isDriver(lead.name) && p.machine.WSL:
		return []remedy{advise("update NVIDIA's driver in Windows; never install a Linux driver in WSL2")}
	case lead.cause == noDriver && p.inContainer():
		return []remedy{
			advise("start the container with a GPU, on a host that has NVIDIA's driver", "docker run --gpus all IMAGE"),
		}
	case lead.cause == noDriver:
		return []remedy{advise("run it on a machine with NVIDIA's driver; no lock can supply that")}
	case isDriver(lead.name):
		return []remedy{
			advise("install NVIDIA's whole driver from your distribution's packages; no lock can supply it"),
		}
	case baseOfLibrary(lead.name) != nil:
		title := baseOfLibrary(lead.name).title
		return []remedy{
			advise("install the build of " + title + " that it was made for, and import " + title + " first"),
		}
	}
	sentence, what := "lock that version", "it"
	if s.isPackage() {
		sentence, what = "install a build of "+s.dist.Name+" for the CUDA that is here, or lock what this one needs",
			s.dist.Name
	}
	var all []remedy
	if !lead.isLinked && s.role == framework {
		all = append(all, p.lockNeedsOf(sentence, s).supplying(o.sonames))
	}
	if specs := o.specs(); len(specs) > 0 {
		all = append(all, lockSpecs(sentence, specs...).supplying(o.sonames))
	}
	return append(all, advise("install the package that has "+lead.name+", or a build of "+what+" for the CUDA that is here"))
}

func (o missingLibraries) twoMajorsRemedies(p *picture) []remedy {
	const both = "lock both majors, which can load side by side"
	lead := o.all[0]
	component, _ := componentOf(lead.name)
	installed := p.releaseOf(lead.file)
	takesInstalled := func(n frameworks.Need) bool {
		return n.Component == component.Name && !n.Range.IsAny() && n.Range.Contains(installed)
	}
	one := p.otherBuild(lead.subject, func(b frameworks.Build) bool {
		return slices.ContainsFunc(b.Needs, takesInstalled)
	})
	if one.sentence != "" {
		one.sentence += fmt.Sprintf(", which takes %s %d; or keep it, as `gpuenv lock` holds both majors",
			component.Title, suffixOf(lead.file).Major())
	}
	return []remedy{one, p.lockNeedsOf(both, lead.subject).supplying(o.sonames), lockSpecs(both, o.specs()...),
		advise("install a build of it for " + p.label(lead.file))}
}
