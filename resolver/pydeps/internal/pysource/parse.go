package pysource

import "slices"

// expression is a node of the syntax tree.
// Its form is an operator such as "+" or "not in", or one of the constants below.
type expression struct {
	form   string
	token  token // of a leaf; the name of an attribute or a keyword argument
	parts  []*expression
	source []token // of an operand or a comparison
}

// The comments list each form's parts.
const (
	formUnknown       = "unknown"
	formLeaf          = "leaf"
	formStrings       = "strings"       // literals side by side
	formList          = "list"          // or a tuple or a set
	formDict          = "dict"          // of pairs and of "**"
	formPair          = "pair"          // key, value
	formKeyword       = "keyword"       // value
	formAttribute     = "attribute"     // object
	formIndex         = "index"         // object, key
	formCall          = "call"          // function, arguments
	formConditional   = "conditional"   // value, condition, other value
	formComprehension = "comprehension" // item, clauses
	formFor           = "for"           // target, iterable
	formStar          = "star"          // value
)

// parser reads the tokens of one statement. What it does not understand becomes formUnknown.
type parser struct {
	tokens []token
	depth  int
}

func (p *parser) sees(texts ...string) bool {
	if len(p.tokens) == 0 {
		return false
	}
	next := p.tokens[0]
	return (next.kind == nameToken || next.kind == operatorToken) && slices.Contains(texts, next.text)
}

func (p *parser) next() (t token) {
	if len(p.tokens) > 0 {
		t, p.tokens = p.tokens[0], p.tokens[1:]
	}
	return t
}

func (p *parser) accept(texts ...string) bool {
	found := p.sees(texts...)
	if found {
		p.next()
	}
	return found
}

func node(form string, parts ...*expression) *expression {
	return &expression{form: form, parts: parts}
}

// tuple reads what may be several expressions with no brackets around them.
func (p *parser) tuple(item func() *expression) *expression {
	first := item()
	if !p.sees(",") {
		return first
	}
	all := node(formList, first)
	for p.accept(",") && len(p.tokens) > 0 && !p.sees("=", "in", ":") {
		all.parts = append(all.parts, item())
	}
	return all
}

func (p *parser) expression() *expression {
	if p.depth++; p.depth > maxDepth {
		p.tokens = nil
	}
	defer func() { p.depth-- }()
	if p.accept("*", "**") {
		return node(formStar, p.expression())
	}
	value := p.binary(0)
	if !p.accept("if") {
		return value
	}
	condition := p.binary(0)
	p.accept("else")
	return node(formConditional, value, condition, p.expression())
}

const (
	comparisonLevel = 2
	operandLevel    = 5
)

func operatorsOf(level int) []string {
	switch level {
	case 0:
		return []string{"or"}
	case 1:
		return []string{"and"}
	case comparisonLevel:
		return []string{"==", "!=", "<", "<=", ">", ">=", "in", "not", "is"}
	case 3:
		return []string{"+", "-", "|", "&"}
	}
	return []string{"*", "/", "//", "%"}
}

func (p *parser) binary(level int) *expression {
	if level == operandLevel {
		return p.operand()
	}
	negated := false
	for level == comparisonLevel && p.accept("not") {
		negated = !negated
	}
	start := p.tokens
	left := p.binary(level + 1)
	for p.sees(operatorsOf(level)...) {
		operator := p.next().text
		if operator == "not" && p.accept("in") {
			operator = "not in"
		} else if operator == "is" && p.accept("not") {
			operator = "!="
		}
		left = node(operator, left, p.binary(level+1))
	}
	left.source = start[:len(start)-len(p.tokens)]
	if negated {
		return node("not", left)
	}
	return left
}

func (p *parser) operand() *expression {
	e := p.atom()
	for {
		switch {
		case p.accept("."):
			e = &expression{form: formAttribute, token: p.next(), parts: []*expression{e}}
		case p.accept("("):
			arguments, _ := p.items()
			e = node(formCall, append([]*expression{e}, arguments...)...)
		case p.accept("["):
			keys, _ := p.items()
			e = node(formIndex, e, append(keys, node(formUnknown))[0])
		default:
			return e
		}
	}
}

func (p *parser) seesString() bool {
	return len(p.tokens) > 0 && (p.tokens[0].kind == stringToken || p.tokens[0].kind == formatToken)
}

func (p *parser) atom() *expression {
	switch {
	case p.seesString():
		e := node(formStrings)
		for p.seesString() {
			e.parts = append(e.parts, &expression{form: formLeaf, token: p.next()})
		}
		return e
	case p.sees("(", "[", "{"):
		bracket := p.next().text
		items, hasComma := p.items()
		isSingle := len(items) == 1 && !hasComma
		looksLikeDict := len(items) == 0 || items[0].form == formPair || items[0].form == formStar
		switch {
		case isSingle && (bracket == "(" || items[0].form == formComprehension):
			return items[0]
		case bracket == "{" && looksLikeDict:
			return node(formDict, items...)
		}
		return node(formList, items...)
	case p.accept("-"):
		return &expression{form: formLeaf, token: token{text: "-" + p.next().text}}
	case len(p.tokens) > 0 && p.tokens[0].kind == nameToken:
		return &expression{form: formLeaf, token: p.next()}
	}
	return node(formUnknown)
}

// items reads the items of a list, a dict or a call, and its closing bracket.
func (p *parser) items() (all []*expression, hasComma bool) {
	for len(p.tokens) > 0 && !p.accept(")", "]", "}") {
		item := p.item()
		if !p.sees(",", ")", "]", "}") {
			item = node(formUnknown)
			p.skipItem()
		}
		all = append(all, item)
		hasComma = p.accept(",") || hasComma
	}
	return all, hasComma
}

func (p *parser) skipItem() {
	for brackets := 0; len(p.tokens) > 0 && (brackets > 0 || !p.sees(",", ")", "]", "}")); p.next() {
		if p.sees("(", "[", "{") {
			brackets++
		} else if p.sees(")", "]", "}") {
			brackets--
		}
	}
}

func (p *parser) item() *expression {
	item := p.expression()
	if p.accept(":") {
		item = node(formPair, item, p.expression())
	}
	if p.accept("=") {
		if item.form == formPair { // a parameter with its type
			item = item.parts[0]
		}
		return &expression{form: formKeyword, token: item.token, parts: []*expression{p.expression()}}
	}
	if !p.sees("for") {
		return item
	}
	item = node(formComprehension, item)
	for p.depth <= maxDepth {
		if p.accept("if") {
			item.parts = append(item.parts, p.nested())
		} else if p.accept("for") {
			p.depth++
			target := p.tuple(p.operand)
			p.depth--
			p.accept("in")
			item.parts = append(item.parts, node(formFor, target, p.nested()))
		} else {
			break
		}
	}
	return item
}

// nested reads a clause of a comprehension, which an "if" ends.
func (p *parser) nested() *expression {
	p.depth++
	defer func() { p.depth-- }()
	return p.binary(0)
}
