package fetch

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"maps"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/problem"
	"gpuenv/testdata/standin"
)

func unpack(t *testing.T, data []byte, size artifact.Size) (map[string]string, error) {
	got := map[string]string{}
	return got, Unpack(bytes.NewReader(data), artifact.Archive{Path: "a/b.tar", Size: size}, t.TempDir(), func(h *tar.Header, content io.Reader) error {
		data, err := io.ReadAll(content)
		if h.Typeflag == tar.TypeSymlink {
			got[h.Name] = "-> " + h.Linkname
		} else if h.Typeflag != tar.TypeDir {
			got[h.Name] = fmt.Sprint(h.Mode&0o100 != 0, " ", string(data))
		}
		return err
	})
}

func TestEveryFormat(t *testing.T) {
	tree := standin.Tree{"top/bin/tool": {Data: []byte("run"), Executable: true}, "top/lib/a.so": {Link: "a.so.1"}, "top/lib/a.so.1": standin.Text("code")}
	want := map[string]string{"top/bin/tool": "true run", "top/lib/a.so": "-> a.so.1", "top/lib/a.so.1": "false code"}
	encoder, _ := zstd.NewWriter(nil)
	archives := map[string][]byte{".tar.zst": encoder.EncodeAll(tree.Pack(t, "a.tar"), nil)}
	for _, kind := range []string{".tar", ".tar.xz", ".tar.gz", ".zip"} {
		archives[kind] = tree.Pack(t, "a"+kind)
	}
	for kind, data := range archives {
		if got, err := unpack(t, data, 0); err != nil || !maps.Equal(got, want) {
			t.Errorf("%s: %v, %v", kind, got, err)
		}
		// The last bytes lie after every entry, in the compressor's own trailer.
		if _, err := unpack(t, data[:len(data)-3], 0); kind != ".tar" && problem.StatusOf(err) != problem.StatusBadInput {
			t.Errorf("%s cut short: %v", kind, err)
		}
	}
	for _, junk := range []string{"", "<html>Log in</html>", strings.Repeat("x", 2000)} {
		if _, err := unpack(t, []byte(junk), 0); err == nil || !strings.Contains(err.Error(), "b.tar cannot be unpacked") {
			t.Errorf("%.20q: %v", junk, err)
		}
	}
}

func TestLimitsRefuseAtTheHeader(t *testing.T) {
	claiming := func(size int64) []byte {
		var data bytes.Buffer
		tar.NewWriter(&data).WriteHeader(&tar.Header{Name: "big", Size: size})
		return data.Bytes()
	}
	var zipped bytes.Buffer
	w := zip.NewWriter(&zipped)
	w.CreateRaw(&zip.FileHeader{Name: "big", UncompressedSize64: 1 << 63})
	w.Close()
	for _, c := range []struct {
		data []byte
		size artifact.Size
		want string
	}{
		{claiming(41e9), 0, "more than 40.00 GB"},
		{claiming(41e9), 1 << 62, "more than 40.00 GB"},
		{claiming(5e9), 1e6, "more than 4.00 GB"},
		{claiming(9e9), 1.9e9, "unexpected EOF"}, // what NVIDIA's largest may hold is let in
		{zipped.Bytes(), 0, "more than 40.00 GB"},
		{bytes.Repeat(claiming(0), maxEntries+1), 0, "more than 100000 entries"},
	} {
		if _, err := unpack(t, c.data, c.size); problem.StatusOf(err) != problem.StatusBadInput || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
