package version

import "strings"

// Leading reads the version that text starts with: 2.7.0 from "2.7.0.dev20250310+cu124". It is zero if there is none.
func Leading(text string) Version {
	rest := strings.TrimLeft(text, "0123456789.")
	v, _ := Parse(strings.TrimRight(text[:len(text)-len(rest)], "."))
	return v
}
