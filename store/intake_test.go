package store

import (
	"archive/tar"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/problem"
)

func TestTopFolder(t *testing.T) {
	for lines, want := range map[string]string{
		"top/ top/LICENSE=l top/lib/a=a":                          "LICENSE lib/a",
		"./ ./top//lib/./a=a":                                     "lib/a",
		"lib/a=a lib/b=b":                                         "lib/a lib/b",
		"top/a=a README=r":                                        "README top/a",
		"one/a=a two/a=a":                                         "one/a two/a",
		"top/a=old top/a=new top/b=>top/a top/e=":                 "a b e",
		"top/lib/a=a top/lib64->lib top/bin/l->../lib/../lib64/a": "bin/l lib/a lib64",
	} {
		s := newStore(t)
		if got := pathsOf(entriesOf(s, must(take(t, s, false, strings.Fields(lines)...)), false)); got != want {
			t.Errorf("%s: got %s", lines, got)
		}
	}
}

func TestUnsafeArchivesPublishNothing(t *testing.T) {
	for _, lines := range []string{
		"../evil=x", "/etc/evil=x", "top/../evil=x", "top/../../dir/", `top/..\evil=x`, "top/a\x1bb=x", "top/\xff=x", "top/" + strings.Repeat("n", 256) + "=x",
		"top/l->/etc/passwd", "top/l->../../etc", "top/l->..", "top/lib/l->../../top/lib/x", "top/l->",
		"top/dot->. top/l->dot/..", "top/a/b/up->../.. top/l->a/b/up/../x", "top/l->a/b/up/../x top/a/b/up->../..",
		"top/l->lib top/l/file=x", "top/f=x top/f/below=x",
		"top/h=>/etc/passwd", "top/h=>../outside", "top/a/l->../x top/h=>top/a/l", "top/pipe|",
	} {
		s := newStore(t)
		digest, err := take(t, s, false, strings.Fields("top/good=fine "+lines)...)
		if err == nil || problem.StatusOf(err) != problem.StatusBadInput || !strings.Contains(err.Error(), "test.tar") {
			t.Errorf("%q: %v", lines, err)
		}
		drafts, _ := filepath.Glob(s.own.folder("tmp/*/[0-9]*"))
		if len(must(s.own.objects()))+len(drafts) > 0 || exists(s.own.listing(digest)) {
			t.Errorf("%q left something", lines)
		}
	}
}

func TestEachFileIsStoredOnce(t *testing.T) {
	s := newStore(t)
	large := strings.Repeat("0123456789", copyBuffer/4)
	first := viewFrom(t, s, "a="+large, "b="+large, "tool=same")
	second := viewFrom(t, s, "c="+large, "tool*=same")
	if count := len(must(s.own.objects())); count != 2 || read(second+"/c") != large {
		t.Errorf("%d objects", count)
	}
	object := must(os.Stat(s.own.object(artifact.Sum([]byte(large)))))
	if !os.SameFile(object, must(os.Stat(first+"/b"))) || !os.SameFile(object, must(os.Stat(second+"/c"))) || object.Mode()&0o333 != 0 {
		t.Errorf("the views do not share one read-only file: %v", object.Mode())
	}
	if mode := must(os.Stat(second + "/tool")).Mode(); mode&0o100 == 0 || mode&^0o555 != 0 {
		t.Errorf("a program has mode %v", mode)
	}
}

func TestStaticLibraries(t *testing.T) {
	s := newStore(t)
	lines := []string{"lib/x.so=shared", "lib/x.a=static", "lib/alias->x.a", "lib/twin=>lib/x.a"}
	digest := must(take(t, s, false, lines...))
	if _, ok := s.Listing(digest, true); ok || len(must(s.own.objects())) != 1 {
		t.Error("the static library is there unasked")
	}
	lean := must(s.BuildView(t.Context(), entriesOf(s, digest, false)))
	must(take(t, s, true, lines...))
	if got := pathsOf(entriesOf(s, digest, true)); got != "lib/alias lib/twin lib/x.a lib/x.so" {
		t.Errorf("with static: %s", got)
	}
	if view, built, _ := s.FindView(entriesOf(s, digest, false)); view != lean || !built {
		t.Error("another project's wish changed the lean view")
	}
	wantSound(t, s)
}

// FuzzLayout builds whatever names are accepted, and lets the kernel say where each link leads.
func FuzzLayout(f *testing.F) {
	f.Add("t/a t/l>a t/d/m>../l t/d/e/n>../../d")
	f.Add("t/a/b/up>../.. t/l>a/b/up/../x")
	f.Add("lib/a lib64>lib x>lib64/../lib")
	f.Fuzz(func(t *testing.T, text string) {
		layout := archiveLayout{files: map[string]File{}}
		for _, word := range strings.Fields(text) {
			header := &tar.Header{Name: word, Typeflag: tar.TypeReg}
			if name, target, ok := strings.Cut(word, ">"); ok {
				header = &tar.Header{Name: name, Linkname: target, Typeflag: tar.TypeSymlink}
			}
			if file, _, err := layout.describe(header); err == nil {
				layout.add(file)
			}
		}
		files, err := layout.finish()
		if err != nil {
			return
		}
		root := must(os.OpenRoot(t.TempDir()))
		defer root.Close()
		for _, file := range files {
			if err = root.MkdirAll(filepath.Dir(file.Path), 0o777); err == nil && file.Link != "" {
				err = root.Symlink(file.Link, file.Path)
			} else if err == nil {
				err = root.WriteFile(file.Path, nil, 0o666)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		for _, file := range files {
			if _, err := root.Stat(file.Path); err != nil && strings.Contains(err.Error(), "escapes from parent") {
				t.Fatal(err)
			}
		}
	})
}
