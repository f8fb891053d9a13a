package elffile

import (
	"bytes"
	"slices"
	"strings"

	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

const (
	maxScan     = 512 << 20
	scanStep    = 256 << 10
	maxNameSize = 100
	maxNames    = 1000
)

// scan shows visit the constant data in windows that overlap by overlap bytes, until it returns false.
// Where there is no .rodata section, it shows the whole file.
func (f *File) scan(r *reader, overlap int, visit func(offset uint64, window []byte) bool) error {
	area, ok := f.section(r, ".rodata")
	if !ok {
		area = segment{size: r.size}
	}
	buffer := make([]byte, min(area.size, uint64(scanStep+overlap)))
	end := area.offset + min(area.size, maxScan)
	for offset := area.offset; offset < end; offset += scanStep {
		window := buffer[:min(uint64(len(buffer)), end-offset)]
		if _, err := r.file.ReadAt(window, int64(offset)); err != nil || !visit(offset, window) {
			return err
		}
	}
	return nil
}

// text finds the first constant string that holds marker, and returns it from the marker on,
// cut to limit bytes. It returns "" where there is none.
func (f *File) text(marker string, limit int) (text string, err error) {
	err = f.with(func(r *reader) error {
		start := r.size
		if err := f.scan(r, len(marker), func(offset uint64, window []byte) bool {
			if i := bytes.Index(window, []byte(marker)); i >= 0 {
				start = offset + uint64(i)
			}
			return start == r.size
		}); err != nil {
			return err
		}
		data, err := r.bytes(start, min(uint64(limit), r.size-start))
		text = stringAt(string(data), 0)
		return err
	})
	return text, err
}

// LibraryNames lists the constant strings that are a library's name, such as "libnvrtc.so", in the file's order.
// They are what the file may open at run time.
func (f *File) LibraryNames() (names []string, err error) {
	err = f.with(func(r *reader) error {
		return f.scan(r, maxNameSize, func(_ uint64, window []byte) bool {
			for start := 0; len(names) < maxNames; start += len("lib") {
				i := bytes.Index(window[start:], []byte("lib"))
				if i < 0 {
					return true
				}
				start += i
				name, _, ended := bytes.Cut(window[start:min(len(window), start+maxNameSize)], []byte{0})
				standsAlone := start == 0 || window[start-1] < ' ' || window[start-1] > '~'
				isWholeString := ended && standsAlone
				if isWholeString && isLibraryName(string(name)) && !slices.Contains(names, string(name)) {
					names = append(names, string(name))
				}
			}
			return false
		})
	})
	return names, err
}

// isLibraryName leaves out sentences, format strings and paths that end in a library's name.
func isLibraryName(text string) bool {
	return nvidia.Soname(text).IsLibrary() && !strings.ContainsAny(text, " %/")
}

// ToolVersion is the release in the banner of the nvcc, ptxas or nvlink at path, or zero.
func ToolVersion(path string) version.Version {
	f, err := Read(path)
	if err != nil {
		f = &File{Path: path} // a script may hold the banner too
	}
	banner, _ := f.text("Cuda compilation tools, release ", 100) // an unreadable file has no version
	_, rest, _ := strings.Cut(banner, ", V")
	return version.Leading(rest)
}
