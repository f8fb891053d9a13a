package userfile

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/process"
	"gpuenv/activate/report"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestUpdatesTakeTurns(t *testing.T) {
	defer func() { flock = syscall.Flock }()
	for name, call := range map[string]func(int, int) error{"flock": syscall.Flock, "no flock": func(int, int) error { return syscall.ENOSYS }} {
		flock = call
		path := filepath.Join(t.TempDir(), "tally")
		var writers sync.WaitGroup
		for range 24 {
			writers.Go(func() {
				if err := Update(t.Context(), path, nil, func(old []byte) ([]byte, error) { return append(old, '|'), nil }); err != nil {
					t.Errorf("%s: %v", name, err)
				}
			})
		}
		writers.Wait()
		tally, _ := os.ReadFile(path)
		if names := paths.NamesIn(filepath.Dir(path)); len(tally) != 24 || len(names) != 1 {
			t.Errorf("%s: %d of 24 updates are there, in a folder with %q", name, len(tally), names)
		}
	}
}

// cancelling takes the first message, and then ends the wait.
type cancelling struct {
	said   string
	cancel func()
}

func (c *cancelling) Write(text []byte) (int, error) {
	c.said = string(text)
	c.cancel()
	return len(text), nil
}

func TestAWaitIsExplainedAndCanBeCancelled(t *testing.T) {
	dir := t.TempDir()
	first, err := Hold(t.Context(), dir, "notes", nil)
	check(t, err)
	defer first.Release()
	other, err := Hold(t.Context(), dir, "other notes", nil)
	check(t, err)
	other.Release()

	ctx, cancel := context.WithCancel(t.Context())
	out := &cancelling{cancel: cancel}
	if _, err := Hold(ctx, dir, "notes", &report.Reporter{Out: out}); !errors.Is(err, context.Canceled) {
		t.Fatalf("the second holder got %v", err)
	}
	if !strings.Contains(out.said, "another gpuenv (pid ") || !strings.Contains(out.said, "notes in "+dir) {
		t.Errorf("it said %q", out.said)
	}
}

func TestSweepRemovesOnlyWhatIsDead(t *testing.T) {
	dir := t.TempDir()
	running, err := Hold(t.Context(), dir, "running", nil)
	check(t, err)
	defer running.Release()
	elsewhere, _ := process.Parse("7.ffffffff.ffffffff")
	want := []string{running.name.String()}
	plant := func(name string, age time.Duration, stays bool) {
		path := filepath.Join(dir, name)
		check(t, os.WriteFile(path, nil, 0o644))
		check(t, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
		if stays {
			want = append(want, name)
		}
	}
	plant(running.name.String()+"+1", time.Hour, true)
	for _, c := range []struct {
		name  claimName
		age   time.Duration
		stays bool
	}{
		{claimName{"a", process.Self(), true, 1}, 0, false}, // nobody has its flock
		{claimName{"a", process.Self(), false, 2}, 0, true},
		{claimName{"a", elsewhere, true, 3}, 0, true},
		{claimName{"a", elsewhere, true, 4}, time.Hour, false},
	} {
		plant(c.name.String(), c.age, c.stays)
		plant(c.name.String()+"+1", time.Hour, c.stays)
	}
	plant(claimName{"a", elsewhere, true, 5}.String()+"+1", 0, false)
	plant(".gpuenv-rpath-123", 0, false)
	plant(".gpuenv.lock.ABCDEFGHIJKLMNOPQRSTUVWXYZ", 0, false)
	for _, users := range []string{".gpuenv.toml.swp", ".gpuenv-export-notes", ".gpuenv-busy-bee", "a-b-c-d"} {
		plant(users, time.Hour, true)
	}
	Sweep(dir)
	if slices.Sort(want); !slices.Equal(paths.NamesIn(dir), want) {
		t.Errorf("left %q\nwant %q", paths.NamesIn(dir), want)
	}
}

func TestUpdateYieldsToAnEditor(t *testing.T) {
	path := filepath.Join(t.TempDir(), "notes")
	err := Update(t.Context(), path, nil, func([]byte) ([]byte, error) {
		return []byte("gpuenv's"), os.WriteFile(path, []byte("the editor's"), 0o644)
	})
	if now, _ := os.ReadFile(path); !errors.Is(err, ErrChanged) || string(now) != "the editor's" {
		t.Errorf("%v; the file has %q", err, now)
	}
}

func TestWriteKeepsModeAndOwner(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o027))
	path := filepath.Join(t.TempDir(), "notes")
	write := func() (os.FileMode, *syscall.Stat_t) {
		check(t, Write(t.Context(), path, []byte("text"), nil, nil))
		info, err := os.Stat(path)
		check(t, err)
		return info.Mode(), info.Sys().(*syscall.Stat_t)
	}
	if mode, _ := write(); mode != 0o640 {
		t.Errorf("a new file has the mode %v", mode)
	}
	check(t, os.Chmod(path, 0o666))
	mayGiveAway := os.Chown(path, 1234, 4321) == nil
	if mode, stat := write(); mode != 0o666 || mayGiveAway && (stat.Uid != 1234 || stat.Gid != 4321) {
		t.Errorf("the replaced file has the mode %v and the owner %d:%d", mode, stat.Uid, stat.Gid)
	}
}

func TestTargetFollowsLinksToFilesThatAreNotThere(t *testing.T) {
	dir := paths.Real(t.TempDir())
	t.Chdir(dir)
	check(t, os.MkdirAll("deep/er", 0o755))
	for link, target := range map[string]string{"down": "deep/er", "first": "second", "second": "down/../new/file", "loop": "loop"} {
		check(t, os.Symlink(target, link))
	}
	for path, want := range map[string]string{"plain": "plain", "a/b/": "a/b", "down/file": "deep/er/file", "first": "deep/new/file"} {
		if got, err := Target(path); err != nil || got != filepath.Join(dir, want) {
			t.Errorf("%s leads to %s, want %s: %v", path, got, want, err)
		}
	}
	if got, err := Target("loop"); err == nil {
		t.Errorf("a loop leads to %s", got)
	}
}
