package doctor

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/host"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/loader"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// origin is what is known of where a library came from.
type origin struct {
	release version.Version
	owner   string // the distribution whose RECORD describes it, or ""
}

// originOf asks the wheel that owns the file, then the file itself, then the other parts in its folder.
func (e *exam) originOf(path string) origin {
	o, ok := e.origins[path]
	if ok {
		return o
	}
	if o = e.statedOrigin(path); o.release.IsZero() {
		for _, part := range e.partsBeside(path) {
			if o.release = e.statedOrigin(part).release; !o.release.IsZero() {
				break
			}
		}
	}
	e.origins[path] = o
	return o
}

func (e *exam) releaseOf(path string) version.Version { return e.originOf(path).release }

func (e *exam) statedOrigin(path string) (o origin) {
	f, err := e.system.Read(path)
	if err != nil {
		return o
	}
	if library, ok := e.heldAt(f.Path); ok {
		if claim, ok := pyenv.Owner(library.Claims); ok {
			o.owner = claim.By.String()
			if library.Place == pyenv.InWheel {
				o.release = version.Leading(claim.By.Version)
			}
		}
	}
	if o.release.IsZero() {
		o.release = f.Version()
	}
	return o
}

func (e *exam) heldAt(path string) (pyenv.Library, bool) {
	path, real := tidy(path), paths.Real(path)
	for _, library := range e.held {
		if library.Path == path || len(library.Claims) > 0 && filepath.Base(library.Path) == filepath.Base(real) && paths.Real(library.Path) == real {
			return library, true
		}
	}
	return pyenv.Library{}, false
}

// partsBeside lists the files of the same library and major in the folder where the file really lies.
func (e *exam) partsBeside(path string) []string {
	f, err := e.system.Read(path)
	component, ok := componentOf(path)
	if err != nil || !ok {
		return nil
	}
	dir, major := filepath.Dir(paths.Real(f.Path)), suffixOf(cmp.Or(f.Soname, path)).Major()
	var parts []string
	for _, name := range paths.NamesIn(dir) {
		if other, _ := componentOf(name); other.Name == component.Name && suffixOf(name).Major() == major && stemOf(name) != stemOf(path) {
			parts = append(parts, filepath.Join(dir, name))
		}
	}
	return parts
}

// olderMinor reports whether a is of an earlier major or minor than b.
func olderMinor(a, b version.Version) bool { return a.Differs(b) && a.Prefix(2).Less(b.Prefix(2)) }

// label is a file with its release and owner: "/x/libcudnn.so.8 (8.7.0.84, from nvidia-cudnn-cu11 8.7.0.84)".
func (e *exam) label(path string) string {
	switch o := e.originOf(path); {
	case o.owner != "" && !o.release.IsZero() && !strings.HasSuffix(o.owner, o.release.String()):
		return fmt.Sprintf("%s (%s, from %s)", tidy(path), o.release, o.owner)
	case o.owner != "":
		return fmt.Sprintf("%s (from %s)", tidy(path), o.owner)
	case !o.release.IsZero():
		return fmt.Sprintf("%s (%s)", tidy(path), o.release)
	}
	return tidy(path)
}

// reason says why the loader tries a candidate.
func reason(c loader.Candidate) string {
	switch c.Rule {
	case loader.RPath, loader.RunPath:
		return fmt.Sprintf("%s entry %s of %s", c.Rule, c.Entry, filepath.Base(c.Owner.Name))
	case loader.LibraryPath:
		return fmt.Sprintf("%s entry %s", c.Rule, cmp.Or(c.Entry, `"" (the working folder)`))
	case loader.ByPath:
		return "its full path"
	case loader.Default:
		return "a default folder"
	case loader.Observed:
		return "a path of the program's own choosing"
	}
	return string(c.Rule)
}

// account is a file and the rule that loaded it.
func (e *exam) account(o *loader.Object) string {
	switch {
	case o.Found == nil:
		return e.label(o.Name)
	case o.Found.How == loader.Preloaded:
		return e.label(o.Name) + ", by LD_PRELOAD"
	}
	return e.label(o.Name) + ", by " + reason(*o.Found.Decider)
}

// copiesOnDisk lists the files with that name, or with a name that it begins, in the places where NVIDIA's libraries are usually put.
func (e *exam) copiesOnDisk(fits func(name string) bool) []string {
	var all []string
	for _, library := range e.held {
		if library.Place != pyenv.Private && fits(filepath.Base(library.Path)) {
			all = append(all, library.Path)
		}
	}
	for _, dir := range e.usualFolders() {
		for _, name := range e.listing(dir) {
			if fits(name) {
				all = appendOnce(all, filepath.Join(dir, name))
			}
		}
	}
	return slices.DeleteFunc(all, func(path string) bool {
		f, err := e.system.Read(path)
		return err != nil || !f.Native() || f.IsStub()
	})
}

func (e *exam) usualFolders() []string {
	roots := slices.Concat([]string{e.env["CUDA_HOME"], e.env["CUDA_PATH"], e.env["CUDNN_PATH"], e.env["CONDA_PREFIX"]},
		glob(host.Path("/usr/local"), "cuda*"), glob(host.Path("/opt"), "cuda*"))
	dirs := slices.Concat(searchFolders(e.env), host.DefaultDirs(), host.DriverDirs())
	for _, root := range roots {
		if filepath.IsAbs(root) {
			dirs = append(dirs, filepath.Join(root, "lib64"), filepath.Join(root, "lib"), filepath.Join(root, "extras/CUPTI/lib64"))
		}
	}
	cache, _ := host.Cache() // a damaged one is reported elsewhere
	for _, entry := range cache {
		if strings.HasPrefix(entry.Name, "libcu") {
			dirs = appendOnce(dirs, filepath.Dir(entry.Path))
		}
	}
	return dirs
}

// listing names the GPU libraries in a folder.
func (e *exam) listing(dir string) []string {
	key := dir + "/"
	if _, ok := e.names[key]; !ok {
		e.names[key] = slices.DeleteFunc(paths.NamesIn(dir), func(name string) bool { return !nvidia.Soname(name).IsLibrary() || !isGPU(name) })
	}
	return e.names[key]
}

func searchFolders(env map[string]string) []string {
	return strings.FieldsFunc(env["LD_LIBRARY_PATH"], func(r rune) bool { return r == ':' || r == ';' })
}

// glob matches a pattern below dir, whose own name may hold any character.
func glob(dir, pattern string) []string {
	escaped := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(dir)
	paths, _ := filepath.Glob(filepath.Join(escaped, pattern))
	return paths
}

// tidy removes ".." from a path without changing which file it names.
func tidy(path string) string {
	clean := filepath.Clean(path)
	if dir, name := filepath.Split(path); strings.Contains(path, "/../") && paths.Real(dir) != paths.Real(filepath.Dir(clean)) {
		return filepath.Join(paths.Real(dir), name)
	}
	return clean
}

func below(path, dir string) bool {
	return strings.HasPrefix(tidy(path), strings.TrimSuffix(dir, "/")+"/")
}

// sameContent goes by size and, for small files, by their bytes: two large builds never have one size by chance.
func sameContent(a, b string) bool {
	statA, errA := os.Stat(a)
	statB, errB := os.Stat(b)
	if errA != nil || errB != nil || statA.Size() != statB.Size() || !statA.Mode().IsRegular() || !statB.Mode().IsRegular() {
		return false
	}
	if statA.Size() > 4<<20 {
		return true
	}
	dataA, errA := os.ReadFile(a)
	dataB, errB := os.ReadFile(b)
	return errA == nil && errB == nil && bytes.Equal(dataA, dataB)
}
