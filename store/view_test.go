package store

import (
	"os"
	"slices"
	"syscall"
	"testing"

	"gpuenv/resolver/problem"
)

func withoutHardLinks(t *testing.T) {
	t.Cleanup(func() { hardLink = os.Link })
	hardLink = func(string, string) error { return syscall.EPERM }
}

func TestViewIsNamedByItsContent(t *testing.T) {
	s := newStore(t)
	entries := append(entriesOf(s, must(take(t, s, false, "lib/a.so.1=code", "lib/a.so->a.so.1")), false),
		Entry{Path: "lib64", Link: "lib"}, Entry{Path: "lib/wheel.so", Link: "/outside"}, Entry{Path: "pc/a.pc", Text: "prefix=" + ViewPath})
	planned, built, _ := s.FindView(entries)
	view := must(s.BuildView(t.Context(), entries))
	if built || view != planned || read(view+"/lib64/a.so") != "code" || read(view+"/pc/a.pc") != "prefix="+view {
		t.Errorf("built %v, planned %s, got %s", built, planned, view)
	}
	folder := must(os.Stat(view))
	slices.Reverse(entries)
	if again := must(s.BuildView(t.Context(), entries)); !os.SameFile(folder, must(os.Stat(again))) {
		t.Error("the same entries in another order were built again")
	}
	if must(s.BuildView(t.Context(), entries[1:])) == view {
		t.Error("other entries got the same name")
	}
	os.Remove(view + "/lib/a.so.1")
	if must(s.BuildView(t.Context(), entries)) != view || read(view+"/lib/a.so.1") != "code" {
		t.Error("a view that lost a file was not built again")
	}
	wantSound(t, s)
}

func TestEntriesThatDoNotFit(t *testing.T) {
	for _, entries := range [][]Entry{
		{{Path: "../x", Text: "x"}},
		{{Path: "a", Text: "1"}, {Path: "a", Text: "2"}},
		{{Path: "lib/x", Text: "x"}, {Path: "lib.txt", Text: "x"}, {Path: "lib", Link: "/outside"}},
		{{Path: "lib/x", Link: "../.."}},
	} {
		if _, err := newStore(t).BuildView(t.Context(), entries); problem.StatusOf(err) != problem.StatusBadInput {
			t.Errorf("%v: %v", entries, err)
		}
	}
}

func TestViewOfSymlinksSurvivesAMove(t *testing.T) {
	withoutHardLinks(t)
	s := newStore(t)
	view := viewFrom(t, s, "a=top", "lib/deep/b=deep")
	wantSound(t, s)
	moved := t.TempDir() + "/home"
	os.Rename(s.home, moved)
	if view = moved + view[len(s.home):]; read(view+"/a") != "top" || read(view+"/lib/deep/b") != "deep" {
		t.Error(read(view+"/a"), read(view+"/lib/deep/b"))
	}
}

func TestSharedStoreIsUsedInPlace(t *testing.T) {
	withoutHardLinks(t)
	site := newStore(t)
	digest := must(take(t, site, false, "lib/a=code"))
	s := newStore(t, "/no/such/home", site.home)
	view := must(s.BuildView(t.Context(), entriesOf(s, digest, false)))
	if read(view+"/lib/a") != "code" || len(must(s.own.objects())) != 0 {
		t.Error("the shared file is missing, or was copied")
	}
	wantSound(t, s)
	s.Close()
	must(s.Collect(t.Context(), CollectOptions{}))
	if _, ok := site.Listing(digest, false); !ok || exists(view) {
		t.Error("gc must remove the view, and nothing that is shared")
	}
}
