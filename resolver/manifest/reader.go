package manifest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"gpuenv/resolver/problem"
)

// reader takes typed values out of the tree, and gathers every mistake so that all are reported at once.
type reader struct{ mistakes []mistake }

type mistake struct {
	at          problem.Position
	cause, hint string
}

func (r *reader) fail(n *node, hint, format string, args ...any) {
	m := mistake{n.position(), fmt.Sprintf(format, args...), hint}
	if !slices.Contains(r.mistakes, m) {
		r.mistakes = append(r.mistakes, m)
	}
}

func (r *reader) err() error {
	if len(r.mistakes) == 0 {
		return nil
	}
	if first := r.mistakes[0]; len(r.mistakes) == 1 {
		return problem.BadInput("%s: %s", first.at, first.cause).Hint("%s", first.hint)
	}
	const mostShown = 20
	slices.SortStableFunc(r.mistakes, func(a, b mistake) int { return a.at.Line - b.at.Line })
	failure := problem.BadInput("%s has %d mistakes", Name, len(r.mistakes))
	for _, m := range r.mistakes[:min(len(r.mistakes), mostShown)] {
		failure.Detail("%s: %s", m.at, m.cause).Hint("line %d: %s", m.at.Line, m.hint)
	}
	return failure
}

// entries returns a table's children, once each. With known keys given, it refuses any other.
func (r *reader) entries(table *node, known ...string) []*node {
	if table == nil {
		return nil
	}
	if table.kind != unstable.Table {
		r.fail(table, "start it with a ["+table.key+"] line", "%s must be a table", table.written)
		return nil
	}
	var entries []*node
	for _, n := range table.children {
		switch first := table.child(n.key); {
		case first != n:
			r.fail(n, "keep one of them", "%s is already given on line %d, as %s", n.written, first.line, first.written)
		case len(known) > 0 && !slices.Contains(known, n.key):
			r.fail(n, unknownKeyHint(n.key, known), "unknown key %q", n.written)
		default:
			entries = append(entries, n)
		}
	}
	return entries
}

func unknownKeyHint(key string, known []string) string {
	if nearest, ok := problem.Nearest(key, known); ok {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	if _, isLibrary := libraryName(key); isLibrary {
		return "a library goes below a [libraries] line"
	}
	return "the keys here are " + strings.Join(known, ", ")
}

// text reads a string. It refuses a bare number, as TOML reads 12.10 as 12.1.
func (r *reader) text(n *node) (string, bool) {
	switch n.kind {
	case unstable.String:
		return n.text, true
	case unstable.Float, unstable.Integer:
		r.fail(n, fmt.Sprintf("write it in quotes: %q", n.text), "%s = %s is not quoted, so TOML reads it as a number", n.written, n.text)
	default:
		r.fail(n, fmt.Sprintf(`write %s = "..."`, n.written), "%s must be text in quotes", n.written)
	}
	return "", false
}

// items returns a list's items; a single value counts as a list of one.
func items(n *node) []*node {
	if n.kind == unstable.Array {
		return n.children
	}
	return []*node{n}
}

func (r *reader) texts(n *node) []string {
	var texts []string
	for _, item := range items(n) {
		if text, ok := r.text(item); ok {
			texts = append(texts, text)
		}
	}
	return texts
}

func (r *reader) flag(n *node) bool {
	if n.kind != unstable.Bool {
		r.fail(n, "write true or false, without quotes", "%s must be true or false", n.written)
	}
	return n.text == "true"
}

func isFalse(n *node) bool { return n.kind == unstable.Bool && n.text == "false" }

// parsed reads a string and converts it.
func parsed[T any](r *reader, n *node, parse func(string) (T, error), hint string) (value T, ok bool) {
	text, ok := r.text(n)
	if !ok {
		return value, false
	}
	value, err := parse(text)
	if err != nil {
		r.fail(n, hint, "%s: %v", n.written, err)
	}
	return value, err == nil
}
