package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"strings"

	"github.com/BurntSushi/toml"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/internal/tomltree"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/tomlsafe"
)

const (
	maxSize  = 1 << 20
	maxItems = 5000 // keys, tables and list items; comparing their keys takes time that grows with the square
)

type node = tomltree.Node

// span is a range of bytes in the manifest's text.
type span struct{ start, end int }

// document is a manifest's text and its tree.
type document struct {
	text []byte
	*tomltree.Tree
}

func parseDocument(data []byte) (document, error) {
	if len(data) > maxSize {
		return document{}, problem.BadInput("%s is larger than 1 MiB", Name).
			Hint("check that it is the right file; `gpuenv init` writes a new one where there is none")
	}
	text, err := tomlsafe.Guard(Name, data)
	if err != nil {
		return document{}, err
	}
	if countItems(text) > maxItems {
		return document{}, problem.BadInput("%s has more than %d entries", Name, maxItems).
			Hint("check that it is the right file")
	}
	// The decoder judges the manifest, duplicate keys included. The tree only adds the positions.
	if _, err := toml.Decode(string(text), new(toml.Primitive)); err != nil {
		return document{}, syntaxError(text, err)
	}
	tree, syntax := tomltree.Parse(text, nil)
	if syntax != nil {
		return document{}, syntaxError(text, syntax)
	}
	return document{text, tree}, nil
}

// countItems is an upper bound on the entries of a TOML text.
func countItems(text []byte) (count int) {
	for line := range bytes.Lines(text) {
		if !bytes.HasPrefix(bytes.TrimSpace(line), []byte("#")) {
			count += bytes.Count(line, []byte("=")) + bytes.Count(line, []byte(",")) + bytes.Count(line, []byte("["))
		}
	}
	return count
}

func syntaxError(text []byte, err error) error {
	at, message := problem.Position{File: Name}, err.Error()
	if parse, ok := errors.AsType[toml.ParseError](err); ok {
		at.Line, message = tomltree.LineOfDecodeError(text, parse), parse.Message
	} else if syntax, ok := errors.AsType[*tomltree.SyntaxError](err); ok {
		at.Line = syntax.Line
	}
	failure := problem.BadInput("%s is not valid TOML: %s", at, message)
	if lines := bytes.Split(text, []byte("\n")); at.Line > 0 && at.Line <= len(lines) {
		failure.Detail("%.200s", artifact.MaskSecrets(string(bytes.TrimSpace(lines[at.Line-1]))))
	}
	return failure.Hint(`mend that line; a version or a name goes in straight quotes, as in cudnn = "8.9.7"`)
}

// keyOf returns a node's key in lower case, as a manifest's keys match in any case.
func keyOf(n *node) string { return strings.ToLower(strings.TrimSpace(n.Key)) }

func textOf(n *node) string { return strings.TrimSpace(n.Text) }

// valueSpan is the value in a node's "key = value". It is empty for a table that has a header.
func valueSpan(n *node) span {
	if n.HasHeader() {
		return span{}
	}
	return span{n.ValueStart, n.End}
}

// child finds a lower-case key in a table. It accepts a nil table, so that look-ups can nest.
func child(table *node, key string) *node {
	if table != nil && table.Kind == tomltree.Table {
		for _, n := range table.Children {
			if keyOf(n) == key {
				return n
			}
		}
	}
	return nil
}

// position is the line of a table's header, else the line that first names the node.
func position(n *node) problem.Position {
	return problem.Position{File: Name, Line: cmp.Or(n.HeaderLine, n.Line)}
}
