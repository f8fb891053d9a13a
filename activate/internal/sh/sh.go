// Package sh writes words for POSIX shells.
package sh

import "strings"

// IsPlain reports whether text has only characters that no shell treats specially.
func IsPlain(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool {
		return !('a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("/._-+@=:,", r))
	})
}

// Quote puts text in single quotes.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// Word is Quote only where it is needed, for a command that people read.
func Word(text string) string {
	if text != "" && IsPlain(text) {
		return text
	}
	return Quote(text)
}
