package xz

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"hash/crc64"
	"io"
	"slices"
)

// The container is described in https://tukaani.org/xz/xz-file-format.txt.
const (
	// Magic starts every xz file.
	Magic = "\xfd7zXZ\x00"

	streamHeaderSize = 12
	filterLZMA2      = 0x21
	maxDictionary    = 256 << 20 // xz -9 takes 64 MiB
	unknown          = -1
)

var (
	errCorrupt = errors.New("xz: the data is corrupt")
	errFilters = errors.New("xz: a filter other than LZMA2 appears after the first block")
)

// check is the kind of checksum that follows each block of a stream.
type check byte

const (
	checkNone   check = 0
	checkCRC32  check = 1
	checkCRC64  check = 4
	checkSHA256 check = 10
)

// newHash returns nil for checkNone.
func (c check) newHash() hash.Hash {
	switch c {
	case checkCRC32:
		return crc32.NewIEEE()
	case checkCRC64:
		return crc64.New(crc64.MakeTable(crc64.ECMA))
	case checkSHA256:
		return sha256.New()
	}
	return nil
}

func (c check) size() int {
	if h := c.newHash(); h != nil {
		return h.Size()
	}
	return 0
}

// sum is the checksum as the file holds it.
func (c check) sum(h hash.Hash) []byte {
	if h == nil {
		return nil
	}
	sum := h.Sum(nil)
	if c != checkSHA256 {
		slices.Reverse(sum)
	}
	return sum
}

func endsInCRC(data []byte) bool {
	body := data[:len(data)-4]
	return crc32.ChecksumIEEE(body) == binary.LittleEndian.Uint32(data[len(body):])
}

func readStreamHeader(in io.Reader) (check, error) {
	var header [streamHeaderSize]byte
	if err := readFull(in, header[:]); err != nil {
		return 0, err
	}
	if string(header[:6]) != Magic || header[6] != 0 || !endsInCRC(header[6:]) {
		return 0, errCorrupt
	}
	kind := check(header[7])
	if kind != checkNone && kind.size() == 0 {
		return 0, fmt.Errorf("xz: checksums of type %d are not supported", kind)
	}
	return kind, nil
}

type blockHeader struct {
	length       int64 // of the header
	packed, size int64 // or unknown; xz writes them when it compresses with threads
	dictionary   uint32
}

func readBlockHeader(in *bufio.Reader) (h blockHeader, err error) {
	first, err := in.Peek(1)
	if err != nil {
		return h, err
	}
	raw := make([]byte, (int(first[0])+1)*4)
	if err := readFull(in, raw); err != nil {
		return h, err
	}
	flags := raw[1]
	if len(raw) < 8 || !endsInCRC(raw) || flags&0x3c != 0 {
		return h, errCorrupt
	}
	fields := bytes.NewBuffer(raw[2 : len(raw)-4])
	h = blockHeader{length: int64(len(raw)), packed: unknown, size: unknown}
	if flags&0x40 != 0 {
		h.packed, err = readNumber(fields)
	}
	if flags&0x80 != 0 && err == nil {
		h.size, err = readNumber(fields)
	}
	if err == nil && flags&3 != 0 {
		return h, errFilters
	}
	filter := fields.Next(3)
	// The three bytes are the filter's id, the length of its properties, and the dictionary's size.
	isLZMA2 := len(filter) == 3 && filter[0] == filterLZMA2 && filter[1] == 1
	isValid := isLZMA2 && filter[2] <= 40 && allZero(fields.Bytes())
	if err != nil || !isValid {
		return h, errCorrupt
	}
	dictionary := int64(2|filter[2]&1) << (filter[2]/2 + 11)
	if h.size != unknown {
		dictionary = min(dictionary, h.size) // no match reaches further back than that
	}
	if dictionary > maxDictionary {
		return h, fmt.Errorf("xz: its dictionary is larger than the limit of %d MiB", maxDictionary>>20)
	}
	h.dictionary = uint32(dictionary)
	return h, nil
}

func readNumber(in io.ByteReader) (int64, error) {
	var number int64
	for shift := 0; shift < 63; shift += 7 {
		b, err := in.ReadByte()
		if err != nil || b == 0 && shift > 0 {
			break
		}
		if number |= int64(b&0x7f) << shift; b < 0x80 {
			return number, nil
		}
	}
	return 0, errCorrupt
}

func allZero(data []byte) bool { return len(bytes.TrimLeft(data, "\x00")) == 0 }

func padding(length int64) int { return int(-length & 3) }

// index is the list of a stream's blocks, built from what was read.
// The file can encode it in only one way, so verify compares bytes.
type index struct {
	blocks  uint64
	records []byte
}

func (x *index) add(h blockHeader, kind check) {
	x.blocks++
	x.records = binary.AppendUvarint(x.records, uint64(h.length+h.packed)+uint64(kind.size()))
	x.records = binary.AppendUvarint(x.records, uint64(h.size))
}

// verify reads the index and the stream's footer.
func (x *index) verify(in io.Reader, kind check) error {
	want := append(binary.AppendUvarint([]byte{0}, x.blocks), x.records...)
	want = append(want, make([]byte, padding(int64(len(want))))...)
	want = binary.LittleEndian.AppendUint32(want, crc32.ChecksumIEEE(want))
	footer := append(binary.LittleEndian.AppendUint32(nil, uint32(len(want)/4-1)), 0, byte(kind))
	want = slices.Concat(binary.LittleEndian.AppendUint32(want, crc32.ChecksumIEEE(footer)), footer, []byte("YZ"))
	got := make([]byte, len(want))
	if err := readFull(in, got); err != nil {
		return err
	}
	if !bytes.Equal(got, want) {
		return errCorrupt
	}
	return nil
}

// skipPadding passes the zeros that may follow a stream, and reports whether another comes.
func skipPadding(in *bufio.Reader) (more bool, err error) {
	for {
		word, err := in.Peek(4)
		if len(word) == 0 && err == io.EOF {
			return false, nil
		}
		if len(word) < 4 || !allZero(word) {
			return true, nil
		}
		in.Discard(4)
	}
}
