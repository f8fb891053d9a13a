package doctor

import (
	"bufio"
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"gpuenv/activate/internal/paths"
)

// image is what one real process loaded, from its start to its end or its next exec.
type image struct {
	program     string
	libraryPath string
	opens       []call
	seen        map[string]string // each name that loaded, and its file
	usesGPU     bool              // it asked for a GPU library or for a base, with success or not
}

// call is one dlopen.
type call struct{ name, by string }

// traceReader follows the lines that glibc writes for LD_DEBUG=files,libs.
type traceReader struct {
	dir         string
	images      []*image
	name, tried string // of the search in progress
}

func readTrace(path, dir string) []*image {
	file, err := os.Open(path)
	if err != nil {
		return nil // its process has just made it, and runs as someone else
	}
	defer file.Close()
	r := traceReader{dir: dir}
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, 4<<20)
	for lines.Scan() {
		_, line, _ := strings.Cut(lines.Text(), ":\t")
		r.read(strings.TrimSpace(line))
	}
	return r.images
}

func (r *traceReader) read(line string) {
	if rest, ok := strings.CutPrefix(line, "file="); ok {
		name, event, _ := strings.Cut(rest, "];  ")
		r.event(name[:max(0, strings.LastIndex(name, " ["))], event)
	} else if path, ok := strings.CutPrefix(line, "trying file="); ok {
		r.tried = path
	} else if dirs, ok := strings.CutPrefix(line, "search path="); ok && len(r.images) > 0 {
		if dirs, ok = strings.CutSuffix(dirs, "\t\t(LD_LIBRARY_PATH)"); ok && r.current().libraryPath == "" {
			// The loader lists the subfolders for kinds of processor too, which hardly ever exist.
			exists := func(dir string) bool { return paths.Exists(r.absolute(dir)) }
			r.current().libraryPath = strings.Join(filter(appendOnce(nil, strings.Split(dirs, ":")...), exists), ":")
		}
	}
}

func (r *traceReader) current() *image { return r.images[len(r.images)-1] }

func (r *traceReader) absolute(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return r.dir + "/" + path
}

func (r *traceReader) event(name, event string) {
	if event == "generating link map" && len(r.images) > 0 && name == r.name {
		r.current().seen[name] = r.absolute(cmp.Or(r.tried, name))
		return
	}
	by, linked := strings.CutPrefix(event, "needed by ")
	by, opened := strings.CutPrefix(by, "dynamically loaded by ")
	if !linked && !opened {
		return
	}
	by = by[:max(0, strings.LastIndex(by, " ["))]
	if len(r.images) == 0 || linked && r.isNewProgram(by, name) {
		r.images = append(r.images, &image{program: by, seen: map[string]string{}})
	}
	r.current().usesGPU = r.current().usesGPU || isGPUOrBase(name)
	if r.name, r.tried = name, ""; opened {
		r.current().opens = appendOnce(r.current().opens, call{name, by})
	}
}

// isNewProgram reports whether a file that links a name has just been started by exec.
// Only a program links something without having been loaded itself, and only a new one links a name again.
func (r *traceReader) isNewProgram(file, name string) bool {
	i := r.current()
	return !i.knows(r.absolute(file)) && (file != i.program || i.seen[name] != "")
}

func (i *image) knows(path string) bool {
	for _, loaded := range i.seen {
		if loaded == path {
			return true
		}
	}
	return false
}
