package manifest

import (
	"fmt"
	"slices"
	"strings"

	"gpuenv/resolver/internal/tomltree"
	"gpuenv/resolver/problem"
)

// reader takes typed values out of the tree, and gathers every mistake so that all are reported at once.
type reader struct{ mistakes []mistake }

type mistake struct {
	at          problem.Position
	cause, hint string
}

func (r *reader) fail(n *node, hint, format string, args ...any) {
	m := mistake{position(n), fmt.Sprintf(format, args...), hint}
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
	if table.Kind != tomltree.Table {
		r.fail(table, "start it with a ["+keyOf(table)+"] line", "%s must be a table", table.Key)
		return nil
	}
	var entries []*node
	for _, n := range table.Children {
		switch first := child(table, keyOf(n)); {
		case first != n:
			r.fail(n, "keep one of them",
				"%s is already given on line %d, as %s", n.Key, position(first).Line, first.Key)
		case len(known) > 0 && !slices.Contains(known, keyOf(n)):
			r.fail(n, unknownKeyHint(keyOf(n), known), "unknown key %q", n.Key)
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
	switch n.Kind {
	case tomltree.String:
		return textOf(n), true
	case tomltree.Float, tomltree.Integer:
		r.fail(n, fmt.Sprintf("write it in quotes: %q", textOf(n)),
			"%s = %s is not quoted, so TOML reads it as a number", n.Key, textOf(n))
	default:
		r.fail(n, fmt.Sprintf(`write %s = "..."`, n.Key), "%s must be text in quotes", n.Key)
	}
	return "", false
}

// items returns a list's items; a single value counts as a list of one.
func items(n *node) []*node {
	if n.Kind == tomltree.Array {
		return n.Children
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
	if n.Kind != tomltree.Bool {
		r.fail(n, "write true or false, without quotes", "%s must be true or false", n.Key)
	}
	return textOf(n) == "true"
}

func isFalse(n *node) bool { return n.Kind == tomltree.Bool && textOf(n) == "false" }

// parsed reads a string and converts it.
func parsed[T any](r *reader, n *node, parse func(string) (T, error), hint string) (value T, ok bool) {
	text, ok := r.text(n)
	if !ok {
		return value, false
	}
	value, err := parse(text)
	if err != nil {
		r.fail(n, hint, "%s: %v", n.Key, err)
	}
	return value, err == nil
}
