package doctor

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/elffile"
	"gpuenv/activate/host"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/loader"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// fileCache keeps what was read from files and folders.
type fileCache struct {
	origins  map[string]origin
	mentions map[string][]string
	listings map[string][]string
	code     map[string]elffile.GPUCode
	tools    map[string]version.Version
	unbound  map[*loader.Object][]unboundSymbol
}

func newFileCache() fileCache {
	return fileCache{
		origins: map[string]origin{}, mentions: map[string][]string{}, listings: map[string][]string{},
		code: map[string]elffile.GPUCode{}, tools: map[string]version.Version{},
		unbound: map[*loader.Object][]unboundSymbol{},
	}
}

func remember[K comparable, T any](cache map[K]T, key K, read func() T) T {
	value, ok := cache[key]
	if !ok {
		value = read()
		cache[key] = value
	}
	return value
}

// origin is what is known of where a library came from.
type origin struct {
	release version.Version
	owner   string // the distribution whose RECORD describes it, or ""
}

// originOf asks the wheel that owns the file, then the file itself, then the other parts in its folder.
func (p *picture) originOf(path string) origin {
	return remember(p.cache.origins, path, func() origin {
		o := p.statedOrigin(path)
		if o.release.IsZero() {
			for _, part := range p.partsBeside(path) {
				if o.release = p.statedOrigin(part).release; !o.release.IsZero() {
					break
				}
			}
		}
		return o
	})
}

func (p *picture) releaseOf(path string) version.Version { return p.originOf(path).release }

func (p *picture) statedOrigin(path string) (o origin) {
	f, err := p.system.Read(path)
	if err != nil {
		return o
	}
	if library, ok := p.python.libraryAt(f.Path); ok {
		if claim, ok := pyenv.Owner(library.Claims); ok {
			if o.owner = claim.By.String(); library.Place == pyenv.InWheel {
				o.release = version.Leading(claim.By.Version)
			}
		}
	}
	if o.release.IsZero() {
		o.release = f.Version()
	}
	return o
}

// libraryAt finds the environment's library that a path names, or that it leads to through links.
func (py *pythonEnv) libraryAt(path string) (pyenv.Library, bool) {
	path, real := tidy(path), paths.Real(path)
	for _, library := range py.libraries {
		mayBeTarget := len(library.Claims) > 0 && filepath.Base(library.Path) == filepath.Base(real)
		if library.Path == path || mayBeTarget && paths.Real(library.Path) == real {
			return library, true
		}
	}
	return pyenv.Library{}, false
}

// partsBeside lists the files of the same library and major in the folder where the file really lies.
func (p *picture) partsBeside(path string) []string {
	f, err := p.system.Read(path)
	component := componentName(path)
	if err != nil || component == "" {
		return nil
	}
	dir, major := filepath.Dir(paths.Real(f.Path)), suffixOf(cmp.Or(f.Soname, path)).Major()
	var parts []string
	for _, name := range p.listing(dir) {
		if componentName(name) == component && suffixOf(name).Major() == major && stemOf(name) != stemOf(path) {
			parts = append(parts, filepath.Join(dir, name))
		}
	}
	return parts
}

// mentions lists the libraries that an object names in its strings.
func (p *picture) mentions(o *loader.Object) []string {
	return remember(p.cache.mentions, o.Path, func() []string {
		names, _ := o.LibraryNames() // a file that was just read has at worst no names
		return names
	})
}

func (p *picture) deviceCode(o *loader.Object) elffile.GPUCode {
	return remember(p.cache.code, o.Path, func() elffile.GPUCode {
		code, _ := o.GPUCode() // the headers before any damage still count
		return code
	})
}

// toolRelease is the release of an nvcc or a ptxas, or zero.
func (p *picture) toolRelease(path string) version.Version {
	return remember(p.cache.tools, path, func() version.Version { return elffile.ToolVersion(path) })
}

func (p *picture) callsDlopen(o *loader.Object) bool {
	symbols, err := p.system.Symbols(o.Name)
	return err == nil && slices.ContainsFunc(symbols.Imports(), func(i elffile.Import) bool {
		return i.Name == "dlopen"
	})
}

// buildInformation returns what a library that the subject is or links states of its own build, and that library's
// profile. It is nil for all but the few that have such a text.
func (proc *process) buildInformation(s *subject) (*elffile.OpenCV, profile) {
	for _, pr := range profiles() {
		for _, o := range proc.Objects {
			if proc.importers[o.Found] != s || !matchesAny(pr.buildInfo, filepath.Base(o.Name)) {
				continue
			}
			if build, _ := o.OpenCV(); build != nil { // a file that was just read has at worst none
				return build, pr
			}
		}
	}
	return nil, profile{}
}

// copiesOnDisk lists the usable GPU libraries whose names pass a test, in the places where they are usually put.
func (p *picture) copiesOnDisk(fits func(name string) bool) []string {
	var all []string
	for _, library := range p.python.libraries {
		if library.Place != pyenv.Private && fits(filepath.Base(library.Path)) {
			all = append(all, library.Path)
		}
	}
	for _, dir := range p.usualFolders() {
		for _, name := range filter(p.listing(dir), fits) {
			all = appendOnce(all, filepath.Join(dir, name))
		}
	}
	return filter(all, func(path string) bool {
		f, err := p.system.Read(path)
		return err == nil && f.Native() && !f.IsStub()
	})
}

func (p *picture) copiesNamed(name string) []string {
	return p.copiesOnDisk(func(other string) bool { return other == name })
}

func (p *picture) usualFolders() []string {
	return remember(p.cache.listings, "", func() []string {
		roots := slices.Concat(p.values("CUDA_HOME", "CUDA_PATH", "CUDNN_PATH", "CONDA_PREFIX"),
			glob(host.Path("/usr/local"), "cuda*"), glob(host.Path("/opt"), "cuda*"))
		dirs := slices.Concat(searchFolders(p.env), host.DefaultDirs(), host.DriverDirs())
		for _, root := range filter(roots, filepath.IsAbs) {
			for _, lib := range []string{"lib64", "lib", "extras/CUPTI/lib64"} {
				dirs = append(dirs, filepath.Join(root, lib))
			}
		}
		cache, _ := host.Cache() // checkDriver reports a damaged one
		for _, entry := range cache {
			if strings.HasPrefix(entry.Name, "libcu") {
				dirs = appendOnce(dirs, filepath.Dir(entry.Path))
			}
		}
		return dirs
	})
}

// listing names the GPU libraries in a folder.
func (p *picture) listing(dir string) []string {
	return remember(p.cache.listings, dir+"/", func() []string {
		return filter(paths.NamesIn(dir), func(name string) bool {
			return nvidia.Soname(name).IsLibrary() && isGPU(name)
		})
	})
}

// rivals lists the other files that answer to a loaded library's name.
// First come those that a search reached too late, and then those of the Python environment.
func (p *picture) rivals(proc *process, o *loader.Object) []loader.Candidate {
	var all []loader.Candidate
	consider := func(c loader.Candidate) {
		isSame := func(other loader.Candidate) bool { return paths.Real(other.Path) == paths.Real(c.Path) }
		if c.Err == nil && !proc.Is(o, c.Path) && !slices.ContainsFunc(all, isSame) {
			all = append(all, c)
		}
	}
	for _, l := range proc.Lookups {
		if l.Winner == o {
			for _, c := range l.Candidates {
				consider(c)
			}
		}
	}
	soname := sonameOf(o)
	for _, library := range p.python.libraries {
		if filepath.Base(library.Path) == soname && library.Place != pyenv.Private && paths.Exists(library.Path) {
			consider(loader.Candidate{Path: library.Path})
		}
	}
	return all
}

// sameContent goes by size and, for small files, by their bytes. Two large builds never have one size by chance.
func sameContent(a, b string) bool {
	const small = 4 << 20
	size := regularSize(a)
	if size < 0 || size != regularSize(b) {
		return false
	} else if size > small {
		return true
	}
	dataA, errA := os.ReadFile(a)
	dataB, errB := os.ReadFile(b)
	return errA == nil && errB == nil && bytes.Equal(dataA, dataB)
}

// regularSize is -1 for anything but a regular file.
func regularSize(path string) int64 {
	if stat, err := os.Stat(path); err == nil && stat.Mode().IsRegular() {
		return stat.Size()
	}
	return -1
}
