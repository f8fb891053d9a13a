package elffile

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
)

// Limits that no real file reaches.
const (
	maxRead    = 128 << 20
	maxNeeded  = 4096
	maxRunPath = 64 << 10
)

var (
	le           = binary.LittleEndian
	errTruncated = errors.New("truncated ELF file")
)

func damaged(part string) error { return fmt.Errorf("damaged ELF file: bad %s", part) }

type reader struct {
	file *os.File
	size uint64
}

// with opens the file for one piece of work. Its errors are all *fs.PathError.
func (f *File) with(work func(*reader) error) error {
	// Without O_NONBLOCK, opening a named pipe would wait for a writer.
	file, err := os.OpenFile(f.Path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err = ErrNotELF; info.Mode().IsRegular() {
		err = work(&reader{file, uint64(info.Size())})
	}
	if _, named := errors.AsType[*fs.PathError](err); err == nil || named {
		return err
	}
	return &fs.PathError{Op: "read", Path: f.Path, Err: err}
}

func (r *reader) holds(offset, size uint64) bool { return offset <= r.size && size <= r.size-offset }

func (r *reader) bytes(offset, size uint64) ([]byte, error) {
	if !r.holds(offset, size) {
		return nil, errTruncated
	}
	if size > maxRead {
		return nil, damaged("table size")
	}
	data := make([]byte, size)
	_, err := r.file.ReadAt(data, int64(offset))
	return data, err
}

// stringAt returns the NUL-terminated string at index, or "" outside the table.
func stringAt(table string, index uint32) string {
	if int(index) >= len(table) {
		return ""
	}
	text, _, _ := strings.Cut(table[index:min(len(table), int(index)+maxRunPath)], "\x00")
	return text
}

type sectionTable struct {
	offset       uint64
	count, names uint16
}

const sectionHeaderSize = 64

// section finds a section by name. The loader ignores sections, so a bad table counts as none.
func (f *File) section(r *reader, name string) (segment, bool) {
	t := f.sections
	headers, err := r.bytes(t.offset, uint64(t.count)*sectionHeaderSize)
	if err != nil || t.names >= t.count {
		return segment{}, false
	}
	place := func(i int) segment {
		header := headers[i*sectionHeaderSize:]
		return segment{address: le.Uint64(header[16:]), offset: le.Uint64(header[24:]), size: le.Uint64(header[32:])}
	}
	table := place(int(t.names))
	data, err := r.bytes(table.offset, min(table.size, 1<<20))
	if err != nil {
		return segment{}, false
	}
	names := string(data)
	for i := range int(t.count) {
		header := headers[i*sectionHeaderSize:]
		index := int(le.Uint32(header))
		hasName := index < len(names) && strings.HasPrefix(names[index:], name+"\x00")
		if hasName && elf.SectionType(le.Uint32(header[4:])) != elf.SHT_NOBITS {
			return place(i), r.holds(place(i).offset, place(i).size)
		}
	}
	return segment{}, false
}
