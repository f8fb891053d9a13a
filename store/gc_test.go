package store

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"gpuenv/resolver/artifact"
)

func collect(t *testing.T, s *Store) *Collection {
	t.Helper()
	other := Open(s.home, nil) // as another process would
	defer wantSound(t, other)
	return must(other.Collect(t.Context(), CollectOptions{}))
}

func TestCollectFollowsProjects(t *testing.T) {
	s := newStore(t)
	old := viewFrom(t, s, "common=c", "lib=old")
	folder := newProject(t, s, t.TempDir()+"/p", old)
	if c := collect(t, s); c.Freed != 0 || len(c.Views) != 0 {
		t.Errorf("removed from a project: %+v", c)
	}

	digest := must(take(t, s, false, "common=c", "lib=new", "unlinked=u"))
	current := must(s.BuildView(t.Context(), entriesOf(s, digest, false)[:2]))
	newProject(t, s, folder, current)
	if c := must(s.Collect(t.Context(), CollectOptions{DryRun: true})); c.Freed != 3 || !exists(old) {
		t.Errorf("dry run: %+v", c)
	}
	if c := collect(t, s); c.Freed != 3 || len(c.Archives) != 1 || exists(old) || len(entriesOf(s, digest, false)) != 3 {
		t.Errorf("after a change of view: %+v", c)
	}

	os.Mkdir(folder+"/.gpuenv", 0o777)
	os.Symlink(current, folder+"/.gpuenv/default")
	os.Remove(folder + "/gpuenv.toml")
	if collect(t, s); !exists(current) {
		t.Error("a view that is still linked was removed")
	}
	os.RemoveAll(folder)
	if c := collect(t, s); len(c.Forgotten) != 1 || exists(current) || len(must(s.own.objects())) != 0 {
		t.Errorf("after deleting the project: %+v", c)
	}
}

func TestUnreachableProjectKeepsItsView(t *testing.T) {
	for name, hide := range map[string]func(r *root){
		"unmounted":    func(r *root) { r.Mount = rawPath(filepath.Dir(string(r.Folder))) },
		"another host": func(r *root) { r.Host = "node17" },
		"unplugged": func(r *root) {
			disk := filepath.Dir(string(r.Folder))
			os.Remove(disk)
			os.Symlink("/no/such/disk", disk)
		},
		"unreadable":                  func(r *root) { os.Symlink(string(r.Folder), string(r.Folder)) },
		"not UTF-8, by release 0.1.0": func(r *root) { r.Folder += "\ufffd" },
	} {
		s := newStore(t)
		view := viewFrom(t, s, "lib=code")
		os.RemoveAll(newProject(t, s, t.TempDir()+"/disk/p", view))
		record := must(filepath.Glob(s.own.folder("roots/*")))[0]
		var r root
		readSealed(record, &r)
		hide(&r)
		s.change(t.Context(), func(se *session) error { return se.publishJSON(record, seal(r)) })
		if c := collect(t, s); len(c.Kept) != 1 || c.Kept[0].Reason == "" || !exists(view) {
			t.Errorf("%s: %+v", name, c)
		}
		if must(s.Collect(t.Context(), CollectOptions{DropUnreachable: true})); exists(view) {
			t.Errorf("%s: not dropped", name)
		}
	}
}

func TestVirtualenvKeepsItsViewWhileItLinksThere(t *testing.T) {
	s, venv := newStore(t), t.TempDir()
	view := viewFrom(t, s, "lib=code")
	s.AddVirtualenv(t.Context(), venv, view, []string{venv + "/a.so"})
	if collect(t, s); !exists(view) {
		t.Fatal("removed before the links were made")
	}
	os.Symlink(view+"/lib", venv+"/a.so")
	s.AddVirtualenv(t.Context(), venv, view, []string{venv + "/b.so"})
	s.Close()
	if collect(t, s); read(venv+"/a.so") != "code" {
		t.Fatal("the link dangles")
	}
	os.Remove(venv + "/a.so")
	os.WriteFile(venv+"/a.so", nil, 0o666)
	if collect(t, s); exists(view) {
		t.Error("kept after a restore")
	}
}

func TestRunningProcessKeepsItsView(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs /proc")
	}
	s, twin := newStore(t), newStore(t)
	view, twinView := viewFrom(t, s, "lib=code"), viewFrom(t, twin, "lib=code")
	s.Close()
	twin.Close()
	alias := t.TempDir() + "/other name"
	os.Symlink(s.home, alias)
	job := exec.Command("cat")
	job.Env = []string{"LD_LIBRARY_PATH=/first:" + alias + view[len(s.home):] + "/lib:/last"}
	in, out := must(job.StdinPipe()), must(job.StdoutPipe())
	job.Start()
	in.Write([]byte("x"))
	out.Read(make([]byte, 1))
	if c := collect(t, s); c.Running[filepath.Base(view)] != job.Process.Pid || read(view+"/lib") != "code" {
		t.Errorf("%+v", c)
	}
	if collect(t, twin); exists(twinView) {
		t.Error("a process of one store kept a view of another")
	}
	in.Close()
	job.Wait()
	if collect(t, s); exists(view) {
		t.Error("kept after the process ended")
	}
}

func TestSessionPinsUntilItDies(t *testing.T) {
	s := newStore(t)
	digest := must(take(t, s, false, "lib=code"))
	os.WriteFile(s.own.part(digest), []byte("part"), 0o666)
	s.Close()
	s.Keep(t.Context(), digest)
	os.WriteFile(s.session.newName(), []byte("draft"), 0o666)
	if c := collect(t, s); c.Freed != 0 {
		t.Errorf("removed from a sync in progress: %+v", c)
	}
	s.session.release() // all that a kill does
	if c := collect(t, s); c.Freed != 13 || len(must(namesIn(s.own.folder("tmp")))) != 0 {
		t.Errorf("after the kill: %+v", c)
	}
}

func TestCollectRacesSyncs(t *testing.T) {
	home, folder := t.TempDir(), t.TempDir()
	var syncs sync.WaitGroup
	for worker := range 3 {
		syncs.Go(func() {
			for round := range 12 {
				s := Open(home, nil)
				lines := []string{"common=c", fmt.Sprint("lib=", round%3)}
				digest := artifact.Sum([]byte(lines[0] + "\n" + lines[1]))
				s.Keep(t.Context(), digest)
				entries := entriesOf(s, digest, false)
				if entries == nil {
					entries = entriesOf(s, must(take(t, s, false, lines...)), false)
				}
				view := must(s.BuildView(t.Context(), entries))
				newProject(t, s, fmt.Sprint(folder, "/", worker), view)
				if got := read(view+"/common") + read(view+"/lib"); got != fmt.Sprint("c", round%3) {
					t.Error(got)
				}
			}
		})
	}
	done := make(chan struct{})
	go func() { syncs.Wait(); close(done) }()
	for s := Open(home, nil); ; {
		must(s.Collect(t.Context(), CollectOptions{}))
		select {
		case <-done:
			wantSound(t, s)
			return
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func TestCollectRefusesToGuess(t *testing.T) {
	for _, folder := range []string{"roots", "recipes"} {
		s := newStore(t)
		view := viewFrom(t, s, "lib=code")
		newProject(t, s, t.TempDir(), view)
		os.WriteFile(must(filepath.Glob(s.own.folder(folder + "/*")))[0], []byte("{}"), 0o666)
		if _, err := s.Collect(t.Context(), CollectOptions{}); err == nil || !exists(view) {
			t.Errorf("with a damaged file in %s: %v", folder, err)
		}
	}
}

func TestPathsSurviveJSON(t *testing.T) {
	for _, path := range []rawPath{"", "/plain", "/caf\xe9/\xff\xfe00", "/café/\ufffd", "\xc3"} {
		var back rawPath
		if err := seal(path).open(&back); err != nil || back != path {
			t.Errorf("%q came back as %q: %v", path, back, err)
		}
	}
}
