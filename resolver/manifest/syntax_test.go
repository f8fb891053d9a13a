package manifest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"gpuenv/resolver/problem"
)

// Each line is cut short at each column, with every kind of text after it.
func TestSyntaxErrorBlamesTheBrokenLine(t *testing.T) {
	lines := []string{
		`[libraries]`, `cudnn = "9"`, `cublas = { version = '12', static = true }`, `[[archive]]`, `name = """x"""`,
		`[env."a".target]`, `gpus = ["A100", "T4"]`, `a.b = "\u00e9"`,
	}
	for i, whole := range lines {
		for cut := 1; cut < len(whole); cut++ {
			for _, after := range [][]string{nil, {""}, {"", "", "# end", ""}, lines[i+1:], {"", "[other]", "k = 1"}} {
				for _, lineBreak := range []string{"\n", "\r\n"} {
					text := strings.Join(slices.Concat([]string{""}, lines[:i], []string{whole[:cut]}, after), lineBreak)
					_, err := parseDocument([]byte(text))
					failure, isRefused := errors.AsType[*problem.Error](err)
					if !isRefused {
						continue // name = "" is whole
					}
					isBlamed := strings.HasPrefix(err.Error(), fmt.Sprintf("gpuenv.toml:%d is not valid TOML", i+2))
					if !isBlamed || !slices.Equal(failure.Details, []string{strings.TrimSpace(whole[:cut])}) {
						t.Errorf("%q: %v, %q; want line %d", text, err, failure.Details, i+2)
					}
				}
			}
		}
	}
}

func TestSyntaxErrorInALongValue(t *testing.T) {
	for text, line := range map[string]int{
		"a = [\n'x',\n'y' 'z',\n]\n":    3,
		"a = [\n'x',\n'y]\nb = 1\n":     3,
		"a = [\n'x',\n\n[b]\n":          1,
		"a = \"\"\"\nx\n\\q\ny\"\"\"\n": 3,
		"a = 1\na = 2\n[b\n":            2,
	} {
		_, err := parseDocument([]byte(text))
		if err == nil || !strings.HasPrefix(err.Error(), fmt.Sprintf("gpuenv.toml:%d is not", line)) {
			t.Errorf("%q: %v, want line %d", text, err, line)
		}
	}
}
