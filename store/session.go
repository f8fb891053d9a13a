package store

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"

	"gpuenv/resolver/artifact"
	"gpuenv/store/internal/lock"
)

// session is a process's own folder in tmp/. It holds work in progress, and a file of pins: the archives
// and views that no root names yet. A lock in it tells others whether the process still lives.
type session struct {
	folder  string
	release func()
	names   atomic.Int64
}

func (se *session) newName() string {
	return filepath.Join(se.folder, strconv.FormatInt(se.names.Add(1), 10))
}

func (se *session) pin(names ...string) error {
	file, err := os.OpenFile(filepath.Join(se.folder, "pins"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o666)
	if err != nil {
		return err
	}
	if _, err := file.WriteString(strings.Join(names, "\n") + "\n"); err != nil {
		file.Close()
		return err
	}
	return file.Close()
}

// Keep protects archives from gc until Close, whether or not they are in the store yet. Call it before Listing.
func (s *Store) Keep(ctx context.Context, archives ...artifact.Digest) error {
	var names []string
	for _, archive := range archives {
		names = append(names, archive.String())
	}
	return s.ignoreUnwritable(s.change(ctx, func(se *session) error { return se.pin(names...) }))
}

// ignoreUnwritable drops the error of a store that is read-only or full: what is already in it must go on working.
func (s *Store) ignoreUnwritable(err error) error {
	if isReadOnly(err) || isFull(err) {
		return nil
	}
	return err
}

// Close ends the protection of Keep and BuildView. After a kill or an exec, the next process does it.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.session != nil {
		s.session.release()
		os.RemoveAll(s.session.folder)
		s.session = nil
	}
}

// change runs do under the store's lock, in this process's session.
func (s *Store) change(ctx context.Context, do func(*session) error) error {
	return s.locked(ctx, func() error {
		if s.session == nil {
			if err := s.startSession(); err != nil {
				return err
			}
		}
		return do(s.session)
	})
}

func (s *Store) locked(ctx context.Context, do func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.session == nil {
		if err := s.own.create(); err != nil {
			return err
		}
	}
	release, err := s.lock(ctx, "store", "the store")
	if err != nil {
		return err
	}
	defer release()
	return do()
}

func (s *Store) lock(ctx context.Context, name, what string) (release func(), err error) {
	return lock.Acquire(ctx, s.own.folder("locks/"+name), func(holder string) {
		if s.Waiting != nil {
			s.Waiting(what, holder)
		}
	})
}

func (s *Store) startSession() error {
	_, dead := s.sessions()
	for _, folder := range dead {
		os.RemoveAll(folder)
	}
	folder := s.own.folder("tmp/" + strings.ToLower(rand.Text()))
	if err := os.Mkdir(folder, 0o777); err != nil {
		return err
	}
	release, err := lock.Acquire(context.Background(), filepath.Join(folder, "lock"), nil)
	if err != nil {
		return err
	}
	s.session = &session{folder: folder, release: release}
	return nil
}

// sessions lists the folders in tmp/ by whether their process lives.
// The store's lock must be held, as a session that is just starting looks dead.
func (s *Store) sessions() (live, dead []string) {
	names, _ := namesIn(s.own.folder("tmp"))
	for _, name := range names {
		folder := s.own.folder("tmp/" + name)
		if lock.IsHeld(filepath.Join(folder, "lock")) {
			live = append(live, folder)
		} else {
			dead = append(dead, folder)
		}
	}
	return live, dead
}
