package report

import (
	"fmt"
	"strings"
	"testing"

	"gpuenv/resolver/problem"
)

func TestLine(t *testing.T) {
	for text, want := range map[string]string{
		"a\x1b[2Jb\r\n\t\x00\x7f":       `a\x1b[2Jb\r\n\t\x00\x7f`,
		"\u009b1m\u0085":                `\u009b1m\u0085`,
		"a\u202eb\u2066c\u200f\u2028":   `a\u202eb\u2066c\u200f\u2028`,
		"\x9b\xff\xe2\x80":              `\x9b\xff\xe2\x80`,
		"données 数据 └─ \"a\\b\" \ufffd": "données 数据 └─ \"a\\b\" \ufffd",
	} {
		if got := Line(text); got != want || Line(got) != got {
			t.Errorf("Line(%q) = %q", text, got)
		}
	}
}

func TestOnlyTheFormatStartsALine(t *testing.T) {
	var out strings.Builder
	r := &Reporter{Out: &out}
	r.Info("first %s\nsecond %3d %[1]q", "a\nhint: \x1b", 7)
	r.Warn("%s", "a message\nhint: \x1b\n    indented")
	fmt.Fprint(Writer(&out), "a\tb\x07\n")
	Failure(&out, problem.Refused("no\ngpuenv: \x1b").Detail("a\nhint: b").Hint("c\nd"))
	want := `first a\nhint: \x1b
second   7 "a\nhint: \x1b"
warning: a message
  hint: \x1b
    indented
a	b\a
gpuenv: no
  gpuenv: \x1b
  a\nhint: b

hint: c
  d
`
	if out.String() != want {
		t.Errorf("got:\n%s", out.String())
	}
}
