package pyenv

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"unsafe"

	"gpuenv/activate/internal/recorder"
)

// onPath returns the first of the programs that PATH has outside the folder skip, or "".
func onPath(r *recorder.Recorder, skip string, names ...string) string {
	for _, name := range names {
		for _, dir := range r.SearchPath("PATH") {
			if path := filepath.Join(dir, name); filepath.Clean(dir) != skip && r.IsProgram(path) {
				return path
			}
		}
	}
	return ""
}

// throughShim returns the interpreter that one of pyenv's shims would start, and any other path as it is.
func throughShim(r *recorder.Recorder, python string) string {
	shims := filepath.Dir(python)
	if filepath.Base(shims) != "shims" {
		return python
	}
	versions := filepath.Join(filepath.Dir(shims), "versions")
	if chosen := pyenvChoice(r, filepath.Dir(shims)); filepath.IsLocal(chosen) {
		if r.Exists(filepath.Join(versions, chosen)) {
			return filepath.Join(versions, chosen, "bin", "python")
		}
		var newest string
		for _, name := range r.NamesIn(versions) { // "3.11" means the newest 3.11.x
			if strings.HasPrefix(name, chosen+".") && len(name) >= len(newest) {
				newest = name
			}
		}
		if newest != "" {
			return filepath.Join(versions, newest, "bin", "python")
		}
	}
	if system := onPath(r, shims, "python", "python3"); system != "" {
		return system
	}
	return python
}

func pyenvChoice(r *recorder.Recorder, root string) string {
	text := strings.ReplaceAll(r.Getenv("PYENV_VERSION"), ":", " ")
	for dir := r.Getwd(); text == "" && len(dir) > 1; dir = filepath.Dir(dir) {
		text, _ = r.ReadFile(filepath.Join(dir, ".python-version"), 4096)
	}
	if text == "" {
		text, _ = r.ReadFile(filepath.Join(root, "version"), 4096)
	}
	if words := strings.Fields(text); len(words) > 0 {
		return words[0]
	}
	return ""
}

// openRegular refuses pipes and devices, on which a read could wait for ever.
func openRegular(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, &fs.PathError{Op: "read", Path: path, Err: syscall.EINVAL}
	}
	return file, nil
}

// readLimited returns the first limit bytes of a file.
func readLimited(path string, limit int64) (string, error) {
	file, err := openRegular(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	data := make([]byte, min(info.Size(), limit))
	_, err = io.ReadFull(file, data)
	return unsafe.String(unsafe.SliceData(data), len(data)), err // a copy would double the cost of reading every RECORD
}
