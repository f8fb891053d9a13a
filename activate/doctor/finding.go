package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Kind is the sort of fault. The names are part of the JSON output and never change.
type Kind string

const (
	missingSoname       Kind = "missing-soname"
	notOnPath           Kind = "not-on-path"
	envNotInherited     Kind = "env-not-inherited"
	unversionedMissing  Kind = "unversioned-link-missing"
	shadowed            Kind = "shadowed"
	mixedSublibraries   Kind = "mixed-sublibraries"
	versionConflict     Kind = "version-conflict"
	wheelsOverwrite     Kind = "wheels-overwrite"
	twoMajors           Kind = "two-majors"
	stubDriver          Kind = "stub-driver"
	driverTooOld        Kind = "driver-too-old"
	driverMismatch      Kind = "driver-mismatch"
	archUnsupported     Kind = "arch-unsupported"
	ptxTooNew           Kind = "ptx-too-new"
	jitToolchain        Kind = "jit-toolchain"
	buildToolchain      Kind = "build-toolchain"
	builtForOther       Kind = "built-for-other-version"
	cpuOnlyBuild        Kind = "cpu-only-build"
	containerCapability Kind = "container-capability"
	notTheStack         Kind = "not-the-stack"
	knownFault          Kind = "known-fault"
	drift               Kind = "drift"
	unreadable          Kind = "unreadable"
	missingSystemLib    Kind = "missing-system-library"
	hostTooOld          Kind = "host-too-old"
	hostState           Kind = "host-state"
)

// Severity is "error" for what will fail, "warning" for what may, and "info" for the rest.
type Severity string

const (
	failure Severity = "error"
	warning Severity = "warning"
	info    Severity = "info"
)

func (s Severity) rank() int { return slices.Index([]Severity{info, warning, failure}, s) }

// failureIf is an error where sure holds, and otherwise a warning.
func failureIf(sure bool) Severity {
	if sure {
		return failure
	}
	return warning
}

// Finding is one fault.
type Finding struct {
	Kind     Kind     `json:"kind"`
	Severity Severity `json:"severity"`
	Summary  string   `json:"summary"`
	File     string   `json:"file,omitempty"` // the file to blame
	Evidence []string `json:"evidence"`       // a line that starts with two spaces belongs to the line above
	Fix      string   `json:"fix"`            // a sentence, then any commands, one a line

	topic    string // tells findings of one kind apart
	library  string // the component or package at fault, where there is just one
	happened bool   // a log or a real process shows it
	fromText bool   // nothing but a log's text speaks for it
}

func (f *Finding) say(format string, args ...any) {
	f.Evidence = append(f.Evidence, fmt.Sprintf(format, args...))
}

// add records a finding. Of two with one kind and topic it keeps the graver, else the first, and returns that.
func (e *exam) add(f Finding) *Finding {
	f.topic = cmp.Or(f.topic, f.Summary)
	if earlier := e.finding(f.Kind, f.topic); earlier != nil {
		if f.Severity.rank() > earlier.Severity.rank() {
			*earlier = f
		}
		return earlier
	}
	e.findings = append(e.findings, &f)
	return &f
}

func (e *exam) finding(kind Kind, topic string) *Finding {
	if i := slices.IndexFunc(e.findings, func(f *Finding) bool { return f.Kind == kind && f.topic == topic }); i >= 0 {
		return e.findings[i]
	}
	return nil
}

func (e *exam) hasError() bool {
	return slices.ContainsFunc(e.findings, func(f *Finding) bool { return f.Severity == failure })
}

// advice joins a sentence and the commands that carry it out.
func advice(sentence string, commands ...string) string {
	if len(commands) == 0 {
		return sentence
	}
	return sentence + ":\n" + strings.Join(commands, "\n")
}

// list writes "a, b and c".
func list[T any](items []T) string {
	var text strings.Builder
	for i, item := range items {
		if i > 0 && i == len(items)-1 {
			text.WriteString(" and ")
		} else if i > 0 {
			text.WriteString(", ")
		}
		fmt.Fprint(&text, item)
	}
	return text.String()
}

func appendOnce[T comparable](all []T, more ...T) []T {
	for _, item := range more {
		if !slices.Contains(all, item) {
			all = append(all, item)
		}
	}
	return all
}
