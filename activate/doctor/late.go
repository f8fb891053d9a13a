package doctor

import (
	"cmp"
	"slices"
	"strings"

	"gpuenv/activate/loader"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// openLate opens what NVIDIA's libraries open on first use. A successful import has loaded none of it.
func (e *exam) openLate(sc *scene) {
	for i := 0; i < len(sc.Objects); i++ {
		o := sc.Objects[i]
		for _, row := range lateOpens() {
			if !slices.Contains(row.openers, stemOf(sonameOf(o))) {
				continue
			}
			switch release := e.releaseOf(o.Name); {
			case !row.versions.Contains(release) && (row.always || !release.IsZero()):
			case row.opens == "parts":
				e.openParts(sc, o, release, row.optional)
			default:
				name := strings.ReplaceAll(row.opens, "{minor}", release.Prefix(2).String())
				// The strings take long to read, so they are read only where it matters.
				if row.always || len(sc.Search(name, o)) > 0 || slices.Contains(e.mentions(o), name) {
					sc.wish([]string{name}, name, []*loader.Object{o}, failure)
				}
			}
		}
		sc.credit(cmp.Or(sc.askers[o.Found], sc.subjects[0]))
	}
}

func sonameOf(o *loader.Object) string {
	if o.Soname == "" || o.Found != nil && !isGPU(o.Soname) && isGPU(o.Found.Name) {
		return o.Name[strings.LastIndex(o.Name, "/")+1:]
	}
	return o.Soname
}

func (e *exam) mentions(o *loader.Object) []string {
	if _, ok := e.names[o.Path]; !ok && o.Path != "" {
		e.names[o.Path], _ = o.LibraryNames() // a file that was just read has at worst no names
	}
	return e.names[o.Path]
}

// openParts opens the parts of cuDNN that a file names. One that builds their names gets all that the tables know.
func (e *exam) openParts(sc *scene, o *loader.Object, release version.Version, optional []string) {
	component, _ := componentOf(sonameOf(o))
	major := suffixOf(sonameOf(o)).Prefix(1)
	var known, stems []string
	for _, soname := range component.Sonames(nvidia.NewestMajor()-1, major) {
		known = append(known, stemOf(soname))
	}
	for _, name := range e.mentions(o) {
		if other, _ := componentOf(name); other.Name == component.Name && !isMain(name) && stemOf(name) != stemOf(o.Name) {
			stems = appendOnce(stems, stemOf(name))
		}
	}
	guessed := len(stems) == 0 && isMain(sonameOf(o)) && len(known) > 1 && e.callsDlopen(o)
	if guessed {
		stems = known[1:]
	}
	for i, stem := range stems {
		severity := failure
		if guessed && (i > 0 || e.anyPartInReach(sc, o, stems, major)) || slices.Contains(optional, stem) || !slices.Contains(known, stem) {
			severity = ""
		}
		sc.wish(partNames(stem, major, release), stem+".so."+major.String(), []*loader.Object{o}, severity)
	}
}

func (e *exam) anyPartInReach(sc *scene, o *loader.Object, stems []string, major version.Version) bool {
	return slices.ContainsFunc(stems, func(stem string) bool { return len(sc.Search(stem+".so."+major.String(), o)) > 0 })
}

func partNames(stem string, major, release version.Version) []string {
	if major.Major() < 9 {
		return []string{stem + ".so." + major.String()}
	}
	var names []string
	for _, suffix := range []version.Version{release.Prefix(3), release.Prefix(2), major} {
		if !suffix.IsZero() {
			names = appendOnce(names, stem+".so."+suffix.String())
		}
	}
	return append(names, stem+".so")
}

func (e *exam) callsDlopen(o *loader.Object) bool {
	symbols, err := e.system.Symbols(o.Name)
	if err != nil {
		return false
	}
	for _, wanted := range symbols.Imports() {
		if wanted.Name == "dlopen" {
			return true
		}
	}
	return false
}

// openMentioned opens the GPU libraries that a file of the user's names in its strings. It may never ask for them.
func (e *exam) openMentioned(sc *scene, o *loader.Object) {
	if !e.callsDlopen(o) {
		return
	}
	names := slices.DeleteFunc(slices.Clone(e.mentions(o)), func(name string) bool { return !isGPU(name) })
	for len(names) > 0 {
		stem := stemOf(names[0])
		alike := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return stemOf(name) != stem })
		names = slices.DeleteFunc(names, func(name string) bool { return stemOf(name) == stem })
		sc.wish(alike, alike[0], []*loader.Object{o}, warning)
	}
}
