package fetch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/url"
	"os"
	"path"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/problem"
)

// Request asks for one archive.
type Request struct {
	Archive   artifact.Archive   // its Size may be 0, for unknown
	Addresses []artifact.Address // places that should all hold the same bytes
	Locations []string           // more of them as text, which are trusted and tried first
	// Part is the file that a download is written to, and from which a later one resumes.
	// The caller makes sure that nobody else writes it, and removes it once the content is stored.
	Part string
	// HasFallback says that the caller can use another file instead.
	// The last location then gets no more retries than the others.
	HasFallback bool
	// Missed, if set, is called for each location that failed while another is left to try.
	Missed func(location string, cause error)
}

// Download passes the archive's bytes to consume while they arrive. It returns nil only if consume did and the
// digest matches. Until then the bytes are untrusted, and consume must publish nothing.
// If the bytes turn out wrong, consume is called again from the start.
func (c *Client) Download(ctx context.Context, request Request, consume func(io.Reader) error) error {
	var missed misses
	locations := append(trusted(request.Locations), request.Addresses...)
	for i, location := range locations {
		last := i == len(locations)-1
		isLastResort := last && !request.HasFallback
		err := c.downloadFrom(ctx, request, location, isLastResort, consume)
		if errors.Is(err, errWrongBytes) && location.IsURL() {
			// The fault may lie in the resumed part, or in one transfer.
			err = c.downloadFrom(ctx, request, location, isLastResort, consume)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		miss, ok := errors.AsType[sourceError](err)
		if !ok {
			return err
		}
		missed.add(location, miss.error)
		if request.Missed != nil && !last {
			request.Missed(location.String(), miss.error)
		}
	}
	return missed.problem(path.Base(request.Archive.Path))
}

// sourceError is a failure that another location might not have.
type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }

func (c *Client) downloadFrom(
	ctx context.Context, request Request, location artifact.Address, last bool, consume func(io.Reader) error,
) error {
	if !location.IsURL() {
		file, err := openFile(location)
		if err != nil {
			return sourceError{err}
		}
		defer file.Close()
		return verify(ctx, request.Archive, folderFile{file}, consume)
	}
	if c.Offline {
		return sourceError{errOffline}
	}
	if cause, down := c.down.Load(hostOf(location)); down && !last {
		return sourceError{cause.(error)}
	}
	part, err := openPart(request.Part, request.Archive.Size)
	if err != nil {
		return err
	}
	filling, stop := context.WithCancel(ctx)
	go func() { part.finish(c.fill(filling, part, location, last)) }()
	err = verify(ctx, request.Archive, part, consume)
	stop()
	if part.close() == 0 || errors.Is(err, errWrongBytes) {
		os.Remove(request.Part)
	}
	return err
}

// verify runs consume on file, reads whatever that left, and checks the digest and the size.
func verify(ctx context.Context, want artifact.Archive, file io.Reader, consume func(io.Reader) error) error {
	stream := &hashedStream{ctx: ctx, file: file, hash: sha256.New(), limit: cmp.Or(want.Size, maxUnpacked)}
	consumeErr := consume(stream)
	if stream.err == nil && consumeErr != nil && problem.StatusOf(consumeErr) != problem.StatusBadInput {
		return consumeErr
	}
	// consume's complaint about the content counts only if the digest is right. Otherwise the source is at fault.
	if _, err := io.Copy(io.Discard, stream); err != nil {
		return err
	}
	if got := artifact.Digest(stream.hash.Sum(nil)); got != want.Digest {
		return sourceError{wrongBytes("expected sha256 %v, got %v", want.Digest, got)}
	}
	if want.Size != 0 && stream.size != want.Size {
		return sourceError{wrongSize(want.Size, stream.size)}
	}
	return consumeErr
}

func wrongSize(want, got artifact.Size) error {
	return wrongBytes("expected a size of %d bytes, got %d", want, got)
}

// hashedStream hashes exactly the bytes that its reader is given, and repeats its first error.
type hashedStream struct {
	ctx         context.Context
	file        io.Reader
	hash        hash.Hash
	size, limit artifact.Size
	err         error
}

func (s *hashedStream) Read(p []byte) (n int, err error) {
	if s.err = cmp.Or(s.err, s.ctx.Err()); s.err != nil {
		return 0, s.err
	}
	n, err = s.file.Read(p)
	s.hash.Write(p[:n])
	if s.size += artifact.Size(n); s.size > s.limit {
		err = sourceError{wrongBytes("longer than the expected size of %d bytes", s.limit)}
	}
	if err != io.EOF {
		s.err = err
	}
	return n, err
}

// folderFile marks its read errors as sourceErrors, so that the next location is tried.
type folderFile struct{ file *os.File }

func (f folderFile) Read(p []byte) (int, error) {
	n, err := f.file.Read(p)
	if err != nil && err != io.EOF {
		err = sourceError{fmt.Errorf("read: %w", folderError(err))}
	}
	return n, err
}

func (c *Client) noteIfDown(location artifact.Address, err error) {
	if cause, ok := errors.AsType[transient](err); ok && !cause.answered {
		c.down.Store(hostOf(location), err)
	}
}

func hostOf(location artifact.Address) string {
	if u, err := url.Parse(location.String()); err == nil {
		return u.Host
	}
	return ""
}
