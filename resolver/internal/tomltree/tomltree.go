// Package tomltree reads TOML into a tree that knows where each value lies in the file, which decoders do not tell.
//
// The tree keeps the file's order and its spelling of keys. Parse sets no limit on size or depth,
// so a caller passes the text through tomlsafe.Guard first.
package tomltree

import (
	"slices"

	"github.com/pelletier/go-toml/v2/unstable"
)

// Kind is the type of a value.
type Kind = unstable.Kind

// These are the kinds that gpuenv reads. Dates and times have kinds of their own.
const (
	Table   = unstable.Table // in any form: [header], { inline }, or implied by a dotted key
	Array   = unstable.Array // in either form: [1, 2], or [[header]] repeated
	String  = unstable.String
	Bool    = unstable.Bool
	Integer = unstable.Integer
	Float   = unstable.Float
)

// Tree is a parsed file.
type Tree struct {
	Root *Node
	// Values counts the values that were read, as a measure of the file's size.
	Values int
	// Duplicate is the first key that the file defines twice, or nil.
	// The tree then holds the later scalar, or the children of both definitions.
	Duplicate *Duplicate
}

// Duplicate is the second definition of a key.
type Duplicate struct {
	Key  string
	Line int
}

// Node is one value.
type Node struct {
	Kind     Kind
	Key      string // as written, without quotes; an array's items have the array's key
	Text     string // of a scalar; a string's escapes are decoded
	Children []*Node

	Line       int // where the file first names it, counted from 1
	HeaderLine int // where a [header] or [[header]] opens it, or 0

	// Start and End are the byte offsets of its "key = value", or of the key in its header.
	// Both are 0 for an item of a [1, 2] array, and for a table that is only implied.
	Start, End int
	ValueStart int  // the offset of the value in "key = value"
	Inline     bool // its "key = value" lies inside { }

	defined bool             // the file has given its value, so a second one would be a duplicate
	byKey   map[string]*Node // an index of Children, kept only for a large table
}

// largeTable is the number of keys from which a map is faster than a search.
const largeTable = 16

// Child returns the value of a table's key, or nil.
func (n *Node) Child(key string) *Node {
	if n.byKey != nil {
		return n.byKey[key]
	}
	if i := slices.IndexFunc(n.Children, func(c *Node) bool { return c.Key == key }); i >= 0 {
		return n.Children[i]
	}
	return nil
}

// HasHeader reports whether a [header] or [[header]] opens the table.
func (n *Node) HasHeader() bool { return n.HeaderLine > 0 }

func (n *Node) addChild(child *Node) {
	n.Children = append(n.Children, child)
	if len(n.Children) == largeTable {
		n.byKey = map[string]*Node{}
		for _, c := range n.Children {
			n.byKey[c.Key] = c
		}
	} else if n.byKey != nil {
		n.byKey[child.Key] = child
	}
}
