// Package version holds NVIDIA's dotted version numbers and ranges over them.
// Python's versions follow other rules and live in package pypi.
package version

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

const maxParts = 6

// Version is one to six numbers, such as 8.9.7.29. The zero value means "none".
// It prints as it was written, because drivers have leading zeros (535.54.03).
type Version struct {
	parts [maxParts]uint32
	count int
	text  string
}

// Parse reads a dotted version.
func Parse(text string) (Version, error) {
	v := Version{text: text}
	for field := range strings.SplitSeq(text, ".") {
		number, err := strconv.ParseUint(field, 10, 32)
		if err != nil || v.count == maxParts {
			return Version{}, fmt.Errorf("%q is not a version such as 12.4 or 8.9.7.29", text)
		}
		v.parts[v.count] = uint32(number)
		v.count++
	}
	return v, nil
}

// MustParse is Parse for text that is part of the program.
func MustParse(text string) Version {
	v, err := Parse(text)
	if err != nil {
		panic(err)
	}
	return v
}

// New builds a version from its numbers.
func New(parts ...int) Version {
	fields := make([]string, len(parts))
	for i, part := range parts {
		fields[i] = strconv.Itoa(part)
	}
	return MustParse(strings.Join(fields, "."))
}

func (v Version) String() string { return v.text }

// IsZero reports whether there is no version.
func (v Version) IsZero() bool { return v.count == 0 }

// Len is the number of parts.
func (v Version) Len() int { return v.count }

// Major is the first part.
func (v Version) Major() int { return int(v.parts[0]) }

// Minor is the second part.
func (v Version) Minor() int { return int(v.parts[1]) }

// Prefix keeps at most the first n parts.
func (v Version) Prefix(n int) Version {
	if n >= v.count {
		return v
	}
	return MustParse(strings.Join(strings.Split(v.text, ".")[:n], "."))
}

// Compare orders versions; missing parts count as 0.
func (v Version) Compare(other Version) int { return v.compareFirst(maxParts, other) }

// Less reports whether v is older than other.
func (v Version) Less(other Version) bool { return v.Compare(other) < 0 }

// HasPrefix reports whether v starts with all the parts of prefix.
func (v Version) HasPrefix(prefix Version) bool { return v.compareFirst(prefix.count, prefix) == 0 }

// Agrees reports whether two versions may name one release. They are compared on the parts that both have,
// since a file may tell only 12.4 of 12.4.127. The zero version agrees with none.
func (v Version) Agrees(other Version) bool {
	shared := min(v.count, other.count)
	return shared > 0 && v.compareFirst(shared, other) == 0
}

// Differs reports whether two versions are known to name different releases.
func (v Version) Differs(other Version) bool {
	return !v.IsZero() && !other.IsZero() && !v.Agrees(other)
}

// Twin reports whether two versions surely name one release, as a wheel's 0.7.1 and an archive's 0.7.1.0 do.
// Unlike Agrees, it does not match 12.4 with 12.4.127: the first three numbers must be equal, with 0 for a missing one.
func (v Version) Twin(other Version) bool { return !v.Differs(other) && v.compareFirst(3, other) == 0 }

func (v Version) compareFirst(n int, other Version) int {
	for i := range n {
		if order := cmp.Compare(v.parts[i], other.parts[i]); order != 0 {
			return order
		}
	}
	return 0
}

// MarshalText implements encoding.TextMarshaler.
func (v Version) MarshalText() ([]byte, error) { return []byte(v.text), nil }

// UnmarshalText implements encoding.TextUnmarshaler; empty text is the zero version.
func (v *Version) UnmarshalText(text []byte) (err error) {
	*v = Version{}
	if len(text) > 0 {
		*v, err = Parse(string(text))
	}
	return err
}
