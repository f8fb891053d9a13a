package recorder

import (
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"gpuenv/testdata/standin"
)

func TestReadingIsOutdatedByWhatWouldChangeItsAnswer(t *testing.T) {
	create := func(name string) func() error {
		return func() error { return os.WriteFile(name, []byte("new"), 0o644) }
	}
	for name, test := range map[string]struct {
		read     func(*Recorder)
		change   func() error
		outdated bool
	}{
		"a file appears":          {func(r *Recorder) { r.Exists("dir/new") }, create("dir/new"), true},
		"an unread file appears":  {func(r *Recorder) { r.Exists("dir") }, create("dir/new"), false},
		"a listed folder grows":   {func(r *Recorder) { r.NamesIn("dir") }, create("dir/new"), true},
		"a file is edited":        {func(r *Recorder) { _, _ = r.ReadFile("dir/file", 9) }, create("dir/file"), true},
		"a missing file is made":  {func(r *Recorder) { _, _ = r.ReadFile("new", 9) }, create("new"), true},
		"a file becomes runnable": {func(r *Recorder) { r.IsProgram("dir/file") }, func() error { return os.Chmod("dir/file", 0o755) }, true},
		"a link is turned":        {func(r *Recorder) { _, _ = r.EvalSymlinks("link") }, func() error { return os.Rename("other", "link") }, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			standin.Tree{"dir/file": standin.Text("old"), "link": {Link: "dir"}, "other": {Link: "dir/file"}}.Write(t, ".")
			_ = os.Chtimes("dir", time.Time{}, time.Unix(1, 0)) // the clock may not tick before the change
			r := New(os.Getenv)
			test.read(r)
			if slices.ContainsFunc(r.Watches(), Watch.Changed) {
				t.Error("outdated before any change")
			}
			if err := test.change(); err != nil {
				t.Fatal(err)
			}
			test.read(r) // a second reading must not hide that the first saw something else
			if got := slices.ContainsFunc(r.Watches(), Watch.Changed); got != test.outdated {
				t.Errorf("outdated is %v", got)
			}
		})
	}
}

func TestVariablesAreRecordedSetOrNot(t *testing.T) {
	r := New(func(name string) string { return map[string]string{"PATH": "/a::.:/b"}[name] })
	r.Getenv("HOME")
	dirs, here := r.SearchPath("PATH"), r.Getwd()
	if !slices.Equal(dirs, []string{"/a", "/b"}) || here == "" || !slices.Equal(r.Variables(), []string{workingDir, "HOME", "PATH"}) {
		t.Errorf("folders %q in %q, variables %q", dirs, here, r.Variables())
	}
}

func TestPipeIsNotRead(t *testing.T) {
	pipe := t.TempDir() + "/pyproject.toml"
	if err := syscall.Mkfifo(pipe, 0o644); err != nil {
		t.Fatal(err)
	}
	if _, err := New(os.Getenv).ReadFile(pipe, 9); err == nil {
		t.Error("it was read")
	}
}
