package pydeps

import (
	"io/fs"
	"path"
	"strings"

	"gpuenv/resolver/problem"
)

// confine makes the reader refuse links that leave the project, until the function that it returns is called.
// The files that release 0.1.0 read may still be such links, since its users rely on that.
func (r *reader) confine() (restore func()) {
	before := r.confined
	r.confined = true
	return func() { r.confined = before }
}

func linkOutError(name string) error {
	return problem.BadInput("%s is a link that leaves the project", name).
		Hint("copy the file into the project, or name the frameworks under [frameworks]")
}

// leavesProject follows the links on a path, without opening what they lead to.
func leavesProject(fsys fs.FS, name string) bool {
	const maxLinks = 40
	reached, rest := ".", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(reached, rest[0])
		if rest = rest[1:]; !fs.ValidPath(next) {
			return true
		}
		target, err := fs.ReadLink(fsys, next)
		if err != nil {
			reached = next
			continue
		}
		if links++; links > maxLinks || path.IsAbs(target) {
			return true
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return false
}

// isRegular reports whether a name is a plain file of the project.
func isRegular(fsys fs.FS, name string) bool {
	if leavesProject(fsys, name) {
		return false
	}
	info, err := fs.Stat(fsys, name)
	return err == nil && info.Mode().IsRegular()
}

func (w withoutLocks) ReadLink(name string) (string, error) { return fs.ReadLink(w.FS, name) }

func (w withoutLocks) Lstat(name string) (fs.FileInfo, error) { return fs.Lstat(w.FS, name) }

// Stat keeps fs.Stat from opening the file, which waits for ever if that is a pipe.
func (w withoutLocks) Stat(name string) (fs.FileInfo, error) {
	if w.hides(name) {
		return nil, fs.ErrNotExist
	}
	return fs.Stat(w.FS, name)
}
