package store

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// rawPath is a path that JSON keeps exactly.
// A byte that is not UTF-8 is written as a NUL, which no path has, and two hex digits.
type rawPath string

func (p rawPath) MarshalText() ([]byte, error) {
	var text []byte
	for rest := string(p); rest != ""; {
		letter, size := utf8.DecodeRuneInString(rest)
		if letter == utf8.RuneError && size == 1 {
			text = fmt.Appendf(text, "\x00%02x", rest[0])
		} else {
			text = append(text, rest[:size]...)
		}
		rest = rest[size:]
	}
	return text, nil
}

func (p *rawPath) UnmarshalText(text []byte) error {
	parts := strings.Split(string(text), "\x00")
	path := []byte(parts[0])
	for _, part := range parts[1:] {
		value, err := strconv.ParseUint(part[:min(2, len(part))], 16, 8)
		if err != nil || len(part) < 2 {
			return fmt.Errorf("the path %q has a bad escape", text)
		}
		path = append(append(path, byte(value)), part[2:]...)
	}
	*p = rawPath(path)
	return nil
}
