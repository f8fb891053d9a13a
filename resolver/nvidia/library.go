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

const firstTabledMajor = 9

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
			stems: row.Words("stems"), component: row.Text("component"),
			versions: version.MustParseRange(row.Text("versions")),
			suffixes: []string{
				row.Text("cuda9"), row.Text("cuda10"), row.Text("cuda11"), row.Text("cuda12"), row.Text("cuda13"),
			},
		}
	})
})

type earlyRow struct {
	stems   []string
	cuda    string
	release version.Version
	suffix  string
}

//go:embed data/early_sonames.tsv
var earlyTable string

var earlySonames = sync.OnceValue(func() []earlyRow {
	return table.Read(earlyTable, func(row table.Row) earlyRow {
		return earlyRow{
			row.Words("stems"), row.Text("cuda"), version.MustParse(row.Text("release")), row.Text("suffix"),
		}
	})
})

// soname gives one of the row's libraries in release v, or "" if that release lacks it.
func (l libraryRow) soname(stem string, cuda Major, v version.Version) string {
	suffix := l.suffix(cuda)
	if i := slices.IndexFunc(earlySonames(), func(e earlyRow) bool {
		// The length matters, or libcublas.so.10 would be taken for one of release 10.0.
		isOfRelease := v.Len() >= e.release.Len() && v.HasPrefix(e.release)
		return isOfRelease && e.cuda == cuda.String() && slices.Contains(e.stems, stem)
	}); i >= 0 {
		suffix = earlySonames()[i].suffix
	}
	if suffix == "" || !l.versions.Contains(v) {
		return ""
	}
	return stem + ".so." + fillSuffix(suffix, v)
}

func (l libraryRow) suffix(cuda Major) string {
	i, last := int(cuda)-firstTabledMajor, len(l.suffixes)-1
	switch {
	case i < 0:
		return strings.Replace(l.suffixes[0], "9.", "{major}.", 1)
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
		if l.component != c.Name {
			continue
		}
		for _, stem := range l.stems {
			if soname := l.soname(stem, cuda, v); soname != "" {
				sonames = append(sonames, soname)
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
		if l.component != c.Name {
			continue
		}
		if soname := l.soname(l.stems[0], cuda, v); soname != "" {
			return soname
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

// MinorOfAll gives the CUDA minor, before 11, that one of the sonames carries, as libcudart.so.10.1 does.
// Otherwise it is zero.
func MinorOfAll(sonames []string) version.Version {
	for _, soname := range sonames {
		c, _ := OfLibrary(soname)
		v := Soname(soname).Version()
		isEarlyMinor := v.Len() == 2 && Major(v.Major()).IsPerMinor()
		if c.InToolkit() && isEarlyMinor && len(MajorsOfSoname(soname)) > 0 {
			return v
		}
	}
	return version.Version{}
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
