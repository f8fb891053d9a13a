// Package ldcache rewrites glibc's ld.so.cache, in the format "1.1" of elf/cache.c.
//
// Running ldconfig would do the same, but it opens every library of the host, forgets the
// folders that it was once given as arguments, and as root writes a file of its own in /var/cache.
package ldcache

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"runtime"
	"slices"
	"strings"
)

const (
	magic      = "glibc-ld.so.cache1.1"
	headerSize = 48
	entrySize  = 24
)

// Entry is one name that the loader can look up.
type Entry struct {
	Name, Path string
	abi        uint32
	hardware   uint64
}

func nativeABI() uint32 {
	if runtime.GOARCH == "arm64" {
		return 0xa03
	}
	return 0x303
}

// NativeEntry is an entry for this machine's processor.
func NativeEntry(name, path string) Entry { return Entry{Name: name, Path: path, abi: nativeABI()} }

// Native reports whether the entry is for this machine's processor.
func (e Entry) Native() bool { return e.abi == nativeABI() }

// Parse reads the entries of every processor. It leaves out the tuned copies in glibc-hwcaps folders.
func Parse(data []byte) ([]Entry, error) {
	start := bytes.Index(data, []byte(magic)) // before glibc 2.32 a table in an older format comes first
	if start < 0 || len(data)-start < headerSize {
		return nil, errors.New("its format is unknown")
	}
	data = data[start:]
	count := int(binary.LittleEndian.Uint32(data[len(magic):]))
	if count > (len(data)-headerSize)/entrySize {
		return nil, errors.New("it is cut short")
	}
	all := string(data)
	text := func(field []byte) string {
		found, _, _ := strings.Cut(all[min(int(binary.LittleEndian.Uint32(field)), len(all)):], "\x00")
		return found
	}
	var entries []Entry
	for raw := range slices.Chunk(data[headerSize:headerSize+count*entrySize], entrySize) {
		entry := Entry{
			text(raw[4:]), text(raw[8:]), binary.LittleEndian.Uint32(raw), binary.LittleEndian.Uint64(raw[16:]),
		}
		if tuned := entry.hardware&(1<<62) != 0; !tuned {
			entries = append(entries, entry)
		}
	}
	return entries, nil
}

// Format returns a cache of the entries. Among those of one name, earlier ones win.
func Format(entries []Entry) []byte {
	entries = slices.Clone(entries)
	slices.SortStableFunc(entries, func(a, b Entry) int { return compareNames(b.Name, a.Name) })
	var table, texts []byte
	for _, entry := range entries {
		table = binary.LittleEndian.AppendUint32(table, entry.abi)
		for _, text := range []string{entry.Name, entry.Path} {
			table = binary.LittleEndian.AppendUint32(table, uint32(headerSize+len(entries)*entrySize+len(texts)))
			texts = append(append(texts, text...), 0)
		}
		table = binary.LittleEndian.AppendUint64(append(table, 0, 0, 0, 0), entry.hardware)
	}
	header := make([]byte, headerSize)
	copy(header, magic)
	binary.LittleEndian.PutUint32(header[len(magic):], uint32(len(entries)))
	binary.LittleEndian.PutUint32(header[len(magic)+4:], uint32(len(texts)))
	return slices.Concat(header, table, texts)
}

// compareNames is the order of the loader's binary search: numbers by value, and after any other character.
func compareNames(a, b string) int {
	for a != "" && b != "" {
		x, restA := leadingToken(a)
		y, restB := leadingToken(b)
		if x != y {
			return cmp.Compare(x, y)
		}
		a, b = restA, restB
	}
	return cmp.Compare(len(a), len(b))
}

func leadingToken(name string) (rank int, rest string) {
	digits := 0
	for ; digits < len(name) && '0' <= name[digits] && name[digits] <= '9'; digits++ {
		rank = rank*10 + int(name[digits]-'0')
	}
	if digits == 0 {
		return int(name[0]) - 256, name[1:]
	}
	return rank, name[digits:]
}
