package elffile

import (
	"slices"
	"strings"
	"testing"
)

// FuzzEmbeddedText covers the readers of text inside a binary, which FuzzRead's sample does not reach.
func FuzzEmbeddedText(f *testing.F) {
	f.Add(openCVMarker + "4.8.0 ==\n  NVIDIA CUDA: YES (ver 11.8, CUFFT)\n  NVIDIA GPU arch: 86 75\n  NVIDIA PTX archs: 86\n  cuDNN: YES (ver 8.9.7)\n")
	f.Add("\x07\x00\x00\x00\x02\x00\x00\x00\x01\x00\x00\x00NVIDIA\x00\x00{}\x00")
	f.Fuzz(func(t *testing.T, text string) {
		if build := parseOpenCV("libopencv_core.so", text); build != nil && !(slices.IsSorted(build.Code.SASS) && slices.IsSorted(build.Code.PTX)) {
			t.Errorf("the architectures are not sorted: %v", build.Code)
		}
		if note := noteText([]byte(text)); !strings.Contains(text, note) || strings.ContainsRune(note, 0) {
			t.Errorf("the note is read as %q", note)
		}
	})
}
