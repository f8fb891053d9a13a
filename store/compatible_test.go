package store

import (
	"os"
	"testing"
)

// testdata/home was written by gpuenv 0.1.0. Never write it again: users have stores like it.
func TestFirstLayoutStillOpens(t *testing.T) {
	s := newStore(t)
	if err := os.CopyFS(s.home, os.DirFS("testdata/home")); err != nil {
		t.Fatal(err)
	}
	wantSound(t, s)
	entries := entriesOf(s, must(s.own.archives())[0], false)
	if got := pathsOf(entries); got != "LICENSE bin/tool lib/a.so lib/a.so.1" {
		t.Fatalf("the listing has %s", got)
	}
	view, built, _ := s.FindView(append(entries, Entry{Path: "lib64", Link: "lib"}, Entry{Path: "version.txt", Text: "1\n"}))
	if !built || read(view+"/lib64/a.so") != "code\n" {
		t.Errorf("the same entries now give another view, %s", view)
	}
	if c := collect(t, s); len(c.Kept) != 1 || c.Freed != 0 {
		t.Errorf("its project, on another host, was not kept: %+v", c)
	}
}
