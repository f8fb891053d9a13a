package frameworks

// This file is about extensions: packages such as torchaudio and xformers, which are compiled against one
// release of a framework and one CUDA major. They are not locked, but the lock must suit them.

import (
	"cmp"
	_ "embed"
	"fmt"
	"slices"
	"sync"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/version"
)

// extension describes some releases of an extension. data/extensions.tsv explains the fields.
type extension struct {
	versions  pypi.Specifier
	framework string
	requires  pypi.Specifier
	cuda      nvidia.Major
	links     []string
}

//go:embed data/extensions.tsv
var extensionTable string

// extensions are keyed by the package. The table's rows come first, and then what the other tables imply.
var extensions = sync.OnceValue(func() map[string][]extension {
	all := map[string][]extension{}
	for _, r := range rowsOf(extensionTable) {
		cuda, _ := version.Parse(r.Text("cuda"))
		all[r.Text("package")] = append(all[r.Text("package")], extension{
			versions: mustSpecifier(r.Text("versions")), framework: r.Text("framework"),
			requires: mustSpecifier(r.Text("requires")), cuda: nvidia.Major(cuda.Major()), links: r.Words("links"),
		})
	}
	add := func(name string, versions pypi.Specifier, framework string, requires pypi.Specifier) {
		all[name] = append(all[name], extension{versions, framework, requires, defaultMajor(framework, requires), nil})
	}
	for _, framework := range Names() {
		for _, name := range Companions(framework) {
			for _, p := range pairings()[name] {
				add(name, p.companions, framework, p.frameworks)
			}
		}
	}
	for name := range all {
		for _, d := range dependencies()[name] {
			if required := d.frameworks[0]; !required.Specifier.IsAny() {
				add(name, d.of.Specifier, required.Name, required.Specifier)
			}
		}
	}
	return all
})

// defaultMajor is the CUDA major of PyPI's wheel of a pinned framework. PyPI's wheel of an extension that pins it has
// the same. It is 0 for a range.
func defaultMajor(framework string, requires pypi.Specifier) nvidia.Major {
	pinned, isExact := requires.Exact()
	if !isExact {
		return 0
	}
	for _, r := range rowsAt(framework, pinned) {
		// Older wheels link the toolkit statically, so they load beside any CUDA.
		if r.isDefault && slices.Contains(r.links, "cudart") {
			return nvidia.Major(r.cuda.Major())
		}
	}
	return 0
}

// extensionNames lists the extensions that the project names or has installed, sorted.
func (f Found) extensionNames() []string {
	var names []string
	for _, p := range f.required {
		if _, ok := builtAgainst(p); ok || len(extensions()[p.Name]) > 0 {
			names = append(names, p.Name)
		}
	}
	for name := range extensions() {
		if f.versions[name] != "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// extensionsOf finds the releases of some extensions beside a build.
// It leaves out those that are built from source or by conda, which suit their framework already.
func (f Found) extensionsOf(host Build, names []string) []release {
	var all []release
	for _, name := range names {
		r, found := f.releaseOf(name, host.Basis == FromFiles)
		isMakersWheel := r.Foreign == "" && !host.IsFromConda()
		if found && isMakersWheel && len(r.extensionRows(host)) > 0 {
			all = append(all, r)
		}
	}
	return all
}

// extensionRows lists the rows that may describe the release, as an extension of the host's framework.
func (r release) extensionRows(host Build) []extension {
	rows := extensions()[r.Name]
	if r.isKnown {
		if built, ok := builtAgainst(Package{Name: r.Name, Specifier: pypi.Exactly(r.version)}); ok {
			rows = []extension{{framework: built.frameworks[0].Name, requires: built.frameworks[0].Specifier}}
		} else if local := r.version.Local(); local != "" && tagOf(local) == "" {
			return nil // somebody's own build
		}
	}
	return slices.DeleteFunc(slices.Clone(rows), func(e extension) bool {
		return e.framework != host.Package || !r.mayBeIn(e.versions)
	})
}

func (e extension) suits(host Build) bool {
	return e.requires.Contains(mustVersion(host.Version).Base())
}

// suitingRow finds the row of the newest release that the project allows and that goes with the host.
func (r release) suitingRow(host Build) (extension, bool) {
	rows := r.extensionRows(host)
	i := slices.IndexFunc(rows, func(e extension) bool { return e.suits(host) })
	if i < 0 {
		return extension{}, false
	}
	return rows[i], true
}

// cudaMajor is the CUDA major that the release's wheel links. It is 0 for a CPU build, and where nothing tells.
func (r release) cudaMajor(e extension, host Build) nvidia.Major {
	word := kinds()[host.Package].index
	variant := cmp.Or(tagOf(localCUDA().FindString(r.version.Local())), tagOf(r.version.Local()),
		tagOfIndex(r.Index, word))
	if variant != "" {
		return nvidia.Major(variant.cuda().Major())
	}
	// Of equal releases, installers take the one with a local version, which the framework's own index has.
	if r.Index == "" && slices.ContainsFunc(r.Offers, host.IsServedBy) {
		return nvidia.Major(host.CUDA.Major())
	}
	isFromPyPI := isPyPI(r.Index) || r.Index == "" && len(r.Offers) == 0
	if isFromPyPI && host.setting.platform == artifact.X86_64 {
		return e.cuda
	}
	return 0
}

// addExtensionNeeds gives each build the libraries that its extensions link, and that no installer brings.
func (f Found) addExtensionNeeds() {
	linksAny := func(e extension) bool { return len(e.links) > 0 }
	names := slices.DeleteFunc(f.extensionNames(), func(name string) bool {
		return !slices.ContainsFunc(extensions()[name], linksAny)
	})
	for _, use := range f.Uses {
		for i, host := range use.Builds {
			for _, r := range f.extensionsOf(host, names) {
				e, ok := r.suitingRow(host)
				cuda := r.cudaMajor(e, host)
				if !ok || cuda == 0 || int(cuda) != host.CUDA.Major() {
					continue
				}
				for _, component := range e.links {
					need := Need{Component: component, CUDA: cuda, Extension: r.Name}
					use.Builds[i].Needs = append(slices.Clip(use.Builds[i].Needs), need)
				}
			}
		}
	}
}

// extensionCautions names the extensions that are built for another release or CUDA major than the locked build.
func (f Found) extensionCautions(use Use, host Build) []string {
	var all []string
	for _, r := range f.extensionsOf(host, f.extensionNames()) {
		if !r.isKnown || slices.Contains(f.mismatched, r.Name) {
			continue
		}
		e, ok := r.suitingRow(host)
		if !ok {
			const format = "%s is built for %s %s, and will not load beside %s; ask for %s"
			required := r.extensionRows(host)[0].requires
			all = append(all, cite(r.At, format, r, host.Package, required, host, suitingRelease(r.Name, host)))
			continue
		}
		// Where gpuenv chooses the variant, the commands that it prints take the companions from the same index.
		isLeftToGpuenv := use.Open && host.Basis != FromFiles && slices.Contains(Companions(host.Package), r.Name)
		if cuda := r.cudaMajor(e, host); cuda != 0 && int(cuda) != host.CUDA.Major() && !isLeftToGpuenv {
			const format = "%s is built for CUDA %s, and %s for CUDA %d; locking both majors does not mend that, " +
				"so install its %s build, from the index that %s comes from"
			all = append(all, cite(r.At, format, r, cuda, host, host.CUDA.Major(), host.Variant, host.Package))
		}
	}
	return all
}

// suitingRelease words a requirement for the releases of an extension that go with a build.
func suitingRelease(name string, host Build) string {
	if e, ok := (release{Package: Package{Name: name}}).suitingRow(host); ok {
		return name + e.versions.String()
	}
	return fmt.Sprintf("a build of %s for %s %s", name, host.Package, host.Version)
}
