package redact

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// pattern compiles a regular expression at its first use, since every start of gpuenv initialises this package.
func pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

// line is one line of a text, without its end.
type line struct {
	start       int
	text, lower string
}

func linesOf(text string) []line {
	var lines []line
	start := 0
	for whole := range strings.Lines(text) {
		content := strings.TrimRight(whole, "\r\n")
		lines = append(lines, line{start, content, strings.ToLower(content)})
		start += len(whole)
	}
	return lines
}

// matchLines gives each match and its groups, as offsets in the whole text. It reads only the lines that hold one of
// the cues, since a search for a word is far faster than a regular expression.
func matchLines(lines []line, expression *regexp.Regexp, cues []string) [][]int {
	var matches [][]int
	for _, l := range lines {
		if !slices.ContainsFunc(cues, func(cue string) bool { return strings.Contains(l.lower, cue) }) {
			continue
		}
		for _, m := range expression.FindAllStringSubmatchIndex(l.text, -1) {
			for i := range m {
				if m[i] >= 0 {
					m[i] += l.start
				}
			}
			matches = append(matches, m)
		}
	}
	return matches
}
