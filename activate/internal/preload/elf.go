package preload

import (
	"debug/elf"
	"encoding/binary"
	"runtime"
)

// emptyLibrary is a shared library with no code and no symbols, which links names through a DT_RPATH to folders.
// A DT_RPATH is searched before LD_LIBRARY_PATH, and a DT_RUNPATH would not be.
func emptyLibrary(folders string, names []string) []byte {
	text := []byte{0}
	entry := func(tag elf.DynTag, value int) elf.Dyn64 { return elf.Dyn64{Tag: int64(tag), Val: uint64(value)} }
	textEntry := func(tag elf.DynTag, value string) elf.Dyn64 {
		start := len(text)
		text = append(append(text, value...), 0)
		return entry(tag, start)
	}
	dynamic := []elf.Dyn64{textEntry(elf.DT_RPATH, folders)}
	for _, name := range names {
		dynamic = append(dynamic, textEntry(elf.DT_NEEDED, name))
	}

	// The file is one segment. It holds the headers, the null symbol, a hash table with one empty bucket,
	// the dynamic section and the strings.
	const segments, closingEntries, largestPage = 3, 6, 64 << 10
	header, segment, symbol, hash := elf.Header64{}, elf.Prog64{}, elf.Sym64{}, [4]uint32{1, 1, 0, 0}
	symbolAt := binary.Size(header) + segments*binary.Size(segment)
	hashAt := symbolAt + binary.Size(symbol)
	dynamicAt := hashAt + binary.Size(hash)
	textAt := dynamicAt + (len(dynamic)+closingEntries)*binary.Size(elf.Dyn64{})
	dynamic = append(dynamic,
		entry(elf.DT_SYMTAB, symbolAt), entry(elf.DT_SYMENT, binary.Size(symbol)), entry(elf.DT_HASH, hashAt),
		entry(elf.DT_STRTAB, textAt), entry(elf.DT_STRSZ, len(text)), entry(elf.DT_NULL, 0))

	header = elf.Header64{
		Type: uint16(elf.ET_DYN), Machine: uint16(elf.EM_X86_64), Version: uint32(elf.EV_CURRENT),
		Ehsize: uint16(binary.Size(header)), Phoff: uint64(binary.Size(header)),
		Phentsize: uint16(binary.Size(segment)), Phnum: segments,
	}
	if runtime.GOARCH == "arm64" {
		header.Machine = uint16(elf.EM_AARCH64)
	}
	copy(header.Ident[:], append([]byte(elf.ELFMAG), byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)))
	span := func(kind elf.ProgType, start, end int, align uint64) elf.Prog64 {
		at, size := uint64(start), uint64(end-start)
		return elf.Prog64{
			Type: uint32(kind), Flags: uint32(elf.PF_R | elf.PF_W),
			Off: at, Vaddr: at, Paddr: at, Filesz: size, Memsz: size, Align: align,
		}
	}
	layout := [segments]elf.Prog64{
		span(elf.PT_LOAD, 0, textAt+len(text), largestPage),
		span(elf.PT_DYNAMIC, dynamicAt, textAt, 8),
		span(elf.PT_GNU_STACK, 0, 0, 16), // without it the loader would want an executable stack
	}
	var file []byte
	for _, part := range []any{header, layout, symbol, hash, dynamic, text} {
		file, _ = binary.Append(file, binary.LittleEndian, part) // it fails only for a type of no fixed size
	}
	return file
}
