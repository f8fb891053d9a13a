package nvidia

import (
	"strings"

	"gpuenv/resolver/version"
)

// Soname is a name under which the loader looks for a shared library: libcudnn.so.9, libcudnn.so.9.10.2 or libcudnn.so.
type Soname string

const sharedExtension = ".so"

// IsLibrary reports whether the name ends in .so, or in .so and numbers.
func (s Soname) IsLibrary() bool {
	return strings.HasSuffix(string(s), sharedExtension) || !s.Version().IsZero()
}

// Stem gives libcudnn_ops for libcudnn_ops.so.9.
func (s Soname) Stem() string {
	stem, _, _ := strings.Cut(string(s), sharedExtension)
	return stem
}

// Version gives 9.10 for libcudnn.so.9.10, and zero for a name without numbers.
func (s Soname) Version() version.Version {
	_, suffix, _ := strings.Cut(string(s), sharedExtension+".")
	v, _ := version.Parse(suffix)
	return v
}

// With is the same library's name for version v. The zero version gives the unversioned name.
func (s Soname) With(v version.Version) Soname {
	if v.IsZero() {
		return Soname(s.Stem() + sharedExtension)
	}
	return Soname(s.Stem() + sharedExtension + "." + v.String())
}

// Unversioned gives libcudnn.so for libcudnn.so.9.
func (s Soname) Unversioned() Soname { return s.With(version.Version{}) }

// Public undoes the renaming of a private copy: libcudnn-463fd6d5.so.9.1.0 and libcudart.41118559.so.12
// give libcudnn.so.9.1.0 and libcudart.so.12. Any other name is returned as it is.
func (s Soname) Public() Soname {
	const hashLength = 8
	stem := s.Stem()
	cut := len(stem) - hashLength - 1
	if stem == string(s) || cut < 1 {
		return s
	}
	isHash := strings.Trim(stem[cut+1:], "0123456789abcdef") == ""
	if !isHash || !strings.ContainsRune("-.", rune(stem[cut])) {
		return s
	}
	return (s[:cut] + s[len(stem):]).Public()
}

// IsDriverPart reports whether the library comes with the driver, beside libcuda.
func (s Soname) IsDriverPart() bool {
	return s.IsLibrary() && (strings.HasPrefix(s.Stem(), "libnvidia-") || s.Stem() == "libnvcuvid")
}
