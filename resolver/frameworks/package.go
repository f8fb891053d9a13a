package frameworks

import (
	_ "embed"
	"maps"
	"slices"
	"sync"

	"gpuenv/resolver/problem"
	"gpuenv/resolver/pypi"
)

// Package is one mention of a Python package in a project's files. A name may be mentioned several times.
type Package struct {
	Name      string // normalised
	Extras    []string
	Specifier pypi.Specifier
	At        problem.Position

	Index   string   // the one index or wheel URL that it comes from, if the files name one
	Offers  []string // other indexes that are searched for it
	Variant string   // wanted in some other way, as conda's packages do: "cu118" or "cpu"

	FirstOfferWins bool // as in uv; pip takes the best of all the offers
	Override       bool // a Constraint that replaces what other packages ask of it

	Direct     bool     // the project asks for it itself
	Via        []string // the packages that need it, where the files tell
	Locked     bool     // a resolver has listed it, together with all that it needs
	Constraint bool     // it only bounds a package that something else brings
	Foreign    Origin
	URL        string // the repository or archive that it is built from, as pip takes it

	asFirstRelease bool // see AsNamed
}

// Origin is where a package comes from, if it is not its makers' wheel. The text completes a sentence.
type Origin string

const (
	Conda  Origin = "comes from conda"
	Source Origin = "is built from source"
)

// role is how a known package counts; data/packages.tsv explains each.
type role string

const (
	roleBuild     role = "build"
	roleVariant   role = "variant"
	roleDirect    role = "direct"
	roleManifest  role = "manifest"
	roleUmbrella  role = "umbrella"
	roleAlias     role = "alias"
	roleCompanion role = "companion"
	roleCPU       role = "cpu"
	roleUser      role = "user"
)

// kind is what gpuenv knows of a package by its name.
type kind struct {
	role    role
	of      string
	variant tag
	follows string
	index   string
	extra   string
	conda   string
}

//go:embed data/packages.tsv
var packageTable string

var kinds = sync.OnceValue(func() map[string]kind {
	all := map[string]kind{}
	for _, r := range rowsOf(packageTable) {
		for _, name := range r.Words("names") {
			all[name] = kind{
				role(r.Text("role")), r.Text("of"), tag(r.Text("variant")),
				r.Text("follows"), r.Text("index"), r.Text("extra"), r.Text("conda"),
			}
		}
	}
	return all
})

func (k kind) hasBuilds() bool {
	return slices.Contains([]role{roleBuild, roleVariant, roleDirect, roleManifest, roleUmbrella}, k.role)
}

// packageWithBuilds is the package that has rows in builds.tsv for a name: the name itself, or the one that it belongs
// to.
func packageWithBuilds(name string) string {
	if k := kinds()[name]; !k.hasBuilds() {
		return k.of
	}
	return name
}

// family names the packages that replace each other, as cupy-cuda11x and cupy-cuda12x do.
func family(name string) string { return kinds()[packageWithBuilds(name)].of }

// isAmong reports whether names has the package or its family.
func isAmong(name string, names []string) bool {
	return slices.Contains(names, name) || slices.Contains(names, family(name))
}

// Knows reports whether name may be a key of [frameworks].
func Knows(name string) bool {
	k := kinds()[pypi.Normalize(name)]
	return k.hasBuilds() || k.role == roleAlias || k.role == roleCompanion
}

// Names lists the frameworks and their companions, sorted.
func Names() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(kinds())), func(name string) bool {
		return !Knows(name) || kinds()[name].role == roleAlias
	})
}

func mustSpecifier(text string) pypi.Specifier {
	s, err := pypi.ParsePoetry(text)
	if err != nil {
		panic(err)
	}
	return s
}

func mustVersion(text string) pypi.Version {
	v, err := pypi.ParseVersion(text)
	if err != nil {
		panic(err)
	}
	return v
}

// Framework names the framework that a distribution is, is a part of, or is the CPU-only twin of.
// It is "" for any other.
func Framework(name string) string {
	if k := kinds()[name]; k.role == roleCompanion || k.role == roleUser {
		return ""
	}
	return packageWithBuilds(name)
}

// Follows names the framework that a package runs on top of, if any.
func Follows(name string) string { return kinds()[name].follows }

// IsCPUTwin reports whether a distribution is published only without GPU code, as tensorflow-cpu is.
func IsCPUTwin(name string) bool { return kinds()[name].role == roleCPU }

func isBuildOfFamily(name, familyName string) bool {
	return kinds()[name].hasBuilds() && family(name) == familyName
}
