// Package pysource finds the requirements that Python source spells out. It runs none of it.
//
// It follows constants through names, lists, dicts, loops and the file's own functions, as on Linux with no variable
// set. Whatever else a file does gives an unknown value. Time and memory are bounded by a count of steps.
package pysource

import (
	"maps"
	"slices"
	"strings"
)

const (
	maxDepth = 100
	maxSteps = 1_000_000
)

// Unknown stands in a text for a part that only running the file would tell.
const Unknown = "\ufffd"

// Item is a text that the source spells out.
type Item struct {
	Text   string
	Line   int
	IsFile bool // it stands for the lines of the file of that name
}

// Extra is an entry of extras_require.
type Extra struct {
	Name  string
	Items []Item
}

// Setup is what a setup.py passes to setup().
type Setup struct {
	Name                           string
	Python                         string
	Requires, BuildRequires, Links []Item
	Extras                         []Extra
	Incomplete                     bool // some of Requires is unknown
}

// ReadSetup reads a setup.py. processor is what platform.machine() returns.
// isLikely decides a condition whose value is unknown by its words, such as "_is_cuda".
func ReadSetup(source, processor string, isLikely func(words string) bool) Setup {
	statements := scan(source)
	m := newInterpreter(processor, isLikely)
	m.run(statements, m.globals)
	if m.setup == nil {
		m = newInterpreter(processor, isLikely)
		m.runEverything(statements)
	}
	if m.setup == nil {
		return Setup{}
	}
	var s Setup
	name, _ := m.setup.values["name"].(text)
	python, _ := m.setup.values["python_requires"].(text)
	s.Name, s.Python = name.value, python.value
	m.steps = 0
	if requires, ok := m.setup.values["install_requires"]; ok {
		s.Requires, s.Incomplete = m.flatten(requires, 0)
	}
	s.BuildRequires, _ = m.flatten(m.setup.values["setup_requires"], 0)
	s.Links, _ = m.flatten(m.setup.values["dependency_links"], 0)
	if extras, ok := m.setup.values["extras_require"].(*dict); ok {
		for _, key := range extras.keys {
			items, _ := m.flatten(extras.values[key.value], 0)
			s.Extras = append(s.Extras, Extra{key.value, items})
		}
	}
	return s
}

// Commands lists the texts with the word "install" that any branch of a file makes, such as a launcher's pip commands.
func Commands(source string) []Item {
	m := newInterpreter(Unknown, func(string) bool { return false })
	m.runEverything(scan(source))
	return m.commands
}

// runEverything takes every branch, and calls every function.
func (m *interpreter) runEverything(statements []*statement) {
	m.everyBranch = true
	m.run(statements, m.globals)
	for _, name := range slices.Sorted(maps.Keys(m.globals)) {
		if f, ok := m.globals[name].(*function); ok {
			m.invoke(f, nil, newDict())
		}
	}
}

// record keeps a value that may be a command, as one text or as a list of arguments.
func (m *interpreter) record(v value) {
	if !m.everyBranch {
		return
	}
	command, _ := v.(text)
	if arguments, ok := v.(*list); ok && m.spend(len(arguments.items)) {
		var words []string
		for _, argument := range arguments.items {
			word := textOf(argument)
			command.line = max(command.line, word.line)
			if m.spend(len(word.value) / bytesPerStep) {
				words = append(words, "'"+word.value+"'")
			}
		}
		command.value = strings.Join(words, " ")
	}
	if m.spend(len(command.value)/bytesPerStep) && strings.Contains(command.value, "install") {
		m.commands = append(m.commands, Item{Text: command.value, Line: command.line})
	}
}

// flatten lists the texts and files in a value, and reports whether anything in it is unknown.
func (m *interpreter) flatten(v value, depth int) (items []Item, incomplete bool) {
	if depth > maxDepth || !m.spend(1) {
		return nil, true
	}
	switch v := v.(type) {
	case text:
		if m.spend(len(v.value) / bytesPerStep) {
			return []Item{{Text: v.value, Line: v.line}}, false
		}
	case file:
		return []Item{{v.value, v.line, true}}, false
	case *list:
		for _, item := range v.items {
			more, unknown := m.flatten(item, depth+1)
			if items, incomplete = append(items, more...), incomplete || unknown; !m.spend(1) {
				break
			}
		}
		return items, incomplete
	case none:
		return nil, false
	}
	return nil, true
}
