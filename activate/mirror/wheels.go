package mirror

import (
	"errors"
	"fmt"
	"html"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/atomicfile"
	"gpuenv/resolver/artifact"
)

// listWheels adds the copied wheels to a page in their folder.
// With that page, any static server can offer the folder as an index of wheels.
func (w *writer) listWheels() error {
	var links []string
	var page string
	for original, copied := range w.copies {
		wheel := artifact.Artifact{Kind: artifact.KindWheel, Archive: original}
		if copied.path == wheel.MirrorPath() {
			page = filepath.Join(filepath.Dir(w.path(copied.path)), "index.html")
			links = append(links, fmt.Sprintf("<a href=\"%s#sha256=%s\">%s</a><br>\n",
				url.PathEscape(wheel.File()), wheel.Digest, html.EscapeString(wheel.File())))
		}
	}
	if len(links) == 0 {
		return nil
	}
	old, err := os.ReadFile(page)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for line := range strings.Lines(string(old)) {
		if strings.HasPrefix(line, "<a ") { // of other projects that were mirrored here
			links = append(links, line)
		}
	}
	slices.Sort(links)
	const head = "<!DOCTYPE html>\n<title>Wheels</title>\n"
	return atomicfile.Write(page, []byte(head+strings.Join(slices.Compact(links), "")))
}
