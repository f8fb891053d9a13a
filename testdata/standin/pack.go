package standin

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/binary"
	"hash/crc32"
	"io"
	"io/fs"
	"slices"
	"strings"
)

// Pack returns the tree as an archive of the kind that name ends in: .tar.xz, .tar.gz, .tar, .zip or .whl.
func (tree Tree) Pack(t T, name string) []byte {
	switch {
	case strings.HasSuffix(name, ".zip"), strings.HasSuffix(name, ".whl"):
		return tree.zip(t)
	case strings.HasSuffix(name, ".xz"):
		return storedXZ(tree.tar(t))
	case strings.HasSuffix(name, "gz"):
		var packed bytes.Buffer
		writer := gzip.NewWriter(&packed)
		_, err := writer.Write(tree.tar(t))
		check(t, cmp.Or(err, writer.Close()))
		return packed.Bytes()
	}
	return tree.tar(t)
}

func (tree Tree) tar(t T) []byte {
	var packed bytes.Buffer
	writer := tar.NewWriter(&packed)
	for _, name := range tree.names() {
		file := tree[name]
		header := &tar.Header{Name: name, Mode: int64(file.mode()), Size: int64(len(file.Data)), Linkname: file.Link}
		if file.Link != "" {
			header.Typeflag = tar.TypeSymlink
		}
		check(t, writer.WriteHeader(header))
		_, err := writer.Write(file.Data)
		check(t, err)
	}
	check(t, writer.Close())
	return packed.Bytes()
}

func (tree Tree) zip(t T) []byte {
	var packed bytes.Buffer
	writer := zip.NewWriter(&packed)
	for _, name := range tree.names() {
		file := tree[name]
		header := &zip.FileHeader{Name: name, Method: zip.Deflate}
		header.SetMode(file.mode())
		if file.Link != "" {
			header.SetMode(fs.ModeSymlink | 0o777)
		}
		entry, err := writer.CreateHeader(header)
		check(t, err)
		_, err = io.WriteString(entry, string(file.Data)+file.Link)
		check(t, err)
	}
	check(t, writer.Close())
	return packed.Bytes()
}

// storedXZ wraps data in an xz stream of one block, made of uncompressed LZMA2 chunks.
func storedXZ(data []byte) []byte {
	crc := func(b []byte) []byte { return binary.LittleEndian.AppendUint32(nil, crc32.ChecksumIEEE(b)) }
	padding := func(b []byte) []byte { return make([]byte, -len(b)&3) }

	block := []byte{2, 0, 0x21, 1, 8, 0, 0, 0} // one filter: LZMA2 with a 64 KiB dictionary
	block = append(block, crc(block)...)
	for chunk := range slices.Chunk(data, 1<<16) {
		block = append(binary.BigEndian.AppendUint16(append(block, 1), uint16(len(chunk)-1)), chunk...)
	}
	block = append(block, 0)

	index := binary.AppendUvarint(binary.AppendUvarint([]byte{0, 1}, uint64(len(block)+crc32.Size)), uint64(len(data)))
	index = append(index, padding(index)...)
	flags := []byte{0, 1} // checked by CRC32
	footer := append(binary.LittleEndian.AppendUint32(nil, uint32(len(index)/4)), flags...)
	return slices.Concat([]byte("\xfd7zXZ\x00"), flags, crc(flags), block, padding(block), crc(data), index, crc(index), crc(footer), footer, []byte("YZ"))
}
