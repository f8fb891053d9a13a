package fetch

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"path"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"gpuenv/fetch/internal/xz"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/problem"
)

// NVIDIA's largest archive is 1.9 GB, and its libraries unpack to a few times their size.
const (
	maxEntries    = 100_000
	maxUnpacked   = artifact.Size(40e9)
	maxRatio      = 100 // of unpacked to packed size, for what unpacks to more than smallUnpacked
	smallUnpacked = artifact.Size(4e9)
	maxZstdWindow = 128 << 20
)

// Visitor is given each entry of an archive. Names and links are as the archive has them: unchecked.
type Visitor func(header *tar.Header, content io.Reader) error

// Unpack reads a .tar, .tar.xz, .tar.zst, .tar.gz, .tar.bz2 or .zip, which it recognises by its first bytes.
// For a .conda, it visits the entries of the two tar files inside.
// A zip's directory is at its end, so a zip may need a temporary file in the folder scratch.
func Unpack(stream io.Reader, archive artifact.Archive, scratch string, visit Visitor) error {
	u := &unpacker{name: path.Base(archive.Path), limit: maxUnpacked, visit: visit}
	u.isWheel = artifact.Artifact{Kind: artifact.KindWheel, Archive: archive}.Check() == nil
	if archive.Size > 0 {
		u.limit = min(maxUnpacked, max(smallUnpacked, maxRatio*min(archive.Size, maxUnpacked)))
	}
	buffered := bufio.NewReaderSize(stream, 64<<10)
	magic, _ := buffered.Peek(6)
	if bytes.HasPrefix(magic, []byte("PK\x03\x04")) {
		return u.unzip(buffered, scratch)
	}
	return u.unpackTar(buffered)
}

func (u *unpacker) unpackTar(stream *bufio.Reader) error {
	magic, _ := stream.Peek(6)
	plain, err := decompress(stream, magic)
	if err != nil {
		return u.damaged(err)
	}
	defer plain.Close()
	return u.untar(plain)
}

func decompress(stream *bufio.Reader, magic []byte) (io.ReadCloser, error) {
	switch {
	case bytes.HasPrefix(magic, []byte(xz.Magic)):
		return xz.NewReader(stream)
	case bytes.HasPrefix(magic, []byte("\x28\xb5\x2f\xfd")):
		plain, err := zstd.NewReader(stream,
			zstd.WithDecoderMaxWindow(maxZstdWindow), zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(false))
		if err != nil {
			return nil, err
		}
		return plain.IOReadCloser(), nil
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(stream)
	case len(magic) == 6 && bytes.HasPrefix(magic, []byte("BZh")) && string(magic[4:]) == "1A":
		return io.NopCloser(bzip2.NewReader(stream)), nil
	}
	return io.NopCloser(stream), nil
}

type unpacker struct {
	name        string
	isWheel     bool // of an index; an [[archive]] may be any zip, whatever its name
	visit       Visitor
	entries     int
	size, limit artifact.Size
}

func (u *unpacker) untar(plain io.Reader) error {
	// The entries' sizes do not include the tar headers, so the whole stream needs a limit too.
	bounded := &io.LimitedReader{R: plain, N: int64(u.limit) + maxEntries<<11}
	files := tar.NewReader(bounded)
	for {
		header, err := files.Next()
		if err == io.EOF {
			break
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return u.damaged(err)
		}
		if header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		if err := u.entry(header, files); err != nil {
			return err
		}
	}
	// The compressor's own checks come after the tar's end.
	if _, err := io.Copy(io.Discard, bounded); err != nil {
		return u.damaged(err)
	}
	if bounded.N == 0 {
		return u.tooLarge("unpacks to more than %v", u.limit)
	}
	if u.entries == 0 {
		return u.damaged(errors.New("it is empty"))
	}
	return nil
}

// entry visits one entry. It checks the limits by the size that the header claims, before it unpacks a byte.
func (u *unpacker) entry(header *tar.Header, content io.Reader) error {
	if u.entries++; u.entries > maxEntries {
		return u.tooLarge("has more than %d entries", maxEntries)
	}
	if header.Size < 0 || artifact.Size(header.Size) > u.limit-u.size {
		return u.tooLarge("unpacks to more than %v", u.limit)
	}
	u.size += artifact.Size(header.Size)
	return u.visit(header, entryReader{content, u})
}

// entryReader lets a visitor's caller tell a damaged archive from the visitor's own disk errors.
type entryReader struct {
	content  io.Reader
	unpacker *unpacker
}

func (r entryReader) Read(p []byte) (int, error) {
	n, err := r.content.Read(p)
	if err != nil && err != io.EOF {
		err = r.unpacker.damaged(err)
	}
	return n, err
}

func (u *unpacker) damaged(cause error) error {
	return problem.BadInput("%s cannot be unpacked: %v", u.name, cause).
		Hint("gpuenv reads .tar.xz, .tar.zst, .tar.gz, .tar.bz2, .tar, .zip and .conda; " +
			"lock another release, or tell the archive's publisher")
}

func (u *unpacker) tooLarge(format string, args ...any) error {
	return problem.BadInput("%s %s, the limit for an archive like it", u.name, fmt.Sprintf(format, args...)).
		Hint("no archive of NVIDIA's comes near that; check where this one comes from, or split it")
}
