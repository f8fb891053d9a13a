package fetch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"

	"gpuenv/resolver/artifact"
)

// part is a download on disk. One goroutine appends to it while another reads behind,
// so neither the network nor the unpacking waits for the other.
type part struct {
	file *os.File
	want int64 // 0 if unknown
	read int64

	mu      sync.Mutex
	changed sync.Cond
	size    int64
	end     error // io.EOF once it is whole
}

func openPart(name string, want artifact.Size) (*part, error) {
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	p := &part{file: file, want: int64(want)}
	p.changed.L = &p.mu
	if p.size, err = file.Seek(0, io.SeekEnd); err == nil && p.want > 0 && p.size > p.want {
		p.size, err = 0, file.Truncate(0)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return p, nil
}

func (p *part) Write(data []byte) (int, error) {
	if p.size+int64(len(data)) > cmp.Or(p.want, int64(maxUnpacked)) {
		return 0, wrongBytes("longer than the expected size of %d bytes", cmp.Or(p.want, int64(maxUnpacked)))
	}
	n, err := p.file.WriteAt(data, p.size)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.size += int64(n)
	p.changed.Broadcast()
	return n, err
}

func (p *part) finish(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.end = cmp.Or(err, io.EOF)
	p.changed.Broadcast()
}

func (p *part) Read(data []byte) (int, error) {
	p.mu.Lock()
	for p.read == p.size && p.end == nil {
		p.changed.Wait()
	}
	ready, end := p.size-p.read, p.end
	p.mu.Unlock()
	if ready == 0 || end != nil && end != io.EOF {
		return 0, end
	}
	n, err := p.file.ReadAt(data[:min(int64(len(data)), ready)], p.read)
	p.read += int64(n)
	return n, err
}

// close waits for the writer, and returns the size.
func (p *part) close() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.end == nil {
		p.changed.Wait()
	}
	p.file.Close()
	return p.size
}

// fill completes the part from one URL, and resumes after each transient failure.
// An attempt that brought new bytes restores the retry budget.
func (c *Client) fill(ctx context.Context, p *part, location artifact.Address, last bool) error {
	c.prepare()
	fresh := c.retryBudgetFor(last)
	budget, ranges := fresh, true
	for p.want == 0 || p.size < p.want {
		before := p.size
		err := c.extend(ctx, p, location, ranges)
		if err == nil || errors.Is(err, errPastEnd) { // the digest will tell
			return nil
		}
		if _, disk := errors.AsType[*fs.PathError](err); disk {
			return err
		}
		ranges = ranges && !errors.Is(err, errBadRange)
		if p.size > before {
			budget = fresh
		}
		if err := budget.retry(ctx, err); err != nil {
			c.noteIfDown(location, err)
			return sourceError{err}
		}
	}
	return nil
}

// extend makes one request. It sends no HEAD, which some servers refuse.
func (c *Client) extend(ctx context.Context, p *part, location artifact.Address, ranges bool) error {
	var offset int64
	if ranges {
		offset = p.size
	}
	file, err := c.getter.get(ctx, query{location: location, offset: offset, stall: cmp.Or(c.Stall, defaultStall)})
	if err != nil {
		return err
	}
	defer file.Close()
	if p.want > 0 && file.total >= 0 && file.total != p.want {
		return wrongSize(artifact.Size(p.want), artifact.Size(file.total))
	}
	// The reader has seen the part's start already, so what the server repeats is skipped.
	if _, err = io.CopyN(io.Discard, file, p.size-file.offset); err == nil {
		_, err = io.CopyBuffer(p, file, make([]byte, 256<<10))
	}
	if err != nil && err != io.EOF {
		return err
	}
	if p.size < max(p.want, file.total) {
		return transient{error: errCut, answered: true}
	}
	return nil
}
