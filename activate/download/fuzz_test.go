package download

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/klauspost/compress/zstd"

	"gpuenv/activate/project"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/problem"
	"gpuenv/store"
	"gpuenv/testdata/standin"
)

// FuzzArchive takes any bytes, under their true digest, all the way to a view. They are bad input, or they make a sound store.
func FuzzArchive(f *testing.F) {
	tree := standin.Tree{"top/lib/a.so.1": standin.Text("code"), "top/lib/a.so": {Link: "a.so.1"}, "top/lib/a_static.a": standin.Text("static"), "top/lib64": {Link: "lib"}}
	for _, name := range []string{"a.tar", "a.tar.xz", "a.tar.gz", "a.zip"} {
		f.Add(tree.Pack(f, name))
	}
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderCRC(false))
	f.Add(encoder.EncodeAll(tree.Pack(f, "a.tar"), nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		dir := t.TempDir()
		os.WriteFile(filepath.Join(dir, "archive"), data, 0o666)
		settings := project.Settings{Home: filepath.Join(dir, "home"), Offline: true}
		s := OpenStore(settings)
		defer s.Close()
		archive := artifact.Archive{Path: "archive", Digest: artifact.Sum(data), Size: artifact.Size(len(data))}
		listings, err := NewPlan(settings, s, dir, []lockfile.Component{{Archive: archive}}).Run(t.Context())
		if err == nil {
			var entries []store.Entry
			for _, file := range listings[0].Files {
				entries = append(entries, store.Entry{Path: file.Path, File: &file})
			}
			_, err = s.BuildView(t.Context(), entries)
		} else if problem.StatusOf(err) == problem.StatusBadInput {
			if info, _ := s.Info(); info.Files+len(info.Archives) > 0 {
				t.Fatalf("refused, yet published: %v", err)
			}
			err = nil
		}
		if err != nil {
			t.Fatal(err)
		}
		if verdict, err := s.Verify(t.Context()); err != nil || len(verdict.Damage) > 0 {
			t.Fatalf("%+v, %v", verdict, err)
		}
		if beside, _ := os.ReadDir(dir); len(beside) != 2 {
			t.Fatalf("something was written beside the store: %v", beside)
		}
	})
}
