package tomltree

import (
	"bytes"
	"errors"

	"github.com/pelletier/go-toml/v2/unstable"
)

// SyntaxError says where a text stops being TOML.
type SyntaxError struct {
	Line    int
	Message string
}

func (e *SyntaxError) Error() string { return e.Message }

// Parse builds the tree of a text. After a syntax error, it also returns the tree of the lines before.
//
// skip, unless nil, is asked about each "key = value" with the table as read so far.
// A value that it skips has its kind and its place, but no text and no children.
func Parse(text []byte, skip func(table *Node, key string) bool) (*Tree, *SyntaxError) {
	b := builder{Tree: &Tree{Root: &Node{Kind: Table, Line: 1}}, text: text, skip: skip, line: 1}
	var parser unstable.Parser
	parser.Reset(text)
	for table := b.Root; parser.NextExpression(); {
		switch expression := parser.Expression(); expression.Kind {
		case unstable.KeyValue:
			b.addPair(table, expression, false)
		case unstable.Table, unstable.ArrayTable:
			table = b.openTable(expression)
		}
	}
	if syntax, ok := errors.AsType[*unstable.ParserError](parser.Error()); ok {
		// The highlight is a part of text, so its capacity tells where it starts.
		return b.Tree, &SyntaxError{lineOfMistake(text, cap(text)-cap(syntax.Highlight)), syntax.Message}
	}
	return b.Tree, nil
}

type builder struct {
	*Tree
	text []byte
	skip func(table *Node, key string) bool

	// Lines are counted once, as the parser moves on: line is the one that holds the byte at offset.
	offset, line int
}

// lineAt returns the line of an offset, which must not lie before the last one asked about.
func (b *builder) lineAt(offset int) int {
	b.line += bytes.Count(b.text[b.offset:offset], []byte("\n"))
	b.offset = offset
	return b.line
}

// follow walks an expression's dotted key down from table, and makes the nodes that are missing.
// It returns the last node, which the expression defines as a value of that kind, and the offsets of the key.
func (b *builder) follow(table *Node, expression *unstable.Node, kind Kind) (n *Node, start, end int) {
	n = table
	for keys := expression.Key(); keys.Next(); {
		key, wanted := keys.Node(), Table
		if keys.IsLast() {
			wanted = kind
		}
		if end == 0 {
			start = int(key.Raw.Offset)
		}
		end = int(key.Raw.Offset + key.Raw.Length)

		// [a.b] after [[a]] goes into the last table of the array.
		if n.Kind == Array && len(n.Children) > 0 {
			n = n.Children[len(n.Children)-1]
		}
		next := n.Child(string(key.Data))
		if next == nil {
			next = &Node{Kind: wanted, Key: string(key.Data), Line: b.lineAt(start)}
			n.addChild(next)
		} else if b.Duplicate == nil && !mayNameAgain(next, expression, wanted, keys.IsLast()) {
			b.Duplicate = &Duplicate{next.Key, b.lineAt(start)}
		}
		n = next
	}
	return n, start, end
}

// mayNameAgain reports whether an expression may use a key that the file has already named.
func mayNameAgain(n *Node, expression *unstable.Node, wanted Kind, isLastPart bool) bool {
	if !isLastPart {
		isArrayOfHeaders := n.Kind == Array && !n.defined
		return n.Kind == Table || isArrayOfHeaders
	}
	replacesContent := expression.Kind == unstable.KeyValue && len(n.Children) > 0
	return n.Kind == wanted && !n.defined && !replacesContent
}

// openTable reads a [header] or a [[header]], and returns the table that the following pairs go into.
func (b *builder) openTable(header *unstable.Node) *Node {
	kind := Table
	if header.Kind == unstable.ArrayTable {
		kind = Array
	}
	table, start, end := b.follow(b.Root, header, kind)
	if kind == Array {
		// The array stays undefined, as another [[header]] may add to it.
		array := table
		table = &Node{Kind: Table, Key: array.Key, Line: b.lineAt(start)}
		array.Kind, array.Children = Array, append(array.Children, table)
	}
	table.defined, table.HeaderLine, table.Start, table.End = true, b.lineAt(start), start, end
	return table
}

func (b *builder) addPair(table *Node, pair *unstable.Node, inline bool) {
	kind := kindOf(pair.Value())
	n, keyStart, keyEnd := b.follow(table, pair, kind)
	n.Kind, n.defined, n.Inline = kind, true, inline
	n.Start, n.End = keyStart, int(pair.Raw.Offset+pair.Raw.Length)
	n.ValueStart = n.End - len(bytes.TrimLeft(b.text[keyEnd:n.End], " \t="))
	if b.skip == nil || !b.skip(table, n.Key) {
		b.fill(n, pair.Value())
	}
}

func kindOf(value *unstable.Node) Kind {
	if value.Kind == unstable.InlineTable {
		return Table
	}
	return value.Kind
}

// fill gives n the text of a scalar, or the children of an array or an inline table.
func (b *builder) fill(n *Node, value *unstable.Node) {
	n.Text = string(value.Data)
	b.Values++
	for items := value.Children(); items.Next(); {
		item := items.Node()
		if value.Kind == unstable.InlineTable {
			b.addPair(n, item, true)
			continue
		}
		child := &Node{Kind: kindOf(item), Key: n.Key, Line: n.Line, defined: true}
		// The parser gives no offset for an array inside an array, which then has the outer one's line.
		if offset := int(item.Raw.Offset); offset > 0 {
			child.Line = b.lineAt(offset)
		}
		b.fill(child, item)
		n.Children = append(n.Children, child)
	}
}
