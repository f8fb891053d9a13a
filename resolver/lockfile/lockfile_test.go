package lockfile

import (
	"bytes"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/version"
)

func sample() *Lock {
	v := version.MustParse
	archive := artifact.Archive{Path: "cuda/redist/a.tar.xz", Digest: artifact.Sum(nil), Size: 5}
	return &Lock{Index: "./index", IndexFromVariable: true, Stacks: []Stack{{
		Env: "default", Platform: artifact.SBSA, Demands: []string{"a", "b"}, Warnings: []string{"\"quoted\" \\ \a é\n"},
		MinDriver: v("450.80.02"), FullDriver: v("520.61.05"), MinSM: 50, MaxSM: 90,
		Frameworks: []Framework{{Name: "torch", Version: "2.2.1", Variant: "cu118", CUDA: 11, Chosen: true, Install: []string{"pip install torch"}}},
		Components: []Component{
			{Name: "nccl", Version: v("2.19.3"), CUDA: 11, Provider: FromWheel, NeededBy: []string{"torch"}, Overrides: []string{"x pins 2.1"}},
			{Name: "nvcc", Version: v("11.8.89"), CUDA: 11, Toolkit: v("11.8.0"), Provider: FromArchive, Archive: archive, Static: true, JITOnly: true, Unversioned: true},
			{Name: "tensorrt", Version: v("10.3"), Provider: FromArchive, Archive: archive, URL: "https://example.com/a.tar.gz"},
		},
	}}}
}

func TestEveryFieldSurvivesWriting(t *testing.T) {
	text := sample().Encode()
	for _, text := range [][]byte{text, bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n")), append(text, "later_key = 1\n"...)} {
		if got, err := Parse(text); err != nil || !reflect.DeepEqual(got, sample()) {
			t.Errorf("%v\n%s", err, text)
		}
	}
}

func TestDamagedLocks(t *testing.T) {
	for _, c := range []struct{ old, damaged, want string }{
		{`"./index"`, `"./../index"`, "leaves its folder"},
		{`"./index"`, `"/etc"`, "neither an http"},
		{`"./index"`, `"https://me:secret@example.com"`, "without credentials"},
		{`"nvcc"`, `"../nvcc"`, "not safe in a path"},
		{`"10.3"`, `10.30`, "damaged"},
		{`"cuda/redist/a`, `"cuda/%2e%2e/a`, "has a character"},
		{`"wheel"`, `"rpm"`, "none of archive, wheel and conda"},
		{`"https://example.com/a.tar.gz"`, `"file:///etc/a.tar.gz"`, "not an http"},
		{"version = 1\n", "", "no format version"},
		{"name = \"nccl\"\nversion = \"2.19.3\"", "name = \"nvcc\"\nversion = \"11.7.99\"", "as after a merge"},
	} {
		_, err := Parse(bytes.Replace(sample().Encode(), []byte(c.old), []byte(c.damaged), 1))
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), Name) {
			t.Errorf("%s: got %v, want %q", c.damaged, err, c.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample().Encode())
	f.Fuzz(func(t *testing.T, text []byte) {
		lock, err := Parse(text)
		if err != nil {
			return
		}
		for _, s := range lock.Stacks {
			for _, c := range s.Components {
				if !filepath.IsLocal(s.Env) || !filepath.IsLocal(c.Name) || c.Provider == FromArchive && !filepath.IsLocal(c.Archive.Path) {
					t.Fatalf("%+v of %q was accepted", c, s.Env)
				}
			}
		}
		if again, err := Parse(lock.Encode()); err != nil || !bytes.Equal(again.Encode(), lock.Encode()) {
			t.Fatalf("the lock does not survive writing: %v", err)
		}
	})
}

func TestDamageNamesItsLine(t *testing.T) {
	_, err := Parse([]byte("version = 1\n[[stack\nenv = 'default'\n"))
	if err == nil || !strings.Contains(err.Error(), "is damaged: line 2: ") {
		t.Errorf("got %v, want line 2", err)
	}
}
