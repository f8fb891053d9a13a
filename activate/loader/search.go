package loader

import (
	"debug/elf"
	"errors"
	"io/fs"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"gpuenv/activate/host"
	"gpuenv/resolver/nvidia"
)

// Rule is the reason why the loader looks in a place.
type Rule string

const (
	ByPath      Rule = "path"
	RPath       Rule = "DT_RPATH"
	LibraryPath Rule = "LD_LIBRARY_PATH"
	RunPath     Rule = "DT_RUNPATH"
	Cache       Rule = "ld.so.cache"
	Default     Rule = "default folder"
	Observed    Rule = "observed" // a real process loaded it, from a place that no rule explains
)

// ErrForeign is the error of a candidate for another processor.
var ErrForeign = errors.New("built for another processor")

// Candidate is a file that the loader would try.
type Candidate struct {
	Path  string
	Rule  Rule
	Entry string  // the entry of the search path, as written
	Owner *Object // whose run path that is
	Err   error   // why it cannot be loaded
	// Skipped says that the loader passes over it. An unusable file that is not skipped ends the search.
	Skipped bool
}

// place is one list of folders.
type place struct {
	rule    Rule
	entries []string
	owner   *Object
}

// Search lists the files that the loader would try for a name that by asks for, ignoring what is loaded.
func (p *Process) Search(name string, by *Object) []Candidate {
	if by == nil {
		by = p.Program
	}
	if strings.Contains(name, "/") {
		return p.try(nil, Candidate{Path: p.absolute(p.expand(name, by)), Rule: ByPath})
	}
	var all []Candidate
	for _, place := range p.places(by) {
		all = append(all, p.searchPlace(name, place)...)
	}
	if path, ok := p.system.cache[name]; ok && !(by.NoDefaultLib && p.system.inDefaults(path)) {
		all = p.try(all, Candidate{Path: path, Rule: Cache})
	}
	if !by.NoDefaultLib {
		all = append(all, p.searchPlace(name, place{rule: Default, entries: p.system.defaultsFor(name)})...)
	}
	return all
}

func (p *Process) places(by *Object) []place {
	var places []place
	if by.RunPath == nil {
		var owners []*Object
		for o := by; o != nil; o = o.parent {
			owners = append(owners, o)
		}
		for _, o := range appendNew(owners, p.Program) {
			if o.RunPath == nil {
				places = append(places, place{RPath, o.RPath, o})
			}
		}
	}
	entries := strings.Split(strings.ReplaceAll(p.launch.LibraryPath, ";", ":"), ":")
	return append(places, place{LibraryPath, entries, p.Program}, place{RunPath, by.RunPath, by})
}

func (p *Process) searchPlace(name string, place place) []Candidate {
	if len(place.entries) == 1 && place.entries[0] == "" {
		return nil // an empty list names no folder, though an empty entry among others names the working folder
	}
	var all []Candidate
	for _, entry := range place.entries {
		dir := strings.TrimRight(p.absolute(p.expand(entry, place.owner)), "/")
		all = p.try(all, Candidate{Path: dir + "/" + name, Rule: place.rule, Entry: entry, Owner: place.owner})
		// A link loop in a folder that exists makes the loader give up the rest of this list.
		last := len(all) - 1
		isLinkLoop := last >= 0 && errors.Is(all[last].Err, syscall.ELOOP)
		if isLinkLoop && p.system.isFolder(filepath.Dir(all[last].Path)) {
			break
		}
	}
	return all
}

// try adds c to the list unless there is no such file.
func (p *Process) try(list []Candidate, c Candidate) []Candidate {
	switch f := p.system.read(c.Path); {
	case errors.Is(f.err, fs.ErrNotExist), errors.Is(f.err, syscall.ENOTDIR):
		return list
	case f.err != nil:
		c.Err, c.Skipped = f.err, f.info == nil || errors.Is(f.err, fs.ErrPermission)
	case !f.elf.Native():
		c.Err, c.Skipped = ErrForeign, true
	case f.elf.Type != elf.ET_DYN || f.elf.PIE || !f.elf.Dynamic:
		c.Err = errors.New("not a shared library")
	}
	return append(list, c)
}

func (p *Process) expand(entry string, owner *Object) string {
	if !strings.Contains(entry, "$") || owner == nil {
		return entry
	}
	origin := owner.Name[:max(0, strings.LastIndex(owner.Name, "/"))]
	if rest, ok := strings.CutPrefix(entry, "$ORIGIN"); ok && !strings.Contains(rest, "$") {
		return origin + rest // a short cut for the usual entry
	}
	platform := "x86_64"
	if runtime.GOARCH == "arm64" {
		platform = "aarch64"
	}
	lib := strings.TrimPrefix(p.system.defaults[0], host.Path("/"))
	tokens := [][2]string{{"ORIGIN", origin}, {"LIB", strings.TrimPrefix(lib, "/")}, {"PLATFORM", platform}}
	var pairs []string
	for _, token := range tokens {
		pairs = append(pairs, "${"+token[0]+"}", token[1], "$"+token[0], token[1])
	}
	return strings.NewReplacer(pairs...).Replace(entry)
}

// absolute joins a relative path to the working folder. It does not clean the path:
// after a link, ".." leads to the parent of the link's target.
func (p *Process) absolute(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return strings.TrimRight(p.launch.Dir, "/") + "/" + path
}

func (s *System) isFolder(path string) bool {
	info := s.read(path).info
	return info != nil && info.IsDir()
}

func (s *System) inDefaults(path string) bool {
	return slices.ContainsFunc(s.defaults, func(dir string) bool { return strings.HasPrefix(path, dir+"/") })
}

// defaultsFor lists the default folders for a name. A host under GPUENV_SYSROOT may leave out the C library
// and its like, which then come from the real root.
func (s *System) defaultsFor(name string) []string {
	root := host.Path("/")
	if root == "/" {
		return s.defaults
	}
	if _, ok := nvidia.OfLibrary(name); ok || strings.HasPrefix(name, "libnv") || strings.HasPrefix(name, "libcuda") {
		return s.defaults
	}
	if s.realDefaults == nil {
		s.realDefaults, _ = filepath.Glob("/usr/lib/*-linux-gnu")
		s.realDefaults = slices.Concat(s.defaults, s.realDefaults, []string{"/usr/lib64", "/usr/lib"})
	}
	return s.realDefaults
}
