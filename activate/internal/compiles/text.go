package compiles

import (
	"iter"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// pattern compiles an expression when it is first needed.
func pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

// codeLines yields each line's number and its text, trimmed and without what follows the mark of a comment.
func codeLines(text, comment string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.Lines(text) {
			number++
			line, _, _ = strings.Cut(line, comment)
			if !yield(number, strings.TrimSpace(line)) {
				return
			}
		}
	}
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

var (
	quotedWord       = pattern(`["']([\w-]+)["']`)
	architectureFlag = pattern(`arch(?:itecture)?[= ](?:sm|compute)_(\d+)`)
	linkFlag         = pattern(`(?:^|[\s"'=,(])-l([\w-]+)`)
)

// captures lists the first group of each match.
func captures(expression func() *regexp.Regexp, text string) []string {
	var all []string
	for _, match := range expression().FindAllStringSubmatch(text, -1) {
		all = append(all, match[1])
	}
	return all
}

// flags records the libraries and the GPUs that a line's flags name.
func (s *scan) flags(line string, at place) {
	s.architectureFlags(line, at)
	s.linkFlags(line, at)
}

func (s *scan) architectureFlags(line string, at place) {
	if strings.Contains(line, "arch") {
		for _, name := range captures(architectureFlag, line) {
			s.architecture(name, at)
		}
	}
}

func (s *scan) linkFlags(line string, at place) {
	if !strings.Contains(line, "-l") {
		return
	}
	for _, library := range captures(linkFlag, line) {
		s.link(library, at)
	}
}

// branches is the conditions that are open at a line, the outermost first.
type branches []branch

type branch struct {
	own    state // of its condition
	within state // with those around it
}

func (b branches) state() state {
	if len(b) == 0 {
		return on
	}
	return b[len(b)-1].within
}

func (b *branches) open(condition state) {
	*b = append(*b, branch{condition, max(b.state(), condition)})
}

func (b *branches) close() { *b = (*b)[:max(0, len(*b)-1)] }

// otherwise moves on to the next branch of a condition. A plain else has the condition on.
func (b *branches) otherwise(condition state) {
	if len(*b) == 0 {
		return
	}
	earlier := (*b)[len(*b)-1].own
	b.close()
	*b = append(*b, branch{min(earlier, condition), max(b.state(), earlier.not(), condition)})
}

func (s state) not() state { return off - s }
