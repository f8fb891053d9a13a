package pyenv

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/elffile"
	"gpuenv/activate/internal/paths"
	"gpuenv/resolver/nvidia"
)

// Place is how a GPU library came into an environment.
type Place string

const (
	InWheel  Place = "wheel"   // one of NVIDIA's own wheels
	Bundled  Place = "bundled" // in a framework's folder, under its real name
	Private  Place = "private" // in a package's folder, under a hashed name or off every run path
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
	for _, p := range e.condaPackages().ofNVIDIA() {
		for _, claim := range p.claims() {
			if filepath.Dir(claim.Path) == filepath.Join(e.Prefix, "lib") {
				claims[claim.Path] = append(claims[claim.Path], claim)
			}
		}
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
	case len(claims) > 0 && isSetAside(path, claims[0].By):
		library.Place = Private
	}
	_, err := os.Lstat(path)
	return library, err == nil
}

// isSetAside reports whether a package can reach its copy of a library only by the full path, as Triton's profiler
// does its CUPTI. The loader never takes such a copy for anybody else, so it cannot displace the locked one.
func isSetAside(path string, owner Distribution) bool {
	folder := filepath.Dir(path)
	const usualDepth = 2 // torch/lib, or torchvision.libs
	if relative, err := filepath.Rel(owner.Site, folder); err != nil || strings.Count(relative, "/") < usualDepth {
		return false
	}
	component, _ := nvidia.OfLibrary(filepath.Base(path))
	return !slices.ContainsFunc(owner.binaryPaths(), func(binary string) bool {
		file, err := elffile.Read(binary)
		if err != nil || isPartOf(component)(filepath.Base(binary)) {
			return false
		}
		// What lies beside the copy and does not link it is one of its own helpers, as libnvperf_host is CUPTI's.
		isHelper := filepath.Dir(binary) == folder && !slices.ContainsFunc(file.Needed, isPartOf(component))
		return !isHelper && slices.Contains(file.RunFolders(), folder)
	})
}

func isPartOf(component nvidia.Component) func(name string) bool {
	return func(name string) bool {
		other, _ := nvidia.OfLibrary(name)
		return other.Name == component.Name
	}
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
