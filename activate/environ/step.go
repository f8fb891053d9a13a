package environ

import (
	"slices"
	"strings"
)

// step is a change that has been made.
type step struct {
	Change
	before value
}

func (s step) after() value {
	switch s.Op {
	case Unset:
		return value{}
	case Prepend:
		first := folders(s.Value)
		return value{strings.Join(append(first, without(folders(s.before.text), first)...), ":"), true}
	case Option:
		return value{addOption(s.before.text, s.Value), true}
	}
	return value{s.Value, true}
}

// revert gives the variable's value without the step. If nothing else has changed it, that is the value before.
// Otherwise only gpuenv's part is removed.
func (s step) revert(now value) value {
	if now == s.after() {
		return s.before
	}
	var rest string
	switch {
	case now.isSet && s.Op == Prepend:
		rest = strings.Join(without(strings.Split(now.text, ":"), s.added()), ":")
	case now.isSet && s.Op == Option:
		left, right, _ := strings.Cut(now.text, s.Value)
		rest = strings.TrimSpace(strings.TrimRight(left, " ") + right)
	default:
		return now
	}
	return value{rest, rest != "" || s.before.isSet}
}

// added lists the folders of a Prepend that the variable did not have before.
func (s step) added() []string { return without(folders(s.Value), folders(s.before.text)) }

// folders splits a search path. It drops empty entries, which mean the current folder to the loader and to shells.
func folders(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ':' })
}

func without(list, unwanted []string) []string {
	return slices.DeleteFunc(list, func(item string) bool { return slices.Contains(unwanted, item) })
}

func addOption(list, option string) string {
	all := words(list)
	if len(all) > 0 && !strings.HasPrefix(all[0], "-") {
		return list // XLA takes such a value as the name of a file of options
	}
	if name, _, ok := strings.Cut(option, "="); ok && strings.HasPrefix(name, "--") {
		all = slices.DeleteFunc(all, func(word string) bool { return strings.HasPrefix(word, name+"=") })
	}
	return strings.Join(append(all, option), " ")
}

// words splits at spaces outside quotes, and keeps the quotes.
func words(text string) []string {
	var all []string
	var quote byte
	start := 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && quote != '\'':
			i++
		case c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote == 0 && strings.IndexByte(" \t\r\n", c) >= 0:
			all, start = append(all, text[start:i]), i+1
		}
	}
	return without(append(all, text[start:]), []string{""})
}
