// Package recorder reads files, folders and environment variables, and keeps a record of each reading.
//
// A result that was worked out through one Recorder holds for as long as its Watches are unchanged and its Variables
// have the same values. What was looked for and not found is recorded too, since it may appear.
package recorder

import (
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"gpuenv/activate/internal/paths"
)

// Recorder reads on behalf of one goroutine.
// It takes a path's fingerprint before it reads the path, so a change in between outdates the record.
type Recorder struct {
	getenv    func(string) string
	variables map[string]bool
	watches   []Watch
}

// New returns a Recorder that takes variables from getenv.
func New(getenv func(string) string) *Recorder {
	return &Recorder{getenv: getenv, variables: map[string]bool{}}
}

// workingDir is the name under which the current folder is recorded. No real variable has an = in its name.
const workingDir = "=cwd"

// Getenv returns a variable's value, or "".
func (r *Recorder) Getenv(name string) string {
	r.variables[name] = true
	if name == workingDir {
		dir, _ := os.Getwd()
		return dir
	}
	return r.getenv(name)
}

// Getwd returns the current folder, or "".
func (r *Recorder) Getwd() string { return r.Getenv(workingDir) }

// Stat is os.Stat for a caller that asks what kind of file a path leads to. A change of size or time is not recorded.
func (r *Recorder) Stat(path string) (fs.FileInfo, error) {
	r.watch(path, identity)
	return os.Stat(path)
}

// Exists reports whether path leads to a file or a folder.
func (r *Recorder) Exists(path string) bool {
	_, err := r.Stat(path)
	return err == nil
}

// IsProgram reports whether path leads to a file that may be run.
func (r *Recorder) IsProgram(path string) bool {
	info, err := r.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// EvalSymlinks is filepath.EvalSymlinks.
func (r *Recorder) EvalSymlinks(path string) (string, error) {
	r.watch(path, identity)
	return filepath.EvalSymlinks(path)
}

// NamesIn lists a folder in order. One that cannot be read is empty.
func (r *Recorder) NamesIn(dir string) []string {
	r.watch(dir, modification)
	return paths.NamesIn(dir)
}

// ReadFile returns the first limit bytes of a file. It refuses pipes and devices, on which a read could wait for ever.
func (r *Recorder) ReadFile(path string, limit int64) (string, error) {
	r.watch(path, content)
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", &fs.PathError{Op: "read", Path: path, Err: syscall.EINVAL}
	}
	data, err := io.ReadAll(io.LimitReader(file, limit))
	return string(data), err
}

// SearchPath lists the folders of a variable such as PATH.
// Relative ones are left out, as they would lead into a cloned project.
func (r *Recorder) SearchPath(name string) []string {
	return slices.DeleteFunc(filepath.SplitList(r.Getenv(name)), func(dir string) bool { return !filepath.IsAbs(dir) })
}

// Watch records files and folders that another package reads or makes for the caller, by their size and time.
func (r *Recorder) Watch(paths ...string) {
	for _, path := range paths {
		r.watch(path, modification)
	}
}

// WatchContent is Watch for files that people edit, as two edits can share a size and a time.
func (r *Recorder) WatchContent(paths ...string) {
	for _, path := range paths {
		r.watch(path, content)
	}
}

// WatchPresence is Watch for a file that others may write again, and that only has to be there.
func (r *Recorder) WatchPresence(path string) { r.watch(path, presence) }

// watch records a path, unless it is recorded already. The first fingerprint is the one to keep:
// if a later reading saw something else, the record must count as out of date.
func (r *Recorder) watch(path string, aspect Aspect) {
	if !slices.ContainsFunc(r.watches, func(w Watch) bool { return w.Path == path && w.Aspect == aspect }) {
		r.watches = append(r.watches, Watch{Path: path, Aspect: aspect, Fingerprint: fingerprint(path, aspect)})
	}
}

// Variables lists the names that were asked for, sorted.
func (r *Recorder) Variables() []string { return slices.Sorted(maps.Keys(r.variables)) }

// Watches lists the paths that were looked at.
func (r *Recorder) Watches() []Watch { return slices.Clone(r.watches) }
