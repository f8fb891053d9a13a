package elffile

import (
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
)

// GPUCode reads the headers in the .nv_fatbin section, and none of the code.
func (f *File) GPUCode() (code GPUCode, err error) {
	err = f.with(func(r *reader) error {
		if section, ok := f.section(r, ".nv_fatbin"); ok {
			return code.read(r, section.offset, section.offset+section.size)
		}
		return nil
	})
	slices.Sort(code.SASS)
	slices.Sort(code.PTX)
	return code, err
}

// read walks the containers, one for each source file, and the entries of each, one for each architecture.
func (c *GPUCode) read(r *reader, offset, end uint64) error {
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

func (c *GPUCode) add(header []byte) {
	sm := nvidia.SM(le.Uint32(header[28:]))
	switch le.Uint16(header) {
	case sassEntry:
		if !slices.Contains(c.SASS, sm) {
			c.SASS = append(c.SASS, sm)
		}
	case ptxEntry:
		if !slices.Contains(c.PTX, sm) {
			c.PTX = append(c.PTX, sm)
		}
		if isa := version.New(int(le.Uint16(header[26:])), int(le.Uint16(header[24:]))); c.ISA.Less(isa) {
			c.ISA = isa
		}
	}
}
