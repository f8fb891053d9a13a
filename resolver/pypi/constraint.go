package pypi

import (
	"slices"
	"strings"
)

// ParsePoetry reads one of Poetry's constraints, such as "^2.1", "~2.1.0", "2.1.*" or ">=2 <3 || 1.13.1".
func ParsePoetry(text string) (Specifier, error) {
	return parseConstraint(text, func(operator, rest string) ([]Clause, error) {
		switch operator {
		case "", "=":
			return parseClause("==", rest)
		case "^", "~":
			v, err := ParseVersion(strings.TrimSuffix(rest, ".*"))
			if err != nil {
				return nil, err
			}
			// "~" keeps the first two numbers fixed, and "^" all up to the first that is not 0.
			kept := min(2, len(v.release))
			if operator == "^" {
				kept = 1 + slices.IndexFunc(v.release, func(part int) bool { return part != 0 })
			}
			if kept == 0 {
				kept = len(v.release)
			}
			return []Clause{{">=", v, false}, {"<", v.next(kept), false}}, nil
		}
		return parseClause(operator, rest)
	})
}

// ParseConda reads the version of a conda match specification, such as "=2.5", "2.5.*", "==2.5.1" or ">=2,<3|1.13.1".
// A single "=", like no operator, names a prefix.
func ParseConda(text string) (Specifier, error) {
	return parseConstraint(text, func(operator, rest string) ([]Clause, error) {
		bare := strings.TrimSuffix(strings.TrimSuffix(rest, "*"), ".")
		if operator == "" || operator == "=" {
			if bare == rest && isOneRelease(bare) {
				return parseClause("==", bare)
			}
			return parseClause("==", bare+".*")
		}
		if bare != rest {
			bare += ".*"
		}
		return parseClause(operator, bare)
	})
}

// isOneRelease reports whether a version is too precise to be a prefix: it has three numbers, or a suffix.
func isOneRelease(text string) bool {
	v, err := ParseVersion(text)
	return err == nil && (len(v.release) >= 3 || v.Compare(v.Base()) != 0)
}

// parseConstraint reads alternatives between "|", each a list of clauses between commas or spaces.
func parseConstraint(text string, parse func(operator, rest string) ([]Clause, error)) (Specifier, error) {
	var sides [][]Clause
	count := 0
	for side := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '|' }) {
		var all []Clause
		pending := "" // an operator with a space after it
		for word := range strings.FieldsSeq(strings.ReplaceAll(side, ",", " ")) {
			operator, rest := splitOperator(pending + word)
			if pending = ""; rest == "" {
				pending = operator
			}
			if count++; count > maxClauses {
				return Specifier{}, tooManyClauses()
			}
			if rest == "" || rest == "*" {
				continue
			}
			clauses, err := parse(operator, rest)
			if err != nil {
				return Specifier{}, err
			}
			all = append(all, clauses...)
		}
		if pending != "" {
			return Specifier{}, notAVersion(side)
		}
		sides = append(sides, all)
	}
	switch {
	case len(sides) == 0 || slices.ContainsFunc(sides, func(side []Clause) bool { return len(side) == 0 }):
		return Specifier{}, nil
	case len(sides) == 1:
		return Specifier{clauses: sides[0]}, nil
	}
	return Specifier{choices: [][][]Clause{sides}}, nil
}
