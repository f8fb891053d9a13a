package compiles

import (
	"io"
	"io/fs"
	"iter"
	"path"
	"slices"
	"strings"

	"gpuenv/resolver/manifest"
)

const (
	maxNames         = 100_000
	maxNamesInFolder = 10_000
	maxDepth         = 16
	maxFileBytes     = 256 << 10
	maxBytes         = 128 << 20
)

// entry is a file or a folder, and whether the build takes it by default.
type entry struct {
	path  string
	state state
}

func (e entry) line(number int, inner state) place {
	at := place{state: max(e.state, inner)}
	at.File, at.Line = e.path, number
	return at
}

// walk lists a project's own files, level by level.
type walk struct {
	fsys     fs.FS
	queue    []entry
	queued   map[string]bool
	examples []entry // folders that were passed over

	namesLeft, bytesLeft int
	buffer               []byte
}

func newWalk(fsys fs.FS) *walk {
	w := &walk{
		fsys: fsys, queued: map[string]bool{}, namesLeft: maxNames,
		bytesLeft: maxBytes, buffer: make([]byte, maxFileBytes),
	}
	w.enqueue(entry{path: "."})
	return w
}

func (w *walk) enqueue(folder entry) {
	if !w.queued[folder.path] && strings.Count(folder.path, "/") < maxDepth {
		w.queued[folder.path], w.queue = true, append(w.queue, folder)
	}
}

// require adds a folder that the project's own files name.
// One that is always built is added even if its name is that of tests, examples or the code of others.
func (w *walk) require(folder entry) {
	if !fs.ValidPath(folder.path) || w.queued[folder.path] || strings.Count(folder.path, "/") >= maxDepth {
		return
	}
	for name := folder.path; name != "."; name = path.Dir(name) {
		if w.namesLeft--; w.namesLeft < 0 || folder.state != on && roleOf(path.Base(name)) != own {
			return
		}
		if info, err := fs.Lstat(w.fsys, name); err != nil || !info.IsDir() {
			return
		}
	}
	w.enqueue(folder)
}

func (w *walk) takeExamples() {
	for _, folder := range w.examples {
		w.enqueue(folder)
	}
}

// files yields the regular files.
// Those of a folder come before its folders are judged, so a build file can require one.
func (w *walk) files() iter.Seq[entry] {
	return func(yield func(entry) bool) {
		for len(w.queue) > 0 && w.namesLeft > 0 && w.bytesLeft > 0 {
			folder := w.queue[0]
			w.queue = w.queue[1:]
			children := w.list(folder.path)
			if folder.path != "." && slices.ContainsFunc(children, marksForeignFolder) {
				continue
			}
			for _, child := range children {
				if child.Type().IsRegular() && !yield(entry{path.Join(folder.path, child.Name()), folder.state}) {
					return
				}
			}
			for _, child := range children {
				below := entry{path.Join(folder.path, child.Name()), folder.state}
				if child.IsDir() && roleOf(child.Name()) == own {
					w.enqueue(below)
				} else if child.IsDir() && roleOf(child.Name()) == example {
					w.examples = append(w.examples, below)
				}
			}
		}
	}
}

// list reads a folder in order. One that cannot be read is empty, as a guess is no reason to fail.
func (w *walk) list(folder string) []fs.DirEntry {
	file, err := w.fsys.Open(folder)
	if err != nil {
		return nil
	}
	defer file.Close()
	dir, ok := file.(fs.ReadDirFile)
	if !ok {
		return nil
	}
	children, _ := dir.ReadDir(maxNamesInFolder)
	w.namesLeft -= len(children)
	slices.SortFunc(children, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return children
}

// read gives the start of a file, or "" if it cannot be read.
func (w *walk) read(name string) string {
	if w.bytesLeft <= 0 {
		return ""
	}
	file, err := w.fsys.Open(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	length, _ := io.ReadFull(file, w.buffer)
	w.bytesLeft -= length
	return string(w.buffer[:length])
}

// marksForeignFolder reports whether an entry shows its folder to be a Python environment, a build's output,
// a CUDA toolkit or another project.
func marksForeignFolder(child fs.DirEntry) bool {
	marks := []string{
		"pyvenv.cfg", "conda-meta", "CMakeCache.txt", "CACHEDIR.TAG",
		"meson-private", "cuda_runtime_api.h", manifest.Name,
	}
	return slices.Contains(marks, child.Name())
}

// role is what a folder's name says of the code in it.
type role int

const (
	own role = iota
	example
	ignored // tests, tools and the code of others
)

func roleOf(name string) role {
	name = strings.ToLower(name)
	// The last word counts too, as in unit_tests, third_party or rust-examples.
	last := name[strings.LastIndexAny(name, "-_. ")+1:]
	isOneOf := func(names ...string) bool { return slices.Contains(names, name) || slices.Contains(names, last) }
	switch {
	case strings.HasPrefix(name, "."),
		isOneOf("site-packages", "node_modules", "__pycache__", "build", "dist", "wandb"),
		isOneOf("test", "tests", "testing", "testdata", "unittest", "unittests", "fixtures", "ci", "dev"),
		isOneOf("doc", "docs", "docker", "deploy", "deployment", "contrib", "legacy", "deprecated"),
		isOneOf("party", "thirdparty", "3rdparty", "vendor", "vendored", "extern", "external", "externals", "_deps"):
		return ignored
	case isOneOf("example", "examples", "sample", "samples", "demo", "demos", "tutorial", "tutorials"),
		isOneOf("bench", "benches", "benchmark", "benchmarks", "notebooks"):
		return example
	}
	return own
}
