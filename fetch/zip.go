package fetch

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/klauspost/compress/flate"
)

const maxLinkLength = 4096

func (u *unpacker) isConda() bool { return strings.HasSuffix(u.name, ".conda") }

// unzip unpacks a zip. Only the directory at its end has the modes and links, so most zips are first copied to a file.
// A wheel or a .conda needs neither, and is unpacked while it arrives: a wheel has no links, and its programs
// lie in bin. Whatever cannot be streamed is then read from the file.
func (u *unpacker) unzip(stream *bufio.Reader, scratch string) (err error) {
	var streamed streamedPart
	if u.isConda() || u.isWheel {
		if streamed, err = u.streamZip(stream); err != nil {
			return err
		}
	}
	spool, err := os.CreateTemp(scratch, "zip-")
	if err != nil {
		return err
	}
	defer spool.Close()
	os.Remove(spool.Name()) // so that not even a kill leaves it behind
	size, err := io.Copy(spool, stream)
	if err != nil {
		return err
	}
	archive, err := zip.NewReader(withoutStart{spool, streamed.length}, streamed.length+size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return u.damaged(err)
	}
	if len(archive.File) > maxEntries {
		return u.tooLarge("has more than %d entries", maxEntries)
	}
	archive.RegisterDecompressor(zip.Deflate, func(packed io.Reader) io.ReadCloser {
		return flate.NewReader(bufio.NewReaderSize(packed, 64<<10))
	})
	for _, file := range archive.File {
		if id := (zipIdentity{file.Name, file.CRC32, file.UncompressedSize64}); streamed.entries[id] > 0 {
			streamed.entries[id]--
		} else if err := u.zipEntry(file); err != nil {
			return err
		}
	}
	// A scanner that reads only the directory would never have seen such an entry.
	for id, unlisted := range streamed.entries {
		if unlisted > 0 {
			return u.damaged(fmt.Errorf("it holds %q, which its directory does not list", id.name))
		}
	}
	if u.entries == 0 {
		return u.damaged(errors.New("it is empty"))
	}
	return nil
}

// zipEntry visits an entry of the directory. It can trust the stated size, as archive/zip fails on a byte more.
func (u *unpacker) zipEntry(file *zip.File) error {
	content, err := file.Open()
	if err != nil {
		return u.damaged(fmt.Errorf("%q: %w", file.Name, err))
	}
	defer content.Close()
	header := &tar.Header{Name: file.Name, Mode: int64(file.Mode().Perm())}
	switch file.Mode().Type() {
	case 0:
		header.Typeflag, header.Size = tar.TypeReg, int64(file.UncompressedSize64)
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
	case fs.ModeSymlink:
		target, err := io.ReadAll(io.LimitReader(content, maxLinkLength))
		if err != nil {
			return u.damaged(err)
		}
		header.Typeflag, header.Linkname = tar.TypeSymlink, string(target)
	default:
		header.Typeflag = tar.TypeChar
	}
	return u.zipMember(header, content)
}

func (u *unpacker) zipMember(header *tar.Header, content io.Reader) error {
	if u.isWheel && path.Base(path.Dir(header.Name)) == "bin" && path.Ext(header.Name) == "" {
		header.Mode |= 0o111
	}
	switch {
	case !u.isConda():
		return u.entry(header, content)
	case strings.HasSuffix(header.Name, ".tar.zst"):
		return u.unpackTar(bufio.NewReaderSize(content, 64<<10))
	}
	return nil
}
