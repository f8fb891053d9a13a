package wheels

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gpuenv/activate/internal/atomicfile"
	"gpuenv/activate/internal/paths"
	"gpuenv/resolver/problem"
)

// asideFolder takes the originals that cannot go back to their places, and may still be needed.
// gpuenv never deletes from it.
const asideFolder = ".gpuenv/_set-aside"

// SetAside gives the folder of the originals that gpuenv could not put back in the environment at prefix,
// if there are any.
func SetAside(prefix string) (folder string, ok bool) {
	folder = filepath.Join(prefix, asideFolder)
	return folder, prefix != "" && paths.Exists(folder)
}

// revert undoes a redirect. Each original goes back to its place if it can.
// It is deleted if its package was uninstalled, or if the same bytes are back. Otherwise it is set aside.
func (e *editor) revert(r *redirect) error {
	installed := e.isStillInstalled(r)
	isUninstalled := !installed && !r.recovered && !r.isOutOfSight(e.prefix)
	if err := e.checkOriginals(r); err != nil {
		return err
	}
	if r.Done && installed {
		r.Done = false
		if err := e.save(); err != nil {
			return err
		}
	}
	ours := e.linksOf(r)
	// The links in the originals' places go last.
	// After a kill, they show the next process that the package is installed.
	var first, last []string
	for _, name := range union(r.Moved, slices.Concat(r.Links, r.Needs)) {
		if ours[name] && r.hasMoved(name) {
			last = append(last, name)
		} else {
			first = append(first, name)
		}
	}
	for _, name := range append(first, last...) {
		if err := e.revertFile(r, name, ours[name], installed, isUninstalled); err != nil {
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

// isStillInstalled reports whether the redirected package is still there. Its .dist-info shows that.
// So do the links in its files' places, as an installer that removes the package removes those too.
func (e *editor) isStillInstalled(r *redirect) bool {
	wasInterrupted := r.Info == "" && !r.Done && !r.recovered
	isOwnLink := func(name string) bool { return r.isOwnLink(e.prefix, name) }
	return r.hasInfo(e.prefix) || wasInterrupted || slices.ContainsFunc(r.Moved, isOwnLink)
}

// checkOriginals refuses to take away a link that works where there is nothing to put in its place.
func (e *editor) checkOriginals(r *redirect) error {
	for _, name := range r.Moved {
		if r.hasInfo(e.prefix) && r.isOwnLink(e.prefix, name) && !e.exists(filepath.Join(r.backup(), name)) {
			backup, pin := filepath.Join(e.prefix, r.backup()), strings.Replace(r.Package, " ", "==", 1)
			return problem.Refused("%v cannot be restored: its own %s is missing from %s",
				r.copy(e.prefix), name, backup).
				Hint("install the package again, as with `pip install --force-reinstall --no-deps %s`", pin)
		}
	}
	return nil
}

func (e *editor) revertFile(r *redirect, name string, ours, installed, isUninstalled bool) error {
	place, kept := filepath.Join(r.Folder, name), filepath.Join(r.backup(), name)
	if !r.hasMoved(name) || !e.exists(kept) {
		if ours && !e.journal.isLinkedByAnother(r, name) {
			return e.remove(place)
		}
		return nil
	}
	switch {
	case ours, installed && !e.exists(place) && e.exists(r.Folder):
		beforeStep()
		return e.root.Rename(kept, place)
	case isUninstalled, e.areEqual(kept, place):
		return e.remove(kept)
	}
	return e.setAside(kept)
}

// linksOf marks the names that are still gpuenv's.
// `cp -L` and zip files turn each link into the file that it led to, and those count too.
func (e *editor) linksOf(r *redirect) map[string]bool {
	isHeldFile := func(name string) bool {
		heldFolders := paths.NamesIn(filepath.Join(e.prefix, heldFolder))
		return r.hasLinked(name) && slices.ContainsFunc(heldFolders, func(held string) bool {
			return e.areEqual(filepath.Join(heldFolder, held, name), filepath.Join(r.Folder, name))
		})
	}
	isFlattened := r.hasInfo(e.prefix) && slices.ContainsFunc(r.Moved, isHeldFile)
	ours := map[string]bool{}
	for _, name := range slices.Concat(r.Moved, r.Links, r.Needs) {
		ours[name] = r.isOwnLink(e.prefix, name) || isFlattened && isHeldFile(name)
	}
	return ours
}

// areEqual reports whether two names are links with one target, or files with the same bytes.
func (e *editor) areEqual(a, b string) bool {
	infoA, errA := e.root.Lstat(a)
	infoB, errB := e.root.Lstat(b)
	switch {
	case errA != nil || errB != nil:
		return false
	case infoA.Mode().Type() != infoB.Mode().Type() || infoA.Size() != infoB.Size():
		return false
	case os.SameFile(infoA, infoB):
		return true
	case infoA.Mode().IsRegular():
		return e.haveEqualBytes(a, b)
	}
	targetA, errA := e.root.Readlink(a)
	targetB, errB := e.root.Readlink(b)
	return errA == nil && errB == nil && targetA == targetB
}

func (e *editor) haveEqualBytes(a, b string) bool {
	var files [2]*os.File
	for i, name := range []string{a, b} {
		file, err := e.root.Open(name)
		if err != nil {
			return false
		}
		defer file.Close()
		files[i] = file
	}
	for bufferA, bufferB := make([]byte, 1<<20), make([]byte, 1<<20); ; {
		n, errA := io.ReadFull(files[0], bufferA)
		m, _ := io.ReadFull(files[1], bufferB)
		if !bytes.Equal(bufferA[:n], bufferB[:m]) {
			return false
		}
		if errA != nil {
			return errA == io.EOF || errA == io.ErrUnexpectedEOF
		}
	}
}

// setAside moves a backup to where nothing replaces it, under its path in the environment.
func (e *editor) setAside(kept string) error {
	_, original, _ := strings.Cut(strings.TrimPrefix(kept, ownFolder+"/"), "/")
	for n := 1; ; n++ {
		aside := filepath.Join(asideFolder, strconv.Itoa(n), original)
		if e.exists(aside) {
			continue
		}
		beforeStep()
		if err := e.root.MkdirAll(filepath.Dir(aside), 0o777); err != nil {
			return err
		}
		return e.root.Rename(kept, aside)
	}
}

// removeEmptyFolders removes gpuenv's empty folders. It leaves every file, which may be somebody's only copy.
func (e *editor) removeEmptyFolders() {
	var folders []string
	_ = fs.WalkDir(e.root.FS(), ownFolder, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			folders = append(folders, name)
		}
		return nil
	})
	for _, folder := range slices.Backward(folders) {
		_ = e.root.Remove(folder)
	}
	if _, err := e.root.Lstat(ownFolder); errors.Is(err, fs.ErrNotExist) {
		_ = e.root.Remove(filepath.Dir(ownFolder))
	}
}
