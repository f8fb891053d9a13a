package doctor

import (
	"bytes"
	_ "embed"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"gpuenv/activate/loader"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/table"
)

// rule is a row of data/logs.tsv.
type rule struct {
	cues                [][]byte
	pattern             func() *regexp.Regexp
	kinds               []string
	alone               Kind
	severity            Severity
	about, summary, fix string
}

//go:embed data/logs.tsv
var ruleTable string

var rules = sync.OnceValue(func() []rule {
	return table.Read(ruleTable, func(row table.Row) rule {
		return rule{
			cues: bytes.Split([]byte(row.Text("cue")), []byte("|")), pattern: sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(row.Text("pattern")) }),
			kinds: row.Words("kinds"), alone: Kind(row.Text("alone")), severity: Severity(row.Text("severity")),
			about: row.Text("about"), summary: row.Text("summary"), fix: strings.ReplaceAll(row.Text("fix"), `\n`, "\n"),
		}
	})
})

// clue is a line of a log that a rule knows.
type clue struct {
	*rule
	line   string
	groups map[string]string
}

// fill puts what the line said into one of the rule's texts.
func (c clue) fill(text string) string {
	for name, value := range c.groups {
		text = strings.ReplaceAll(text, "{"+name+"}", value)
	}
	return text
}

const (
	maxLine  = 16 << 10
	overlap  = 1 << 10 // of the pieces of a longer line
	maxClues = 100
)

// logReader finds clues in a stream of any length, keeping only two lines of it.
type logReader struct {
	previous, current []byte
	clues             []clue
}

func readLog(log io.Reader) ([]clue, error) {
	var r logReader
	if _, err := io.Copy(&r, log); err != nil {
		return nil, problem.BadInput("the log cannot be read: %w", err).Hint("name a text file, or - for the standard input")
	}
	return r.finish(), nil
}

// Write implements io.Writer. It drops NUL bytes, which makes UTF-16 readable.
func (r *logReader) Write(data []byte) (int, error) {
	for _, b := range data {
		switch {
		case b == '\n' || b == '\r':
			r.endLine()
		case b != 0:
			if r.current = append(r.current, b); len(r.current) == maxLine {
				r.endLine()
				r.current = append(r.current, r.previous[maxLine-overlap:]...)
			}
		}
	}
	return len(data), nil
}

func (r *logReader) finish() []clue {
	r.endLine()
	r.match(r.previous, nil)
	return r.clues
}

func (r *logReader) endLine() {
	if len(r.current) > 0 {
		r.match(r.previous, r.current)
		r.previous, r.current = r.current, r.previous[:0]
	}
}

// match tries the rules on a line. A message may run on into the next.
func (r *logReader) match(line, next []byte) {
	all := rules()
	for i := range all {
		rule := &all[i]
		if len(r.clues) == maxClues || !slices.ContainsFunc(rule.cues, func(cue []byte) bool { return bytes.Contains(line, cue) }) {
			continue
		}
		text := string(line) + "\n" + string(next)
		at := rule.pattern().FindStringSubmatchIndex(text)
		if at == nil || at[0] > len(line) {
			continue
		}
		c := clue{rule: rule, line: excerpt(text, at[0], at[1]), groups: map[string]string{}}
		for j, name := range rule.pattern().SubexpNames() {
			if name != "" && at[2*j] >= 0 {
				c.groups[name] = text[at[2*j]:at[2*j+1]]
			}
		}
		if level, err := strconv.Atoi(c.groups["level"]); err == nil {
			c.groups["cuda"] = fmt.Sprintf("%d.%d", level/1000, level%1000/10)
		}
		if !slices.ContainsFunc(r.clues, func(other clue) bool { return other.fill(other.summary) == c.fill(c.summary) }) {
			r.clues = append(r.clues, c)
		}
		return
	}
}

// excerpt is a match with what surrounds it on its line, within a readable length.
func excerpt(text string, start, end int) string {
	const margin = 80
	after, _, _ := strings.Cut(text[end:min(len(text), end+margin)], "\n")
	return strings.ToValidUTF8(strings.Join(strings.Fields(text[max(0, start-margin):end]+after), " "), "")
}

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
