// Package xz decompresses xz streams, fast and within a fixed amount of memory.
//
// Decoding runs ahead of the reader in other goroutines. Blocks whose headers give their sizes are decoded
// side by side. Files with a filter other than LZMA2 are left to github.com/mikelolasagasti/xz.
package xz

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"runtime"
	"sync"

	library "github.com/mikelolasagasti/xz"
	"golang.org/x/sync/semaphore"
)

const (
	lookAhead        = 4 << 20   // of a block that is not held whole
	maxParallelBlock = 144 << 20 // of memory; xz -7 makes blocks of 48 MiB
	maxBlocks        = 1 << 20
)

// budget is the memory that all readers together give to blocks.
var budget = sync.OnceValues(func() (*semaphore.Weighted, int64) {
	size := min(max(int64(runtime.GOMAXPROCS(0)), 2)*96, 288) << 20
	return semaphore.NewWeighted(size), size
})

// NewReader decompresses source, which may be in use by another goroutine until Close.
func NewReader(source io.Reader) (io.ReadCloser, error) {
	in := bufio.NewReaderSize(source, 64<<10)
	start, _ := in.Peek(streamHeaderSize + 1024)
	if len(start) > streamHeaderSize {
		_, err := readBlockHeader(bufio.NewReader(bytes.NewReader(start[streamHeaderSize:])))
		if errors.Is(err, errFilters) {
			filtered, err := library.NewReader(in, maxDictionary)
			return io.NopCloser(filtered), err
		}
	}
	return newReader(in, decodeSymbols), nil
}

type reader struct {
	in      *bufio.Reader
	loop    symbolLoop
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	blocks  chan *block // in the order of the file
	err     error       // set before blocks is closed
	current *block
}

// block is the output of one block, with the memory that is set aside for it.
type block struct {
	*pipe
	memory int64
}

func (b *block) release() {
	memory, _ := budget()
	memory.Release(b.memory)
}

func newReader(in *bufio.Reader, loop symbolLoop) *reader {
	r := &reader{in: in, loop: loop, blocks: make(chan *block, runtime.GOMAXPROCS(0))}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.running.Go(func() {
		defer close(r.blocks)
		for more := true; more && r.err == nil; {
			if r.err = r.stream(); r.err == nil {
				more, r.err = skipPadding(in)
			}
		}
	})
	return r
}

func (r *reader) Read(into []byte) (int, error) {
	for {
		if r.current == nil {
			if r.current = <-r.blocks; r.current == nil && r.err != nil {
				return 0, r.err
			} else if r.current == nil {
				return 0, io.EOF
			}
		}
		if n, err := r.current.Read(into); err != io.EOF {
			return n, err
		}
		r.current.release()
		r.current = nil
	}
}

func (r *reader) Close() error {
	r.cancel()
	r.running.Wait()
	if r.current != nil {
		r.current.release()
		r.current = nil
	}
	for b := range r.blocks {
		b.release()
	}
	return nil
}

func (r *reader) stream() error {
	kind, err := readStreamHeader(r.in)
	if err != nil {
		return err
	}
	var index index
	for index.blocks < maxBlocks {
		if next, err := r.in.Peek(1); err != nil || next[0] == 0 {
			return index.verify(r.in, kind)
		}
		header, err := readBlockHeader(r.in)
		if err != nil {
			return err
		}
		if header.fitsInMemory() {
			err = r.decodeInParallel(header, kind)
		} else {
			header, err = r.decodeInPlace(header, kind)
		}
		if err != nil {
			return err
		}
		index.add(header, kind)
	}
	return errors.New("xz: too many blocks")
}

func (h blockHeader) fitsInMemory() bool {
	if h.packed == unknown || h.size == unknown {
		return false
	}
	// The first test keeps the sum from overflowing.
	return max(h.packed, h.size) < maxParallelBlock &&
		h.packed+h.size+int64(windowSize(h.dictionary)) <= maxParallelBlock
}

// enqueue reserves a block's memory and adds the block to r.blocks. It waits until there is room in both.
func (r *reader) enqueue(h blockHeader, input, output int64) (*block, error) {
	memory, total := budget()
	b := &block{pipe: newPipe(output), memory: min(input+output+int64(windowSize(h.dictionary)), total)}
	if err := memory.Acquire(r.ctx, b.memory); err != nil {
		return nil, err
	}
	select {
	case r.blocks <- b:
		return b, nil
	case <-r.ctx.Done():
		b.release()
		return nil, r.ctx.Err()
	}
}

// decodeInParallel copies a block to a goroutine of its own, which starts on it at once.
func (r *reader) decodeInParallel(h blockHeader, kind check) error {
	length := int(h.packed) + padding(h.packed) + kind.size()
	out, err := r.enqueue(h, int64(length), h.size)
	if err != nil {
		return err
	}
	in := newPipe(int64(length))
	r.running.Go(func() {
		_, err := r.decodeBlock(in, h, kind, out)
		out.end(r.ctx, err)
	})
	err = in.fill(r.ctx, length, func(free []byte) error { return readFull(r.in, free) })
	in.end(r.ctx, err)
	return err
}

func (r *reader) decodeInPlace(h blockHeader, kind check) (blockHeader, error) {
	out, err := r.enqueue(h, 0, lookAhead)
	if err != nil {
		return h, err
	}
	h, err = r.decodeBlock(r.in, h, kind, out)
	out.end(r.ctx, err)
	return h, err
}

// decodeBlock returns the header with both sizes filled in.
func (r *reader) decodeBlock(in io.Reader, h blockHeader, kind check, out *block) (blockHeader, error) {
	const plenty = 1 << 62
	counted, hash, size := &io.LimitedReader{R: in, N: plenty}, kind.newHash(), int64(0)
	err := decodeLZMA2(counted, h.dictionary, r.loop, func(data []byte) error {
		if size += int64(len(data)); h.size != unknown && size > h.size {
			return errCorrupt
		}
		if hash != nil {
			hash.Write(data)
		}
		return out.write(r.ctx, data)
	})
	if err != nil {
		return h, err
	}
	packed := plenty - counted.N
	want := append(make([]byte, padding(packed)), kind.sum(hash)...)
	got := make([]byte, len(want))
	if err := readFull(in, got); err != nil {
		return h, err
	}
	hasWrongPacked := h.packed != unknown && packed != h.packed
	hasWrongSize := h.size != unknown && size != h.size
	if !bytes.Equal(got, want) || hasWrongPacked || hasWrongSize {
		return h, errCorrupt
	}
	h.packed, h.size = packed, size
	return h, nil
}
