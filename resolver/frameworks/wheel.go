package frameworks

import (
	_ "embed"
	"slices"
	"strings"
	"sync"

	"gpuenv/resolver/table"
	"gpuenv/resolver/version"
)

// wheel is one of NVIDIA's components that a build declares or ships with. data/wheels.tsv explains how it is written.
type wheel struct {
	component string
	pin       version.Version
	declared  version.Range
}

func (w wheel) String() string {
	bounds := w.declared.String()
	switch {
	case !w.pin.IsZero():
		return w.component + "=" + w.pin.String()
	case w.declared.IsAny():
		return w.component
	case strings.ContainsAny(bounds[:1], "<>"):
		return w.component + bounds
	}
	return w.component + "@" + bounds
}

var (
	//go:embed data/wheels.tsv
	wheelTable string
	//go:embed data/measured/wheels.tsv
	measuredWheelTable string
)

var wheelSets = sync.OnceValue(func() map[string][]string {
	all := map[string][]string{}
	for _, r := range slices.Concat(rowsOf(wheelTable), rowsOf(measuredWheelTable)) {
		all[r.Text("set")] = r.Words("wheels")
	}
	return all
})

func rowsOf(text string) []table.Row {
	return table.Read(text, func(r table.Row) table.Row { return r })
}

// readWheels reads a table's words. Of two for one component, the later counts.
func readWheels(words []string) []wheel {
	var all []wheel
	for _, word := range words {
		if set, ok := wheelSets()[word]; ok {
			all = append(all, readWheels(set)...)
			continue
		}
		w := wheel{component: word}
		if i := strings.IndexAny(word, "=<>@"); i >= 0 && word[i] == '=' {
			w = wheel{component: word[:i], pin: version.MustParse(word[i+1:])}
		} else if i >= 0 {
			w = wheel{component: word[:i], declared: version.MustParseRange(strings.TrimPrefix(word[i:], "@"))}
		}
		all = append(slices.DeleteFunc(all, func(old wheel) bool { return old.component == w.component }), w)
	}
	return all
}

func indexOfWheel(wheels []wheel, component string) int {
	return slices.IndexFunc(wheels, func(w wheel) bool { return w.component == component })
}

// joinWheel adds a further requirement on a component: the higher pin counts, and all the ranges do.
func joinWheel(wheels []wheel, added wheel) []wheel {
	i := indexOfWheel(wheels, added.component)
	if i < 0 {
		return append(wheels, added)
	}
	w := &wheels[i]
	if w.pin.Less(added.pin) {
		w.pin = added.pin
	}
	if w.declared = w.declared.And(added.declared); !w.pin.IsZero() {
		w.declared = version.Range{}
	}
	return wheels
}
