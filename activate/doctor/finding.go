package doctor

import "slices"

// Kind is the sort of fault. The names are part of the JSON output and never change.
type Kind string

const (
	missingSoname       Kind = "missing-soname"
	missingSystemLib    Kind = "missing-system-library"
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
	hostTooOld          Kind = "host-too-old"
	hostState           Kind = "host-state"
	archUnsupported     Kind = "arch-unsupported"
	ptxTooNew           Kind = "ptx-too-new"
	jitToolchain        Kind = "jit-toolchain"
	buildToolchain      Kind = "build-toolchain"
	builtForOther       Kind = "built-for-other-version"
	cpuOnlyBuild        Kind = "cpu-only-build"
	containerCapability Kind = "container-capability"
	notTheStack         Kind = "not-the-stack"
	knownFault          Kind = "known-fault"
	probeFailed         Kind = "probe-failed"
	drift               Kind = "drift"
	unreadable          Kind = "unreadable"
)

// Severity is "error" for what will fail, "warning" for what may, and "info" for the rest.
type Severity string

const (
	failure  Severity = "error"
	warning  Severity = "warning"
	info     Severity = "info"
	harmless Severity = "" // not worth a finding
)

func (s Severity) rank() int { return slices.Index([]Severity{info, warning, failure}, s) }

// atMost is the milder of two severities.
func (s Severity) atMost(limit Severity) Severity {
	if s.rank() > limit.rank() {
		return limit
	}
	return s
}

// atLeast is the graver of two severities.
func (s Severity) atLeast(floor Severity) Severity {
	if s.rank() < floor.rank() {
		return floor
	}
	return s
}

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

	inLog bool // it accounts for a line of a log
}
