package doctor

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"gpuenv/resolver/problem"
)

// logFacts is what a log says.
type logFacts struct {
	clues     []clue // in the log's order
	likeliest string // the line that most looks like the failure, known to a rule or not; "" if none does
}

// clue is a line of a log that a rule knows.
type clue struct {
	*rule
	line   string
	groups map[string]string

	isWarning bool // its program marked the line as a warning
}

// fill puts what the line said into one of the rule's texts.
func (c clue) fill(text string) string {
	for name, value := range c.groups {
		text = strings.ReplaceAll(text, "{"+name+"}", value)
	}
	return text
}

const (
	maxLine         = 4 << 10 // a longer line is read in pieces
	lineOverlap     = 512     // what a piece repeats of the one before
	linesInWindow   = 3       // the lines that one message may be wrapped over
	maxRunOn        = 200     // the bytes of a message that may lie on its later lines
	messageReach    = 300     // two matches that are closer on one line belong to one message
	maxCluesPerRule = 16
	maxRepeats      = 1000 // how often a line is read that differs only in its numbers
	maxCountedLines = 10000
)

// logReader finds clues in a stream of any length, keeping only a few lines of it. Its zero value is ready.
// docs/logs.md describes the steps.
type logReader struct {
	unfinished []byte    // the line that is being written
	window     []logLine // the next line to match, and those that its message may run on into
	last       logLine   // the newest line
	traceback  tracebackState
	clues      []clue
	summaries  []string // of each clue
	likeliest  likeliestLine
	repeats    map[uint64]int // by a line's hash
}

func readLog(log io.Reader) (logFacts, error) {
	var r logReader
	if _, err := io.Copy(&r, log); err != nil {
		return logFacts{}, problem.BadInput("the log cannot be read: %w", err).
			Hint("name a text file, or - for the standard input")
	}
	return r.finish(), nil
}

// Write implements io.Writer. It drops NUL bytes, which makes UTF-16 readable.
func (r *logReader) Write(data []byte) (int, error) {
	for _, b := range data {
		switch {
		case b == '\n' || b == '\r':
			r.addLines(string(r.unfinished))
			r.unfinished = r.unfinished[:0]
		case b != 0:
			if r.unfinished = append(r.unfinished, b); len(r.unfinished) == maxLine {
				r.cutLongLine()
			}
		}
	}
	return len(data), nil
}

// cutLongLine reads a piece of a line, and keeps its end for the next piece.
// It cuts between words where it can, since half of a library's name would be taken for another library.
func (r *logReader) cutLongLine() {
	afterSpace := func(limit int) int {
		if i := bytes.LastIndexByte(r.unfinished[limit-lineOverlap:limit], ' '); i >= 0 {
			return limit - lineOverlap + i + 1
		}
		return limit
	}
	end := afterSpace(maxLine)
	r.addLines(string(r.unfinished[:end]))
	r.unfinished = append(r.unfinished[:0], r.unfinished[afterSpace(end-lineOverlap):]...)
}

func (r *logReader) finish() logFacts {
	r.addLines(string(r.unfinished))
	r.unfinished = nil
	for len(r.window) > 0 {
		r.advance()
	}
	return logFacts{clues: r.clues, likeliest: r.likeliest.text}
}

// addLines takes one line of the stream, which is several where it holds escaped line breaks.
func (r *logReader) addLines(raw string) {
	for text := range strings.SplitSeq(withoutColour(unescaped(raw)), "\n") {
		if saysNothing(text) {
			continue
		}
		r.last = newLogLine(text, r.last)
		r.last.place = r.traceback.placeOf(text)
		if r.window = append(r.window, r.last); len(r.window) == linesInWindow {
			r.advance()
		}
	}
}

// advance reads the first line of the window, and drops it.
func (r *logReader) advance() {
	var cued []int
	for _, line := range r.window {
		cued = append(cued, line.cued...)
	}
	slices.Sort(cued)
	cued = slices.Compact(cued)
	line := &r.window[0]
	if mayTell := len(cued) > 0 || line.place == afterFrames; mayTell && r.countRepeat(*line, cued) <= maxRepeats {
		line.findQuotedSource()
		known := r.match(cued)
		r.likeliest.consider(*line, known)
	}
	r.window = slices.Delete(r.window, 0, 1)
}

// countRepeat tells how often a line has come, with any numbers in it, and with the same cues in its window.
func (r *logReader) countRepeat(line logLine, cued []int) int {
	const prime = 1099511628211 // FNV's
	hash := uint64(line.place)
	for i := range len(line.text) {
		if !isDigitByte(line.text[i]) {
			hash = (hash ^ uint64(line.text[i])) * prime
		}
	}
	for _, owner := range cued {
		hash = (hash ^ uint64(owner)) * prime
	}
	if r.repeats == nil || len(r.repeats) > maxCountedLines {
		r.repeats = map[uint64]int{}
	}
	r.repeats[hash]++
	return r.repeats[hash]
}

// match tries the cued rules on the first line of the window, in the order of the tables.
// It returns the clue of the first that matches, or nil.
func (r *logReader) match(cued []int) (first *clue) {
	line, all := r.window[0], rules()
	if line.isContinuation {
		return nil
	}
	var messages []logMessage
	var matchedAt []int
	for _, i := range cued {
		if i >= len(all) || first != nil && len(line.text) <= messageReach {
			break
		}
		if messages == nil {
			messages = messagesIn(r.window)
		}
		for _, m := range messages {
			at := all[i].pattern().FindStringSubmatchIndex(m.lower)
			if !m.owns(at) {
				continue
			}
			c, ok := newClue(&all[i], m, at)
			isNear := func(other int) bool { return max(other-at[0], at[0]-other) <= messageReach }
			if !ok || slices.ContainsFunc(matchedAt, isNear) {
				break
			}
			for later := range m.laterLinesUpTo(at[1]) {
				r.window[1+later].isContinuation = true
			}
			r.keep(c)
			if matchedAt = append(matchedAt, at[0]); first == nil {
				first = &c
			}
			break
		}
	}
	return first
}

// newClue reads a match. It is false for a number that counts things, or that is no library's status.
func newClue(matched *rule, m logMessage, at []int) (clue, bool) {
	c := clue{rule: matched, line: excerpt(m.text, at[0], at[1]), groups: map[string]string{}}
	for i, name := range matched.pattern().SubexpNames() {
		if name != "" && at[2*i] >= 0 {
			c.groups[name] = strings.Join(strings.Fields(m.text[at[2*i]:at[2*i+1]]), " ")
		}
	}
	c.isWarning = isMarkedAsWarning(m, at, c.groups["lib"] != "")
	if matched.byNumber != nil {
		number, _ := strconv.Atoi(c.groups["number"])
		c.rule = matched.byNumber[number]
	}
	if level, err := strconv.Atoi(c.groups["level"]); err == nil {
		c.groups["cuda"] = fmt.Sprintf("%d.%d", level/1000, level%1000/10)
	}
	if sm, ok := c.groups["sm"]; ok {
		c.groups["sm"] = strings.ReplaceAll(sm, ".", "")
	}
	return c, c.rule != nil && c.groups["counted"] == ""
}

// keep records a clue. Of two that say the same, the graver or else the earlier stays, and gains the other's groups.
// Each rule has its own allowance, so no flood of other lines crowds out a cause. A rule that has used it up
// keeps its earliest and its latest clues.
func (r *logReader) keep(c clue) {
	summary := c.fill(c.summary)
	if i := slices.Index(r.summaries, summary); i >= 0 {
		if c.gravity().rank() > r.clues[i].gravity().rank() {
			r.clues[i], c = c, r.clues[i]
		}
		for name, value := range c.groups {
			if _, has := r.clues[i].groups[name]; !has {
				r.clues[i].groups[name] = value
			}
		}
		return
	}
	var ofRule []int
	for i, other := range r.clues {
		if other.rule == c.rule {
			ofRule = append(ofRule, i)
		}
	}
	if len(ofRule) == maxCluesPerRule {
		middle := ofRule[maxCluesPerRule/2]
		r.clues, r.summaries = slices.Delete(r.clues, middle, middle+1), slices.Delete(r.summaries, middle, middle+1)
	}
	r.clues, r.summaries = append(r.clues, c), append(r.summaries, summary)
}

// excerpt is a match with what surrounds it on its line, within a readable length.
// It never cuts a word, since a secret that is cut in two can no longer be recognised and removed from a report.
func excerpt(text string, start, end int) string {
	const before, longest, longestWord = 80, 280, 400
	if lineEnd := strings.IndexByte(text+"\n", '\n'); start <= before || lineEnd <= longest && end <= longest {
		start = 0
	} else if space := strings.IndexByte(text[start-before:], ' '); space >= 0 {
		start += space + 1 - before
	} else {
		start = len(text)
	}
	limit := min(len(text), start+longest)
	if lineEnd := strings.IndexByte(text[min(max(start, end), limit):limit], '\n'); lineEnd >= 0 {
		limit = min(max(start, end), limit) + lineEnd
	}
	if rest := strings.IndexAny(text[limit:]+" ", " \t\n"); rest <= longestWord {
		limit += rest
	} else {
		limit = start + max(0, strings.LastIndexAny(text[start:limit], " \t\n"))
	}
	return strings.ToValidUTF8(strings.Join(strings.Fields(text[start:limit]), " "), "")
}
