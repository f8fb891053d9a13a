package pydeps

import (
	"bytes"
	"iter"
	"strings"

	"gpuenv/resolver/internal/tomltree"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/tomlsafe"
)

// document is a parsed TOML file.
type document struct {
	*tomltree.Tree
	name    string
	text    []byte
	mistake error // about the first value that was not what its reader asked for
}

func parseTOML(name string, text []byte) (*document, error) {
	text, err := tomlsafe.Guard(name, text)
	if err != nil {
		return nil, err
	}
	tree, syntax := tomltree.Parse(text, isUnusedFileList)
	d := &document{Tree: tree, name: name, text: text}
	if twice := tree.Duplicate; twice != nil {
		d.fail(twice.Line, "not valid TOML: "+twice.Key+" is defined twice")
	} else if syntax != nil {
		d.fail(syntax.Line, "not valid TOML: "+syntax.Message)
	}
	return d, d.mistake
}

// isUnusedFileList reports whether a key lists the files of a locked package that is not NVIDIA's.
// Such lists are most of a lockfile, and nothing reads them.
func isUnusedFileList(table *tomltree.Node, key string) bool {
	isPackage := table.Key == "package" || table.Key == "packages"
	isFileList := key == "wheels" || key == "files"
	if !isPackage || !isFileList {
		return false
	}
	name := table.Child("name")
	return name == nil || !isNVIDIAs(pypi.Normalize(name.Text))
}

func (d *document) position(line int) problem.Position {
	return problem.Position{File: d.name, Line: line}
}

// fail records a mistake, unless there is one already.
func (d *document) fail(line int, reason string) {
	if d.mistake != nil {
		return
	}
	rest := d.text
	for range line - 1 {
		_, rest, _ = bytes.Cut(rest, []byte("\n"))
	}
	text, _, _ := bytes.Cut(rest, []byte("\n"))
	failure := problem.BadInput("%s: %.300s", d.position(line), reason).Detail("%s", shown(string(text)))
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
	node     *tomltree.Node
}

func (v value) exists() bool { return v.node != nil }

func (v value) is(kind tomltree.Kind) bool { return v.exists() && v.node.Kind == kind }

func (v value) isText() bool { return v.is(tomltree.String) }

func (v value) isList() bool { return v.is(tomltree.Array) }

func (v value) at() problem.Position { return v.document.position(v.node.Line) }

func (v value) err() error { return v.document.mistake }

func (v value) fail(reason string) { v.document.fail(v.node.Line, reason) }

func (v value) expect(kind tomltree.Kind, what string) bool {
	if v.exists() && !v.is(kind) {
		v.fail(v.node.Key + " should be " + what)
	}
	return v.is(kind)
}

func (v value) get(keys ...string) value {
	for _, key := range keys {
		if !v.expect(tomltree.Table, "a table") {
			return value{document: v.document}
		}
		v.node = v.node.Child(key)
	}
	return v
}

func (v value) text() string {
	if !v.expect(tomltree.String, "text in quotes") {
		return ""
	}
	return v.node.Text
}

func (v value) isTrue() bool {
	return v.expect(tomltree.Bool, "true or false") && v.node.Text == "true"
}

func (v value) children(kind tomltree.Kind, what string) iter.Seq2[string, value] {
	return func(yield func(string, value) bool) {
		if !v.expect(kind, what) {
			return
		}
		for _, child := range v.node.Children {
			if !yield(child.Key, value{v.document, child}) {
				return
			}
		}
	}
}

func (v value) fields() iter.Seq2[string, value] { return v.children(tomltree.Table, "a table") }

func (v value) items() []value {
	var all []value
	for _, item := range v.children(tomltree.Array, "a list") {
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
