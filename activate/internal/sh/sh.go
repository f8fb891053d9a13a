// Package sh writes words for POSIX shells.
package sh

import "strings"

// IsPlain reports whether text has only characters that no shell treats specially.
func IsPlain(text string) bool {
	const plain = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789/._-+@=:,"
	return strings.Trim(text, plain) == ""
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

// Words joins a command's words, each as Word writes it.
func Words(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = Word(word)
	}
	return strings.Join(quoted, " ")
}
