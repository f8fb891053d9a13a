package lock

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"
)

func withoutFlock(t *testing.T, errno syscall.Errno) {
	real := tryFlock
	t.Cleanup(func() { tryFlock = real })
	tryFlock = func(*flock.Flock) (bool, error) { return false, errno }
}

func eachKind(t *testing.T, test func(t *testing.T, path string)) {
	t.Run("flock", func(t *testing.T) { test(t, t.TempDir()+"/lock") })
	for _, errno := range []syscall.Errno{syscall.ENOSYS, syscall.ENOLCK} {
		t.Run(errno.Error(), func(t *testing.T) {
			withoutFlock(t, errno)
			test(t, t.TempDir()+"/lock")
		})
	}
}

func deadHolder() holder {
	cmd := exec.Command("true")
	cmd.Run()
	h := self()
	h.PID = cmd.Process.Pid
	return h
}

func TestOneHolderAtATime(t *testing.T) {
	eachKind(t, func(t *testing.T, path string) {
		os.WriteFile(path+markerSuffix, deadHolder().encode(), 0o666) // all of them race to break this
		var inside atomic.Int32
		var crowd sync.WaitGroup
		for range 32 {
			crowd.Go(func() {
				release, err := Acquire(t.Context(), path, nil)
				if err != nil {
					t.Error(err)
					return
				}
				if inside.Add(1) > 1 {
					t.Error("two holders")
				}
				time.Sleep(time.Millisecond)
				inside.Add(-1)
				release()
			})
		}
		crowd.Wait()
	})
}

func TestWaitNamesTheHolderAndCanBeCancelled(t *testing.T) {
	eachKind(t, func(t *testing.T, path string) {
		release, _ := Try(path)
		defer release()
		ctx, cancel := context.WithCancel(t.Context())
		var named string
		_, err := Acquire(ctx, path, func(holder string) { named = holder; cancel() })
		if err != context.Canceled || !strings.HasPrefix(named, fmt.Sprintf("pid %d ", os.Getpid())) || !strings.HasSuffix(named, self().Host) {
			t.Errorf("%v, held by %q", err, named)
		}
	})
}

func TestWhichMarkersAreBroken(t *testing.T) {
	withoutFlock(t, syscall.ENOSYS)
	elsewhere := deadHolder()
	elsewhere.Space = "another host"
	for name, c := range map[string]struct {
		text   []byte
		age    time.Duration
		broken bool
	}{
		"alive":            {self().encode(), 0, false},
		"dead":             {deadHolder().encode(), 0, true},
		"elsewhere":        {elsewhere.encode(), staleAfter / 2, false},
		"elsewhere, quiet": {elsewhere.encode(), staleAfter * 2, true},
		"being signed":     {nil, 0, false},
		"never signed":     {nil, heartbeat * 2, true},
	} {
		path := t.TempDir() + "/lock"
		os.WriteFile(path+markerSuffix, c.text, 0o666)
		os.Chtimes(path+markerSuffix, time.Time{}, time.Now().Add(-c.age))
		release, err := Try(path)
		if err != nil || (release != nil) != c.broken {
			t.Errorf("%s: taken %v, %v", name, release != nil, err)
		}
		if release != nil {
			release()
		}
	}
}
