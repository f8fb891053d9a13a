package fetch

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"strings"

	"github.com/klauspost/compress/flate"
)

// localHeader is the record before each entry of a zip (APPNOTE 4.3.7).
// Unlike the directory at the zip's end, it has no file mode.
type localHeader struct {
	Signature               uint32
	Version, Flags, Method  uint16
	Modified                uint32
	CRC                     uint32
	PackedSize, Size        uint32
	NameLength, ExtraLength uint16
}

const (
	localSignature  = 0x04034b50
	localHeaderSize = 30
	flagEncrypted   = 1 << 0
	flagSizesFollow = 1 << 3
)

// zipIdentity is what an entry's own header and the directory must agree on.
type zipIdentity struct {
	name string
	crc  uint32
	size uint64
}

// streamedPart is the start of a zip, which was unpacked while it arrived.
type streamedPart struct {
	length  int64
	entries map[zipIdentity]int
}

// streamZip unpacks entries for as long as their own headers tell their sizes, which is usually up to the directory.
func (u *unpacker) streamZip(stream *bufio.Reader) (streamedPart, error) {
	part := streamedPart{entries: map[zipIdentity]int{}}
	packed := bufio.NewReaderSize(nil, 64<<10)
	inflater := flate.NewReader(packed)
	for {
		file, headerLength, ok := peekEntry(stream)
		if !ok {
			return part, nil
		}
		if len(part.entries) >= maxEntries {
			return part, u.tooLarge("has more than %d entries", maxEntries)
		}
		_, _ = stream.Discard(headerLength)
		rest := &io.LimitedReader{R: stream, N: int64(file.CompressedSize64)}
		content := &checkedEntry{content: rest, file: file}
		if file.Method == zip.Deflate {
			packed.Reset(rest)
			_ = inflater.(flate.Resetter).Reset(packed, nil)
			content.content = inflater
		}
		header := &tar.Header{Name: file.Name, Mode: 0o644, Typeflag: tar.TypeReg, Size: int64(file.UncompressedSize64)}
		if strings.HasSuffix(file.Name, "/") {
			header.Typeflag = tar.TypeDir
		}
		if err := u.zipMember(header, content); err != nil {
			return part, err
		}
		if _, err := io.Copy(io.Discard, rest); err != nil {
			return part, u.damaged(err)
		}
		part.length += int64(headerLength) + int64(file.CompressedSize64)
		part.entries[zipIdentity{file.Name, file.CRC32, file.UncompressedSize64}]++
	}
}

// peekEntry reads the next entry's header without taking it from the stream.
// It gives false if the entry cannot be read without the directory, or if the directory comes next.
func peekEntry(stream *bufio.Reader) (file zip.FileHeader, length int, ok bool) {
	var h localHeader
	data, _ := stream.Peek(localHeaderSize)
	if _, err := binary.Decode(data, binary.LittleEndian, &h); err != nil || h.Signature != localSignature {
		return file, 0, false
	}
	isPlain := h.Flags&(flagEncrypted|flagSizesFollow) == 0 && (h.Method == zip.Store || h.Method == zip.Deflate)
	length = localHeaderSize + int(h.NameLength) + int(h.ExtraLength)
	data, err := stream.Peek(length)
	if err != nil || !isPlain {
		return file, 0, false
	}
	name, extra := data[localHeaderSize:][:h.NameLength], data[localHeaderSize+int(h.NameLength):]
	file = zip.FileHeader{
		Name: string(name), Method: h.Method, CRC32: h.CRC,
		CompressedSize64: uint64(h.PackedSize), UncompressedSize64: uint64(h.Size),
	}
	if h.PackedSize == math.MaxUint32 || h.Size == math.MaxUint32 {
		var large struct {
			Tag, Length      uint16
			Size, PackedSize uint64
		}
		const zip64Tag = 1
		_, err := binary.Decode(extra, binary.LittleEndian, &large)
		if err != nil || large.Tag != zip64Tag || large.Length < 16 {
			return file, 0, false
		}
		file.UncompressedSize64, file.CompressedSize64 = large.Size, large.PackedSize
	}
	return file, length, file.CompressedSize64 <= uint64(maxUnpacked)
}

// checkedEntry fails unless the content has the size and the checksum that its header states.
type checkedEntry struct {
	content io.Reader
	file    zip.FileHeader
	size    uint64
	crc     uint32
}

func (e *checkedEntry) Read(p []byte) (int, error) {
	n, err := e.content.Read(p)
	e.size, e.crc = e.size+uint64(n), crc32.Update(e.crc, crc32.IEEETable, p[:n])
	switch want := e.file.UncompressedSize64; {
	case e.size > want, err == io.EOF && e.size < want:
		return 0, fmt.Errorf("%q does not have the size that its header states", e.file.Name)
	case err == io.EOF && e.crc != e.file.CRC32:
		return 0, fmt.Errorf("%q has a wrong checksum", e.file.Name)
	}
	return n, err
}

// withoutStart is a zip of which only the end was kept. It reads as zeros before that.
type withoutStart struct {
	end     io.ReaderAt
	missing int64
}

func (z withoutStart) ReadAt(p []byte, offset int64) (int, error) {
	zeros := int(min(max(z.missing-offset, 0), int64(len(p))))
	clear(p[:zeros])
	if zeros == len(p) {
		return zeros, nil
	}
	n, err := z.end.ReadAt(p[zeros:], offset+int64(zeros)-z.missing)
	return zeros + n, err
}
