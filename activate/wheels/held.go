package wheels

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/atomicfile"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/view"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
)

// heldFolder is where an environment holds the locked files that its redirects lead to. No component has this name.
const heldFolder = ownFolder + "/_locked"

// hardLink is replaced by tests.
var hardLink = os.Link

// heldFolderOf is the folder of a component's held files.
// It is named by the release, so a job that has it on its library path never finds another release there.
func heldFolderOf(c lockfile.Component) string {
	digest := artifact.Sum([]byte(fingerprint([]lockfile.Component{c})[0]))
	return filepath.Join(heldFolder, c.Name+"-"+digest.String()[:12])
}

// isRedirectLink reports whether gpuenv made the link at path. Release 0.1.0 linked straight to a view.
func isRedirectLink(path string) bool {
	target, err := os.Readlink(path)
	leadsToOurs := strings.Contains(target, heldFolder+"/") || strings.Contains(target, "/store/v1/views/")
	return err == nil && filepath.Base(target) == filepath.Base(path) && leadsToOurs
}

// hold puts a component's libraries and run-time tools, from the view at folder, in the environment's held folder.
func (e *editor) hold(c lockfile.Component, folder string, layout *view.Layout) error {
	held, files := heldFolderOf(c), heldFiles(layout, c)
	if err := e.root.MkdirAll(held, 0o777); err != nil {
		return err
	}
	changed := false
	for _, name := range slices.Sorted(maps.Keys(files)) {
		place, source := filepath.Join(held, name), filepath.Join(folder, files[name])
		var isNew bool
		var err error
		if other := filepath.Base(files[name]); other != name {
			isNew, err = e.link(other, place)
		} else {
			isNew, err = e.holdFile(paths.Real(source), place)
		}
		if changed = changed || isNew; err != nil {
			return err
		}
	}
	for _, name := range paths.NamesIn(filepath.Join(e.prefix, held)) {
		if files[name] == "" { // such as an unversioned name that another major has taken
			if err := e.remove(filepath.Join(held, name)); err != nil {
				return err
			}
		}
	}
	if !changed {
		return nil
	}
	return errors.Join(atomicfile.Sync(e.root, held), atomicfile.Sync(e.root, heldFolder))
}

// heldFiles maps the name of each file to hold to its path in the view, with symlinks between those files followed.
func heldFiles(layout *view.Layout, c lockfile.Component) map[string]string {
	links, files := map[string]string{}, map[string]string{}
	for _, share := range layout.Shares {
		if !isSameComponent(share.Component, c) {
			continue
		}
		for _, entry := range share.Entries {
			folder, name := path.Split(entry.Path)
			isTool := nvidia.Named(c.Name).WritesPTX() && isToolName(name)
			isLibraryFolder := folder == "lib/" || strings.HasSuffix(folder, nvvmFolder+"/")
			if isTool || isLibraryFolder && nvidia.Soname(name).IsLibrary() {
				files[name] = entry.Path
			}
			target := entry.Link
			if entry.File != nil {
				target = entry.File.Link
			}
			if target != "" && !path.IsAbs(target) {
				links[entry.Path] = path.Join(folder, target)
			}
		}
	}
	for name, at := range maps.Clone(files) {
		for hops := 0; links[at] != "" && files[path.Base(links[at])] != "" && hops < len(links); hops++ {
			at = links[at]
		}
		files[name] = at
	}
	return files
}

// holdFile makes place the file at source: by a hard link, which costs no disk, or else by a copy.
func (e *editor) holdFile(source, place string) (isNew bool, err error) {
	// A wheel that is used in place moves with the environment, so a relative symlink to it is enough.
	if paths.Inside(e.prefix, source) && !strings.Contains(source, "/store/v1/") {
		target, _ := filepath.Rel(filepath.Join(e.prefix, filepath.Dir(place)), source)
		return e.link(target, place)
	}
	want, err := os.Stat(source)
	if errors.Is(err, fs.ErrNotExist) { // some archives have a link to nothing
		return false, nil
	} else if err != nil {
		return false, err
	}
	have, missing := e.root.Lstat(place)
	if missing == nil && os.SameFile(have, want) {
		return false, nil
	}
	beforeStep()
	_ = e.root.Remove(draftPath)
	if hardLink(source, filepath.Join(e.prefix, draftPath)) != nil {
		// The store writes a file again when it repairs it, so a copy that is older may have the damage.
		if missing == nil && have.Size() == want.Size() && !have.ModTime().Before(want.ModTime()) {
			return false, nil
		}
		if err := e.copyToDraft(source, want); err != nil {
			return false, err
		}
	}
	return true, e.root.Rename(draftPath, place)
}

func (e *editor) copyToDraft(source string, info fs.FileInfo) error {
	from, err := os.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := e.root.OpenFile(draftPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o444|info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	if err := cmp.Or(err, to.Sync(), to.Close()); err != nil {
		return err
	}
	return e.root.Chtimes(draftPath, info.ModTime(), info.ModTime())
}

// removeUnusedHeld removes the held folders that no redirect leads to, and what a kill has left half made.
func (e *editor) removeUnusedHeld() error {
	var linked []string
	for _, r := range e.journal.Redirects {
		if r.isOutOfSight(e.prefix) {
			return nil // its links cannot be read, and may lead to any held folder
		}
		for _, name := range slices.Concat(r.Moved, r.Links, r.Needs) {
			target, _ := os.Readlink(filepath.Join(e.prefix, r.Folder, name))
			linked = append(linked, filepath.Base(filepath.Dir(target)))
		}
	}
	for _, name := range paths.NamesIn(filepath.Join(e.prefix, heldFolder)) {
		if !slices.Contains(linked, name) {
			beforeStep()
			if err := e.root.RemoveAll(filepath.Join(heldFolder, name)); err != nil {
				return err
			}
		}
	}
	for _, name := range paths.NamesIn(filepath.Join(e.prefix, ownFolder)) {
		if strings.HasPrefix(name, ".draft") || name == "_link" { // release 0.1.0's name for a draft
			_ = e.root.Remove(filepath.Join(ownFolder, name))
		}
	}
	return nil
}

// CopiedFolders lists the held folders whose libraries are copies of those of the view in folder, and not hard links.
// They belong before the view on the library path: the loader tells libraries apart by inode, and would load one twice.
func (p *Plan) CopiedFolders(folder string) []string {
	if p.prefix == "" || strings.ContainsAny(p.prefix, ":;$") {
		return nil
	}
	var copied []string
	for _, c := range p.request.Stack.Components {
		held := filepath.Join(p.prefix, heldFolderOf(c))
		isCopy := func(name string) bool {
			own, errOwn := os.Stat(filepath.Join(held, name))
			inView, errView := os.Stat(filepath.Join(folder, "lib", name))
			return errOwn == nil && errView == nil && !os.SameFile(own, inView)
		}
		if slices.ContainsFunc(paths.NamesIn(held), isCopy) {
			copied = append(copied, held)
		}
	}
	return copied
}
