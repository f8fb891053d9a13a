// Package lock gives processes exclusive locks that a kill cannot leave held, and that name their holder.
//
// A lock is flock on a file. Where the file system has no flock, it is a second file, made with
// O_EXCL and touched by its holder, which is broken when that process is dead or has gone quiet.
package lock

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

const (
	heartbeat  = 5 * time.Second
	staleAfter = 2 * time.Minute // generous, as the clocks of two hosts differ
)

// tryFlock is replaced by tests.
var tryFlock = (*flock.Flock).TryLock

// Acquire waits for the lock at path. After a noticeable wait, it calls waiting once with the holder's name.
func Acquire(ctx context.Context, path string, waiting func(holder string)) (release func(), err error) {
	start := time.Now()
	for pause := time.Millisecond; ; pause = min(pause*3/2, 50*time.Millisecond) {
		if release, err := Try(path); release != nil || err != nil {
			return release, err
		}
		if waiting != nil && time.Since(start) > 300*time.Millisecond {
			waiting(readHolder(path).String())
			waiting = nil
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause/2 + rand.N(pause)):
		}
	}
}

// Try takes the lock at path, or returns a nil function if it is held.
func Try(path string) (release func(), err error) {
	// NFS gives an exclusive lock only on a file that is open for writing.
	file := flock.New(path, flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o666))
	locked, err := tryFlock(file)
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.ENOLCK) {
		return tryMarker(path + markerSuffix)
	}
	if !locked {
		return nil, err
	}
	// The holder's name is only for messages. A failure is ignored, as gc must get its lock on a full disk.
	_ = os.WriteFile(path, self().encode(), 0o666)
	return func() {
		os.Truncate(path, 0)
		file.Unlock()
	}, nil
}

// IsHeld reports whether the lock at path has a holder, or may have. It writes nothing.
func IsHeld(path string) bool {
	if _, err := os.Stat(path + markerSuffix); err == nil {
		return !isStale(path + markerSuffix)
	}
	file := flock.New(path, flock.SetFlag(os.O_RDONLY))
	isFree, err := file.TryRLock()
	file.Unlock()
	for _, hasNoHolder := range []error{fs.ErrNotExist, syscall.ENOTDIR, errors.ErrUnsupported, syscall.ENOLCK} {
		isFree = isFree || errors.Is(err, hasNoHolder)
	}
	return !isFree
}

const markerSuffix = ".held"

func tryMarker(path string) (release func(), err error) {
	breakIfStale(path)
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	file.Write(self().encode())
	file.Close()
	done := make(chan struct{})
	var beating sync.WaitGroup
	beating.Go(func() {
		for {
			select {
			case <-done:
				return
			case now := <-time.After(heartbeat):
				os.Chtimes(path, now, now)
			}
		}
	})
	return func() {
		close(done)
		beating.Wait()
		os.Remove(path)
	}, nil
}

// breakIfStale removes the marker of a dead holder. It checks a second time under a lock of its own. Otherwise,
// of two processes that both found a dead holder, the slower would remove the marker that the quicker has since made.
func breakIfStale(path string) {
	if !isStale(path) {
		return
	}
	guard := path + ".breaking"
	if os.Mkdir(guard, 0o777) != nil {
		if info, err := os.Stat(guard); err == nil && time.Since(info.ModTime()) > heartbeat {
			os.Remove(guard)
		}
		return
	}
	defer os.Remove(guard)
	if isStale(path) {
		os.Remove(path)
	}
}

func isStale(path string) bool {
	info, err := os.Stat(path)
	if err != nil {
		return false
	}
	holder, age := decodeHolder(path), time.Since(info.ModTime())
	if holder.PID == 0 { // killed between making the file and writing its name there
		return age > heartbeat
	}
	return age > staleAfter || holder.Space == self().Space && syscall.Kill(holder.PID, 0) == syscall.ESRCH
}

type holder struct {
	PID   int
	Host  string
	User  string
	Space string // where PID has its meaning: the host and its PID namespace
}

var self = sync.OnceValue(func() holder {
	host, _ := os.Hostname()
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return holder{PID: os.Getpid(), Host: host, User: os.Getenv("USER"), Space: host + " " + namespace}
})

func (h holder) encode() []byte {
	data, _ := json.Marshal(h)
	return data
}

func decodeHolder(path string) (h holder) {
	data, _ := os.ReadFile(path)
	json.Unmarshal(data, &h)
	return h
}

func readHolder(path string) holder {
	if h := decodeHolder(path + markerSuffix); h.PID != 0 {
		return h
	}
	return decodeHolder(path)
}

func (h holder) String() string {
	switch {
	case h.PID == 0:
		return "another gpuenv"
	case h.User == "":
		return fmt.Sprintf("pid %d on %s", h.PID, h.Host)
	}
	return fmt.Sprintf("pid %d of %s on %s", h.PID, h.User, h.Host)
}
