package store

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"gpuenv/resolver/artifact"
)

// root is a file in roots/: a reason to keep a view. gc checks that the reason still holds.
type root struct {
	Folder   rawPath `json:"folder"`
	View     string  `json:"view"`
	Manifest rawPath `json:"manifest,omitempty"` // a project's; it uses the view while this file exists
	Env      string  `json:"env,omitempty"`
	// Links are those of a virtualenv that release 0.1.0 redirected. It uses the view while one of them points there.
	Links []string `json:"links,omitempty"`

	// Host and Mount say where the folder was seen. They tell a deleted folder from one that is only out of reach.
	Host  string  `json:"host"`
	Mount rawPath `json:"mount"`
}

// AddProject records that a project now uses view for env on platform, in place of the view that it had.
// manifest is an absolute path. Call it before linking .gpuenv/<env> to the view.
// It does nothing in a store that is read-only or full.
func (s *Store) AddProject(ctx context.Context, manifest, env string, platform artifact.Platform, view string) error {
	folder := realPath(filepath.Dir(manifest))
	r := root{
		Folder: rawPath(folder), View: filepath.Base(view), Env: env,
		Manifest: rawPath(filepath.Join(folder, filepath.Base(manifest))),
	}
	err := s.addRoot(ctx, r, s.ProjectRecord(manifest, env, platform))
	// Release 0.1.0 did not follow symlinks in the project's path, and may have left a record under that spelling.
	if entered := filepath.Dir(manifest); err == nil && entered != folder {
		os.Remove(s.own.record(entered, env+" "+string(platform)))
	}
	return err
}

// ProjectRecord is the file that AddProject writes. gc removes it when it forgets the project.
func (s *Store) ProjectRecord(manifest, env string, platform artifact.Platform) string {
	return s.own.record(realPath(filepath.Dir(manifest)), env+" "+string(platform))
}

// ProjectView is the folder of the view that AddProject has recorded, if it has.
func (s *Store) ProjectView(manifest, env string, platform artifact.Platform) (string, bool) {
	var r root
	err := readSealed(s.ProjectRecord(manifest, env, platform), &r)
	return s.own.view(r.View), err == nil
}

// RemoveProject undoes AddProject, so that the next gc may take the view. It does nothing in a store that is read-only.
func (s *Store) RemoveProject(manifest, env string, platform artifact.Platform) {
	record := s.ProjectRecord(manifest, env, platform)
	os.Remove(trackerOf(record))
	os.Remove(record)
}

func (t tree) record(folder, slot string) string {
	return t.folder("roots/" + artifact.Sum([]byte(folder + "\x00" + slot)).String()[:32] + ".json")
}

// trackerOf names the second hard link of a project's .gpuenv/<env>, which lies beside the project's record.
func trackerOf(record string) string { return strings.TrimSuffix(record, ".json") + ".link" }

// Track lets gc tell a project that has moved from one that was deleted. It makes a hard link to the symlink at link,
// beside the project's record. The link count of this tracker then says whether the symlink still exists somewhere.
// Across file systems, Track does nothing.
func (s *Store) Track(ctx context.Context, record, link string) {
	info, err := os.Lstat(link)
	tracker, missing := os.Lstat(trackerOf(record))
	if err != nil || missing == nil && os.SameFile(info, tracker) {
		return
	}
	if missing == nil && linkCount(tracker) > 1 {
		s.keepMoved(ctx, record, link)
	}
	os.Remove(trackerOf(record))
	if linkCount(info) == 1 {
		_ = hardLink(link, trackerOf(record))
		return
	}
	// The project has moved here. A new symlink leaves the tracker of its old place with one name.
	target, err := os.Readlink(link)
	draft := filepath.Join(filepath.Dir(link), ".draft-"+rand.Text())
	if err == nil && os.Symlink(target, trackerOf(record)) == nil {
		defer os.Remove(draft)
		if hardLink(trackerOf(record), draft) == nil {
			_ = os.Rename(draft, link)
		}
	}
}

// keepMoved gives the project that has moved away from link a record of its own, as another has taken its place.
func (s *Store) keepMoved(ctx context.Context, record, link string) {
	target, _ := os.Readlink(trackerOf(record))
	view, ok := viewOf(target)
	folder := realPath(filepath.Dir(filepath.Dir(link)))
	moved := s.own.record(folder, rand.Text())
	if ok && s.addRoot(ctx, root{Folder: rawPath(folder), View: view, Env: filepath.Base(link)}, moved) == nil {
		_ = os.Rename(trackerOf(record), trackerOf(moved))
	}
}

// AddVirtualenv records that links, absolute paths in venv, are about to point into view. Call it before making them.
// The view is kept while one of them does, so a restored or deleted virtualenv needs no call.
func (s *Store) AddVirtualenv(ctx context.Context, venv, view string, links []string) error {
	r := root{Folder: rawPath(venv), View: filepath.Base(view), Links: links}
	return s.addRoot(ctx, r, s.own.record(venv, r.View))
}

func (s *Store) addRoot(ctx context.Context, r root, path string) error {
	r.Host, _ = os.Hostname()
	r.Mount = rawPath(mountOf(string(r.Folder)))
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
	return s.Explain(s.ignoreUnwritable(err))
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
	path = realPath(nearestExisting(path))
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
