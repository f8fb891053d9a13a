package pysource

import (
	"slices"
	"strconv"
	"strings"
)

func (m *interpreter) evaluate(e *expression, names scope) value {
	m.depth++
	defer func() { m.depth-- }()
	if !m.spend(1) {
		return nil
	}
	part := func(i int) value { return m.evaluate(e.parts[i], names) }
	switch e.form {
	case formLeaf:
		return m.leaf(e.token, names)
	case formStrings:
		return m.concatenate("", m.evaluateAll(e.parts, names)...)
	case formList:
		return &list{m.evaluateAll(e.parts, names)}
	case formDict:
		d := newDict()
		for _, item := range e.parts {
			m.store(d, item, names)
		}
		return d
	case formComprehension:
		var result value = &list{}
		if e.parts[0].form == formPair {
			result = newDict()
		}
		m.comprehend(result, e.parts[0], e.parts[1:], names)
		return result
	case formAttribute:
		switch dottedName(e) {
		case "sys.platform":
			return text{value: "linux"}
		case "os.name":
			return text{value: "posix"}
		case "sys.argv", "os.environ":
			return &list{}
		}
		if object := part(0); isFile(object) {
			return object
		}
	case formIndex:
		return index(part(0), part(1))
	case formCall:
		return m.call(e, names)
	case formConditional:
		if m.test(e.parts[1], names) == no {
			return part(2)
		}
		return part(0)
	case "or":
		if m.test(e.parts[0], names) == no {
			return part(1)
		}
		return part(0)
	case "and", "not", "==", "!=", "is", "in", "not in", "<", "<=", ">", ">=":
		return m.test(e, names) != no
	case "+", "|":
		return m.add(part(0), part(1))
	case "/":
		return m.joinPath(part(0), part(1))
	case "%":
		return m.format(part(0), m.elementsOrSelf(part(1)))
	}
	return nil
}

func (m *interpreter) evaluateAll(parts []*expression, names scope) []value {
	var all []value
	for _, part := range parts {
		if part.form == formStar {
			all = append(all, m.elements(m.evaluate(part.parts[0], names))...)
		} else {
			all = append(all, m.evaluate(part, names))
		}
	}
	return all
}

func (m *interpreter) elementsOrSelf(v value) []value {
	if _, isList := v.(*list); isList {
		return m.elements(v)
	}
	return []value{v}
}

func (m *interpreter) leaf(t token, names scope) value {
	switch t.kind {
	case stringToken:
		return text{t.text, t.line}
	case formatToken:
		return m.interpolate(t, names)
	}
	if number, err := strconv.Atoi(t.text); err == nil {
		return number
	}
	if v, ok := names[t.text]; ok {
		return v
	}
	return m.globals[t.text]
}

// interpolate reads an f-string.
func (m *interpreter) interpolate(t token, names scope) value {
	if !m.spend(len(t.text)) {
		return nil
	}
	var parts []value
	for rest := t.text; rest != ""; {
		literal, field, hasField := strings.Cut(rest, "{")
		field, rest, _ = strings.Cut(field, "}")
		parts = append(parts, text{literal, t.line})
		if hasField {
			p := parser{tokens: (&scanner{rest: field, line: t.line}).logicalLine()}
			parts = append(parts, m.evaluate(p.expression(), names))
		}
	}
	return m.concatenate("", parts...)
}

// format puts values in the places of a template, in order.
func (m *interpreter) format(template value, values []value) value {
	t, ok := template.(text)
	if !ok || !m.spend(len(t.value)) {
		return nil
	}
	var parts []value
	for i, literal := range strings.Split(t.value, "%s") {
		if i > 0 {
			parts = append(parts, nth(values, i-1))
		}
		parts = append(parts, text{literal, t.line})
	}
	return m.concatenate("", parts...)
}

// dottedName spells a name such as os.path.join. What is not a name in it is left empty.
func dottedName(e *expression) string {
	const most = 3
	name := ""
	for range most {
		if e.form != formAttribute {
			return e.token.text + name
		}
		name, e = "."+e.token.text+name, e.parts[0]
	}
	return name
}

// store adds "key: value", "key=value" or "**other" to a dict.
func (m *interpreter) store(d *dict, item *expression, names scope) {
	switch item.form {
	case formPair:
		d.set(m.evaluate(item.parts[0], names), m.evaluate(item.parts[1], names))
	case formKeyword:
		d.set(text{item.token.text, item.token.line}, m.evaluate(item.parts[0], names))
	case formStar:
		m.update(d, m.evaluate(item.parts[0], names))
	}
}

func (m *interpreter) comprehend(result value, item *expression, clauses []*expression, names scope) {
	m.depth++
	defer func() { m.depth-- }()
	switch {
	case !m.spend(1):
	case len(clauses) == 0:
		if l, ok := result.(*list); ok {
			l.items = append(l.items, m.evaluate(item, names))
		} else {
			m.store(result.(*dict), item, names)
		}
	case clauses[0].form == formFor:
		for _, element := range m.elements(m.evaluate(clauses[0].parts[1], names)) {
			m.assign(clauses[0].parts[0], element, names)
			m.comprehend(result, item, clauses[1:], names)
		}
	case m.test(clauses[0], names) != no:
		m.comprehend(result, item, clauses[1:], names)
	}
}

func index(object, key value) value {
	switch object := object.(type) {
	case *dict:
		return object.values[textOf(key).value]
	case *list:
		if i, ok := key.(int); ok && i < 0 {
			return nth(object.items, len(object.items)+i)
		} else if ok {
			return nth(object.items, i)
		}
	case file:
		return object
	}
	return nil
}

func (m *interpreter) add(a, b value) value {
	either := func(is func(value) bool) bool { return is(a) || is(b) }
	switch {
	case either(func(v value) bool { _, ok := v.(text); return ok }):
		return m.concatenate("", a, b)
	case either(func(v value) bool { _, ok := v.(*dict); return ok }):
		d := newDict()
		m.update(d, a)
		m.update(d, b)
		return d
	case either(func(v value) bool { _, ok := v.(*list); return ok }), either(isFile):
		return &list{slices.Concat(m.elements(a), m.elements(b))}
	}
	return nil
}

// truth is the outcome of a condition.
type truth int

const (
	no           truth = iota
	forSomeLines       // it asks about a line of a file
	yes
)

func truthOf(holds bool) truth {
	if holds {
		return yes
	}
	return no
}

func (t truth) negated() truth { return yes - t }

func (m *interpreter) test(e *expression, names scope) truth {
	m.depth++
	defer func() { m.depth-- }()
	if !m.spend(1) {
		return no
	}
	switch e.form {
	case "not":
		return m.test(e.parts[0], names).negated()
	case "and":
		return min(m.test(e.parts[0], names), m.test(e.parts[1], names))
	case "or":
		return max(m.test(e.parts[0], names), m.test(e.parts[1], names))
	case "==", "is", "in":
		return m.compare(e, names)
	case "!=", "not in":
		return m.compare(e, names).negated()
	case "<", "<=", ">", ">=":
		// These nearly always compare a version, and what is installed is likely to be new.
		return truthOf(e.form[0] == '>')
	}
	switch v := m.evaluate(e, names).(type) {
	case bool:
		return truthOf(v)
	case int:
		return truthOf(v != 0)
	case text:
		return truthOf(v.value != "")
	case *list:
		return truthOf(len(v.items) > 0)
	case *dict:
		return truthOf(len(v.keys) > 0)
	case none:
		return no
	case file:
		return forSomeLines
	}
	return m.guess(e)
}

// compare evaluates an equality or a membership. For "!=" and "not in", the caller negates the result.
func (m *interpreter) compare(e *expression, names scope) truth {
	a, b := m.evaluate(e.parts[0], names), m.evaluate(e.parts[1], names)
	equalsA := func(other value) bool {
		if t, ok := a.(text); ok {
			return t.value == textOf(other).value
		}
		return a == other
	}
	whole, isText := b.(text)
	switch {
	case isFile(a) || isFile(b):
		return forSomeLines
	case a == nil || b == nil:
		return m.guess(e)
	case !strings.HasSuffix(e.form, "in"):
		return truthOf(equalsA(b))
	case isText:
		return truthOf(m.spend(len(whole.value)/bytesPerStep) && strings.Contains(whole.value, textOf(a).value))
	}
	return truthOf(slices.ContainsFunc(m.elements(b), equalsA))
}

// guess decides a condition whose value is unknown by the words in its source.
func (m *interpreter) guess(e *expression) truth {
	var words []string
	for _, t := range e.source {
		if t.text != "not" && m.spend(1+len(t.text)) {
			words = append(words, t.text)
		}
	}
	return truthOf(m.isLikely(strings.Join(words, " ")))
}
