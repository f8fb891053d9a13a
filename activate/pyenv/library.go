package pyenv

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/paths"
	"gpuenv/resolver/nvidia"
)

// Place is how a GPU library came into an environment.
type Place string

const (
	InWheel  Place = "wheel"   // one of NVIDIA's own wheels
	Bundled  Place = "bundled" // in a framework's folder, under its real name
	Private  Place = "private" // in a framework's folder under a hashed name, which nothing else asks for
	InPrefix Place = "conda"   // a conda package
)

// Library is one name of one of NVIDIA's shared libraries in an environment. It may be a link, even a dangling one.
type Library struct {
	Path      string
	Component nvidia.Component
	Place     Place
	Claims    []Claim // the RECORDs that list it; Owner picks among them
}

// Libraries lists NVIDIA's libraries in the environment, sorted by path: those that a RECORD lists, and those
// in the folders where wheels and conda put them. Link-time stubs are left out. The error names what could
// not be read; the rest is returned with it.
func (e *Env) Libraries() ([]Library, error) {
	distributions, err := e.Distributions()
	binaries, failures := make([][]Claim, len(distributions)), make([]error, len(distributions))
	inParallel(len(distributions), func(i int) { binaries[i], failures[i] = distributions[i].Binaries() })
	claims := map[string][]Claim{}
	for _, claim := range slices.Concat(binaries...) {
		claims[claim.Path] = append(claims[claim.Path], claim)
	}
	files := slices.Collect(maps.Keys(claims))
	for _, dir := range e.libraryFolders() {
		for _, name := range paths.NamesIn(dir) {
			files = append(files, filepath.Join(dir, name))
		}
	}
	slices.Sort(files)
	var all []Library
	for _, path := range slices.Compact(files) {
		if library, ok := e.library(path, claims[path]); ok {
			all = append(all, library)
		}
	}
	return all, errors.Join(append(failures, err)...)
}

func (e *Env) libraryFolders() []string {
	var dirs []string
	for _, site := range e.Sites {
		for _, name := range paths.NamesIn(filepath.Join(site, "nvidia")) {
			for _, lib := range []string{"lib", "lib64", "nvvm/lib64"} {
				dirs = append(dirs, filepath.Join(site, "nvidia", name, lib))
			}
		}
		for _, name := range paths.NamesIn(site) {
			if strings.HasSuffix(name, ".libs") || strings.HasSuffix(name, "_libs") {
				dirs = append(dirs, filepath.Join(site, name))
			} else if !strings.Contains(name, ".") {
				dirs = append(dirs, filepath.Join(site, name, "lib"))
			}
		}
	}
	if e.Kind == Conda {
		dirs = append(dirs, filepath.Join(e.Prefix, "lib"))
	}
	return dirs
}

func (e *Env) library(path string, claims []Claim) (Library, bool) {
	name := filepath.Base(path)
	if !nvidia.Soname(name).IsLibrary() || filepath.Base(filepath.Dir(path)) == "stubs" {
		return Library{}, false
	}
	public := PublicName(name)
	component, ok := nvidia.OfLibrary(public)
	if !ok {
		return Library{}, false
	}
	library := Library{Path: path, Component: component, Place: Bundled, Claims: claims}
	switch {
	case public != name:
		library.Place = Private
	case filepath.Dir(path) == filepath.Join(e.Prefix, "lib"):
		library.Place = InPrefix
	case e.inNVIDIAWheel(library):
		library.Place = InWheel
	}
	_, err := os.Lstat(path)
	return library, err == nil
}

func (e *Env) inNVIDIAWheel(l Library) bool {
	if len(l.Claims) > 0 {
		return slices.ContainsFunc(l.Claims, func(c Claim) bool {
			_, _, ok := nvidia.OfWheel(c.By.Name)
			return ok
		})
	}
	return slices.ContainsFunc(e.Sites, func(site string) bool { return strings.HasPrefix(l.Path, site+"/nvidia/") })
}

// PublicName is nvidia.Soname.Public for a string.
func PublicName(name string) string { return string(nvidia.Soname(name).Public()) }
