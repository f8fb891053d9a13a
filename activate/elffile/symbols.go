package elffile

import (
	"cmp"
	"debug/elf"
	"math"
	"slices"
	"unsafe"
)

// Import is a symbol that a file takes from another.
type Import struct {
	Name    string
	Version string // "" for a symbol without a version
	From    string // the library that the version belongs to
	Weak    bool   // it may stay undefined
	index   uint64
}

// VersionNeed is a symbol version that a file demands of a library.
type VersionNeed struct {
	Library, Version string
	Weak             bool
}

// Symbols is a file's dynamic symbol table.
type Symbols struct {
	Needs    []VersionNeed
	Versions []string // the versions that the file defines

	table    []byte
	names    string
	indexes  []byte // each symbol's version number
	versions map[uint16]VersionNeed
	first    map[string]int32 // built on the first look-up
	next     map[int32]int32  // further definitions of the same name
}

const (
	symbolSize  = 24
	maxVersions = 4096
	hiddenBit   = 0x8000
)

type symbol struct {
	name          string
	binding       elf.SymBind
	defined       bool
	address, size uint64
	version       uint16
}

// Symbols reads the dynamic symbol table. The result is not safe for concurrent use.
func (f *File) Symbols() (*Symbols, error) {
	s := &Symbols{versions: map[uint16]VersionNeed{}}
	if _, ok := f.tags[elf.DT_SYMTAB]; !ok {
		return s, nil
	}
	if err := f.with(func(r *reader) error { return f.readSymbols(r, s) }); err != nil {
		return nil, err
	}
	return s, nil
}

func (f *File) readSymbols(r *reader, s *Symbols) error {
	count, err := f.countSymbols(r)
	if err != nil {
		return err
	}
	if s.table, err = f.at(r, f.tags[elf.DT_SYMTAB], count*symbolSize); err != nil {
		return err
	}
	names, err := f.at(r, f.tags[elf.DT_STRTAB], f.tags[elf.DT_STRSZ])
	if err != nil {
		return err
	}
	s.names = unsafe.String(unsafe.SliceData(names), len(names)) // safe, as nothing else refers to names
	if address, ok := f.tags[elf.DT_VERSYM]; ok {
		if s.indexes, err = f.at(r, address, count*2); err != nil {
			return err
		}
	}
	if err := f.readVersionNeeds(r, s); err != nil {
		return err
	}
	return f.readVersionDefinitions(r, s)
}

// countSymbols finds the table's length, which the dynamic section does not give.
func (f *File) countSymbols(r *reader) (uint64, error) {
	if section, ok := f.section(r, ".dynsym"); ok && section.address == f.tags[elf.DT_SYMTAB] {
		return section.size / symbolSize, nil
	}
	if address, ok := f.tags[elf.DT_HASH]; ok {
		header, err := f.at(r, address, 8)
		if err != nil {
			return 0, err
		}
		return uint64(le.Uint32(header[4:])), nil
	}
	return f.countByGNUHash(r)
}

// countByGNUHash follows the last chain of the hash table to its end.
func (f *File) countByGNUHash(r *reader) (uint64, error) {
	address := f.tags[elf.DT_GNU_HASH]
	header, err := f.at(r, address, 16)
	if err != nil {
		return 0, err
	}
	bucketCount, firstHashed := uint64(le.Uint32(header)), uint64(le.Uint32(header[4:]))
	address += 16 + 8*uint64(le.Uint32(header[8:]))
	buckets, err := f.at(r, address, 4*bucketCount)
	if err != nil {
		return 0, err
	}
	var last uint64
	for bucket := range slices.Chunk(buckets, 4) {
		last = max(last, uint64(le.Uint32(bucket)))
	}
	if last < firstHashed {
		return firstHashed, nil
	}
	chain, err := f.upTo(r, address+4*bucketCount+4*(last-firstHashed), 64<<10)
	if err != nil {
		return 0, err
	}
	for ; len(chain) >= 4; chain, last = chain[4:], last+1 {
		if le.Uint32(chain)&1 != 0 {
			return last + 1, nil
		}
	}
	return 0, damaged("hash table")
}

func (f *File) readVersionNeeds(r *reader, s *Symbols) error {
	address := f.tags[elf.DT_VERNEED]
	for range min(f.tags[elf.DT_VERNEEDNUM], maxVersions) {
		entry, err := f.at(r, address, 16)
		if err != nil {
			return err
		}
		next := address + uint64(le.Uint32(entry[8:]))
		for range le.Uint16(entry[2:]) {
			aux, err := f.at(r, next, 16)
			if err != nil || len(s.Needs) == maxVersions {
				return damaged("symbol versions")
			}
			need := VersionNeed{
				Library: stringAt(s.names, le.Uint32(entry[4:])), Version: stringAt(s.names, le.Uint32(aux[8:])),
				Weak: elf.DynamicVersionFlag(le.Uint16(aux[4:]))&elf.VER_FLG_WEAK != 0,
			}
			s.Needs, s.versions[le.Uint16(aux[6:])&^hiddenBit] = append(s.Needs, need), need
			next += uint64(le.Uint32(aux[12:]))
		}
		address += uint64(le.Uint32(entry[12:]))
	}
	return nil
}

func (f *File) readVersionDefinitions(r *reader, s *Symbols) error {
	address := f.tags[elf.DT_VERDEF]
	for range min(f.tags[elf.DT_VERDEFNUM], maxVersions) {
		entry, err := f.at(r, address, 20)
		if err != nil {
			return err
		}
		aux, err := f.at(r, address+uint64(le.Uint32(entry[12:])), 4)
		if err != nil {
			return err
		}
		name := stringAt(s.names, le.Uint32(aux))
		s.Versions = append(s.Versions, name)
		if elf.DynamicVersionFlag(le.Uint16(entry[2:]))&elf.VER_FLG_BASE == 0 {
			s.versions[le.Uint16(entry[4:])] = VersionNeed{Version: name}
		}
		address += uint64(le.Uint32(entry[16:]))
	}
	return nil
}

func (s *Symbols) count() int32 { return int32(len(s.table) / symbolSize) }

func (s *Symbols) isDefined(i int32) bool {
	return elf.SectionIndex(le.Uint16(s.table[int(i)*symbolSize+6:])) != elf.SHN_UNDEF
}

func (s *Symbols) symbol(i int32) symbol {
	entry := s.table[int(i)*symbolSize:]
	found := symbol{
		name: stringAt(s.names, le.Uint32(entry)), binding: elf.ST_BIND(entry[4]),
		defined: s.isDefined(i), address: le.Uint64(entry[8:]), size: le.Uint64(entry[16:]),
	}
	if len(s.indexes) > 0 {
		found.version = le.Uint16(s.indexes[2*i:])
	}
	return found
}

// Imports lists the undefined symbols.
func (s *Symbols) Imports() []Import {
	var all []Import
	for i := range s.count() {
		if s.isDefined(i) {
			continue
		}
		if found := s.symbol(i); found.name != "" {
			need := s.versions[found.version&^hiddenBit]
			all = append(all, Import{
				Name: found.name, Version: need.Version, From: need.Library,
				Weak: found.binding == elf.STB_WEAK, index: uint64(i),
			})
		}
	}
	return all
}

// Defines reports whether the loader would bind a reference to name, of that version or of none, to this file.
func (s *Symbols) Defines(name, version string) bool {
	if s.first == nil {
		s.index()
	}
	for i, ok := s.first[name]; ok; i, ok = s.next[i] {
		number := s.symbol(i).version
		have, hidden := s.versions[number&^hiddenBit].Version, number&hiddenBit != 0
		eitherLacksVersion := have == "" || version == ""
		// A reference without a version takes the oldest version even where that is hidden.
		takesOldest := version == "" && number&^hiddenBit <= 2
		isMatch := have == version || eitherLacksVersion && !hidden
		if isMatch || takesOldest {
			return true
		}
	}
	return false
}

func (s *Symbols) index() {
	s.first, s.next = make(map[string]int32, s.count()), map[int32]int32{}
	for i := range s.count() {
		if found := s.symbol(i); found.defined && found.binding != elf.STB_LOCAL {
			if earlier, ok := s.first[found.name]; ok {
				s.next[i] = earlier
			}
			s.first[found.name] = i
		}
	}
}

// definition finds one symbol without building the index.
func (s *Symbols) definition(name string) (symbol, bool) {
	for i := range s.count() {
		start := int(le.Uint32(s.table[int(i)*symbolSize:]))
		end := start + len(name)
		hasName := end < len(s.names) && s.names[end] == 0 && s.names[start:end] == name
		if hasName && s.isDefined(i) {
			return s.symbol(i), true
		}
	}
	return symbol{}, false
}

// SortAsBound puts some of the file's imports in the order in which the loader binds them.
// The first is then the one that the loader would report.
func (f *File) SortAsBound(imports []Import) error {
	const relocationSize = 24
	rank := map[uint64]int{}
	err := f.with(func(r *reader) error {
		skipped := min(f.tags[elf.DT_RELACOUNT]*relocationSize, f.tags[elf.DT_RELASZ]) // these name no symbol
		tables := []segment{
			{address: f.tags[elf.DT_RELA] + skipped, size: f.tags[elf.DT_RELASZ] - skipped},
			{address: f.tags[elf.DT_JMPREL], size: f.tags[elf.DT_PLTRELSZ]},
		}
		for _, table := range tables {
			if table.size == 0 {
				continue
			}
			data, err := f.at(r, table.address, table.size)
			if err != nil {
				return err
			}
			for ; len(data) >= relocationSize; data = data[relocationSize:] {
				if index := le.Uint64(data[8:]) >> 32; rank[index] == 0 {
					rank[index] = len(rank) - math.MaxInt32 // below 0, which an import without a relocation has
				}
			}
		}
		return nil
	})
	slices.SortStableFunc(imports, func(a, b Import) int { return cmp.Compare(rank[a.index], rank[b.index]) })
	return err
}
