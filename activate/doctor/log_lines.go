package doctor

import (
	"slices"
	"strconv"
	"strings"
)

// logLine is a line of a log, without escapes and colour.
type logLine struct {
	text     string
	own      string // the text after the prefix that it shares with the line before
	cued     []int  // what the cues in it stand for: indexes into rules, and after those into failureShapes
	cueState int32  // where the search for cues stood at its end
	place    tracebackPlace

	isContinuation bool // a message that began on an earlier line ran on into it
}

func newLogLine(text string, previous logLine) logLine {
	line := logLine{text: text, own: text[sharedPrefix(previous.text, text):]}
	cues := logCues()
	line.cued, line.cueState = cues.find(text, 0, nil)
	// A cue may have been wrapped, and then has the prefix in its middle.
	line.cued, _ = cues.find(line.own[:min(len(line.own), longestCue)], previous.cueState, line.cued)
	return line
}

// sharedPrefix is the length of what a line repeats of another's start, in whole words and with any numbers.
// That is the prefix of whatever wrapped them: a rank, a process, a time, a level, a host.
func sharedPrefix(other, line string) (length int) {
	for i, j := 0, 0; i < len(other) && j < len(line); {
		switch {
		case isDigitByte(other[i]) && isDigitByte(line[j]):
			i, j = afterDigits(other, i), afterDigits(line, j)
		case other[i] != line[j]:
			return length
		default:
			if !isLetterByte(line[j]) {
				length = j + 1
			}
			i, j = i+1, j+1
		}
	}
	return length
}

func isDigitByte(b byte) bool  { return '0' <= b && b <= '9' }
func isLetterByte(b byte) bool { return 'a' <= b|0x20 && b|0x20 <= 'z' }

func afterDigits(text string, i int) int {
	for i < len(text) && isDigitByte(text[i]) {
		i++
	}
	return i
}

// saysNothing is true of a blank line, of the marks under a quoted line, and of the end of a record of Docker's.
func saysNothing(text string) bool {
	text = strings.TrimRight(text, " \t")
	isUnderline := strings.HasSuffix(text, "^^") || strings.HasSuffix(text, "~~")
	return text == "" || isUnderline || strings.HasPrefix(text, `","stream":"std`)
}

// unescaped undoes the escapes of JSON, of Python's repr and of syslog, however often they were applied.
// It also undoes the no-break spaces of a log that was copied from a web page.
func unescaped(text string) string {
	text = strings.ReplaceAll(text, "\u00a0", " ")
	if strings.Contains(text, "#0") {
		text = strings.ReplaceAll(strings.ReplaceAll(text, "#012", "\n"), "#033", "\x1b")
	}
	if !strings.Contains(text, `\`) {
		return text
	}
	var plain strings.Builder
	for {
		before, after, found := strings.Cut(text, `\`)
		plain.WriteString(before)
		if !found {
			return plain.String()
		}
		after = strings.TrimLeft(after, `\`)
		// The longest escape is \U and eight digits.
		escape := `\` + after[:min(len(after), 9)]
		char, _, rest, err := strconv.UnquoteChar(escape, 0)
		if err != nil { // as before a quotation mark
			text = after
			continue
		}
		if char == '\r' {
			char = '\n'
		}
		plain.WriteRune(char)
		text = after[len(escape)-len(rest)-1:]
	}
}

// withoutColour drops a terminal's control sequences.
func withoutColour(text string) string {
	if !strings.Contains(text, "\x1b[") {
		return text
	}
	var plain strings.Builder
	for {
		before, after, found := strings.Cut(text, "\x1b[")
		plain.WriteString(before)
		if !found {
			return plain.String()
		}
		if text = strings.TrimLeft(after, "0123456789;?"); text != "" && isLetterByte(text[0]) {
			text = text[1:]
		}
	}
}

// logMessage is a line, followed by the start of the lines that it may run on into.
type logMessage struct {
	text, lower string
	lineEnds    []int // where each line but the last ends
	firstEnd    int
	isQuoted    bool // the first line is source code
}

// messagesIn joins the lines of a window. A line that fills a terminal may have been cut inside a word,
// so there is then a second reading, which comes first.
func messagesIn(window []logLine) []logMessage {
	if fillsTerminal(window[0].text) && len(window) > 1 {
		return []logMessage{joinLines(window, true), joinLines(window, false)}
	}
	return []logMessage{joinLines(window, false)}
}

func fillsTerminal(text string) bool { return slices.Contains([]int{80, 100, 120, 132}, len(text)) }

func joinLines(window []logLine, cutInWords bool) logMessage {
	first := window[0]
	m := logMessage{text: first.text, firstEnd: len(first.text), isQuoted: first.place == inQuotedSource}
	for i, line := range window[1:] {
		m.lineEnds = append(m.lineEnds, len(m.text))
		if cutInWords && fillsTerminal(window[i].text) {
			m.text += line.text
		} else {
			m.text += "\n" + line.own
		}
	}
	m.text = m.text[:min(len(m.text), m.firstEnd+maxRunOn)]
	m.lower = lowerASCII(m.text)
	return m
}

// owns reports whether a match belongs to the first line. Quoted source counts only along with what follows it.
func (m logMessage) owns(at []int) bool {
	startsInFirst := at != nil && at[0] < m.firstEnd
	return startsInFirst && (!m.isQuoted || m.laterLinesUpTo(at[1]) > 0)
}

// laterLinesUpTo counts the lines after the first that have text before an offset.
func (m logMessage) laterLinesUpTo(offset int) int {
	count, _ := slices.BinarySearch(m.lineEnds, len(strings.TrimSpace("."+m.text[:offset]))-1)
	return count
}

// lowerASCII keeps every byte in its place, which strings.ToLower does not.
func lowerASCII(text string) string {
	lower := []byte(text)
	for i, b := range lower {
		if isLetterByte(b) {
			lower[i] = b | 0x20
		}
	}
	return string(lower)
}
