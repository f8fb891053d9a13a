// Package report tells the user what gpuenv is doing, on stderr and in one voice.
// It also makes safe all text that gpuenv prints for people.
package report

import (
	"fmt"
	"io"
	"sync"
)

// Level is how much is said.
type Level int

const (
	Quiet Level = iota - 1 // warnings only
	Normal
	Verbose
)

// Reporter writes whole lines, and may be used from several goroutines. A nil Reporter says nothing.
// No argument of a message can control the terminal.
type Reporter struct {
	Out      io.Writer
	Level    Level
	Terminal bool // Out is a terminal, so progress may be redrawn

	mu sync.Mutex
}

// Info says what was done.
func (r *Reporter) Info(format string, args ...any) { r.say(Normal, "", format, args) }

// Debug says what only -v shows.
func (r *Reporter) Debug(format string, args ...any) { r.say(Verbose, "", format, args) }

// Warn says what may go wrong later.
func (r *Reporter) Warn(format string, args ...any) { r.say(Quiet, "warning: ", format, args) }

func (r *Reporter) say(level Level, prefix, format string, args []any) {
	if r == nil || r.Level < level {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	fmt.Fprintln(r.Out, prefix+sprintf(format, args))
}
