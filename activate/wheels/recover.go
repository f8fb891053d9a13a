package wheels

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/paths"
)

// recoverRedirects adds a redirect for the backups that the journal does not list, as when it was deleted.
// A backup's path tells where it came from. Such a redirect is never intact, so the next edit undoes it.
func (j *journal) recoverRedirects(prefix string) {
	root, err := os.OpenRoot(prefix)
	if err != nil {
		return
	}
	defer root.Close()
	listed := len(j.Redirects)
	_ = fs.WalkDir(root.FS(), ownFolder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == heldFolder {
			return fs.SkipDir
		}
		j.hasFolder = true
		component, original, _ := strings.Cut(strings.TrimPrefix(path, ownFolder+"/"), "/")
		found := &redirect{
			Component: component, Folder: filepath.Dir(original), Moved: []string{entry.Name()}, recovered: true,
		}
		if entry.IsDir() || original == "" || found.isUnsafe() {
			return nil
		}
		isBeside := func(r *redirect) bool { return r.backup() == found.backup() }
		listsIt := func(r *redirect) bool { return isBeside(r) && r.hasMoved(entry.Name()) }
		if slices.ContainsFunc(j.Redirects, listsIt) {
			return nil
		}
		if i := slices.IndexFunc(j.Redirects[listed:], isBeside); i >= 0 {
			j.Redirects[listed+i].Moved = append(j.Redirects[listed+i].Moved, entry.Name())
		} else {
			j.Redirects = append(j.Redirects, found)
		}
		return nil
	})
	for _, r := range j.Redirects[listed:] {
		r.Needs = j.unlistedLinks(prefix, r.Folder)
	}
}

// unlistedLinks lists gpuenv's links in a folder that no redirect names.
func (j *journal) unlistedLinks(prefix, folder string) []string {
	return slices.DeleteFunc(paths.NamesIn(filepath.Join(prefix, folder)), func(name string) bool {
		isNamed := func(r *redirect) bool { return r.Folder == folder && (r.hasMoved(name) || r.hasLinked(name)) }
		return slices.ContainsFunc(j.Redirects, isNamed) || !isRedirectLink(filepath.Join(prefix, folder, name))
	})
}
