package xz

import (
	"cmp"
	"context"
	"io"
	"sync"
)

// Data passes between goroutines in pages of one size, which are reused, so that decoding makes no garbage.
const pageSize = 256 << 10

type page struct {
	bytes [pageSize]byte
	used  int
}

var pages = sync.Pool{New: func() any { return new(page) }}

// pipe carries bytes from one goroutine to another, and holds up to a given size.
type pipe struct {
	full chan *page
	err  error // set before full is closed

	writing, reading *page
	read             int
}

func newPipe(size int64) *pipe { return &pipe{full: make(chan *page, size/pageSize+1)} }

// fill lets put write into the free part of a page.
func (p *pipe) fill(ctx context.Context, size int, put func(free []byte) error) error {
	for size > 0 {
		if p.writing == nil {
			p.writing = pages.Get().(*page)
			p.writing.used = 0
		}
		free := p.writing.bytes[p.writing.used:min(p.writing.used+size, pageSize)]
		if err := put(free); err != nil {
			return err
		}
		size -= len(free)
		if p.writing.used += len(free); p.writing.used == pageSize {
			if err := p.flush(ctx); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

func (p *pipe) write(ctx context.Context, data []byte) error {
	return p.fill(ctx, len(data), func(free []byte) error {
		data = data[copy(free, data):]
		return nil
	})
}

func (p *pipe) flush(ctx context.Context) error {
	if p.writing == nil {
		return nil
	}
	select {
	case p.full <- p.writing:
		p.writing = nil
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// end gives the reader err, or io.EOF, after the data.
func (p *pipe) end(ctx context.Context, err error) {
	p.err = cmp.Or(err, p.flush(ctx), io.EOF)
	close(p.full)
}

func (p *pipe) Read(into []byte) (int, error) {
	if p.reading == nil {
		if p.reading, p.read = <-p.full, 0; p.reading == nil {
			return 0, p.err
		}
	}
	n := copy(into, p.reading.bytes[p.read:p.reading.used])
	if p.read += n; p.read == p.reading.used {
		pages.Put(p.reading)
		p.reading = nil
	}
	return n, nil
}
