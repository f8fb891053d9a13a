package pydeps

import (
	"bytes"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"gpuenv/resolver/problem"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/tomlsafe"
)

// document is a TOML file with the place of each value, which decoders do not give.
type document struct {
	name     string
	text     []byte
	root     *node
	newlines []int
	values   int
	mistake  error // the first value that was not what its reader asked for
}

type node struct {
	kind     unstable.Kind // Table for every kind of table, Array for every list
	key      string
	text     string
	offset   int
	defined  bool
	children []*node
	byKey    map[string]*node // only in a large table
}

const largeTable = 16

func (n *node) child(key string) *node {
	if n.byKey != nil {
		return n.byKey[key]
	}
	if i := slices.IndexFunc(n.children, func(c *node) bool { return c.key == key }); i >= 0 {
		return n.children[i]
	}
	return nil
}

func (n *node) add(child *node) {
	n.children = append(n.children, child)
	if len(n.children) == largeTable {
		n.byKey = map[string]*node{}
		for _, c := range n.children {
			n.byKey[c.key] = c
		}
	} else if n.byKey != nil {
		n.byKey[child.key] = child
	}
}

func parseTOML(name string, text []byte) (*document, error) {
	text, err := tomlsafe.Guard(name, text)
	if err != nil {
		return nil, err
	}
	d := &document{name: name, text: text, root: &node{kind: unstable.Table}}
	offset := 0
	for line := range bytes.Lines(text) {
		offset += len(line)
		d.newlines = append(d.newlines, offset)
	}
	var parser unstable.Parser
	parser.Reset(text)
	for table := d.root; d.mistake == nil && parser.NextExpression(); {
		switch expression := parser.Expression(); expression.Kind {
		case unstable.KeyValue:
			d.setPair(table, expression)
		case unstable.Table:
			table = d.define(d.root, expression, unstable.Table)
		case unstable.ArrayTable:
			list := d.define(d.root, expression, unstable.Array)
			table = &node{kind: unstable.Table, key: list.key, offset: int(expression.Child().Raw.Offset)}
			list.children, list.defined = append(list.children, table), false
		}
	}
	if syntax, ok := errors.AsType[*unstable.ParserError](parser.Error()); ok {
		// The highlight is a part of text, so its capacity tells where it starts.
		d.fail(max(0, min(len(text)-1, cap(text)-cap(syntax.Highlight))), "not valid TOML: "+syntax.Message)
	}
	return d, d.mistake
}

// define follows a dotted key from table, making what is missing, and marks its end as written.
func (d *document) define(table *node, expression *unstable.Node, kind unstable.Kind) *node {
	for keys := expression.Key(); keys.Next(); {
		key, wanted := keys.Node(), unstable.Table
		if keys.IsLast() {
			wanted = kind
		}
		next := table.child(string(key.Data))
		if next == nil {
			next = &node{kind: wanted, key: string(key.Data), offset: int(key.Raw.Offset)}
			table.add(next)
		} else if !keys.IsLast() && next.kind == unstable.Array && !next.defined {
			next = next.children[len(next.children)-1]
		}
		if next.kind != wanted || keys.IsLast() && (next.defined || expression.Kind == unstable.KeyValue && len(next.children) > 0) {
			d.fail(int(key.Raw.Offset), "not valid TOML: "+next.key+" is defined twice")
			return &node{}
		}
		table = next
	}
	table.defined = true
	return table
}

func (d *document) setPair(table *node, pair *unstable.Node) {
	n := d.define(table, pair, kindOf(pair.Value()))
	// Most of a lockfile is its lists of files, and only those of NVIDIA's wheels matter.
	isFileList := (table.key == "package" || table.key == "packages") && (n.key == "wheels" || n.key == "files")
	if name := table.child("name"); !isFileList || name != nil && isNVIDIAs(pypi.Normalize(name.text)) {
		d.fill(n, pair.Value())
	}
}

func kindOf(v *unstable.Node) unstable.Kind {
	if v.Kind == unstable.InlineTable {
		return unstable.Table
	}
	return v.Kind
}

func (d *document) fill(n *node, v *unstable.Node) {
	n.text = string(v.Data)
	d.values++
	for items := v.Children(); items.Next(); {
		if item := items.Node(); v.Kind == unstable.InlineTable {
			d.setPair(n, item)
		} else {
			child := &node{kind: kindOf(item), key: n.key, offset: max(n.offset, int(item.Raw.Offset)), defined: true}
			d.fill(child, item)
			n.children = append(n.children, child)
		}
	}
}

func (d *document) position(offset int) problem.Position {
	line, _ := slices.BinarySearch(d.newlines, offset+1)
	return problem.Position{File: d.name, Line: line + 1}
}

func (d *document) fail(offset int, reason string) {
	if d.mistake != nil {
		return
	}
	line, _, _ := bytes.Cut(d.text[bytes.LastIndexByte(d.text[:offset], '\n')+1:], []byte("\n"))
	failure := problem.BadInput("%s: %.300s", d.position(offset), reason).Detail("%s", shown(string(line)))
	if strings.HasSuffix(d.name, ".lock") {
		d.mistake = failure.Hint("make the file again with `uv lock` or `poetry lock`")
	} else {
		d.mistake = failure.Hint("mend that line")
	}
}

// value is a place in a document. One that does not exist reads as empty, so that look-ups chain.
// Reading it as the wrong type records a mistake, which err gives.
type value struct {
	document *document
	node     *node
}

func (v value) exists() bool { return v.node != nil }

func (v value) is(kind unstable.Kind) bool { return v.exists() && v.node.kind == kind }

func (v value) isText() bool { return v.is(unstable.String) }

func (v value) isList() bool { return v.is(unstable.Array) }

func (v value) at() problem.Position { return v.document.position(v.node.offset) }

func (v value) err() error { return v.document.mistake }

func (v value) fail(reason string) { v.document.fail(v.node.offset, reason) }

func (v value) expect(kind unstable.Kind, what string) bool {
	if v.exists() && !v.is(kind) {
		v.fail(v.node.key + " should be " + what)
	}
	return v.is(kind)
}

func (v value) get(keys ...string) value {
	for _, key := range keys {
		if !v.expect(unstable.Table, "a table") {
			return value{document: v.document}
		}
		v.node = v.node.child(key)
	}
	return v
}

func (v value) text() string {
	if !v.expect(unstable.String, "text in quotes") {
		return ""
	}
	return v.node.text
}

func (v value) isTrue() bool {
	return v.expect(unstable.Bool, "true or false") && v.node.text == "true"
}

func (v value) children(kind unstable.Kind, what string) iter.Seq2[string, value] {
	return func(yield func(string, value) bool) {
		if !v.expect(kind, what) {
			return
		}
		for _, child := range v.node.children {
			if !yield(child.key, value{v.document, child}) {
				return
			}
		}
	}
}

func (v value) fields() iter.Seq2[string, value] { return v.children(unstable.Table, "a table") }

func (v value) items() []value {
	var all []value
	for _, item := range v.children(unstable.Array, "a list") {
		all = append(all, item)
	}
	return all
}

// oneOrMany reads a value that may stand alone or in a list.
func (v value) oneOrMany() []value {
	if v.exists() && !v.isList() {
		return []value{v}
	}
	return v.items()
}

func (v value) texts() []string {
	var all []string
	for _, item := range v.oneOrMany() {
		all = append(all, item.text())
	}
	return all
}
