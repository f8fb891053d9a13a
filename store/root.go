package store

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"gpuenv/resolver/artifact"
)

// root is a file in roots/: a reason to keep a view. gc checks that the reason still holds.
type root struct {
	Folder   string   `json:"folder"`
	View     string   `json:"view"`
	Manifest string   `json:"manifest,omitempty"` // a project's; it uses the view while this file exists
	Env      string   `json:"env,omitempty"`
	Links    []string `json:"links,omitempty"` // a virtualenv's; it uses the view while one of these points into it

	// Where the folder was seen. They tell a deleted folder from one that is only out of reach.
	Host  string `json:"host"`
	Mount string `json:"mount"`
}

// AddProject records that the project with this manifest, an absolute path, now uses view for env on platform, in place of
// the view it had. Call it before linking .gpuenv/<env> to the view. It does nothing in a read-only store.
func (s *Store) AddProject(ctx context.Context, manifest, env string, platform artifact.Platform, view string) error {
	r := root{Folder: filepath.Dir(manifest), View: filepath.Base(view), Manifest: manifest, Env: env}
	return s.addRoot(ctx, r, env+" "+string(platform))
}

// AddVirtualenv records that links, absolute paths in venv, are about to point into view. Call it before making them.
// The view is kept while one of them does, so a restored or deleted virtualenv needs no call.
func (s *Store) AddVirtualenv(ctx context.Context, venv, view string, links []string) error {
	return s.addRoot(ctx, root{Folder: venv, View: filepath.Base(view), Links: links}, filepath.Base(view))
}

func (s *Store) addRoot(ctx context.Context, r root, slot string) error {
	r.Host, _ = os.Hostname()
	r.Mount = mountOf(r.Folder)
	path := s.own.folder("roots/" + artifact.Sum([]byte(r.Folder + "\x00" + slot)).String()[:32] + ".json")
	err := s.change(ctx, func(se *session) error {
		if err := se.pin(r.View); err != nil {
			return err
		}
		var old root
		_ = readSealed(path, &old)
		r.Links = slices.Compact(slices.Sorted(slices.Values(slices.Concat(old.Links, r.Links))))
		if holdsJSON(path, seal(r)) {
			return nil
		}
		return se.publishJSON(path, seal(r))
	})
	if isReadOnly(err) {
		return nil
	}
	return s.Explain(err)
}

// viewOf gives the name of the view that a path lies in. It looks at the text alone, as a home can have several names.
func viewOf(path string) (name string, ok bool) {
	_, rest, _ := strings.Cut(path, layout+"/views/")
	if len(rest) < viewNameLength {
		return "", false
	}
	return rest[:viewNameLength], true
}

func nearestExisting(path string) string {
	for {
		if _, err := os.Stat(path); err == nil || path == filepath.Dir(path) {
			return path
		}
		path = filepath.Dir(path)
	}
}

// mountOf gives the top folder of the file system that holds path, or would hold it.
func mountOf(path string) string {
	path = nearestExisting(path)
	if real, err := filepath.EvalSymlinks(path); err == nil {
		path = real
	}
	for path != filepath.Dir(path) && deviceOf(path) == deviceOf(filepath.Dir(path)) {
		path = filepath.Dir(path)
	}
	return path
}

func deviceOf(path string) uint64 {
	var stat syscall.Stat_t
	_ = syscall.Stat(path, &stat)
	return uint64(stat.Dev)
}
