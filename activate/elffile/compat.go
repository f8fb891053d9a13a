package elffile

import (
	"encoding/json"

	"gpuenv/resolver/version"
)

// CompatNote is what a libcuda says of its use as a forward-compatibility driver.
// `readelf -p .note.cuda.fwd_compatibility` shows it.
type CompatNote struct {
	CUDA     version.Version `json:"CUDA version"` // the newest that it runs
	Branches []int           `json:"driver"`       // of the kernel modules that it runs over; none on Jetson
}

const (
	noteHeaderSize = 12
	maxNoteSize    = 64 << 10
)

// CompatNote reads the file's note. Older drivers have none, and a damaged one counts as none.
func (f *File) CompatNote() (CompatNote, bool) {
	var data []byte
	err := f.with(func(r *reader) (err error) {
		if section, ok := f.section(r, ".note.cuda.fwd_compatibility"); ok {
			data, err = r.bytes(section.offset, min(section.size, maxNoteSize))
		}
		return err
	})
	var note CompatNote
	if err != nil || json.Unmarshal([]byte(noteText(data)), &note) != nil {
		return CompatNote{}, false
	}
	return note, true
}

// noteText is the string in an ELF note. It follows the header and the owner's name, which is padded to four bytes.
func noteText(note []byte) string {
	if len(note) < noteHeaderSize {
		return ""
	}
	nameSize := min(le.Uint32(note), maxNoteSize)
	return stringAt(string(note), noteHeaderSize+(nameSize+3)&^3)
}
