package atomicfile

import (
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"gpuenv/activate/internal/process"
)

// A draft is named .draft-PROCESS-RANDOM, so that the next writer can tell one that a killed process has left.
const draftPrefix = ".draft-"

func draftOf(name string) string {
	return filepath.Join(filepath.Dir(name), draftPrefix+process.Self().String()+"-"+rand.Text())
}

// sweep removes the drafts in a folder whose writers are gone. One that cannot be removed does no harm.
func sweep(folder fs.FS, remove func(name string) error) {
	entries, _ := fs.ReadDir(folder, ".")
	for _, entry := range entries {
		rest, isDraft := strings.CutPrefix(entry.Name(), draftPrefix)
		if !isDraft {
			continue
		}
		writer, _, _ := strings.Cut(rest, "-")
		id, isOurs := process.Parse(writer)
		info, err := entry.Info()
		if !isOurs || err != nil {
			continue
		}
		// These files are small, so an hour-old draft is dead even where its writer cannot be seen.
		if id.HasEnded() || time.Since(info.ModTime()) > time.Hour {
			_ = remove(entry.Name())
		}
	}
}

func sweepBeside(path string) {
	dir := filepath.Dir(path)
	sweep(os.DirFS(dir), func(name string) error { return os.Remove(filepath.Join(dir, name)) })
}

func sweepBesideIn(root *os.Root, name string) {
	if folder, err := root.OpenRoot(filepath.Dir(name)); err == nil {
		defer folder.Close()
		sweep(folder.FS(), folder.Remove)
	}
}
