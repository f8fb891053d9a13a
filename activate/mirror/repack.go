package mirror

import (
	"archive/tar"
	"io"
	"path"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"

	"gpuenv/activate/internal/transfer"
	"gpuenv/fetch"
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

// repack gives the same bytes for the same archive: it keeps no owner and no time.
func repack(out io.Writer, stream io.Reader, c lockfile.Component, scratch string) error {
	compressed, err := zstd.NewWriter(out, zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	files := tar.NewWriter(compressed)
	dropped := map[string]bool{}
	var links []*tar.Header // they wait until it is known whether their targets stay
	err = fetch.Unpack(stream, c.Archive, scratch, func(h *tar.Header, content io.Reader) error {
		plain := &tar.Header{Typeflag: h.Typeflag, Name: h.Name, Linkname: h.Linkname, Size: h.Size, Mode: h.Mode & 0o777, ModTime: time.Unix(0, 0)}
		switch {
		case h.Typeflag == tar.TypeSymlink || h.Typeflag == tar.TypeLink:
			links = append(links, plain)
			return nil
		case transfer.IsOptional(h) && !c.Static:
			dropped[path.Clean(h.Name)] = true
			return nil
		case h.Typeflag == tar.TypeGNUSparse:
			plain.Typeflag = tar.TypeReg
		}
		if err := files.WriteHeader(plain); err != nil {
			return err
		}
		_, err := io.Copy(files, content)
		return err
	})
	if err != nil {
		return err
	}
	for _, link := range linksThatStay(links, dropped) {
		if err := files.WriteHeader(link); err != nil {
			return err
		}
	}
	if err := files.Close(); err != nil {
		return err
	}
	return compressed.Close()
}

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
