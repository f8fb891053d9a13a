package doctor

import (
	"fmt"
	"slices"
	"strings"
)

// observation is something wrong that a check saw. Each type of observation holds its facts as fields.
type observation interface {
	judged() judgement
	describe(p *picture) description
}

// judgement is what every observation has: enough to merge it, rank it and match it with a log's line.
type judgement struct {
	kind     Kind
	severity Severity
	file     string // the file to blame
	topic    string // observations of one kind and topic are one fault; if it is empty, the file counts
	about    string // the component, package or tool at fault, as the "about" column of the logs' table names it

	sonames []string        // the libraries that are not found because of it
	unbound []unboundSymbol // the symbols that are not bound because of it
}

func (j judgement) judged() judgement { return j }

// description is an observation in words.
type description struct {
	summary  string
	evidence []string
	remedies []remedy // the best first; the report has the first that works here
}

func summarise(format string, args ...any) description {
	return description{summary: fmt.Sprintf(format, args...)}
}

// say adds a line of evidence.
func (d *description) say(format string, args ...any) {
	d.evidence = append(d.evidence, fmt.Sprintf(format, args...))
}

// fix adds remedies after those that it has. Zero ones are left out.
func (d description) fix(remedies ...remedy) description {
	for _, r := range remedies {
		if r.sentence != "" {
			d.remedies = append(d.remedies, r)
		}
	}
	return d
}

// list writes "a, b and c".
func list[T any](items []T) string {
	var text strings.Builder
	for i, item := range items {
		if i > 0 && i == len(items)-1 {
			text.WriteString(" and ")
		} else if i > 0 {
			text.WriteString(", ")
		}
		fmt.Fprint(&text, item)
	}
	return text.String()
}

func appendOnce[T comparable](all []T, more ...T) []T {
	for _, item := range more {
		if !slices.Contains(all, item) {
			all = append(all, item)
		}
	}
	return all
}

// filter returns a new list of the items that pass a test.
func filter[T any](all []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range all {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// first returns the first item that passes a test, or the zero value.
func first[T any](all []T, test func(T) bool) (item T) {
	if i := slices.IndexFunc(all, test); i >= 0 {
		return all[i]
	}
	return item
}
