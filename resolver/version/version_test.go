package version

import (
	"strings"
	"testing"
)

func TestRanges(t *testing.T) {
	for _, c := range []struct{ text, holds, lacks string }{
		{"*", "0 12.4", ""},
		{"12.1", "12.1 12.1.105", "12.10 12.0.9 12"},
		{" == 8.9.7 ", "8.9.7.29", "8.9.6.50"},
		{"12.x", "12.9", "13.0"},
		{">=8.9,<9", "8.9.0 8.10", "8.8.1 9.0.0.312"},
		{"<=9.10", "9.10.2.21 9.2", "9.11"},
		{">9.10", "9.11.0", "9.10.2.21"},
		{"!=9.10.0", "9.10.1", "9.10.0.56"},
		{"~=12.1", "12.1 12.9", "12.0 13.0"},
		{"~=12.1.3", "12.1.4", "12.2 12.1.2"},
		{"~12.1", "12.1.9", "12.2"},
		{"^12.1", "12.8", "13.0 12.0"},
		{"22.3", "22.03.0", "22.30"},
	} {
		r := MustParseRange(c.text)
		for want, versions := range map[bool]string{true: c.holds, false: c.lacks} {
			for v := range strings.FieldsSeq(versions) {
				if r.Contains(MustParse(v)) != want {
					t.Errorf("%q contains %s: want %t", c.text, v, want)
				}
			}
		}
	}
	for _, text := range []string{"latest", "12.", "=>12", "1.2.3.4.5.6.7", "-1", "12 13", ">="} {
		if _, err := ParseRange(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestTwin(t *testing.T) {
	for _, c := range []struct {
		a, b string
		want bool
	}{{"0.7.1", "0.7.1.0", true}, {"0.6.2.3", "0.6.2", true}, {"9.1", "9.1.1.17", false}, {"12.4.5.8", "12.4.5.9", false}} {
		if got := MustParse(c.a).Twin(MustParse(c.b)); got != c.want {
			t.Errorf("%s twin of %s = %t", c.a, c.b, got)
		}
	}
}

func FuzzRange(f *testing.F) {
	f.Add(">=8.9,<9")
	f.Add("~=12.04.*")
	f.Fuzz(func(t *testing.T, text string) {
		if r, err := ParseRange(text); err == nil && MustParseRange(r.String()).String() != r.String() {
			t.Errorf("%q does not survive printing as %q", text, r)
		}
	})
}
