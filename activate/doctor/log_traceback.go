package doctor

import (
	"regexp"
	"strings"
	"sync"
)

// tracebackPlace is where a line stands in a Python traceback.
type tracebackPlace int

const (
	outsideTraceback tracebackPlace = iota
	inQuotedSource                  // it shows code, whose words may never have been printed
	afterFrames                     // it is the exception that ends the traceback
)

// tracebackState follows the tracebacks of Python, IPython and Rich through a log, and what compilers quote.
type tracebackState struct {
	inFrames bool
	margin   string // what came before the word "File" in the latest frame
	previous string // the line before
}

func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var (
	numberedSource = lazyRegexp(`^[\s│]*(?:-*> |❱ )?\s*\d+(?: |$)|^\s*\(\.\.\.`)
	exceptionName  = lazyRegexp(`^\s*(?:\w+\.)*[A-Z]\w*(?:[a-z]\w*:|Error$|Exception$)`)
	errorHeading   = lazyRegexp(`\b(?:\w+\.)*[A-Z]\w*(?:Error|Exception|Warning): `)
	diagnostic     = lazyRegexp(`[^\d:]:(\d+)(?::\d+)?: (?i:warning|note|(?:fatal )?error): `)
	// reportingCode is a statement that would print its text, or a line that holds nothing but a part of that text.
	reportingCode = lazyRegexp(`\braise [\w.]+\(|\bassert [^"]*, \(?f?["']|` +
		`\b(?:print|warn|logg\w+\.\w+|[A-Z]+_CHECK)\([^"']*["']|^\s+f["']`)
)

// placeOf takes the lines of a log in order.
func (t *tracebackState) placeOf(text string) tracebackPlace {
	previous := t.previous
	t.previous = text
	if quotesSourceOf(previous, text) {
		return inQuotedSource
	}
	if start := frameStart(text); start >= 0 {
		t.inFrames, t.margin = true, text[:start]
		return outsideTraceback
	}
	if !t.inFrames {
		return outsideTraceback
	}
	shared := sharedPrefix(t.margin, text)
	body := text[shared:]
	hasWholeMargin := sharedPrefix(text, t.margin) == len(t.margin)
	if hasWholeMargin && strings.HasPrefix(body, " ") || numberedSource().MatchString(body) {
		return inQuotedSource
	}
	if t.inFrames = false; exceptionName().MatchString(body) {
		return afterFrames
	}
	return outsideTraceback
}

// quotesSourceOf reports whether a line shows the numbered source of a compiler's diagnostic.
func quotesSourceOf(previous, text string) bool {
	if !strings.Contains(text, " | ") {
		return false
	}
	place := diagnostic().FindStringSubmatch(previous)
	return place != nil && strings.Contains(" "+text, " "+place[1]+" | ")
}

// frameStart is where a line begins to name a frame of a traceback, or -1.
func frameStart(text string) int {
	start := strings.Index(text, "File ")
	if start >= 0 && (strings.Contains(text[start:], `", line `) || strings.Contains(text[start:], ", in ")) {
		return start
	}
	if strings.HasPrefix(text, "Cell In") || strings.HasPrefix(text, "│ /") {
		return 0
	}
	return -1
}

// findQuotedSource marks code that the indentation did not show, as in a log that was pasted or cropped.
// Where the line breaks were lost too, the exception follows the code on its line, and is kept.
func (l *logLine) findQuotedSource() {
	start := 0
	if mayBeCode := strings.ContainsAny(l.text, `"'`); mayBeCode && hasReportingWord(l.text) {
		if all := reportingCode().FindAllStringIndex(l.text, -1); all != nil {
			l.place, start = inQuotedSource, all[len(all)-1][1]
		}
	}
	if l.place != inQuotedSource {
		return
	}
	if at := errorHeading().FindStringIndex(l.text[start:]); at != nil && !endsInOpenString(l.text[:start+at[0]]) {
		l.place, l.text = afterFrames, l.text[start+at[0]:]
	}
}

// hasReportingWord is a quick test that spares most lines the pattern reportingCode.
func hasReportingWord(text string) bool {
	for _, word := range []string{"raise ", "assert ", "print(", "warn(", "logg", "_CHECK(", ` f"`, " f'"} {
		if strings.Contains(text, word) {
			return true
		}
	}
	return false
}

func endsInOpenString(code string) bool {
	return strings.HasSuffix(code, `"`) || strings.HasSuffix(code, "'")
}
