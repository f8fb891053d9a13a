package pysource

import "slices"

// bytesPerStep is how much text may be made or searched for one step.
const bytesPerStep = 16

type scope map[string]value

// interpreter follows the statements of one file.
type interpreter struct {
	globals     scope
	processor   string
	isLikely    func(words string) bool
	everyBranch bool
	steps       int
	depth       int

	setup    *dict // the keyword arguments of setup()
	commands []Item
}

func newInterpreter(processor string, isLikely func(string) bool) *interpreter {
	return &interpreter{processor: processor, isLikely: isLikely, globals: scope{
		"__name__": text{value: "__main__"}, "True": true, "False": false, "None": none{},
	}}
}

// spend adds to the count of steps, and reports whether the count and the depth are still within their limits.
func (m *interpreter) spend(steps int) bool {
	m.steps += steps
	return m.steps <= maxSteps && m.depth <= maxDepth
}

// exit is how a block ended early. The zero value is a block that ran to its end.
type exit struct {
	keyword string // "return", "continue" or "break"
	result  value
}

func (m *interpreter) run(block []*statement, names scope) exit {
	m.depth++
	defer func() { m.depth-- }()
	taken := false // an earlier branch of the current if, elif and else has run
	var last exit
	for _, s := range block {
		if !m.spend(len(s.tokens)) {
			break
		}
		p := &parser{tokens: s.tokens[1:]}
		var ended exit
		switch keyword := s.keyword(); keyword {
		case "if", "elif":
			if taken = taken && keyword == "elif"; !taken {
				ended, taken = m.branch(p, s, names)
			}
		case "else":
			if !taken {
				ended = m.run(bodyOf(p, s), names)
			}
		case "try", "finally":
			ended, taken = m.run(bodyOf(p, s), names), false
		case "with":
			ended = m.with(p, s, names)
		case "for":
			ended = m.loop(p, s, names)
		case "def":
			name := p.next().text
			p.accept("(")
			parameters, _ := p.items()
			names[name] = &function{parameters, bodyOf(p, s)}
		case "return":
			ended = exit{keyword, m.evaluate(p.tuple(p.expression), names)}
			m.record(ended.result)
		case "continue", "break":
			ended = exit{keyword: keyword}
		case "import", "from", "class", "except", "while", "raise", "assert", "del", "global":
		default:
			m.assignment(&parser{tokens: s.tokens}, names)
		}
		if ended.keyword != "" && !m.everyBranch {
			return ended
		} else if ended.keyword == "return" {
			last = ended
		}
	}
	return last
}

// bodyOf gives the block of a compound statement, which may stand after its colon.
func bodyOf(p *parser, s *statement) []*statement {
	for len(p.tokens) > 0 && !p.accept(":") {
		p.next()
	}
	if len(s.body) == 0 && len(p.tokens) > 0 {
		return []*statement{{tokens: p.tokens}}
	}
	return s.body
}

// branch runs an if or an elif, and reports whether the rest of its chain is ruled out.
func (m *interpreter) branch(p *parser, s *statement, names scope) (ended exit, taken bool) {
	holds := m.test(p.expression(), names)
	body := bodyOf(p, s)
	switch {
	case m.everyBranch:
		return m.run(body, names), false
	case holds == forSomeLines:
		m.run(body, names) // its continue skips only those lines
	case holds == yes:
		return m.run(body, names), true
	}
	return exit{}, false
}

func (m *interpreter) with(p *parser, s *statement, names scope) exit {
	for more := true; more; more = p.accept(",") {
		opened := m.evaluate(p.expression(), names)
		if p.accept("as") {
			m.assign(p.operand(), opened, names)
		}
	}
	return m.run(bodyOf(p, s), names)
}

func (m *interpreter) loop(p *parser, s *statement, names scope) exit {
	target := p.tuple(p.operand)
	p.accept("in")
	elements := m.elements(m.evaluate(p.tuple(p.expression), names))
	body := bodyOf(p, s)
	for _, element := range elements {
		m.assign(target, element, names)
		if ended := m.run(body, names); ended.keyword == "return" {
			return ended
		} else if ended.keyword == "break" {
			break
		}
	}
	return exit{}
}

// assignment runs an assignment, or a statement that is only an expression.
func (m *interpreter) assignment(p *parser, names scope) {
	sides := []*expression{p.tuple(p.expression)}
	if p.accept(":") {
		p.expression() // the type
	}
	if p.sees("+=", "|=") {
		operator := p.next().text[:1]
		m.assign(sides[0], m.evaluate(node(operator, sides[0], p.tuple(p.expression)), names), names)
		return
	}
	for p.accept("=") {
		sides = append(sides, p.tuple(p.expression))
	}
	v := m.evaluate(sides[len(sides)-1], names)
	for _, target := range sides[:len(sides)-1] {
		m.assign(target, v, names)
		m.record(v)
	}
}

func (m *interpreter) assign(target *expression, v value, names scope) {
	if !m.spend(1) {
		return
	}
	switch target.form {
	case formLeaf:
		names[target.token.text] = v
	case formIndex:
		if d, ok := m.evaluate(target.parts[0], names).(*dict); ok {
			d.set(m.evaluate(target.parts[1], names), v)
		}
	case formList:
		elements := m.elements(v)
		for i, part := range target.parts {
			m.assign(part, nth(elements, i), names)
		}
	}
}

// invoke calls a function of the file.
func (m *interpreter) invoke(f *function, arguments []value, keywords *dict) value {
	names := scope{}
	for i, parameter := range f.parameters {
		if !m.spend(1) {
			return nil
		}
		if parameter.form == formPair { // it has a type
			parameter = parameter.parts[0]
		}
		name := parameter.token.text
		given, isNamed := keywords.values[name]
		switch {
		case parameter.form == formStar && parameter.parts[0].token.text == "kwargs":
			names["kwargs"] = keywords
		case parameter.form == formStar:
			names[parameter.parts[0].token.text] = &list{slices.Clone(arguments[min(i, len(arguments)):])}
		case i < len(arguments):
			names[name] = arguments[i]
		case !isNamed && parameter.form == formKeyword:
			names[name] = m.evaluate(parameter.parts[0], m.globals)
		default:
			names[name] = given
		}
	}
	return m.run(f.body, names).result
}
