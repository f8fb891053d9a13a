package store

import (
	"archive/tar"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"gpuenv/resolver/artifact"
)

const (
	maxPath     = 1024
	maxName     = 255
	maxLinkHops = 40
)

// archiveLayout turns an archive's names into a tree that stays inside its folder.
type archiveLayout struct {
	files map[string]File // a later entry replaces an earlier one, as with tar
}

// describe checks one entry. A folder gives the zero File.
func (l *archiveLayout) describe(header *tar.Header) (file File, regular bool, err error) {
	name := plainPath(header.Name)
	if header.Typeflag == tar.TypeDir && name == "" {
		return File{}, false, nil
	}
	if err := checkEntryPath(name); err != nil {
		return File{}, false, err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return File{}, false, nil
	case tar.TypeReg, tar.TypeGNUSparse:
		return File{Path: name, Size: artifact.Size(header.Size), Executable: header.Mode&0o111 != 0}, true, nil
	case tar.TypeSymlink:
		file = File{Path: name, Link: header.Linkname}
		_, err := l.target(file)
		return file, false, err
	case tar.TypeLink:
		file, ok := l.files[plainPath(header.Linkname)]
		if !ok {
			return File{}, false, fmt.Errorf("the hard link %q points to %q, which is outside the archive",
				name, header.Linkname)
		}
		file.Path = name
		return file, false, nil
	}
	return File{}, false, fmt.Errorf("%q is a device, a pipe or the like, not a file or a link", name)
}

func (l *archiveLayout) add(file File) {
	if file.Path != "" {
		l.files[file.Path] = file
	}
}

// plainPath drops "." and empty elements, and keeps what checkEntryPath must see: ".." and a leading slash.
func plainPath(name string) string {
	isRedundant := func(element string) bool { return element == "" || element == "." }
	plain := strings.Join(slices.DeleteFunc(strings.Split(name, "/"), isRedundant), "/")
	if path.IsAbs(name) {
		return "/" + plain
	}
	return plain
}

func isTooLong(name string) bool {
	if len(name) <= maxName {
		return false
	}
	isLongElement := func(element string) bool { return len(element) > maxName }
	return len(name) > maxPath || slices.ContainsFunc(strings.Split(name, "/"), isLongElement)
}

func checkEntryPath(name string) error {
	switch {
	case isTooLong(name):
		return fmt.Errorf("the path %.60q... is too long", name)
	case !isPlainText(name):
		return fmt.Errorf("the path %q is not plain text", name)
	case !fs.ValidPath(name) || name == "." || strings.Contains(name, `..\`):
		return fmt.Errorf("the path %q leaves its folder", name)
	}
	return nil
}

func isPlainText(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool {
		return unicode.IsControl(r) || r == unicode.ReplacementChar
	})
}

// target gives the path that a link names, and refuses one outside the archive.
// It also refuses ".." after another link, as the text does not show where that leads.
func (l *archiveLayout) target(link File) (string, error) {
	isWellFormed := link.Link != "" && len(link.Link) <= maxPath && isPlainText(link.Link)
	isRelativePath := isWellFormed && !path.IsAbs(link.Link)
	at := path.Dir(link.Path)
	for element := range strings.SplitSeq(link.Link, "/") {
		mayLeave := element == ".." && (at == "." || l.files[at].Link != "")
		if !isRelativePath || mayLeave {
			return "", fmt.Errorf("the link %q points to %.200q, which leaves its folder", link.Path, link.Link)
		}
		at = path.Join(at, element)
	}
	return at, nil
}

// finish strips the top folder, and makes the checks that need every entry: no file may lie below a link or a file.
func (l *archiveLayout) finish() ([]File, error) {
	if len(l.files) == 0 {
		return nil, errors.New("it holds no file")
	}
	l.stripTop()
	files := slices.SortedFunc(maps.Values(l.files), func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	for i, file := range files {
		for parent := path.Dir(file.Path); parent != "."; parent = path.Dir(parent) {
			if _, clash := l.files[parent]; clash {
				return nil, fmt.Errorf("%q lies below %q, which is a link or a file", file.Path, parent)
			}
		}
		if file.Link == "" {
			continue
		}
		if _, err := l.target(file); err != nil {
			return nil, err
		}
		// With ".." only at its start, the link also stays inside a view that merges several archives.
		files[i].Link, files[i].Static = path.Clean(file.Link), l.leadsToStatic(file)
	}
	return files, nil
}

func (l *archiveLayout) leadsToStatic(file File) bool {
	for hops := 0; file.Link != "" && hops < maxLinkHops; hops++ {
		file = l.files[path.Join(path.Dir(file.Path), file.Link)]
	}
	return file.Static
}

// stripTop removes the one folder that holds everything, unless its name says that it is part of the layout.
func (l *archiveLayout) stripTop() {
	var top string
	for name := range l.files {
		first, _, nested := strings.Cut(name, "/")
		isSecondTop := top != "" && first != top
		if !nested || isSecondTop || slices.Contains([]string{"bin", "include", "lib", "lib64"}, first) {
			return
		}
		top = first
	}
	stripped := make(map[string]File, len(l.files))
	for name, file := range l.files {
		file.Path = name[len(top)+1:]
		stripped[file.Path] = file
	}
	l.files = stripped
}
