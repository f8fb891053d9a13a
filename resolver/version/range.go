package version

import (
	"fmt"
	"slices"
	"strings"
)

// Range is a set of versions, such as ">=8.9,<9". The zero value holds all of them.
//
// A bound is compared on as many parts as it has, so "8.9" and "==8.9" are
// prefixes, "<=9.10" includes 9.10.2.21, and ">9.10" starts at 9.11.
type Range struct{ clauses []clause }

type clause struct {
	operator string
	bound    Version
}

// ParseRange reads comma-separated clauses. "*" and the empty string mean any version.
func ParseRange(text string) (Range, error) {
	var r Range
	for field := range strings.SplitSeq(text, ",") {
		field = strings.ToLower(strings.TrimSpace(field))
		if field == "" || field == "*" {
			continue
		}
		rest := strings.TrimLeft(field, "<>=!~^")
		operator := field[:len(field)-len(rest)]
		rest = strings.TrimPrefix(strings.TrimSpace(rest), "v")
		bound, err := Parse(strings.TrimSuffix(strings.TrimSuffix(rest, ".*"), ".x"))
		clauses := expand(operator, bound)
		if err != nil || clauses == nil {
			return Range{}, fmt.Errorf("%q is not a version or a range such as \"12.4\", \">=8.9,<9\" or \"*\"", text)
		}
		r.clauses = append(r.clauses, clauses...)
	}
	return r, nil
}

func expand(operator string, bound Version) []clause {
	switch operator {
	case "", "=", "==":
		return []clause{{"", bound}}
	case "<", "<=", ">", ">=", "!=":
		return []clause{{operator, bound}}
	case "~=":
		return []clause{{">=", bound}, {"", bound.Prefix(max(1, bound.count-1))}}
	case "~":
		return []clause{{">=", bound}, {"", bound.Prefix(2)}}
	case "^":
		return []clause{{">=", bound}, {"", bound.Prefix(1)}}
	}
	return nil
}

// MustParseRange is ParseRange for text that is part of the program.
func MustParseRange(text string) Range {
	r, err := ParseRange(text)
	if err != nil {
		panic(err)
	}
	return r
}

// AtLeast is the range of v and everything newer.
func AtLeast(v Version) Range { return Range{[]clause{{">=", v}}} }

// Within is the range of the versions that start with prefix.
func Within(prefix Version) Range {
	if prefix.IsZero() {
		return Range{}
	}
	return Range{[]clause{{"", prefix}}}
}

// And is the range of the versions in both r and other.
func (r Range) And(other Range) Range {
	clauses := slices.Clone(r.clauses)
	for _, c := range other.clauses {
		if !slices.Contains(clauses, c) {
			clauses = append(clauses, c)
		}
	}
	return Range{clauses}
}

// IsAny reports whether r has no bounds.
func (r Range) IsAny() bool { return len(r.clauses) == 0 }

// Contains reports whether v is in r.
func (r Range) Contains(v Version) bool {
	for _, c := range r.clauses {
		if !c.admits(v.compareFirst(c.bound.count, c.bound)) {
			return false
		}
	}
	return true
}

func (c clause) admits(order int) bool {
	switch c.operator {
	case "<":
		return order < 0
	case "<=":
		return order <= 0
	case ">":
		return order > 0
	case ">=":
		return order >= 0
	case "!=":
		return order != 0
	}
	return order == 0
}

// Floor is the highest lower bound that r names, or the zero version.
func (r Range) Floor() Version {
	var floor Version
	for _, c := range r.clauses {
		if (c.operator == "" || c.operator[0] == '>') && !c.bound.Less(floor) {
			floor = c.bound
		}
	}
	return floor
}

func (r Range) String() string {
	if r.IsAny() {
		return "*"
	}
	fields := make([]string, len(r.clauses))
	for i, c := range r.clauses {
		fields[i] = c.operator + c.bound.text
	}
	return strings.Join(fields, ",")
}
