// Package tomlsafe checks a project's text files before a parser sees them.
//
// A file may be UTF-8 or UTF-16, with or without a byte-order mark, and at most
// 64 MiB. In TOML, values nest at most 32 deep, and a key has at most 32 parts
// and 1,024 bytes: decoders take time and memory that grow faster than these.
// A TOML file also has at most two million lines and punctuation marks.
package tomlsafe

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"unicode/utf16"

	"gpuenv/resolver/problem"
)

const maxSize = 64 << 20

// ReadFile is fs.ReadFile for a regular file within the size limit. A missing file gives fs.ErrNotExist.
func ReadFile(fsys fs.FS, name string) ([]byte, error) {
	// Opening a pipe would wait for ever, so look first.
	info, err := fs.Stat(fsys, name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, problem.BadInput("%s is not a regular file", name).
			Hint("name a text file, and not a folder or a device")
	}
	if info.Size() > maxSize {
		return nil, tooLarge(name)
	}
	file, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	if _, err := data.ReadFrom(io.LimitReader(file, maxSize+1)); err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	return data.Bytes(), nil
}

// Text returns the content of the named file as UTF-8 with no byte-order mark.
// It refuses one that is too large, is not text, or holds an unfinished merge.
func Text(name string, data []byte) ([]byte, error) {
	if len(data) > maxSize {
		return nil, tooLarge(name)
	}
	if order := utf16Order(data); order != nil {
		if len(data)%2 != 0 {
			return nil, problem.BadInput("%s is UTF-16 that ends in the middle of a character", name).
				Hint("save it again, as UTF-8")
		}
		data = fromUTF16(data, order)
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if at := bytes.IndexByte(data, 0); at >= 0 {
		return nil, problem.BadInput("%s: a NUL byte, so this is not a text file", position(name, data, at)).
			Hint("save it again, as UTF-8")
	}
	if at := conflictMarker(data); at >= 0 {
		return nil, problem.BadInput("%s: a merge conflict is not resolved", position(name, data, at)).
			Hint("keep one side and delete the <<<<<<<, ======= and >>>>>>> lines; " +
				"a lockfile is best made again by its tool")
	}
	return data, nil
}

func tooLarge(name string) error {
	return problem.BadInput("%s is larger than the limit of %d MiB", name, maxSize>>20).
		Hint("check that it is the file you mean")
}

// utf16Order returns the byte order of a UTF-16 text, or nil for any other text.
// Without a byte-order mark, it expects two ASCII characters first, each of which has a NUL for one byte.
func utf16Order(data []byte) binary.ByteOrder {
	unmarked := func(nul int) bool {
		isASCIIAt := func(i int) bool { return data[i+nul] == 0 && data[i+1-nul] != 0 }
		return len(data) >= 4 && isASCIIAt(0) && isASCIIAt(2)
	}
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), unmarked(1):
		return binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}), unmarked(0):
		return binary.BigEndian
	}
	return nil
}

func fromUTF16(data []byte, order binary.ByteOrder) []byte {
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return []byte(string(utf16.Decode(units)))
}

func conflictMarker(data []byte) int {
	offset := 0
	for line := range bytes.Lines(data) {
		if bytes.HasPrefix(line, []byte("<<<<<<<")) || bytes.HasPrefix(line, []byte(">>>>>>>")) {
			return offset
		}
		offset += len(line)
	}
	return -1
}

func position(name string, data []byte, offset int) problem.Position {
	return problem.Position{File: name, Line: 1 + bytes.Count(data[:offset], []byte("\n"))}
}
