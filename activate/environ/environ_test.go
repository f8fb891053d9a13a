package environ

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestChanges(t *testing.T) {
	for _, c := range []struct {
		op                  Op
		before, value, want string
	}{
		{Prepend, ":/a::/b:/a:", "/v", "/v:/a:/b:/a"},
		{Prepend, "/a:/v", "/v:/w", "/v:/w:/a"},
		{Prepend, "", "/v", "/v"},
		{Option, `--x="a b"  --dir='c d' --y`, "--dir=/v", `--x="a b" --y --dir=/v`},
		{Option, `--directory=1 --x="--dir=2 \" z"`, "--dir=/v", `--directory=1 --x="--dir=2 \" z" --dir=/v`},
		{Option, "-O2", "-Xlinker -rpath=/v", "-O2 -Xlinker -rpath=/v"},
		{Option, "/etc/flags", "--dir=/v", "/etc/flags"},
		{Option, `--x=\`, "--dir=/v", `--x=\ --dir=/v`},
	} {
		if got := (Env{"V": c.before}).With([]Change{{"V", c.op, c.value}})["V"]; got != c.want {
			t.Errorf("%s %q on %q gives %q, want %q", c.op, c.value, c.before, got, c.want)
		}
	}
}

func TestUndoKeepsWhatOthersChangedSince(t *testing.T) {
	env := Env{"PATH": "/venv:/bin", "HOME_OF": "old"}.With([]Change{
		{"PATH", Prepend, "/view:/venv"}, {"LIBS", Prepend, "/view"}, {"HOME_OF", Set, "ours"}, {"FLAGS", Option, "--dir=/v"},
	})
	env["PATH"], env["LIBS"], env["HOME_OF"] = "/module:"+env["PATH"], env["LIBS"]+":/module", "theirs"
	env["FLAGS"] = "--a " + env["FLAGS"] + " --b"
	want := Env{"PATH": "/module:/venv:/bin", "LIBS": "/module", "HOME_OF": "theirs", "FLAGS": "--a --b"}
	if got := env.Undone(); !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnyActivationsUndoExactly(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func() string {
		pieces := []string{"/a", "/b", ":", " ", "'", `"`, `\`, ",", ";", "%", "\n", "\xff", "--x=", "+"}
		var all strings.Builder
		for range random.IntN(6) {
			all.WriteString(pieces[random.IntN(len(pieces))])
		}
		return all.String()
	}
	name := func() string { return string(rune('A' + random.IntN(4))) }
	changes := func() (all []Change) {
		for range random.IntN(5) {
			all = append(all, Change{name(), []Op{Set, Unset, Prepend, Option}[random.IntN(4)], text()})
		}
		return all
	}
	for range 5000 {
		start, first, second := Env{name(): text(), name(): text()}, changes(), changes()
		switched := Parse(start.With(first).Pairs()).With(second)
		if !maps.Equal(switched, start.With(second)) || !maps.Equal(switched.Undone(), start) || !slices.Equal(switched.Changes(), second) {
			t.Fatalf("%q with %q, then %q, gives %q", start, first, second, switched)
		}
	}
}

func TestRecordCannotCarryCommandsToAShell(t *testing.T) {
	env := Env{recordName: "A$(x),set,1,2;B,set,%zz;;C;D,set,1"}
	if got := env.Touched(env.Undone()); !slices.Equal(got, []string{"D", recordName}) {
		t.Errorf("touched %q", got)
	}
}
