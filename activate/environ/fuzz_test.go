package environ

import (
	"maps"
	"regexp"
	"slices"
	"testing"
)

func FuzzUndoRecord(f *testing.F) {
	f.Add("PATH,prepend,%2Fview,%2Fbin;V,option,--dir%3D%2Fv;HOME_OF,unset,,old;V,set,1", "/view:/bin --dir='a b'")
	safeForShells := regexp.MustCompile(`\A\w+\z`)
	f.Fuzz(func(t *testing.T, record, text string) {
		if steps := decode(record); !slices.Equal(decode(encode(steps)), steps) {
			t.Errorf("%v changes when it is written and read", steps)
		}
		env := Env{recordName: record, "PATH": text, "V": text}
		undone := env.Undone()
		for _, name := range env.Touched(undone) {
			if !safeForShells.MatchString(name) {
				t.Errorf("a shell would get the name %q", name)
			}
		}
		start := Env{"PATH": record, "V": record}
		if got := start.With([]Change{{"PATH", Prepend, text}, {"V", Option, text}, {"NEW", Set, text}}).Undone(); !maps.Equal(got, start) {
			t.Errorf("%q is undone to %q", start, got)
		}
	})
}
