package doctor

import (
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/loader"
)

// explain ties each clue to a finding on this machine or, failing that, says what its text allows.
// With here, the lines are known to come from this machine. It reports whether any clue led to a finding.
func (e *exam) explain(clues []clue, here bool) (explained bool) {
	for _, c := range clues {
		f := e.confirm(c)
		if c.groups["input"] != "" {
			f = e.explainMissingInput(c)
		} else if f == nil && c.groups["lib"] != "" {
			f = e.explainAbsence(c, here)
		} else if f == nil {
			f = e.explainAlone(c)
		}
		if f != nil {
			f.happened, explained = true, true
			f.Evidence = appendOnce(f.Evidence, "log: "+c.line)
		}
	}
	return explained
}

// confirm returns the finding that accounts for a clue, or nil.
func (e *exam) confirm(c clue) *Finding {
	for _, kind := range c.kinds {
		for _, f := range e.findings {
			lib := filepath.Base(c.groups["lib"])
			fits := c.groups["lib"] == "" || strings.Contains(f.topic, " "+stemOf(lib)+".so") || strings.HasPrefix(f.topic, lib+" ") || stemOf(f.File) == stemOf(lib)
			if f.Kind != Kind(kind) || f.fromText || !fits || !c.concerns(f) {
				continue
			}
			// A line that proves a failure shows that what was feared has happened.
			if c.severity == failure {
				f.Severity = failure
			}
			if f.Severity == failure || f.Severity == c.severity {
				return f
			}
		}
	}
	return nil
}

func (c clue) concerns(f *Finding) bool {
	about := strings.Fields(c.about)
	return len(about) == 0 || slices.Contains(about, f.library) || slices.Contains(about, f.topic) || f.library == "" && f.Kind != buildToolchain
}

func (e *exam) explainAlone(c clue) *Finding {
	f := Finding{Kind: c.alone, Severity: c.severity, Summary: c.fill(c.summary), File: c.groups["file"], Fix: c.fill(c.fix), fromText: true}
	if f.File != "" {
		f.File = tidy(f.File)
	}
	if len(c.kinds) == 0 {
		return e.add(f)
	}
	// Only libraries that were examined here can be cleared.
	examined := slices.ContainsFunc(e.libraries, func(l Library) bool {
		component, _ := componentOf(l.Soname)
		return component.Name != "" && (c.about == "" || slices.Contains(strings.Fields(c.about), component.Name))
	})
	switch {
	case c.alone == knownFault:
	case c.alone != notTheStack:
		f.say("nothing on this machine shows the cause: run the doctor where it failed, or as `gpuenv doctor -- COMMAND`")
	case examined:
		f.say("the libraries here were checked, and fit together")
	default:
		if f.Kind = Kind(c.kinds[0]); f.Kind != notTheStack {
			f.Severity = warning
		}
		f.say("the text cannot decide, and there is no such library here to check: run the doctor where it failed")
	}
	return e.add(f)
}

// explainAbsence looks here for a library that a log says was not found.
func (e *exam) explainAbsence(c clue, here bool) *Finding {
	name := filepath.Base(c.groups["lib"])
	if !isGPU(name) && !isTorch(name) {
		return nil
	}
	found := e.start("", nil).Open(name, nil, false).Winner
	if found == nil && isDriver(name) && suffixOf(name).IsZero() && stemOf(name) != "libcuda" && e.start("", nil).Open(name+".1", nil, false).Winner == nil {
		name += ".1"
	}
	if found != nil {
		f := Finding{Kind: envNotInherited, Severity: failureIf(here && found.Found.Decider.Rule == loader.LibraryPath), File: tidy(found.Name), Fix: e.launcherFix()}
		f.Summary = name + " loads from this shell, so the process that failed had another environment, or ran before it was installed"
		f.say("here: %s", e.account(found))
		f.say("`gpuenv doctor --pid N` examines a process that is still running")
		return e.add(f)
	}
	a := absence{name: name, subject: e.likelyAsker(name), severity: c.severity}
	e.classify(&a, e.caller["LD_LIBRARY_PATH"])
	a.severity = c.severity
	// Where no driver can be seen, the log is another machine's, and most often a container's.
	if capability := capabilities()[stemOf(name)]; capability != "" && capability != "compute" && !e.hasDriver() {
		a.kind, a.note = containerCapability, "outside a container, the driver is installed only in part"
	}
	f := e.describeAbsences([]absence{a})
	if a.file == "" && suffixOf(name).IsZero() {
		f.Kind, f.Fix = unversionedMissing, e.lockFix("a locked stack has every library under all its names")
		f.Summary = name + " was asked for with no version, a name that many installations lack; this machine has it under no name"
	}
	return e.add(f)
}

// likelyAsker is the one installed framework that opens a library, or else nobody in particular.
func (e *exam) likelyAsker(name string) *subject {
	component, _ := componentOf(name)
	for _, s := range e.subjects {
		if s.habit.by == "dlopen" && suffixOf(nameFor(s, component.Name)).Major() == suffixOf(name).Major() && nameFor(s, component.Name) != "" {
			return s
		}
	}
	return &subject{role: ambient, title: "the program"}
}
