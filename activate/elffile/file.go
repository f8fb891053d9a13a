// Package elffile reads facts from ELF files without running or mapping them.
//
// Like the loader it goes by program headers, so stripped files are read too. Every read is
// checked against the file's size and a fixed limit: a damaged file gives an error, never a panic.
// Only 64-bit little-endian files are read in full; of others only the class and the machine are known.
package elffile

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// ErrNotELF is the cause for a file of another format, such as a script or a linker script.
var ErrNotELF = errors.New("not an ELF file")

// File holds the facts that are cheap to read. Its methods open the file again for the rest.
type File struct {
	Path    string
	class   elf.Class
	machine elf.Machine
	Type    elf.Type

	Interpreter string // "" for a library or a static program
	Soname      string
	Needed      []string
	RPath       []string // DT_RPATH, split at colons and not expanded
	RunPath     []string // DT_RUNPATH; where it is not nil, the loader ignores RPath

	Dynamic      bool // it has a dynamic section
	PIE          bool // a position-independent program, which cannot be loaded as a library
	NoDefaultLib bool // linked with -z nodefaultlib

	segments []segment
	sections sectionTable
	tags     map[elf.DynTag]uint64
}

type segment struct{ offset, address, size uint64 }

const (
	headerSize        = 64
	programHeaderSize = 56
	dynamicEntrySize  = 16
	maxDynamicSize    = 1 << 20
)

// Read reads the headers and the dynamic section of the file at path.
func Read(path string) (*File, error) {
	f := &File{Path: path}
	if err := f.with(f.readHeaders); err != nil {
		return nil, err
	}
	return f, nil
}

// Native reports whether the file is for this machine's processor.
func (f *File) Native() bool {
	machine := elf.EM_X86_64
	if runtime.GOARCH == "arm64" {
		machine = elf.EM_AARCH64
	}
	return f.class == elf.ELFCLASS64 && f.machine == machine
}

// RunFolders lists the folders of the file's run path, with $ORIGIN as the folder of Path.
func (f *File) RunFolders() []string {
	origin := filepath.Dir(f.Path)
	expand := strings.NewReplacer("${ORIGIN}", origin, "$ORIGIN", origin)
	var folders []string
	for _, entry := range slices.Concat(f.RunPath, f.RPath) {
		folders = append(folders, filepath.Clean(expand.Replace(entry)))
	}
	return folders
}

// StaticPIE reports whether the file is a static program that relocates itself. A run path crashes it.
func (f *File) StaticPIE() bool { return f.PIE && f.Interpreter == "" }

func (f *File) readHeaders(r *reader) error {
	header, err := r.bytes(0, min(r.size, headerSize))
	if err != nil {
		return err
	}
	if !bytes.HasPrefix(header, []byte(elf.ELFMAG)) {
		return ErrNotELF
	}
	if len(header) < headerSize {
		return errTruncated
	}
	f.class = elf.Class(header[elf.EI_CLASS])
	if elf.Data(header[elf.EI_DATA]) != elf.ELFDATA2LSB {
		return nil
	}
	f.Type, f.machine = elf.Type(le.Uint16(header[16:])), elf.Machine(le.Uint16(header[18:]))
	if f.class != elf.ELFCLASS64 {
		return nil
	}
	f.sections = sectionTable{
		offset: le.Uint64(header[40:]), count: le.Uint16(header[60:]), names: le.Uint16(header[62:]),
	}
	count := uint64(le.Uint16(header[56:]))
	if count > 0 && le.Uint16(header[54:]) != programHeaderSize {
		return damaged("program headers")
	}
	programs, err := r.bytes(le.Uint64(header[32:]), count*programHeaderSize)
	if err != nil {
		return err
	}
	return f.readSegments(r, programs)
}

func (f *File) readSegments(r *reader, programs []byte) error {
	var dynamic segment
	for ; len(programs) > 0; programs = programs[programHeaderSize:] {
		s := segment{offset: le.Uint64(programs[8:]), address: le.Uint64(programs[16:]), size: le.Uint64(programs[32:])}
		switch elf.ProgType(le.Uint32(programs)) {
		case elf.PT_LOAD:
			if s.size > 0 && !r.holds(s.offset, s.size) {
				return errTruncated
			}
			f.segments = append(f.segments, s)
		case elf.PT_DYNAMIC:
			dynamic = s
		case elf.PT_INTERP:
			name, err := r.bytes(s.offset, min(s.size, 4096))
			if err != nil {
				return err
			}
			f.Interpreter = stringAt(string(name), 0)
		}
	}
	if dynamic.size == 0 {
		return nil
	}
	entries, err := r.bytes(dynamic.offset, min(dynamic.size, maxDynamicSize))
	if err != nil {
		return err
	}
	return f.readDynamic(r, entries)
}

func (f *File) readDynamic(r *reader, entries []byte) error {
	f.Dynamic, f.tags = true, map[elf.DynTag]uint64{}
	var needed []uint64
	for ; len(entries) >= dynamicEntrySize && le.Uint64(entries) != 0; entries = entries[dynamicEntrySize:] {
		tag, value := elf.DynTag(le.Uint64(entries)), le.Uint64(entries[8:])
		f.tags[tag] = value
		if tag == elf.DT_NEEDED {
			needed = append(needed, value)
		}
	}
	if len(needed) > maxNeeded {
		return damaged("dynamic section")
	}
	flags := elf.DynFlag1(f.tags[elf.DT_FLAGS_1])
	f.PIE, f.NoDefaultLib = flags&elf.DF_1_PIE != 0, flags&elf.DF_1_NODEFLIB != 0
	return f.readNames(r, needed)
}

func (f *File) readNames(r *reader, needed []uint64) error {
	var failure error
	name := func(index uint64) string {
		text, err := f.dynamicString(r, index)
		if err != nil {
			failure = err
		}
		return text
	}
	for _, index := range needed {
		f.Needed = append(f.Needed, name(index))
	}
	if index, ok := f.tags[elf.DT_SONAME]; ok {
		f.Soname = name(index)
	}
	if index, ok := f.tags[elf.DT_RPATH]; ok {
		f.RPath = strings.Split(name(index), ":")
	}
	if index, ok := f.tags[elf.DT_RUNPATH]; ok {
		f.RunPath = strings.Split(name(index), ":")
	}
	return failure
}

// dynamicString reads one name alone, since a framework's whole string table takes megabytes.
func (f *File) dynamicString(r *reader, index uint64) (string, error) {
	if index >= f.tags[elf.DT_STRSZ] {
		return "", damaged("string table")
	}
	for _, limit := range []uint64{256, maxRunPath} {
		data, err := f.upTo(r, f.tags[elf.DT_STRTAB]+index, limit)
		if err != nil {
			return "", err
		}
		if end := bytes.IndexByte(data, 0); end >= 0 {
			return string(data[:end]), nil
		}
	}
	return "", damaged("string table")
}

// upTo reads at most limit bytes at a virtual address, stopping at the end of its segment.
func (f *File) upTo(r *reader, address, limit uint64) ([]byte, error) {
	for _, s := range f.segments {
		if skip := address - s.address; address >= s.address && skip < s.size {
			return r.bytes(s.offset+skip, min(limit, s.size-skip))
		}
	}
	return nil, fmt.Errorf("damaged ELF file: nothing is at address %#x", address)
}

// at reads exactly size bytes at a virtual address.
func (f *File) at(r *reader, address, size uint64) ([]byte, error) {
	data, err := f.upTo(r, address, size)
	if err == nil && uint64(len(data)) < size {
		return nil, damaged("tables")
	}
	return data, err
}
