package merge

import (
	_ "embed"
	"regexp"
	"slices"
	"strings"

	"gpuenv/resolver/table"
)

//go:embed data/unsealed.tsv
var shapeTable string

// shape is a row of data/unsealed.tsv.
type shape struct {
	format   string
	required string // how the statement begins, if every export has one
	isList   bool
	pattern  *regexp.Regexp
}

func (s Syntax) shapes() []shape {
	all := table.Read(shapeTable, func(row table.Row) shape {
		pattern := regexp.MustCompile("^(?:" + row.Text("pattern") + ")$")
		return shape{row.Text("format"), row.Text("required"), row.Yes("list"), pattern}
	})
	return slices.DeleteFunc(all, func(sh shape) bool { return sh.format != s.Format })
}

// ownByShape finds gpuenv's statements in an export without a seal, as release 0.1.0 wrote them.
func (s Syntax) ownByShape(part []line, export string) ([]owned, error) {
	shapes, freshWords := s.shapes(), words(export)
	var own []owned
	lastOf, keys := map[int]int{}, map[string]bool{}
	for i := slices.IndexFunc(part, s.isHeader) + 1; i < len(part); i++ {
		l := part[i]
		kind := slices.IndexFunc(shapes, func(sh shape) bool { return sh.pattern.MatchString(l.text) })
		if kind < 0 {
			continue
		}
		// gpuenv wrote each statement once, and each list in one piece and in order. Any other is the user's.
		isUsers := keys[l.key()]
		if last, isBegun := lastOf[kind]; isBegun && shapes[kind].isList {
			continuesList := last == i-1 && part[last].text < l.text
			isUsers = !continuesList && !strings.Contains(export, "\n"+l.text+"\n")
		}
		if isUsers {
			continue
		}
		lastOf[kind], keys[l.key()] = i, true
		free := words(strings.Join(shapes[kind].pattern.FindStringSubmatch(l.text)[1:], " "))
		isDoubtful := slices.ContainsFunc(free, func(word string) bool {
			return !isOwnFolder(word) && !slices.Contains(freshWords, word)
		})
		hasSuccessor := slices.ContainsFunc(s.statements(export), func(fresh line) bool {
			return fresh.key() == l.key()
		})
		isSurelyOwn := len(free) == 0 || isOwnFolder(l.text) || strings.Contains(l.text, "/.gpuenv/")
		own = append(own, owned{i, isDoubtful || !hasSuccessor && !isSurelyOwn})
	}
	for kind, sh := range shapes {
		if _, found := lastOf[kind]; !found && sh.required != "" {
			return nil, &EditedError{Before: part[len(part)-1].number + 1, Was: sh.required}
		}
	}
	return own, nil
}

// words splits a text into the entries of its lists and the options of its flags.
func words(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \n:=,\"'", r) })
}

func isOwnFolder(path string) bool {
	return regexp.MustCompile(`/store/v1/views/|/layers/\w+-[0-9a-f]{20}`).MatchString(path)
}
