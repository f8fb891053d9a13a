package oci

import (
	"archive/tar"
	"cmp"
	"crypto/sha256"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"gpuenv/resolver/artifact"
	"gpuenv/store"
)

// Layer is a set of files, whose paths start at the image's root.
type Layer struct {
	Title   string
	Entries []store.Entry
}

// write returns the digest of the layer before compression.
func (l Layer) write(to io.Writer) (digest, error) {
	compressor, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // layers run to gigabytes
	sum := sha256.New()
	archive := tar.NewWriter(io.MultiWriter(compressor, sum))
	folders, written := map[string]bool{}, map[content]string{}
	byPath := func(a, b store.Entry) int { return strings.Compare(a.Path, b.Path) }
	for _, entry := range slices.SortedFunc(slices.Values(l.Entries), byPath) {
		for i, letter := range entry.Path {
			if folder := entry.Path[:i]; letter == '/' && !folders[folder] {
				folders[folder] = true
				if err := archive.WriteHeader(header(folder+"/", tar.TypeDir, 0o755)); err != nil {
					return digest{}, err
				}
			}
		}
		if err := writeEntry(archive, entry, written); err != nil {
			return digest{}, err
		}
	}
	err := cmp.Or(archive.Close(), compressor.Close())
	return digest(sum.Sum(nil)), err
}

func header(name string, kind byte, mode int64) *tar.Header {
	return &tar.Header{Name: name, Typeflag: kind, Mode: mode, ModTime: time.Unix(0, 0)}
}

// content tells which files are one file in the store, and so become hard links.
type content struct {
	digest     artifact.Digest
	executable bool
}

func writeEntry(archive *tar.Writer, entry store.Entry, written map[content]string) error {
	file := cmp.Or(entry.File, &store.File{Link: entry.Link, Executable: entry.Executable})
	h := header(entry.Path, tar.TypeReg, 0o644)
	if file.Executable {
		h.Mode = 0o755
	}
	if file.Link != "" {
		h.Typeflag, h.Mode, h.Linkname = tar.TypeSymlink, 0o777, file.Link
		return archive.WriteHeader(h)
	}
	key := content{file.Digest, file.Executable}
	if first, ok := written[key]; ok && entry.File != nil {
		h.Typeflag, h.Linkname = tar.TypeLink, first
		return archive.WriteHeader(h)
	}
	written[key] = entry.Path
	h.Size = int64(file.Size) + int64(len(entry.Text))
	if err := archive.WriteHeader(h); err != nil {
		return err
	}
	if entry.File != nil {
		return copyChecked(archive, file.Object, file.Digest)
	}
	_, err := io.WriteString(archive, entry.Text)
	return err
}

// Pack writes the layout in dir as one tar file, which tools call an oci-archive.
func Pack(to io.Writer, dir string) error {
	archive := tar.NewWriter(to)
	folder := os.DirFS(dir)
	err := fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if entry.IsDir() {
			return archive.WriteHeader(header(name+"/", tar.TypeDir, 0o755))
		}
		file, err := folder.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		h := header(name, tar.TypeReg, 0o644)
		h.Size = info.Size()
		if err := archive.WriteHeader(h); err != nil {
			return err
		}
		_, err = io.Copy(archive, file)
		return err
	})
	return cmp.Or(err, archive.Close())
}
