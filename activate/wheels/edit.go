package wheels

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"gpuenv/activate/internal/atomicfile"
	"gpuenv/resolver/problem"
)

// beforeStep is replaced by tests, to stop as a kill would.
var beforeStep = func() {}

// editor changes one environment. It works through an os.Root, so no link in a cloned project can lead it
// outside, and it only links, renames and removes: uv's files are hard links into its cache.
type editor struct {
	root    *os.Root
	prefix  string
	anchors string
	journal *journal
}

// edit runs change on the environment's journal. The caller holds the environment's lock.
func edit(prefix, anchors string, change func(*editor) error) error {
	j, err := readJournal(prefix)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(prefix)
	if err == nil {
		defer root.Close()
		err = change(&editor{root, prefix, anchors, j})
	}
	if _, explained := errors.AsType[*problem.Error](err); err != nil && !explained {
		return problem.Failed("%s could not be changed: %w", prefix, err).
			Hint("check its permissions and free space, then run the command again; `gpuenv restore` undoes what was done")
	}
	return err
}

func (e *editor) save() error {
	beforeStep()
	if len(e.journal.Redirects) == 0 {
		defer e.root.Remove(filepath.Dir(ownFolder))
		return e.root.RemoveAll(ownFolder)
	}
	e.journal.Format = e.journal.format()
	text, err := json.MarshalIndent(e.journal, "", "  ")
	if err == nil {
		err = e.root.MkdirAll(ownFolder, 0o777)
	}
	if err != nil {
		return err
	}
	return atomicfile.WriteIn(e.root, journalPath, append(text, '\n'))
}

// point makes r's folder hold the links, and of the original files none.
// A link leads to the view's lib, unless elsewhere gives its name another path in the view.
func (e *editor) point(r *redirect, view string, links, needs []string, elsewhere map[string]string) error {
	first := len(r.Views) == 0
	stale := slices.Concat(r.Links, r.Needs)
	r.Done, r.Views = false, append(r.Views, view)
	r.Links, r.Needs = union(r.Links, links), union(r.Needs, needs)
	if err := e.save(); err != nil {
		return err
	}
	if first {
		if err := e.keepOriginals(r); err != nil {
			return err
		}
	}
	for _, name := range slices.Concat(needs, links) {
		if err := e.link(r, filepath.Join(view, cmp.Or(elsewhere[name], "lib/"+name))); err != nil {
			return err
		}
	}
	for _, name := range slices.Concat(r.Moved, stale) {
		wanted := slices.Contains(links, name) || slices.Contains(needs, name)
		if !wanted && (first || r.owns(e.prefix, name)) {
			if err := e.remove(filepath.Join(r.Folder, name)); err != nil {
				return err
			}
		}
	}
	r.Done, r.Views, r.Links, r.Needs = true, []string{view}, links, needs
	return errors.Join(atomicfile.Sync(e.root, r.Folder), e.save())
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// keepOriginals gives each file a second name first, so that its own is never missing.
func (e *editor) keepOriginals(r *redirect) error {
	if err := e.root.MkdirAll(r.backup(), 0o777); err != nil {
		return err
	}
	for _, name := range r.Moved {
		original, kept := filepath.Join(r.Folder, name), filepath.Join(r.backup(), name)
		if err := e.remove(kept); err != nil {
			return err
		}
		if e.root.Link(original, kept) != nil {
			if err := e.root.Rename(original, kept); err != nil {
				return err
			}
		}
	}
	e.moveAnchor(r, r.backup())
	return atomicfile.Sync(e.root, r.backup())
}

func (e *editor) link(r *redirect, target string) error {
	beforeStep()
	draft := filepath.Join(ownFolder, "_link")
	_ = e.root.Remove(draft)
	if err := e.root.Symlink(target, draft); err != nil {
		return err
	}
	return e.root.Rename(draft, filepath.Join(r.Folder, filepath.Base(target)))
}

func (e *editor) remove(name string) error {
	beforeStep()
	if err := e.root.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (e *editor) exists(name string) bool {
	_, err := e.root.Lstat(name)
	return err == nil
}

// moveAnchor keeps the views that used the copy in place on its files. Most copies have no anchor.
func (e *editor) moveAnchor(r *redirect, folder string) {
	anchor := r.copy(e.prefix).anchor(e.anchors)
	if _, err := os.Readlink(anchor); err == nil {
		_ = atomicfile.Symlink(filepath.Join(e.prefix, folder), anchor)
	}
}

// revert puts the original files back, where nothing else has taken their place and their package is still installed.
func (e *editor) revert(r *redirect) error {
	installed := r.isInstalled(e.prefix)
	if r.Info == "" && r.Done { // nothing else shows whether what no RECORD lists has been removed since
		installed = slices.ContainsFunc(r.Links, func(name string) bool { return r.owns(e.prefix, name) })
	}
	if r.Done && installed {
		r.Done = false
		if err := e.save(); err != nil {
			return err
		}
	}
	for _, name := range union(r.Moved, slices.Concat(r.Links, r.Needs)) {
		if err := e.revertFile(r, name, installed); err != nil {
			return err
		}
	}
	e.moveAnchor(r, r.Folder)
	// An empty folder that pip could not remove, as it held a link, would still import as a package.
	for folder := r.Folder; !installed && filepath.Base(folder) != "site-packages" && e.root.Remove(folder) == nil; {
		folder = filepath.Dir(folder)
	}
	_ = atomicfile.Sync(e.root, r.Folder)
	e.journal.Redirects = slices.DeleteFunc(e.journal.Redirects, func(other *redirect) bool { return other == r })
	return e.save()
}

func (e *editor) revertFile(r *redirect, name string, installed bool) error {
	place, kept := filepath.Join(r.Folder, name), filepath.Join(r.backup(), name)
	ours, moved := r.owns(e.prefix, name), slices.Contains(r.Moved, name) && e.exists(kept)
	if moved && installed && (ours || !e.exists(place) && e.exists(r.Folder)) {
		beforeStep()
		return e.root.Rename(kept, place)
	}
	if ours {
		if err := e.remove(place); err != nil {
			return err
		}
	}
	if moved {
		return e.remove(kept)
	}
	return nil
}
