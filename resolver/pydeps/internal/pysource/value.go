package pysource

import (
	"path"
	"slices"
	"strings"
)

// value is one of the types below, a bool or an int. nil is a value that is not known.
type value any

type text struct {
	value string
	line  int
}

// file is anything that was made from the content of the file of that name: the open file, its lines, or one of them.
type file text

type list struct{ items []value }

type dict struct {
	keys   []text
	values map[string]value
}

type function struct {
	parameters []*expression
	body       []*statement
}

type none struct{}

func newDict() *dict { return &dict{values: map[string]value{}} }

func (d *dict) set(key, v value) {
	name, ok := key.(text)
	if !ok {
		return
	}
	if _, exists := d.values[name.value]; !exists {
		d.keys = append(d.keys, name)
	}
	d.values[name.value] = v
}

func (m *interpreter) update(d *dict, from value) {
	if other, ok := from.(*dict); ok && m.spend(len(other.keys)) {
		for _, key := range other.keys {
			d.set(key, other.values[key.value])
		}
	}
}

// textOf is a value as it stands in a longer text.
func textOf(v value) text {
	if t, ok := v.(text); ok {
		return t
	}
	return text{value: Unknown}
}

func isFile(v value) bool {
	_, ok := v.(file)
	return ok
}

// namesFile reports whether a value is the name of what may be a requirements file.
func namesFile(v value) bool {
	t, ok := v.(text)
	hasEnding := slices.Contains([]string{".txt", ".in", ".pip"}, path.Ext(t.value))
	return ok && hasEnding && !strings.ContainsAny(t.value, " \n")
}

// fileAmong gives the first of some values that is a file or names one, or nil.
func fileAmong(values ...value) value {
	for _, v := range values {
		if isFile(v) {
			return v
		} else if namesFile(v) {
			return file(v.(text))
		}
	}
	return nil
}

// elements gives what a loop over a value sees. An unknown value has one unknown element.
func (m *interpreter) elements(v value) []value {
	switch v := v.(type) {
	case *list:
		if m.spend(len(v.items)) {
			return slices.Clone(v.items)
		}
	case *dict:
		if m.spend(len(v.keys)) {
			keys := make([]value, len(v.keys))
			for i, key := range v.keys {
				keys[i] = key
			}
			return keys
		}
	case file:
		return []value{v}
	}
	return []value{nil}
}

// concatenate joins texts. The result has the line of the last part that has one.
func (m *interpreter) concatenate(separator string, parts ...value) value {
	var joined text
	words := make([]string, len(parts))
	for i, part := range parts {
		t := textOf(part)
		if !m.spend(1 + (len(t.value)+len(separator))/bytesPerStep) {
			return nil
		}
		words[i], joined.line = t.value, max(joined.line, t.line)
	}
	joined.value = strings.Join(words, separator)
	return joined
}

// joinPath joins the known parts of a path. What is unknown in one is nearly always the folder of the file itself.
func (m *interpreter) joinPath(parts ...value) value {
	parts = slices.DeleteFunc(slices.Clone(parts), func(part value) bool { return textOf(part).value == Unknown })
	if len(parts) == 0 {
		return nil
	}
	return m.concatenate("/", parts...)
}

// nth gives an element, or nil where there is none.
func nth(values []value, i int) value {
	if i < 0 || i >= len(values) {
		return nil
	}
	return values[i]
}
