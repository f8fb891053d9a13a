package frameworks

import (
	"cmp"
	_ "embed"
	"slices"
	"strings"
	"sync"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/table"
)

// String names the build as pip does: "torch 2.5.1+cu124". The variant is left out where the rest tells it.
func (b Build) String() string {
	if !b.variantMatters() {
		return b.Package + " " + b.Version
	}
	return b.Package + " " + b.Version + "+" + b.Variant
}

func (b Build) variantMatters() bool {
	t := tag(b.Variant)
	if t == cpu {
		return true
	}
	if t.cuda().IsZero() || t.isPost() || isNamedFor(b.Package, b.Variant) {
		return false
	}
	v, err := pypi.ParseVersion(b.Version)
	if b.row == nil || err != nil || !b.row.isDefault {
		return true
	}
	others := slices.DeleteFunc(rowsAt(b.Package, v), func(r *row) bool { return r.variant.isPost() })
	return len(others) > 1 || len(others) == 0 && kinds()[b.Package].index != ""
}

// isNamedFor reports whether a package's name tells the variant, as cupy-cuda12x does.
func isNamedFor(name, variant string) bool {
	return variant != "" && strings.HasSuffix(strings.Replace(name, "cuda", "cu", 1),
		strings.Replace(variant, "cuda", "cu", 1))
}

// Spec gives the entry of [frameworks] that selects exactly this build.
func (b Build) Spec() (key, value string) {
	value = b.Version
	v, err := pypi.ParseVersion(b.Version)
	if err == nil && len(v.Release()) < 3 {
		value = "==" + value
	}
	// The default wheel of a variant may differ from the one with that variant in its version.
	isDefault := err == nil && b.row != nil && b.row.isDefault
	sharesVariant := isDefault && slices.ContainsFunc(rowsAt(b.Package, v), b.row.sharesVariant)
	if b.variantMatters() && !sharesVariant {
		value += "+" + b.Variant
	}
	if extra := kinds()[b.Package].extra; extra != "" && slices.Contains(b.setting.extras, extra) {
		value += "[" + extra + "]"
	}
	return b.Package, value
}

//go:embed data/installs.tsv
var installTable string

var installs = sync.OnceValue(func() []table.Row {
	return rowsOf(installTable)
})

// Install gives the pip command and the uv command that install the build, with the project's companions of it.
// There are none for a build from source, and conda's alone for one that comes from there.
func (b Build) Install() []string { return b.InstallOver(nil) }

// InstallOver is Install for a Python environment that has the given build, or none if that is nil.
func (b Build) InstallOver(installed *Build) []string {
	v, err := pypi.ParseVersion(b.Version)
	if b.row == nil || err != nil || b.IsCPU() {
		return nil
	}
	if b.setting.conda {
		return []string{"conda install " + CondaName(b.Package) + "=" + v.Base().String()}
	}
	requirement, options, _ := b.installWords(v)
	if requirement == "" {
		return nil
	}
	words := []string{requirement}
	for _, companion := range b.setting.companions {
		words = append(words, companionOf(companion, v)...)
	}
	for i, word := range words {
		if strings.ContainsAny(word, "[*<>") {
			words[i] = "'" + word + "'"
		}
	}
	// An installer keeps a package that has the right version, whichever variant it is.
	if installed != nil && installed.Package == b.Package && installed.Version == b.Version {
		words = slices.Insert(words, 0, "--force-reinstall")
	}
	arguments := strings.TrimSpace(strings.Join(words, " ") + " " + options)
	return []string{"pip install " + arguments, "uv pip install " + arguments}
}

// installWords gives the requirement and pip's options for release v of the build,
// and the local version that the index adds.
func (b Build) installWords(v pypi.Version) (requirement, options, local string) {
	requirement = "{package}=={version}"
	if extra := kinds()[b.Package].extra; extra != "" && slices.Contains(b.setting.extras, extra) {
		requirement = "{package}[" + extra + "]=={version}"
	}
	is := map[string]bool{
		"any": true, "other": !b.row.isDefault, "post": tag(b.Variant).isPost(),
		"arm": b.setting.platform != artifact.X86_64, "jetson": b.isFromJetsonIndex(),
	}
	for _, r := range installs() {
		fits := slices.ContainsFunc(r.Words("builds"), func(word string) bool { return is[word] })
		isForPackage := slices.Contains(r.Words("package"), b.Package)
		if fits && isForPackage && mustSpecifier(r.Text("versions")).Contains(v.Base()) {
			requirement, options = r.Text("requirement"), r.Text("options")
			if slices.Contains(r.Words("local"), string(b.setting.platform)) {
				local = "+" + b.Variant
			}
			break
		}
	}
	fill := strings.NewReplacer("{package}", b.Package, "{version}", b.Version, "{variant}", b.Variant,
		"{cuda}", tag(b.Variant).digits(), "{index}", b.setting.jetsonIndex)
	return fill.Replace(requirement), fill.Replace(options), local
}

// isFromJetsonIndex reports whether the project names Jetson's index for this
// variant, and a command can quote its address.
func (b Build) isFromJetsonIndex() bool {
	index := b.setting.jetsonIndex
	isPlain := strings.Trim(index, "abcdefghijklmnopqrstuvwxyz0123456789:/.+-") == ""
	return isPlain && b.IsServedBy(index) && !strings.HasSuffix(index, ".whl")
}

// companionOf gives the requirement of a companion that pins release v of its framework, if it has one.
func companionOf(companion string, v pypi.Version) []string {
	for _, p := range pairings()[companion] {
		if _, pins := p.frameworks.Exact(); pins && p.frameworks.Contains(v.Base()) {
			return []string{companion + p.companions.String()}
		}
	}
	return nil
}

// Alternatives lists the other builds of b's framework, nearest first: the same release in
// other variants, then nearer releases, with faulty ones last and none that is known only second-hand.
// Some are other packages of its family.
func Alternatives(b Build) []Build {
	v, err := pypi.ParseVersion(b.Version)
	if b.row == nil || err != nil {
		return nil
	}
	if tag(b.Variant).isPost() {
		v = v.Base()
	}
	names := slices.DeleteFunc(membersOf(family(b.Package)), func(name string) bool {
		return name == b.Package || kinds()[name].role == roleUmbrella
	})
	slices.Reverse(names)
	names = append([]string{b.Package}, names...)
	s := b.setting
	s.unpaired, s.conda, s.measured = false, false, false
	var all []Build
	for _, release := range byNearness(v, releasesOf(names...)) {
		for _, name := range names {
			for _, r := range onePerVariant(rowsAt(name, release)) {
				// A row covers more versions than were ever released.
				exists := release.Compare(v) == 0 || r.indexOf(release) >= 0
				other := r.build(release, s)
				if exists && other.String() != b.String() && !other.hasUnverifiedVersions() {
					all = append(all, other)
				}
			}
		}
	}
	slices.SortStableFunc(all, func(a, b Build) int { return cmp.Compare(len(a.Faults), len(b.Faults)) })
	return all
}

// byNearness gives v, then the releases, which come newest first, by how many steps they lie from it. Newer wins a tie.
func byNearness(v pypi.Version, releases []pypi.Version) []pypi.Version {
	var newer, older []pypi.Version
	for _, release := range releases {
		if order := release.Compare(v); order > 0 && !release.IsPrerelease() {
			newer = append(newer, release)
		} else if order < 0 && !release.IsPrerelease() {
			older = append(older, release)
		}
	}
	slices.Reverse(newer)
	ordered := []pypi.Version{v}
	for i := range max(len(newer), len(older)) {
		ordered = slices.Concat(ordered, newer[min(i, len(newer)):min(i+1, len(newer))],
			older[min(i, len(older)):min(i+1, len(older))])
	}
	return ordered
}
