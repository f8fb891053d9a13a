// Package loader is a model of glibc's dynamic loader. It tells which file a name resolves to, by
// which rule, which other files lost, and which symbols stay undefined. It only reads files.
//
// It covers libraries that are already loaded, LD_PRELOAD, DT_RPATH and its inheritance,
// LD_LIBRARY_PATH, DT_RUNPATH, $ORIGIN, ld.so.cache, the default folders, other processors' files
// and symbol versions. It leaves out glibc-hwcaps folders, dlmopen, LD_AUDIT and set-user-ID programs.
// Unlike the loader it goes on after a failure, so that every fault is found in one pass.
package loader

import (
	"os"
	"path/filepath"
	"strings"

	"gpuenv/activate/elffile"
	"gpuenv/activate/host"
)

// System holds what has been read from disk, for any number of processes. It is not safe for concurrent use.
type System struct {
	// Replaced maps a name in a real folder to the file that is read in its place, or to "" to hide it.
	// It stands for links that are yet to be made. Set it before the first Start.
	Replaced map[string]string
	// CacheErr says why ld.so.cache could not be read.
	CacheErr error

	cache        map[string]string
	defaults     []string
	realDefaults []string
	files        map[string]*file
}

type file struct {
	elf     *elffile.File
	info    os.FileInfo
	err     error
	symbols *elffile.Symbols
}

// NewSystem reads this machine's ld.so.cache.
func NewSystem() *System {
	s := &System{cache: map[string]string{}, defaults: host.DefaultDirs(), files: map[string]*file{}}
	var entries []host.CacheEntry
	entries, s.CacheErr = host.Cache()
	for _, entry := range entries {
		if _, ok := s.cache[entry.Name]; !ok {
			s.cache[entry.Name] = entry.Path
		}
	}
	return s
}

func (s *System) read(path string) *file {
	f, ok := s.files[path]
	if ok {
		return f
	}
	f = &file{}
	s.files[path] = f
	if len(s.Replaced) > 0 {
		dir, name := filepath.Split(path)
		dir, _ = filepath.EvalSymlinks(dir) // a folder that is not there replaces nothing
		if other, ok := s.Replaced[filepath.Join(dir, name)]; ok {
			path = other
		}
	}
	if f.info, f.err = os.Stat(path); f.err == nil {
		f.elf, f.err = elffile.Read(path)
	}
	return f
}

// Read returns the facts of the file at path, reading it once.
func (s *System) Read(path string) (*elffile.File, error) {
	f := s.read(path)
	return f.elf, f.err
}

// Symbols returns a file's symbols, reading them once whatever name the file is reached by.
func (s *System) Symbols(path string) (*elffile.Symbols, error) {
	f := s.read(path)
	if f.err != nil || f.symbols != nil {
		return f.symbols, f.err
	}
	for _, other := range s.files {
		if other.symbols != nil && os.SameFile(other.info, f.info) {
			f.symbols = other.symbols
			return f.symbols, nil
		}
	}
	var err error
	f.symbols, err = f.elf.Symbols()
	return f.symbols, err
}

// Launch says how a process starts.
type Launch struct {
	Program     string // "" for one that has no run path and links nothing
	Dir         string // its working folder, for relative and empty path entries
	LibraryPath string // LD_LIBRARY_PATH
	Preload     string // LD_PRELOAD
	// Seen maps names to the files that a real process loaded for them. They win whatever the model says.
	Seen map[string]string
}

// Start loads a program, the preloaded libraries and all that they link.
func (s *System) Start(launch Launch) *Process {
	p := &Process{system: s, launch: launch, Program: &Object{File: &elffile.File{}}}
	var roots []*Object
	if f := s.read(launch.Program); f.err == nil && f.elf.Native() {
		real, err := filepath.EvalSymlinks(launch.Program) // the kernel reports the program by its real path
		if err != nil {
			real = launch.Program
		}
		p.Program = p.add(p.absolute(real), f, nil)
		roots = append(roots, p.Program)
		if interpreter := s.read(f.elf.Interpreter); interpreter.err == nil {
			p.add(f.elf.Interpreter, interpreter, nil)
		}
	}
	systemWide, _ := os.ReadFile(host.Path("/etc/ld.so.preload")) // most machines have none
	for _, name := range strings.Fields(strings.ReplaceAll(launch.Preload+" "+string(systemWide), ":", " ")) {
		if lookup := p.resolve(name, p.Program, Preloaded); lookup.Winner != nil {
			roots = append(roots, lookup.Winner)
		}
	}
	p.global = p.link(roots)
	return p
}
