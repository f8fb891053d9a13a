package pysource

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

func (m *interpreter) call(e *expression, names scope) value {
	var arguments []value
	keywords := newDict()
	for _, part := range e.parts[1:] {
		if part.form == formKeyword {
			m.store(keywords, part, names)
			continue
		} else if part.form != formStar {
			arguments = append(arguments, m.evaluate(part, names))
			if !isMessage(e.parts[0].token.text) {
				m.record(arguments[len(arguments)-1])
			}
			continue
		}
		spread := m.evaluate(part.parts[0], names)
		if _, isDict := spread.(*dict); isDict {
			m.update(keywords, spread)
		} else {
			arguments = append(arguments, m.elements(spread)...)
		}
	}
	callee := e.parts[0]
	var object, result value
	if callee.form == formAttribute {
		object = m.evaluate(callee.parts[0], names)
	} else {
		object = m.evaluate(callee, names)
	}
	switch object := object.(type) {
	case *function:
		if result = m.invoke(object, arguments, keywords); m.isKnown(result) {
			return result
		}
	case file:
		return object
	case text:
		result = m.textMethod(object, callee.token.text, arguments, keywords)
	case *list:
		if dottedName(callee) != "os.environ.get" {
			return m.listMethod(object, callee.token.text, arguments)
		}
		return m.builtin("getenv", arguments, keywords)
	case *dict:
		return m.dictMethod(object, callee.token.text, arguments, keywords)
	default:
		result = m.builtin(callee.token.text, arguments, keywords)
	}
	if result != nil && !isEmptyList(result) {
		return result
	}
	// A call that gets the name of a requirements file is assumed to read it.
	for _, key := range keywords.keys {
		arguments = append(arguments, keywords.values[key.value])
	}
	if read := fileAmong(append(arguments, object)...); read != nil {
		return read
	}
	return result
}

func isEmptyList(v value) bool {
	l, ok := v.(*list)
	return ok && !slices.ContainsFunc(l.items, func(item value) bool { return item != nil })
}

// isKnown reports whether a value holds anything. A list of only unknown items does not.
func (m *interpreter) isKnown(v value) bool {
	if l, ok := v.(*list); ok && !m.spend(len(l.items)) {
		return false
	}
	return v != nil && !isEmptyList(v)
}

// builtin evaluates a well-known function. Only the last part of its name counts, as it may be imported in any way.
func (m *interpreter) builtin(name string, arguments []value, keywords *dict) value {
	first := nth(arguments, 0)
	switch name {
	case "setup":
		_, hasName := keywords.values["name"]
		if _, hasRequirements := keywords.values["install_requires"]; hasRequirements || hasName || m.setup == nil {
			m.setup = keywords
		}
	case "dict", "OrderedDict":
		d := newDict()
		m.update(d, first)
		m.update(d, keywords)
		return d
	case "list", "tuple", "set", "sorted":
		if len(arguments) == 0 {
			return &list{}
		}
		return &list{m.elements(first)}
	case "sum", "chain", "from_iterable":
		if name != "chain" {
			arguments = m.elements(first)
		}
		all := &list{}
		for _, part := range arguments {
			all.items = append(all.items, m.elements(part)...)
		}
		return all
	case "str", "bool", "abspath", "realpath", "normpath", "deepcopy":
		return first
	case "join", "joinpath", "Path":
		return m.joinPath(arguments...)
	case "exists", "isfile":
		if namesFile(first) {
			return true
		}
	case "getenv":
		return nth(append(arguments, none{}), 1)
	case "system":
		if len(arguments) == 0 {
			return text{value: "Linux"}
		}
	case "machine":
		if len(arguments) == 0 {
			return text{value: m.processor}
		}
	case "findall":
		return m.findAll(first, nth(arguments, 1))
	}
	return nil
}

// findAll is re.findall, with which many projects index a list of requirements by name.
func (m *interpreter) findAll(pattern, in value) value {
	const maxPattern = 200
	source, subject := textOf(pattern).value, textOf(in)
	// A counted repeat makes a short pattern costly to compile.
	isCostly := len(source) > maxPattern || strings.Contains(source, "{") || len(subject.value) > maxPattern*5
	if isCostly || subject.value == Unknown || !m.spend(len(source)*(1+len(subject.value)/bytesPerStep)) {
		return nil
	}
	compiled, err := regexp.Compile(source)
	if err != nil {
		return nil
	}
	matches := &list{}
	for _, match := range compiled.FindAllStringSubmatch(subject.value, -1) {
		groups := textsAt(subject.line, match[min(1, len(match)-1):])
		if len(groups.items) == 1 {
			matches.items = append(matches.items, groups.items[0])
		} else {
			matches.items = append(matches.items, groups)
		}
	}
	return matches
}

func textsAt(line int, texts []string) *list {
	all := &list{}
	for _, t := range texts {
		all.items = append(all.items, text{t, line})
	}
	return all
}

func (m *interpreter) textMethod(t text, name string, arguments []value, keywords *dict) value {
	if !m.spend(len(t.value)) {
		return nil
	}
	first := textOf(nth(arguments, 0)).value
	switch name {
	case "strip", "rstrip", "lstrip", "resolve", "absolute", "as_posix":
		return text{strings.TrimSpace(t.value), t.line}
	case "lower":
		return text{strings.ToLower(t.value), t.line}
	case "startswith":
		prefixes := m.elementsOrSelf(nth(arguments, 0))
		return slices.ContainsFunc(prefixes, func(prefix value) bool {
			return strings.HasPrefix(t.value, textOf(prefix).value)
		})
	case "exists", "is_file":
		return namesFile(t)
	case "format":
		return m.fillFields(t, arguments, keywords)
	case "join":
		return m.concatenate(t.value, m.elements(nth(arguments, 0))...)
	case "joinpath":
		return m.joinPath(append([]value{t}, arguments...)...)
	case "split", "splitlines":
		if name == "splitlines" {
			first = "\n"
		} else if len(arguments) == 0 {
			return textsAt(t.line, strings.Fields(t.value))
		}
		return textsAt(t.line, strings.Split(t.value, first))
	}
	return nil
}

// fillFields is str.format, for fields such as {}, {0} and {name}. Any other is unknown.
func (m *interpreter) fillFields(template text, arguments []value, keywords *dict) value {
	var parts []value
	for unnamed, rest := 0, template.value; rest != ""; {
		literal, after, hasField := strings.Cut(rest, "{")
		if parts = append(parts, text{literal, template.line}); !hasField {
			break
		}
		var field string
		field, rest, _ = strings.Cut(after, "}")
		if field == "" {
			field, unnamed = strconv.Itoa(unnamed), unnamed+1
		}
		if position, err := strconv.Atoi(field); err == nil {
			parts = append(parts, nth(arguments, position))
		} else {
			parts = append(parts, keywords.values[field])
		}
	}
	return m.concatenate("", parts...)
}

// isMessage reports whether a function of that name only shows its arguments, so that a command in them is advice.
func isMessage(function string) bool {
	names := []string{"print", "exit", "info", "warn", "warning", "error", "Exception"}
	return slices.Contains(names, function) || strings.HasSuffix(function, "Error")
}

func (m *interpreter) listMethod(l *list, name string, arguments []value) value {
	switch name {
	case "append", "add", "insert":
		l.items = append(l.items, nth(arguments, len(arguments)-1))
	case "extend", "update":
		l.items = append(l.items, m.elements(nth(arguments, 0))...)
	case "remove":
		if m.spend(len(l.items)) {
			l.items = slices.DeleteFunc(l.items, func(item value) bool {
				return item != nil && textOf(item).value == textOf(nth(arguments, 0)).value
			})
		}
	case "copy":
		return &list{m.elements(l)}
	}
	return nil
}

func (m *interpreter) dictMethod(d *dict, name string, arguments []value, keywords *dict) value {
	switch name {
	case "update":
		m.update(d, nth(arguments, 0))
		m.update(d, keywords)
	case "get", "pop":
		if v, ok := d.values[textOf(nth(arguments, 0)).value]; ok {
			return v
		}
		return nth(arguments, 1)
	case "copy":
		return m.add(d, nil)
	case "keys", "values", "items":
		all := m.elements(d)
		for i, key := range all {
			if v := index(d, key); name == "values" {
				all[i] = v
			} else if name == "items" {
				all[i] = &list{[]value{key, v}}
			}
		}
		return &list{all}
	}
	return nil
}
