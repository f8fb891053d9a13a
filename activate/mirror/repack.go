package mirror

import (
	"archive/tar"
	"io"
	"os"
	"path"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"

	"gpuenv/activate/internal/transfer"
	"gpuenv/fetch"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
)

// repackedPath differs where the static libraries are in, so that adding them later breaks no lock.
func repackedPath(c lockfile.Component) string {
	stem := strings.TrimSuffix(strings.TrimSuffix(c.Archive.Path, path.Ext(c.Archive.Path)), ".tar")
	if c.Static {
		stem += "-static"
	}
	return stem + ".tar.zst"
}

// repacker writes a tar that is quick to sync from: a file that is there twice becomes a hard link.
type repacker struct {
	files   *tar.Writer
	static  bool
	spool   *os.File // holds a file until its digest is known
	first   map[content]string
	dropped map[string]bool
	links   []*tar.Header // they wait until it is known whether their targets stay
}

type content struct {
	digest artifact.Digest
	mode   int64
}

// repack gives the same bytes for the same archive: it keeps no owner and no time.
func repack(out io.Writer, stream io.Reader, c lockfile.Component, scratch string) error {
	// The archive's sha256 makes zstd's own checksum redundant.
	compressed, err := zstd.NewWriter(out,
		zstd.WithEncoderLevel(zstd.SpeedBetterCompression), zstd.WithWindowSize(8<<20),
		zstd.WithEncoderCRC(false), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	r := repacker{
		files: tar.NewWriter(compressed), static: c.Static, first: map[content]string{}, dropped: map[string]bool{},
	}
	if r.spool, err = os.CreateTemp(scratch, "spool-"); err != nil {
		return err
	}
	defer r.spool.Close()
	os.Remove(r.spool.Name())
	if err := fetch.Unpack(stream, c.Archive, scratch, r.add); err != nil {
		return err
	}
	for _, link := range linksThatStay(r.links, r.dropped) {
		if err := r.files.WriteHeader(link); err != nil {
			return err
		}
	}
	if err := r.files.Close(); err != nil {
		return err
	}
	return compressed.Close()
}

func (r *repacker) add(h *tar.Header, data io.Reader) error {
	plain := &tar.Header{
		Typeflag: h.Typeflag, Name: h.Name, Linkname: h.Linkname, Mode: h.Mode & 0o777, ModTime: time.Unix(0, 0),
	}
	switch {
	case h.Typeflag == tar.TypeSymlink || h.Typeflag == tar.TypeLink:
		r.links = append(r.links, plain)
		return nil
	case h.Typeflag != tar.TypeReg && h.Typeflag != tar.TypeGNUSparse:
		return r.files.WriteHeader(plain)
	case transfer.IsOptional(h) && !r.static:
		r.dropped[path.Clean(h.Name)] = true
		return nil
	}
	var sum digester
	if err := sum.copy(io.NewOffsetWriter(r.spool, 0), data); err != nil {
		return err
	}
	// A static library stays a file of its own, as a sync leaves it out by its name and size.
	if key := (content{sum.digest, plain.Mode}); path.Ext(h.Name) != ".a" {
		if duplicate, ok := r.first[key]; ok {
			plain.Typeflag, plain.Linkname = tar.TypeLink, duplicate
			return r.files.WriteHeader(plain)
		}
		r.first[key] = h.Name
	}
	plain.Typeflag, plain.Size = tar.TypeReg, h.Size
	if err := r.files.WriteHeader(plain); err != nil {
		return err
	}
	_, err := io.Copy(r.files, io.NewSectionReader(r.spool, 0, h.Size))
	return err
}

// linksThatStay drops the links that lead to a dropped file, directly or through other links.
func linksThatStay(links []*tar.Header, dropped map[string]bool) []*tar.Header {
	for {
		var kept []*tar.Header
		for _, link := range links {
			target := path.Clean(link.Linkname)
			if link.Typeflag == tar.TypeSymlink {
				target = path.Join(path.Dir(link.Name), target)
			}
			if dropped[target] {
				dropped[path.Clean(link.Name)] = true
			} else {
				kept = append(kept, link)
			}
		}
		if len(kept) == len(links) {
			return kept
		}
		links = kept
	}
}
