package nvidia

import (
	_ "embed"
	"slices"
	"strconv"
	"strings"
	"sync"

	"gpuenv/resolver/table"
	"gpuenv/resolver/version"
)

const firstTabledMajor = 10

type libraryRow struct {
	stems     []string
	component string
	versions  version.Range
	suffixes  []string // by CUDA major, from firstTabledMajor
}

//go:embed data/libraries.tsv
var libraryTable string

var libraries = sync.OnceValue(func() []libraryRow {
	return table.Read(libraryTable, func(row table.Row) libraryRow {
		return libraryRow{
			stems: row.Words("stems"), component: row.Text("component"), versions: version.MustParseRange(row.Text("versions")),
			suffixes: []string{row.Text("cuda10"), row.Text("cuda11"), row.Text("cuda12"), row.Text("cuda13")},
		}
	})
})

func (l libraryRow) suffix(cuda Major) string {
	i, last := int(cuda)-firstTabledMajor, len(l.suffixes)-1
	switch {
	case i < 0:
		return "{major}.{minor}"
	case i <= last:
		return l.suffixes[i]
	case l.suffixes[last] == l.suffixes[last-1] || l.suffixes[last] == "":
		return l.suffixes[last]
	case strings.Contains(l.suffixes[last], "{minor}"):
		return "{major}.{minor}"
	}
	return "{major}"
}

// Sonames lists the libraries that release v of the component may have in its build for a CUDA major,
// the main one first. Some are optional: not every cuDNN 9 ships every part.
func (c Component) Sonames(cuda Major, v version.Version) []string {
	var sonames []string
	for _, l := range libraries() {
		if suffix := l.suffix(cuda); l.component == c.Name && l.versions.Contains(v) && suffix != "" {
			for _, stem := range l.stems {
				sonames = append(sonames, stem+".so."+fillSuffix(suffix, v))
			}
		}
	}
	return sonames
}

// OfLibrary finds the component that a file name or soname such as libcudnn_ops.so.9 belongs to.
// A part that is newer than the tables counts if its name extends a main library's with an underscore.
func OfLibrary(name string) (Component, bool) {
	if !Soname(name).IsLibrary() {
		return Component{}, false
	}
	stem := strings.TrimSuffix(Soname(name).Stem(), ".alt")
	main, _, _ := strings.Cut(stem, "_")
	for _, l := range libraries() {
		if slices.Contains(l.stems, stem) || l.stems[0] == main {
			return Named(l.component), true
		}
	}
	return Component{}, false
}

// MajorsOfSoname lists the CUDA majors whose builds can have this soname. Many sonames have several.
func MajorsOfSoname(soname string) []Major {
	c, known := OfLibrary(soname)
	v := Soname(soname).Version()
	if !known || v.IsZero() {
		return nil
	}
	var majors []Major
	for cuda := Major(firstTabledMajor); cuda <= NewestMajor(); cuda++ {
		if slices.Contains(c.Sonames(cuda, v), soname) {
			majors = append(majors, cuda)
		}
	}
	return majors
}

// Soname is the first of Sonames, or "" for a component with no shared library.
func (c Component) Soname(cuda Major, v version.Version) string {
	for _, l := range libraries() {
		if l.component == c.Name && l.versions.Contains(v) && l.suffix(cuda) != "" {
			return l.stems[0] + ".so." + fillSuffix(l.suffix(cuda), v)
		}
	}
	return ""
}

func fillSuffix(suffix string, v version.Version) string {
	suffix = strings.Replace(suffix, "{major}", strconv.Itoa(v.Major()), 1)
	return strings.Replace(suffix, "{minor}", strconv.Itoa(v.Minor()), 1)
}

// MajorsOfAll lists the CUDA majors that have every one of the sonames. A name that tells no major is passed over.
func MajorsOfAll(sonames []string) []Major {
	var common []Major
	for _, soname := range sonames {
		switch majors := MajorsOfSoname(soname); {
		case len(majors) == 0:
		case common == nil:
			common = majors
		default:
			common = slices.DeleteFunc(common, func(cuda Major) bool { return !slices.Contains(majors, cuda) })
		}
	}
	return common
}

// IsMain reports whether a name is that of a component's main library, and not of one of its parts.
func (s Soname) IsMain() bool {
	component, _ := OfLibrary(string(s))
	i := slices.IndexFunc(libraries(), func(l libraryRow) bool { return l.component == component.Name })
	return i >= 0 && libraries()[i].stems[0] == s.Stem()
}

// HasLibraries is false for a component that is only headers or programs.
func (c Component) HasLibraries() bool {
	return slices.ContainsFunc(libraries(), func(l libraryRow) bool { return l.component == c.Name })
}
