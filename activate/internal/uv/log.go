package uv

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"sync"

	"gpuenv/resolver/pypi"
)

// transcript parses uv's stderr while it runs. That holds its resolver's log, and its messages for people.
type transcript struct {
	onSelect  func()            // uv has chosen a release, so it has read a page of the index
	onAbandon func(name string) // it has found none of a package, once more

	words []string
	// These list the packages whose newest release in a range uv could not use. It has taken an older release of
	// those in downgraded. For those in abandoned it has found none, and has gone back to change what needed them.
	downgraded, abandoned []pypi.Requirement

	pending []byte // the start of a line
	search  pypi.Requirement
	tries   int
}

var searchEntry = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^Searching for a compatible version of ` + namePattern + `.*? \(([^()]*)\)$`)
})

func (t *transcript) Write(data []byte) (int, error) {
	t.pending = append(t.pending, data...)
	for {
		line, rest, isWhole := bytes.Cut(t.pending, []byte("\n"))
		if !isWhole {
			return len(data), nil
		}
		t.pending = rest
		t.readLine(string(line))
	}
}

// message is what uv said to people, as one line.
func (t *transcript) message() string {
	return strings.Join(slices.Concat(t.words, strings.Fields(string(t.pending))), " ")
}

func (t *transcript) readLine(line string) {
	entry, isLog := strings.CutPrefix(line, "DEBUG ")
	switch {
	case strings.HasPrefix(line, "warning: ") || strings.HasPrefix(line, "WARN "):
	case !isLog:
		t.words = append(t.words, strings.Fields(line)...)
	case strings.HasPrefix(entry, "Selecting: "):
		if t.tries > 1 {
			t.note(&t.downgraded)
		}
		if t.tries = 0; t.onSelect != nil {
			t.onSelect()
		}
	default:
		if match := searchEntry().FindStringSubmatch(entry); match != nil {
			t.readSearch(match[1], match[2])
		}
	}
}

func (t *transcript) readSearch(name, ranges string) {
	if t.tries > 0 && name != t.search.Name {
		t.note(&t.abandoned)
		if t.tries = 0; t.onAbandon != nil {
			t.onAbandon(t.search.Name)
		}
	}
	if t.tries++; t.tries == 1 {
		first, _, _ := strings.Cut(ranges, "|")
		specifier, _ := pypi.ParseSpecifier(first) // "*" gives any
		t.search = pypi.Requirement{Name: name, Specifier: specifier}
	}
}

func (t *transcript) note(list *[]pypi.Requirement) {
	if !slices.ContainsFunc(*list, isFor(t.search.Name)) {
		*list = append(*list, t.search)
	}
}
