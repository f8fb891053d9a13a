// Package store keeps every file once, under its sha256, and builds views out of them.
//
// It lives in GPUENV_HOME/store/v1; another layout would get another folder. These hold at every instant:
//
//  1. An object is whole and on disk before it has its name, and its bytes never change.
//  2. A listing appears after its objects, and a view after all that it links to.
//  3. gc removes in the opposite order, and only what no root, process or session names.
//  4. Whatever publishes, pins or removes holds the store's lock. Reading takes none.
//
// Files are the truth: index.db only saves reading them. See docs/store.md.
package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/problem"
)

const layout = "store/v1"

// Store is one GPUENV_HOME, with the read-only ones behind it. It may be used from several goroutines.
type Store struct {
	// Waiting, if set, is called when a lock is held by another process.
	Waiting func(what, holder string)
	// HasDropped, if set, reports whether a project's manifest is sure not to have an environment.
	// gc then does not keep that environment's view.
	HasDropped func(manifest, env string) bool

	home        string
	sharedHomes []string
	own         tree
	shared      []tree

	mu      sync.Mutex // taken before the store's lock, and guards session
	session *session
}

// Open names a store by its absolute folders. It touches no file; Close must follow any other use.
func Open(home string, shared []string) *Store {
	s := &Store{home: home, own: tree(filepath.Join(home, layout))}
	for _, other := range shared {
		if other != home {
			s.sharedHomes = append(s.sharedHomes, other)
			s.shared = append(s.shared, tree(filepath.Join(other, layout)))
		}
	}
	return s
}

// tree is the folder of one store, and knows the names in it.
type tree string

func (t tree) folder(name string) string { return filepath.Join(string(t), name) }

func (t tree) object(d artifact.Digest) string {
	hex := d.String()
	return string(t) + "/objects/" + hex[:2] + "/" + hex
}

func (t tree) listing(d artifact.Digest) string { return t.folder("listings/" + d.String() + ".json") }
func (t tree) view(name string) string          { return t.folder("views/" + name) }
func (t tree) recipe(name string) string        { return t.folder("recipes/" + name + ".json") }
func (t tree) part(d artifact.Digest) string    { return t.folder("downloads/" + d.String()) }

func (t tree) create() error {
	for _, name := range []string{"objects", "listings", "views", "recipes", "roots", "downloads", "locks", "tmp"} {
		if err := os.MkdirAll(t.folder(name), 0o777); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) trees() []tree { return append([]tree{s.own}, s.shared...) }

// findObject gives the path of an object, here or in a shared store. The size catches most damage for free.
func (s *Store) findObject(d artifact.Digest, size artifact.Size) (path string, info fs.FileInfo) {
	for _, t := range s.trees() {
		if info, err := os.Stat(t.object(d)); err == nil && info.Size() == int64(size) {
			return t.object(d), info
		}
	}
	return "", nil
}

func isReadOnly(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)
}

func isFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG)
}

// Explain gives an error from writing to the store its likely cause and a hint. Other errors pass through.
func (s *Store) Explain(err error) error {
	if _, known := errors.AsType[*problem.Error](err); known {
		return err
	}
	switch {
	case isFull(err):
		return problem.Failed("no space is left for the store in %s: %w", s.home, err).
			Hint("free some space with `gpuenv store gc`, or set GPUENV_HOME to a larger disk; " +
				"then run the command again")
	case isReadOnly(err) && s.hasSuperuserFiles(err):
		return problem.Failed("the store in %s has files that root made: %w", s.home, err).
			Hint("take them back with `sudo chown -R %d %s`", os.Geteuid(), s.home)
	case isReadOnly(err):
		return problem.Failed("the store in %s is read-only: %w", s.home, err).
			Hint("run the command where the store can be written, "+
				"or set GPUENV_HOME to a folder of your own and GPUENV_SHARED=%s", s.home)
	}
	return err
}

// hasSuperuserFiles reports whether err came from a file or folder that the superuser owns, in this user's store.
func (s *Store) hasSuperuserFiles(err error) bool {
	isOwnedBy := func(path string, uid int) bool {
		info, err := os.Stat(nearestExisting(path))
		return err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == uid
	}
	var path string
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		path = failure.Path
	} else if failure, ok := errors.AsType[*os.LinkError](err); ok {
		path = failure.New
	}
	isSuperusers := isOwnedBy(path, 0) || isOwnedBy(filepath.Dir(path), 0)
	isInOwnStore := strings.HasPrefix(path, s.home+"/") && isOwnedBy(s.home, os.Geteuid())
	return os.Geteuid() != 0 && isInOwnStore && isSuperusers
}
