package main

import (
	"bytes"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestOnlyTheHTTPLayerRevealsAnAddress(t *testing.T) {
	var callers []string
	err := fs.WalkDir(os.DirFS("."), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		text, err := os.ReadFile(name)
		if bytes.Contains(text, []byte(".Reveal(")) {
			callers = append(callers, name)
		}
		return err
	})
	if want := []string{"fetch/http.go", "resolver/artifact/address.go"}; err != nil || !slices.Equal(callers, want) {
		t.Errorf("Reveal is called in %q (%v), want %q", callers, err, want)
	}
}
