package manifest

import (
	"bytes"
	"errors"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/pelletier/go-toml/v2/unstable"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/tomlsafe"
)

const (
	maxSize  = 1 << 20
	maxItems = 5000 // keys, tables and list items; finding their lines takes time that grows with the square
)

// node is a TOML value with its place in the file, which decoders do not give.
type node struct {
	kind     unstable.Kind // Table for every kind of table, Array for every list
	key      string        // in lower case
	written  string        // the key as the user wrote it
	text     string        // of a string, number or boolean
	children []*node
	line     int

	start, end int  // the bytes of its "key = value" or its header; both 0 for a table that is only implied
	value      span // the bytes of its value
	header     bool // it is opened by [header]
	inline     bool // it lies inside { }
}

type span struct{ start, end int }

// document is a manifest's text and its tree.
type document struct {
	text []byte
	root *node
}

func parseDocument(data []byte) (document, error) {
	if len(data) > maxSize {
		return document{}, problem.BadInput("%s is larger than 1 MiB", Name).Hint("check that it is the right file; `gpuenv init` writes a new one where there is none")
	}
	text, err := tomlsafe.Guard(Name, data)
	if err != nil {
		return document{}, err
	}
	if countItems(text) > maxItems {
		return document{}, problem.BadInput("%s has more than %d entries", Name, maxItems).Hint("check that it is the right file")
	}
	// The decoder enforces all of TOML's rules, such as unique keys; the parser below only checks syntax.
	if _, err := toml.Decode(string(text), new(toml.Primitive)); err != nil {
		return document{}, syntaxError(text, err)
	}
	d := document{text, &node{kind: unstable.Table}}
	var parser unstable.Parser
	parser.Reset(text)
	for table := d.root; parser.NextExpression(); {
		switch expression := parser.Expression(); expression.Kind {
		case unstable.KeyValue:
			d.addPair(table, expression, false)
		case unstable.Table, unstable.ArrayTable:
			table = d.openTable(expression)
		}
	}
	if err := parser.Error(); err != nil {
		return document{}, syntaxError(text, err)
	}
	return d, nil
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
		at.Line, message = parse.Position.Line, parse.Message
	}
	failure := problem.BadInput("%s is not valid TOML: %s", at, message)
	if lines := bytes.Split(text, []byte("\n")); at.Line > 0 && at.Line <= len(lines) {
		failure.Detail("%.200s", artifact.MaskSecrets(string(bytes.TrimSpace(lines[at.Line-1]))))
	}
	return failure.Hint(`mend that line; a version or a name goes in straight quotes, as in cudnn = "8.9.7"`)
}

func (d document) lineAt(offset int) int { return bytes.Count(d.text[:offset], []byte("\n")) + 1 }

// descend follows a dotted key from table, making the tables on the way, and returns the last with the key's bytes.
func (d document) descend(table *node, expression *unstable.Node) (*node, span) {
	var whole span
	for keys, first := expression.Key(), true; keys.Next(); first = false {
		key := keys.Node()
		if first {
			whole.start = int(key.Raw.Offset)
		}
		whole.end = int(key.Raw.Offset + key.Raw.Length)
		if table.kind == unstable.Array && len(table.children) > 0 {
			table = table.children[len(table.children)-1]
		}
		table = table.childOrNew(string(key.Data), d.lineAt(whole.start))
	}
	return table, whole
}

func (n *node) childOrNew(written string, line int) *node {
	for _, child := range n.children {
		if child.written == written {
			return child
		}
	}
	child := &node{kind: unstable.Table, key: strings.ToLower(strings.TrimSpace(written)), written: written, line: line}
	n.children = append(n.children, child)
	return child
}

func (d document) openTable(expression *unstable.Node) *node {
	table, key := d.descend(d.root, expression)
	if expression.Kind == unstable.ArrayTable {
		item := &node{kind: unstable.Table, key: table.key, written: table.written}
		table.kind, table.children = unstable.Array, append(table.children, item)
		table = item
	}
	table.header, table.start, table.end, table.line = true, key.start, key.end, d.lineAt(key.start)
	return table
}

func (d document) addPair(table *node, pair *unstable.Node, inline bool) {
	n, key := d.descend(table, pair)
	n.inline, n.start, n.end = inline, key.start, int(pair.Raw.Offset+pair.Raw.Length)
	n.value = span{n.end - len(bytes.TrimLeft(d.text[key.end:n.end], " \t=")), n.end}
	d.fill(n, pair.Value())
}

func (d document) fill(n *node, value *unstable.Node) {
	n.kind, n.text = value.Kind, strings.TrimSpace(string(value.Data))
	for items := value.Children(); items.Next(); {
		if value.Kind == unstable.InlineTable {
			d.addPair(n, items.Node(), true)
			continue
		}
		item := &node{key: n.key, written: n.written, line: max(n.line, d.lineAt(int(items.Node().Raw.Offset)))}
		d.fill(item, items.Node())
		n.children = append(n.children, item)
	}
	if value.Kind == unstable.InlineTable {
		n.kind = unstable.Table
	}
}

// child finds a key in a table. It accepts a nil node, so that look-ups chain.
func (n *node) child(key string) *node {
	if n != nil && n.kind == unstable.Table {
		for _, child := range n.children {
			if child.key == key {
				return child
			}
		}
	}
	return nil
}

func (n *node) position() problem.Position { return problem.Position{File: Name, Line: n.line} }
