package xz

import (
	"encoding/binary"
	"io"
	"sync"
)

// lzma2 decodes one block's chunks into a window. The window is flat, so that a match is one plain
// copy, and slides back when it is full.
type lzma2 struct {
	model  model
	window []byte
	at     int
}

var decoders = sync.Pool{New: func() any { return new(lzma2) }}

// windowSize leaves enough room beyond the dictionary for sliding to be rare.
func windowSize(dictionary uint32) int {
	return 2*margin + int(dictionary) + max(int(dictionary)/4, 2*maxChunk)
}

// decodeLZMA2 reads up to the end mark, and passes on each chunk's bytes, which emit must not keep.
func decodeLZMA2(in io.Reader, dictionary uint32, loop symbolLoop, emit func([]byte) error) error {
	d := decoders.Get().(*lzma2)
	defer decoders.Put(d)
	if size := windowSize(dictionary); cap(d.window) < size {
		d.window = make([]byte, size)
	} else {
		d.window = d.window[:size]
	}
	d.model.dictionary = dictionary
	for started, configured := false, false; ; started = true {
		header, err := readChunkHeader(in, &d.model.packed)
		if err != nil || header.last {
			return err
		}
		if header.newDictionary {
			d.at, configured = margin, false
			d.window[margin-1] = 0
		} else if !started {
			return errCorrupt
		}
		if header.newProperties {
			configured = d.model.setProperties(header.properties)
		}
		if header.packed > 0 && !configured {
			return errCorrupt
		}
		if err := d.chunk(in, header, loop); err != nil {
			return err
		}
		if err := emit(d.window[d.at-header.size : d.at]); err != nil {
			return err
		}
	}
}

func (d *lzma2) chunk(in io.Reader, header chunkHeader, loop symbolLoop) error {
	if d.at+header.size+margin > len(d.window) {
		// Positions count modulo 16, so the slide is a multiple of that.
		slide := (d.at - margin - int(d.model.dictionary)) &^ 15
		copy(d.window[margin:], d.window[margin+slide:d.at])
		d.at -= slide
	}
	from := d.at
	d.at += header.size
	if header.packed == 0 {
		return readFull(in, d.window[from:d.at])
	}
	if err := readFull(in, d.model.packed[:header.packed]); err != nil {
		return err
	}
	if header.newState {
		d.model.reset()
	}
	if !d.model.decodeChunk(loop, header.packed, d.window, from, d.at) {
		return errCorrupt
	}
	return nil
}

type chunkHeader struct {
	size, packed                           int // packed is 0 for a chunk that is stored as it is
	newDictionary, newProperties, newState bool
	properties                             byte
	last                                   bool
}

func readChunkHeader(in io.Reader, scratch *[maxPacked + 64]byte) (h chunkHeader, err error) {
	if err := readFull(in, scratch[:1]); err != nil {
		return h, err
	}
	control, rest := scratch[0], scratch[:2]
	switch {
	case control == 0:
		return chunkHeader{last: true}, nil
	case control >= 0xc0:
		rest = scratch[:5]
	case control >= 0x80:
		rest = scratch[:4]
	case control > 2:
		return h, errCorrupt
	}
	if err := readFull(in, rest); err != nil {
		return h, err
	}
	h.size = int(binary.BigEndian.Uint16(rest)) + 1
	h.newDictionary, h.newProperties, h.newState = control == 1 || control >= 0xe0, control >= 0xc0, control >= 0xa0
	if control >= 0x80 {
		h.size += int(control&0x1f) << 16
		h.packed, h.properties = int(binary.BigEndian.Uint16(rest[2:]))+1, scratch[4]
	}
	return h, nil
}

func readFull(in io.Reader, into []byte) error {
	_, err := io.ReadFull(in, into)
	if err == io.EOF {
		return io.ErrUnexpectedEOF
	}
	return err
}
