// Package problem is the error that gpuenv shows to people: a verdict, the
// facts behind it, what to do next, and the exit status that goes with it.
package problem

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Status is a documented exit status.
type Status int

const (
	StatusRefused  Status = 1 // the answer is no: a conflict, a stale lock, a failed check
	StatusBadInput Status = 2 // bad usage or a bad file
	StatusFailed   Status = 3 // the network, a digest or the disk
)

// Error is a failure that the user can act on.
type Error struct {
	Status  Status
	Details []string // shown indented below the verdict
	Hints   []string // what to do next
	verdict error
}

// Refused says that the answer is no. Like its siblings it formats as fmt.Errorf does.
func Refused(format string, args ...any) *Error {
	return &Error{Status: StatusRefused, verdict: fmt.Errorf(format, args...)}
}

// BadInput blames the command line or a file.
func BadInput(format string, args ...any) *Error {
	return &Error{Status: StatusBadInput, verdict: fmt.Errorf(format, args...)}
}

// Failed blames the network, a digest or the disk.
func Failed(format string, args ...any) *Error {
	return &Error{Status: StatusFailed, verdict: fmt.Errorf(format, args...)}
}

// Detail adds a line of evidence.
func (e *Error) Detail(format string, args ...any) *Error {
	e.Details = append(e.Details, fmt.Sprintf(format, args...))
	return e
}

// Hint adds something to do next.
func (e *Error) Hint(format string, args ...any) *Error {
	e.Hints = append(e.Hints, fmt.Sprintf(format, args...))
	return e
}

func (e *Error) Error() string { return e.verdict.Error() }

func (e *Error) Unwrap() error { return e.verdict }

// Editable wraps err in a copy of the Error that it holds, or reports that it holds none.
// Edit the copy, and return it in the place of err. An edit to what errors.As finds can be lost,
// since an error such as resolver.Conflict makes a new Error for each call.
func Editable(err error) (*Error, bool) {
	known, ok := errors.AsType[*Error](err)
	if !ok {
		return nil, false
	}
	return &Error{known.Status, slices.Clone(known.Details), slices.Clone(known.Hints), err}, true
}

// StatusOf gives the exit status for err. An error of another type came from the operating system.
func StatusOf(err error) Status {
	if known, ok := errors.AsType[*Error](err); ok {
		return known.Status
	}
	return StatusFailed
}

// Explain renders err in full, with its details and hints.
func Explain(err error) string {
	var text strings.Builder
	text.WriteString(err.Error() + "\n")
	known, ok := errors.AsType[*Error](err)
	if !ok {
		known = Failed("").
			Hint("check the permissions and the free space of the path named above, then run the command again")
	}
	for _, detail := range known.Details {
		text.WriteString("  " + detail + "\n")
	}
	if len(known.Hints) > 0 {
		text.WriteString("\n")
	}
	for _, hint := range known.Hints {
		text.WriteString("hint: " + hint + "\n")
	}
	return text.String()
}

// Position is a place in one of the project's files. File is relative to the project; Line is 0 where unknown.
type Position struct {
	File string
	Line int
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// InOneLine gives an error's verdict and its first hint.
func InOneLine(err error) string {
	line := err.Error()
	if known, ok := errors.AsType[*Error](err); ok && len(known.Hints) > 0 {
		line += "; " + known.Hints[0]
	}
	return strings.ReplaceAll(line, "\n", " ")
}
