package fetch

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
)

const maxLinkLength = 4096

func (u *unpacker) unzip(stream io.Reader, scratch string) error {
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
	archive, err := zip.NewReader(spool, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return u.damaged(err)
	}
	if len(archive.File) > maxEntries {
		return u.tooLarge("has more than %d entries", maxEntries)
	}
	for _, file := range archive.File {
		if err := u.zipEntry(file); err != nil {
			return err
		}
	}
	return nil
}

// zipEntry can trust the stated size, as archive/zip fails on a byte more.
func (u *unpacker) zipEntry(file *zip.File) error {
	content, err := file.Open()
	if err != nil {
		return u.damaged(err)
	}
	defer content.Close()
	if strings.HasSuffix(u.name, ".conda") {
		if !strings.HasSuffix(file.Name, ".tar.zst") {
			return nil
		}
		return u.unpackTar(bufio.NewReaderSize(content, 64<<10))
	}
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
	return u.entry(header, content)
}
