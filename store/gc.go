package store

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/problem"
)

// CollectOptions adjusts Collect.
type CollectOptions struct {
	DryRun          bool
	DropUnreachable bool   // treat the users that cannot be reached as gone
	Release         string // an absolute folder; the projects in it and below it give up their views
}

// Collection is what gc removed, or would.
type Collection struct {
	Views     []string      `json:"views"`
	Archives  []string      `json:"archives"` // their file names
	Files     int           `json:"files"`
	Freed     artifact.Size `json:"freed"`
	Linked    artifact.Size `json:"linked"` // leaves the store, but stays on disk as virtualenvs have hard links to it
	Forgotten []User        `json:"forgotten"`
	Kept      []User        `json:"unreachable"`
	// Running lists the views that only running processes keep, each with the id of one such process.
	Running map[string]int `json:"running"`

	options                  CollectOptions
	records, files, sessions []string       // to remove; records before files
	projectLinks             []string       // of the released projects
	viewLinks                map[string]int // for each object, its hard links from the views that will be removed
}

// Collect removes whatever no project, virtualenv, running process or unfinished sync uses.
// It does not wait for a sync.
func (s *Store) Collect(ctx context.Context, options CollectOptions) (*Collection, error) {
	if _, err := os.Stat(string(s.own)); options.DryRun || isAbsent(err) {
		return s.planCollection(options)
	}
	var c *Collection
	err := s.locked(ctx, func() (err error) {
		if c, err = s.planCollection(options); err != nil {
			return err
		}
		return s.sweep(c)
	})
	return c, s.Explain(err)
}

// liveSet holds the names of views, and the digests of archives and objects, that must stay.
type liveSet struct{ pins, views, archives, objects map[string]bool }

func (s *Store) planCollection(options CollectOptions) (*Collection, error) {
	c := &Collection{
		options: options, Views: []string{}, Archives: []string{}, Forgotten: []User{}, Kept: []User{},
		Running: map[string]int{}, viewLinks: map[string]int{},
	}
	live := liveSet{map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}}
	// Pins come first: a session may end at any time, but only after the links that replace its pins are made.
	steps := []func(*Collection, liveSet) error{s.markPins, s.markUsers, s.markViews, s.markListings, s.findGarbage}
	for _, step := range steps {
		if err := step(c, live); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (s *Store) markPins(c *Collection, live liveSet) error {
	var running []string
	running, c.sessions = s.sessions()
	for _, folder := range running {
		pins, err := os.ReadFile(filepath.Join(folder, "pins"))
		if err != nil && !isAbsent(err) {
			return err
		}
		for name := range strings.FieldsSeq(string(pins)) {
			live.pins[name], live.views[name], live.archives[name] = true, true, true
		}
	}
	for _, folder := range c.sessions {
		drafts, _ := fs.Glob(os.DirFS(folder), "[0-9]*")
		for _, draft := range drafts {
			if info, err := os.Lstat(filepath.Join(folder, draft)); err == nil && !info.IsDir() {
				c.Freed += artifact.Size(info.Size())
			}
		}
	}
	return nil
}

func (s *Store) markUsers(c *Collection, live liveSet) error {
	users, err := s.users()
	if err != nil {
		return err
	}
	if c.options.Release != "" && !slices.ContainsFunc(users, c.releases) {
		return problem.BadInput("no project in %s uses this store", c.options.Release).
			Hint("`gpuenv store info` lists those that do")
	}
	for _, user := range users {
		if c.releases(user) {
			target, _ := os.Readlink(user.link())
			if user.State == Present && strings.HasSuffix(target, "/views/"+user.View) {
				c.projectLinks = append(c.projectLinks, user.link())
			}
			user.State, user.Reason = Gone, "it was released, and its next sync fetches what it needs"
		}
		switch {
		case user.State == Gone && live.pins[user.View]: // its links may be about to appear
			continue
		case user.State == Gone || user.State == Unreachable && c.options.DropUnreachable:
			c.Forgotten, c.records = append(c.Forgotten, user), append(c.records, trackerOf(user.record), user.record)
			continue
		case user.State == Unreachable:
			c.Kept = append(c.Kept, user)
		}
		for _, view := range user.views {
			live.views[view] = true
		}
	}
	return nil
}

// releases reports whether a user is a project at or below the folder of CollectOptions.Release.
// A virtualenv is never released, as its links into the view would break.
func (c *Collection) releases(user User) bool {
	if c.options.Release == "" || user.Env == "" {
		return false
	}
	return slices.ContainsFunc([]string{c.options.Release, realPath(c.options.Release)}, func(folder string) bool {
		relative, err := filepath.Rel(folder, user.Folder)
		return err == nil && filepath.IsLocal(relative)
	})
}

func (s *Store) markViews(c *Collection, live liveSet) error {
	names, err := s.own.viewNames()
	running := s.namedByProcesses()
	for _, name := range names {
		r, unreadable := s.own.readRecipe(name)
		pid := running[name]
		for _, it := range r.Items { // through a view of symlinks, a process maps the objects themselves
			pid = max(pid, running[it.Digest.String()])
		}
		if !live.views[name] && pid == 0 {
			c.Views, c.records = append(c.Views, name), append(c.records, s.own.recipe(name))
			for _, it := range r.Items {
				c.viewLinks[s.own.object(it.Digest)]++
			}
			continue
		}
		if unreadable != nil {
			return damagedRecord(s.own.recipe(name), unreadable)
		}
		if !live.views[name] {
			c.Running[name] = pid
		}
		for _, archive := range r.Archives {
			live.archives[archive.String()] = true
		}
		for _, it := range r.Items {
			live.objects[it.Digest.String()] = true
		}
	}
	return err
}

func (s *Store) markListings(c *Collection, live liveSet) error {
	archives, err := s.own.archives()
	for _, archive := range archives {
		listing, unreadable := s.own.readListing(archive)
		if unreadable != nil {
			listing = &Listing{Name: archive.String()}
		}
		if !live.archives[archive.String()] {
			c.Archives, c.records = append(c.Archives, listing.Name), append(c.records, s.own.listing(archive))
			continue
		}
		for _, file := range listing.Files {
			live.objects[file.Digest.String()] = true
		}
	}
	slices.Sort(c.Archives)
	return err
}

func (s *Store) findGarbage(c *Collection, live liveSet) error {
	objects, err := s.own.objects()
	if err != nil {
		return err
	}
	for _, digest := range objects {
		if !live.objects[digest.String()] {
			c.discard(s.own.object(digest))
		}
	}
	parts, err := namesIn(s.own.folder("downloads"))
	for _, name := range parts {
		if !live.pins[name] {
			c.discard(s.own.folder("downloads/" + name))
		}
	}
	return err
}

func (c *Collection) discard(path string) {
	info, err := os.Lstat(path)
	if err != nil {
		return
	}
	c.files, c.Files = append(c.files, path), c.Files+1
	if linkCount(info) > 1+c.viewLinks[path] {
		c.Linked += artifact.Size(info.Size())
	} else {
		c.Freed += artifact.Size(info.Size())
	}
}

// sweep removes views and records before the objects that they name, so that a kill leaves a sound store.
func (s *Store) sweep(c *Collection) error {
	for _, folder := range c.sessions {
		if err := os.RemoveAll(folder); err != nil {
			return err
		}
	}
	for _, link := range c.projectLinks {
		os.Remove(link) // in a read-only project it stays, and leads nowhere
	}
	for _, name := range c.Views {
		if err := s.removeView(name); err != nil {
			return err
		}
	}
	if err := removeAll(c.records); err != nil {
		return err
	}
	return removeAll(c.files)
}

// removeView renames a view away before it deletes it, so that nobody sees half a view. The store's lock must be held.
func (s *Store) removeView(name string) error {
	trash := s.own.folder("tmp/old-" + name)
	if err := os.RemoveAll(trash); err != nil {
		return err
	}
	if err := moveToTrash(s.own.view(name), trash); err != nil {
		return err
	}
	if err := syncPath(s.own.folder("views")); err != nil {
		return err
	}
	return os.RemoveAll(trash)
}

func removeAll(paths []string) error {
	folders := map[string]bool{}
	for _, path := range paths {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
		folders[filepath.Dir(path)] = true
	}
	return syncAll(slices.Collect(maps.Keys(folders)))
}
