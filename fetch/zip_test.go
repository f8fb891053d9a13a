package fetch

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/flate"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"strings"
	"testing"
	"testing/iotest"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/problem"
)

const wheelFile = "nvidia_x-1.0-py3-none-any.whl"

// zipOf writes an entry for each name, which is its content too. Sizes come first, as Python
// writes them, but after the content for a name that starts with "late".
func zipOf(names ...string) []byte {
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for _, name := range names {
		content := []byte(strings.Repeat(name, 3))
		if strings.HasPrefix(name, "late") {
			entry, _ := archive.Create(name)
			entry.Write(content)
			continue
		}
		header, packed := &zip.FileHeader{Name: name, CRC32: crc32.ChecksumIEEE(content), UncompressedSize64: uint64(len(content))}, content
		if !strings.HasPrefix(name, "stored") {
			var deflated bytes.Buffer
			deflater, _ := flate.NewWriter(&deflated, flate.BestSpeed)
			deflater.Write(content)
			deflater.Close()
			header.Method, packed = zip.Deflate, deflated.Bytes()
		}
		header.CompressedSize64 = uint64(len(packed))
		entry, _ := archive.CreateRaw(header)
		entry.Write(packed)
	}
	archive.Close()
	return data.Bytes()
}

func unpackWheel(t *testing.T, stream io.Reader) (map[string]string, error) {
	got := map[string]string{}
	return got, Unpack(stream, artifact.Archive{Path: wheelFile}, t.TempDir(), func(h *tar.Header, content io.Reader) error {
		data, err := io.ReadAll(content)
		got[h.Name] += fmt.Sprint(h.Mode&0o100 != 0, " ", string(data))
		return err
	})
}

func TestWheelGivesEachEntryOnce(t *testing.T) {
	for _, names := range [][]string{{"a", "stored", "x/bin/nvcc"}, {"late", "a"}, {"a", "late/bin/nvcc", "b"}} {
		want := map[string]string{}
		for _, name := range names {
			want[name] = fmt.Sprint(strings.HasSuffix(name, "nvcc"), " ", name, name, name)
		}
		if got, err := unpackWheel(t, iotest.HalfReader(bytes.NewReader(zipOf(names...)))); err != nil || !maps.Equal(got, want) {
			t.Errorf("%v: %v, %v", names, got, err)
		}
	}
}

func TestWheelIsUnpackedBeforeItsEndArrives(t *testing.T) {
	data := zipOf("a", "b")
	got, err := unpackWheel(t, bytes.NewReader(data[:bytes.Index(data, []byte("PK\x01\x02"))]))
	if len(got) != 2 || problem.StatusOf(err) != problem.StatusBadInput {
		t.Errorf("without its directory: %v, %v", got, err)
	}
}

func TestWheelThatContradictsItself(t *testing.T) {
	const crcAt, sizeAt = 14, 22
	changed := func(at int, by byte) []byte {
		data := zipOf("a", "b")
		data[at] += by
		return data
	}
	hidden := zipOf("hidden")
	hidden = hidden[:bytes.Index(hidden, []byte("PK\x01\x02"))]
	for want, data := range map[string][]byte{
		"wrong checksum":          changed(crcAt, 1),
		"not have the size":       changed(sizeAt, 1),
		"size that its header":    changed(sizeAt, 255),
		"directory does not list": append(hidden, zipOf("a")...),
		`"a": zip: not a valid`:   changed(localHeaderSize, 1),
	} {
		if _, err := unpackWheel(t, bytes.NewReader(data)); problem.StatusOf(err) != problem.StatusBadInput || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Whatever is accepted is what a reader of the directory finds.
func FuzzWheel(f *testing.F) {
	f.Add(zipOf("a", "stored", "late", "b"))
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := unpackWheel(t, bytes.NewReader(data))
		if err != nil || !bytes.HasPrefix(data, []byte("PK\x03\x04")) {
			return
		}
		archive, _ := zip.NewReader(bytes.NewReader(data), int64(len(data)))
		if archive == nil {
			t.Skip("its directory lies inside an entry")
		}
		for _, file := range archive.File {
			if _, ok := got[file.Name]; !ok {
				t.Errorf("%q was not unpacked", file.Name)
			}
		}
	})
}
