package merge

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var dotenv = Syntax{"dotenv", "#"}

const header = "# Made by `gpuenv export dotenv`.\n"

func sealed(export string) string { return export + dotenv.Seal(export) }

// However the exports differ and wherever the user's lines stand, the result has all of those, and the new export alone.
func TestMergeKeepsTheUsersLines(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 11))
	export := func() string {
		text := header
		for _, name := range "ABCDEF" {
			if random.IntN(3) > 0 {
				text += fmt.Sprintf("%c=%d\n", name, random.IntN(2))
			}
		}
		return text
	}
	isUsers := func(line string) bool { return strings.Contains(line, "mine") }
	for range 500 {
		lines := slices.Collect(strings.Lines(sealed(export())))
		for i := range random.IntN(5) {
			own := fmt.Sprintf([]string{"A=mine%d\n", "# mine%d\n", "  mine%d  \n"}[random.IntN(3)], i)
			lines = slices.Insert(lines, random.IntN(len(lines)+1), own)
		}
		file, next := strings.Join(lines, ""), export()
		result, err := dotenv.Merge(file, next)
		var users, ours string
		for line := range strings.Lines(result.Text) {
			if isUsers(line) {
				users += line
			} else {
				ours += line
			}
		}
		wanted := strings.Join(slices.DeleteFunc(lines, func(line string) bool { return !isUsers(line) }), "")
		again, _ := dotenv.Merge(result.Text, next)
		if err != nil || users != wanted || ours != sealed(next) || again.Text != result.Text {
			t.Fatalf("%v\nfile:\n%s\nexport:\n%s\nresult:\n%s\nonce more:\n%s", err, file, next, result.Text, again.Text)
		}
	}
}

func TestMergeCases(t *testing.T) {
	old, next := header+"A=1\nB=1\n", header+"A=2\nB=2\n"
	withLine := func(export string) string { return strings.Replace(sealed(export), "B=", "A=$A:mine\nB=", 1) }
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	for name, c := range map[string][2]string{
		"a line stays below the one that it extends": {withLine(old), withLine(next)},
		"an equal line above is the user's":          {"A=1\n" + sealed(old), "A=1\n" + sealed(next)},
		"no line end at the end":                     {sealed(old) + "C=3", sealed(next) + "C=3"},
		"Windows line ends":                          {crlf(sealed(old)), crlf(sealed(next))},
	} {
		if result, err := dotenv.Merge(c[0], next); err != nil || result.Text != c[1] {
			t.Errorf("%s: %v\n%s", name, err, result.Text)
		}
	}
	_, err := dotenv.Merge(strings.Replace(sealed(old), "A=1", "A=mine", 1), old)
	if edited, ok := errors.AsType[*EditedError](err); !ok || *edited != (EditedError{3, "A=1"}) {
		t.Errorf("an edited line gave %#v", err)
	}
	if _, err := dotenv.Merge(sealed(old)+"C=3\n"+sealed(old), next); err != ErrSeveral {
		t.Errorf("two exports in one file gave %v", err)
	}
	if _, err := dotenv.Merge("# see gpuenv export dotenv\nA=1\n", next); err != ErrForeign {
		t.Errorf("a file that only mentions the command gave %v", err)
	}
}
