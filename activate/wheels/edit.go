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
		e := &editor{root, prefix, anchors, j}
		if err = change(e); err != nil {
			// Clean up by the journal on disk: the files held for the failed change may be what has filled the disk.
			e.journal, _ = readJournal(prefix)
		}
		if e.journal != nil {
			err = cmp.Or(err, e.cleanUp())
		}
	}
	if _, explained := errors.AsType[*problem.Error](err); err != nil && !explained {
		return problem.Failed("%s could not be changed: %w", prefix, err).
			Hint("check its permissions and free space, then run the command again; " +
				"`gpuenv restore` undoes what was done")
	}
	return err
}

// cleanUp removes what no redirect needs.
func (e *editor) cleanUp() error {
	defer e.removeEmptyFolders()
	if len(e.journal.Redirects) == 0 {
		return errors.Join(e.save(), e.removeUnusedHeld())
	}
	return e.removeUnusedHeld()
}

// save writes the journal. Recovered redirects are left out, as the next reading finds them from their backups again.
func (e *editor) save() error {
	beforeStep()
	written := *e.journal
	written.Format = journalFormat
	written.Redirects = slices.DeleteFunc(slices.Clone(written.Redirects), func(r *redirect) bool {
		return r.recovered
	})
	if len(written.Redirects) == 0 {
		return e.remove(journalPath)
	}
	text, err := json.MarshalIndent(written, "", "  ")
	if err == nil {
		err = e.root.MkdirAll(ownFolder, 0o777)
	}
	if err != nil {
		return err
	}
	return atomicfile.WriteIn(e.root, journalPath, append(text, '\n'))
}

// relink puts the links in r's folder, and removes the originals and the older links that none of them replaces.
// targets gives the held file for each name. The journal is written before and after, so a kill leaves Done false.
func (e *editor) relink(r *redirect, isNew bool, links, needs []string, targets map[string]string) error {
	stale := slices.Concat(r.Links, r.Needs)
	r.Done, r.Links, r.Needs = false, union(r.Links, links), union(r.Needs, needs)
	if err := e.save(); err != nil {
		return err
	}
	if isNew {
		if err := e.keepOriginals(r); err != nil {
			return err
		}
	}
	for _, name := range slices.Concat(needs, links) {
		if _, err := e.link(targets[name], filepath.Join(r.Folder, name)); err != nil {
			return err
		}
	}
	for _, name := range slices.Concat(r.Moved, stale) {
		isOurs := isNew || r.isOwnLink(e.prefix, name) && !e.journal.isLinkedByAnother(r, name)
		if targets[name] == "" && isOurs {
			if err := e.remove(filepath.Join(r.Folder, name)); err != nil {
				return err
			}
		}
	}
	r.Done, r.Links, r.Needs = true, links, needs
	return errors.Join(atomicfile.Sync(e.root, r.Folder), e.save())
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// keepOriginals makes the backups. Where it can, it makes them as hard links, so the original's name is never missing.
func (e *editor) keepOriginals(r *redirect) error {
	if err := e.root.MkdirAll(r.backup(), 0o777); err != nil {
		return err
	}
	for _, name := range r.Moved {
		original, kept := filepath.Join(r.Folder, name), filepath.Join(r.backup(), name)
		if e.exists(kept) {
			if err := e.setAside(kept); err != nil {
				return err
			}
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

// link makes place a symlink to target in one step, unless it is that already.
func (e *editor) link(target, place string) (isNew bool, err error) {
	if now, _ := e.root.Readlink(place); now == target {
		return false, nil
	}
	beforeStep()
	_ = e.root.Remove(draftPath)
	if err := e.root.Symlink(target, draftPath); err != nil {
		return false, err
	}
	return true, e.root.Rename(draftPath, place)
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

// moveAnchor points a copy's anchor at the folder that now has its files, so that older views keep their release.
// Most copies have no anchor.
func (e *editor) moveAnchor(r *redirect, folder string) {
	anchor := r.copy(e.prefix).anchor(e.anchors)
	if _, err := os.Readlink(anchor); err == nil {
		_ = atomicfile.Symlink(filepath.Join(e.prefix, folder), anchor)
	}
}
