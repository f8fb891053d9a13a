package pypi

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const maxMarkerDepth = 32

// Environment is what a marker is judged on: CPython on Linux.
type Environment struct {
	Machine string   // "x86_64" or "aarch64"
	Python  string   // in full: "3.12.11"
	Extras  []string // normalised; `extra == "x"` holds when x is among them
	Groups  []string // normalised
}

func (e Environment) value(variable string) (value string, known bool) {
	switch variable {
	case "os_name":
		return "posix", true
	case "sys_platform":
		return "linux", true
	case "platform_system":
		return "Linux", true
	case "platform_machine":
		return e.Machine, true
	case "platform_python_implementation", "python_implementation":
		return "CPython", true
	case "implementation_name":
		return "cpython", true
	case "python_full_version", "implementation_version":
		return e.Python, true
	case "python_version":
		return e.Python[:max(0, strings.LastIndex(e.Python, "."))], true
	case "platform_release", "platform_version", "extra", "extras", "dependency_groups":
		return "", true
	}
	return "", false
}

// Marker is a condition on the environment. The zero value always holds.
type Marker struct {
	operator    string // "and", "or", or a comparison
	terms       []Marker
	left, right operand
}

type operand struct {
	variable string // or "" for a literal
	literal  string
}

// ParseMarker reads what follows a requirement's semicolon.
func ParseMarker(text string) (Marker, error) {
	p := markerParser{rest: text}
	marker, err := p.list("or", 0)
	if err == nil && strings.TrimSpace(p.rest) != "" {
		err = fmt.Errorf("the marker goes on with %.40q", strings.TrimSpace(p.rest))
	}
	return marker, err
}

type markerParser struct{ rest string }

// take consumes token if it comes next, and is not the start of a longer word.
func (p *markerParser) take(token string) bool {
	rest, ok := strings.CutPrefix(strings.TrimSpace(p.rest), token)
	continuesWord := rest != "" && (isAlphanumeric(rest[0]) || rest[0] == '_')
	if !ok || isAlphanumeric(token[0]) && continuesWord {
		return false
	}
	p.rest = rest
	return true
}

// list reads terms that are joined by one word; "and" binds tighter than "or".
func (p *markerParser) list(word string, depth int) (Marker, error) {
	all := Marker{operator: word}
	for {
		var term Marker
		var err error
		if word == "or" {
			term, err = p.list("and", depth)
		} else {
			term, err = p.term(depth)
		}
		more := err == nil && p.take(word)
		if err != nil || !more && all.terms == nil {
			return term, err
		}
		if all.terms = append(all.terms, term); !more {
			return all, nil
		}
	}
}

func (p *markerParser) term(depth int) (m Marker, err error) {
	if p.take("(") {
		if depth == maxMarkerDepth {
			return m, fmt.Errorf("the marker nests more than %d deep", maxMarkerDepth)
		}
		if m, err = p.list("or", depth+1); err == nil && !p.take(")") {
			err = errors.New("a ( in the marker is never closed")
		}
		return m, err
	}
	if m.left, err = p.operand(); err != nil {
		return m, err
	}
	for _, operator := range []string{"===", "==", "!=", "~=", "<=", ">=", "<", ">", "in", "not"} {
		if p.take(operator) && (operator != "not" || p.take("in")) {
			m.operator = operator
			m.right, err = p.operand()
			return m, err
		}
	}
	return m, fmt.Errorf("the marker lacks a comparison before %.40q", strings.TrimSpace(p.rest))
}

func (p *markerParser) operand() (operand, error) {
	text := strings.TrimSpace(p.rest)
	if text != "" && (text[0] == '"' || text[0] == '\'') {
		literal, rest, closed := strings.Cut(text[1:], text[:1])
		if !closed {
			return operand{}, errors.New("a quotation mark in the marker is never closed")
		}
		p.rest = rest
		return operand{literal: literal}, nil
	}
	name, rest := cutName(text)
	variable := strings.ReplaceAll(name, ".", "_")
	if _, known := (Environment{}).value(variable); !known {
		return operand{}, fmt.Errorf(
			"the marker has %.40q where a variable such as sys_platform, or a quoted value, belongs", text)
	}
	p.rest = rest
	return operand{variable: variable}, nil
}

// Holds reports whether the marker is true in env.
func (m Marker) Holds(env Environment) bool {
	switch m.operator {
	case "":
		return true
	case "and":
		return !slices.ContainsFunc(m.terms, func(term Marker) bool { return !term.Holds(env) })
	case "or":
		return slices.ContainsFunc(m.terms, func(term Marker) bool { return term.Holds(env) })
	}
	wanted := m.operator != "!=" && m.operator != "not"
	switch m.left.variable + m.right.variable {
	case "extra", "extras":
		return slices.Contains(env.Extras, Normalize(m.left.literal+m.right.literal)) == wanted
	case "dependency_groups":
		return slices.Contains(env.Groups, Normalize(m.left.literal+m.right.literal)) == wanted
	}
	return compare(m.left.in(env), m.operator, m.right.in(env))
}

func (o operand) in(env Environment) string {
	if value, ok := env.value(o.variable); ok {
		return value
	}
	return o.literal
}

// compare goes by version where both sides are versions, else by text.
func compare(left, operator, right string) bool {
	if operator == "in" || operator == "not" {
		return strings.Contains(right, left) == (operator == "in")
	}
	if left != "" && '0' <= left[0] && left[0] <= '9' {
		v, err := ParseVersion(left)
		if clauses, clauseErr := parseClause(operator, strings.TrimSpace(right)); err == nil && clauseErr == nil {
			return Specifier{clauses: clauses}.Contains(v)
		}
	}
	order := strings.Compare(left, right)
	switch operator {
	case "!=":
		return order != 0
	case "<":
		return order < 0
	case "<=":
		return order <= 0
	case ">":
		return order > 0
	case ">=":
		return order >= 0
	}
	return order == 0
}
