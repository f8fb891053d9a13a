// Package artifact holds the values that name a downloadable file: its
// address, digest, size, path and platform. Packages fetch and store meet here.
package artifact

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"strings"
	"unicode"
)

// Archive is one file of an index.
type Archive struct {
	Path   string // slash-separated, below the index's root; checked by CheckPath
	Digest Digest
	Size   Size
}

// CheckPath refuses a path that could leave its folder, on disk or in a URL.
func CheckPath(path string) error {
	if !fs.ValidPath(path) || path == "." {
		return fmt.Errorf("the path %q leaves its folder or is not in plain form", path)
	}
	if strings.ContainsAny(path, `\?#%:`) || strings.ContainsFunc(path, unicode.IsControl) {
		return fmt.Errorf("the path %q has a character that no archive's path has", path)
	}
	return nil
}

// Digest is a sha256. Its text is 64 hex digits, so it is always safe as a file name.
type Digest [sha256.Size]byte

// Sum is the digest of data.
func Sum(data []byte) Digest { return sha256.Sum256(data) }

// ParseDigest reads 64 hex digits.
func ParseDigest(text string) (Digest, error) {
	raw, err := hex.DecodeString(text)
	if err != nil || len(raw) != sha256.Size {
		return Digest{}, fmt.Errorf("%q is not a sha256 of 64 hex digits", text)
	}
	return Digest(raw), nil
}

func (d Digest) String() string { return hex.EncodeToString(d[:]) }

// IsZero reports whether there is no digest.
func (d Digest) IsZero() bool { return d == Digest{} }

// MarshalText implements encoding.TextMarshaler.
func (d Digest) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Digest) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDigest(string(text))
	return err
}

// Size is a number of bytes. It prints in decimal units.
type Size int64

func (s Size) String() string {
	switch {
	case s >= 1e9:
		return fmt.Sprintf("%.2f GB", float64(s)/1e9)
	case s >= 1e6:
		return fmt.Sprintf("%.1f MB", float64(s)/1e6)
	case s >= 1e3:
		return fmt.Sprintf("%.0f kB", float64(s)/1e3)
	}
	return fmt.Sprintf("%d B", int64(s))
}
