package pypi

import (
	"fmt"
	"slices"
	"strings"
)

// maxClauses bounds the time of Example, which grows with the square of the clauses.
const maxClauses = 256

// Specifier is a set of versions. The zero value holds all of them.
type Specifier struct {
	clauses []Clause
	choices [][][]Clause // from Poetry's and conda's "or": in each choice, one list must hold
}

// Clause is one comparison, such as ">=2.1" or "==2.1.*".
type Clause struct {
	Operator string // ==, !=, <, <=, > or >=; "~=" is read as two clauses, and "===" as "=="
	Version  Version
	Prefix   bool // written with ".*"
}

// ParseSpecifier reads comma-separated PEP 440 clauses. The empty string means any version.
func ParseSpecifier(text string) (Specifier, error) {
	var s Specifier
	for field := range strings.SplitSeq(text, ",") {
		if field = strings.TrimSpace(field); field == "" {
			continue
		}
		clauses, err := parseClause(splitOperator(field))
		if err != nil {
			return Specifier{}, err
		}
		if s.clauses = append(s.clauses, clauses...); len(s.clauses) > maxClauses {
			return Specifier{}, tooManyClauses()
		}
	}
	return s, nil
}

func tooManyClauses() error {
	return fmt.Errorf("a version range has more than %d clauses", maxClauses)
}

func splitOperator(field string) (operator, rest string) {
	rest = strings.TrimLeft(field, "<>=!~^")
	return field[:len(field)-len(rest)], strings.TrimSpace(rest)
}

// parseClause also takes what old pips took and old projects still hold: ">=1.*" and ">=2.0+cu118".
func parseClause(operator, text string) ([]Clause, error) {
	bare, prefix := strings.CutSuffix(text, ".*")
	v, err := ParseVersion(bare)
	if err != nil {
		return nil, err
	}
	switch operator {
	case "==", "===", "!=":
		if prefix && v.Compare(v.Base()) != 0 {
			return nil, fmt.Errorf("%.60q may have only numbers before .*", text)
		}
		return []Clause{{operator[:2], v, prefix}}, nil
	case "<", "<=", ">", ">=":
		return []Clause{{operator, v, false}}, nil
	case "~=":
		if len(v.release) < 2 {
			return nil, fmt.Errorf("~=%.60s needs at least two numbers", text)
		}
		series := Version{epoch: v.epoch, release: v.release[:len(v.release)-1]}
		return []Clause{{">=", v, false}, {"==", series, true}}, nil
	}
	return nil, fmt.Errorf("%.60q needs one of ==, !=, >=, <=, >, < and ~= before the version", operator+text)
}

// Exactly is the specifier "==v".
func Exactly(v Version) Specifier { return Specifier{clauses: []Clause{{"==", v, false}}} }

// And is the set of the versions in both s and other.
func (s Specifier) And(other Specifier) Specifier {
	return Specifier{slices.Concat(s.clauses, other.clauses), slices.Concat(s.choices, other.choices)}
}

// IsAny reports whether s has no bounds.
func (s Specifier) IsAny() bool { return len(s.clauses)+len(s.choices) == 0 }

// Len is the number of clauses, those beside an "or" too.
func (s Specifier) Len() int { return len(s.bounds()) }

func (s Specifier) bounds() []Clause {
	return slices.Concat(s.clauses, slices.Concat(slices.Concat(s.choices...)...))
}

// Clauses lists the comparisons that every version in s meets.
func (s Specifier) Clauses() []Clause { return s.clauses }

// Exact gives the one version that s names with "==", with its local part if any clause has one.
func (s Specifier) Exact() (Version, bool) {
	var exact Version
	for _, c := range s.clauses {
		if c.Operator == "==" && !c.Prefix && exact.local == "" {
			exact = c.Version
		}
	}
	return exact, !exact.isZero()
}

// Public is s without the local parts of its versions, so that "==2.1+cu118" holds 2.1.
func (s Specifier) Public() Specifier {
	public := Specifier{choices: s.choices}
	for _, c := range s.clauses {
		if c.Operator != "!=" {
			c.Version = c.Version.Public()
		}
		public.clauses = append(public.clauses, c)
	}
	return public
}

// Contains reports whether v is in s.
func (s Specifier) Contains(v Version) bool {
	admitted := func(clauses []Clause) bool {
		return !slices.ContainsFunc(clauses, func(c Clause) bool { return !c.admits(v) })
	}
	for _, choice := range s.choices {
		if !slices.ContainsFunc(choice, admitted) {
			return false
		}
	}
	return admitted(s.clauses)
}

func (c Clause) admits(v Version) bool {
	order := v.Public().Compare(c.Version.Public())
	sameBase := v.Base().Compare(c.Version.Base()) == 0
	switch c.Operator {
	case "<=":
		return order <= 0
	case ">=":
		return order >= 0
	case "<":
		// By PEP 440, "<2.0" does not admit 2.0rc1.
		isOwnPrerelease := sameBase && v.IsPrerelease() && !c.Version.IsPrerelease()
		return order < 0 && !isOwnPrerelease
	case ">":
		// Likewise, ">2.0" does not admit 2.0.post1.
		isOwnPostRelease := sameBase && v.post.set && !c.Version.post.set
		return order > 0 && !isOwnPostRelease
	}
	equal := order == 0 && (c.Version.local == "" || compareLocal(v.local, c.Version.local) == 0)
	if c.Prefix {
		equal = v.compareFirst(len(c.Version.release), c.Version) == 0
	}
	return equal == (c.Operator == "==")
}

// Example finds a version in s, at or beside one of its bounds. There is none if its clauses contradict each other.
func (s Specifier) Example() (Version, bool) {
	for _, c := range s.bounds() {
		n := len(c.Version.release)
		for _, v := range []Version{c.Version, c.Version.next(max(n, 3)), c.Version.next(n), c.Version.next(n + 3)} {
			if s.Contains(v) {
				return v, true
			}
		}
	}
	zero := Version{release: []int{0}}
	return zero, s.Contains(zero)
}

// String is the same for specifiers that differ only in spelling or in the order of their clauses.
func (s Specifier) String() string {
	fields := clauseTexts(s.clauses)
	for _, choice := range s.choices {
		var sides []string
		for _, clauses := range choice {
			sides = append(sides, strings.Join(clauseTexts(clauses), ","))
		}
		fields = append(fields, "("+strings.Join(sides, " || ")+")")
	}
	return strings.Join(fields, ",")
}

func clauseTexts(clauses []Clause) []string {
	sorted := slices.SortedFunc(slices.Values(clauses), func(a, b Clause) int {
		if order := a.Version.Compare(b.Version); order != 0 {
			return order
		}
		return strings.Compare(b.String(), a.String())
	})
	texts := make([]string, len(sorted))
	for i, c := range sorted {
		texts[i] = c.String()
	}
	return slices.Compact(texts)
}

func (c Clause) String() string {
	if c.Prefix {
		return c.Operator + c.Version.String() + ".*"
	}
	return c.Operator + c.Version.String()
}
