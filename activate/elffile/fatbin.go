package elffile

import (
	"maps"
	"slices"

	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// GPUCode says which GPUs a file has code for. It is empty for a file without device code.
type GPUCode struct {
	SASS []nvidia.SM     // machine code, sorted
	PTX  []nvidia.SM     // code that the driver compiles for this architecture or a later one, sorted
	ISA  version.Version // the newest version of the PTX language in use, such as 8.2
}

const (
	fatbinMagic      = 0xba55ed50
	fatbinHeaderSize = 16
	entryHeaderSize  = 32
	maxFatbinReads   = 200_000
	ptxEntry         = 1
	sassEntry        = 2

	// A build is for an architecture if one in so many of its source files has code for it. ONNX Runtime
	// leaves more than half of its files out for Turing, and Paddle has a few for GPUs that it does not support.
	usualShare = 5
)

// GPUCode reads the headers in the .nv_fatbin section, and none of the code.
func (f *File) GPUCode() (GPUCode, error) {
	count, err := f.countGPUCode()
	return count.atLeast(1), err
}

// HasGPUCode reports whether the file has that section.
func (f *File) HasGPUCode() (found bool) {
	_ = f.with(func(r *reader) error { // a file that cannot be opened again has none
		_, found = f.section(r, ".nv_fatbin")
		return nil
	})
	return found
}

// UsualGPUCode is GPUCode without the architectures that only a few special kernels are built for.
// sources is the number of source files that have code for the commonest architecture.
func (f *File) UsualGPUCode() (code GPUCode, sources int, err error) {
	count, err := f.countGPUCode()
	for _, n := range slices.Concat(slices.Collect(maps.Values(count.sass)), slices.Collect(maps.Values(count.ptx))) {
		sources = max(sources, n)
	}
	return count.atLeast(max(1, sources/usualShare)), sources, err
}

// codeCount is how many source files have code for each architecture.
type codeCount struct {
	sass, ptx map[nvidia.SM]int
	isa       version.Version
}

func (f *File) countGPUCode() (codeCount, error) {
	count := codeCount{sass: map[nvidia.SM]int{}, ptx: map[nvidia.SM]int{}}
	err := f.with(func(r *reader) error {
		if section, ok := f.section(r, ".nv_fatbin"); ok {
			return count.read(r, section.offset, section.offset+section.size)
		}
		return nil
	})
	return count, err
}

func (c codeCount) atLeast(sources int) GPUCode {
	common := func(counts map[nvidia.SM]int) []nvidia.SM {
		isRare := func(sm nvidia.SM) bool { return counts[sm] < sources }
		return slices.DeleteFunc(slices.Sorted(maps.Keys(counts)), isRare)
	}
	return GPUCode{SASS: common(c.sass), PTX: common(c.ptx), ISA: c.isa}
}

// read walks the containers, one for each source file, and the entries of each, one for each architecture.
func (c *codeCount) read(r *reader, offset, end uint64) error {
	containerEnd := offset
	for reads := 0; offset+entryHeaderSize <= end && reads < maxFatbinReads; reads++ {
		header, err := r.bytes(offset, entryHeaderSize)
		if err != nil {
			return err
		}
		size := le.Uint64(header[8:])
		switch {
		case offset >= containerEnd && le.Uint32(header) != fatbinMagic:
			offset = (offset + 8) &^ 7 // padding
		case size > end-offset:
			return damaged("device code")
		case offset >= containerEnd:
			offset += max(fatbinHeaderSize, uint64(le.Uint16(header[6:])))
			containerEnd = offset + size
		default:
			c.add(header)
			offset += max(entryHeaderSize, uint64(le.Uint32(header[4:]))) + size
		}
	}
	return nil
}

func (c *codeCount) add(header []byte) {
	sm := nvidia.SM(le.Uint32(header[28:]))
	switch le.Uint16(header) {
	case sassEntry:
		c.sass[sm]++
	case ptxEntry:
		c.ptx[sm]++
		if isa := version.New(int(le.Uint16(header[26:])), int(le.Uint16(header[24:]))); c.isa.Less(isa) {
			c.isa = isa
		}
	}
}
