package doctor

import (
	"bytes"
	_ "embed"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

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
	role                lineRole
	lock                []string
}

// lineRole is what a line of a log is to the failure.
type lineRole string

const (
	cause   lineRole = ""        // it tells what went wrong
	symptom lineRole = "symptom" // it often follows another fault, so it counts only where no line tells a cause
	noise   lineRole = "noise"   // it looks alarming and is harmless
)

// logFacts is what a log says.
type logFacts struct {
	clues     []clue
	likeliest string // the line that most looks like the failure, known to a rule or not; "" if none does
}

//go:embed data/logs.tsv
var ruleTable string

var rules = sync.OnceValue(func() []rule {
	return table.Read(ruleTable, func(row table.Row) rule {
		return rule{
			cues: bytes.Split([]byte(row.Text("cue")), []byte("|")), pattern: sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(row.Text("pattern")) }),
			kinds: row.Words("kinds"), alone: Kind(row.Text("alone")), severity: Severity(row.Text("severity")),
			about: row.Text("about"), summary: row.Text("summary"), fix: strings.ReplaceAll(row.Text("fix"), `\n`, "\n"),
			role: lineRole(row.Text("role")), lock: row.Words("lock"),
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

func readLog(log io.Reader) (logFacts, error) {
	var r logReader
	if _, err := io.Copy(&r, log); err != nil {
		return logFacts{}, problem.BadInput("the log cannot be read: %w", err).Hint("name a text file, or - for the standard input")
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

func (r *logReader) finish() logFacts {
	r.endLine()
	r.match(r.previous, nil)
	facts := logFacts{clues: r.clues}
	for _, role := range []lineRole{cause, symptom} {
		if i := slices.IndexFunc(r.clues, func(c clue) bool { return c.role == role }); i >= 0 && facts.likeliest == "" {
			facts.likeliest = r.clues[i].line
		}
	}
	return facts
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
