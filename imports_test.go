package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	// Only testdata/e2e uses it, and `go mod tidy` does not look there.
	_ "github.com/CycloneDX/cyclonedx-go"
)

// Imports run one way: cli, activate, then fetch, store and resolver.
func TestImportsRunOneWay(t *testing.T) {
	shared := []string{"resolver/artifact", "resolver/problem"}
	mayImport := map[string][]string{
		"cli":      {"cli", "activate", "fetch", "store", "resolver"},
		"activate": {"activate", "fetch", "store", "resolver"},
		"fetch":    append(shared, "fetch"),
		"store":    append(shared, "store"),
		"resolver": {"resolver"},
	}
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	checked := 0
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		name, below := strings.CutPrefix(paths[0], "gpuenv/")
		top, _, _ := strings.Cut(name, "/")
		if !below {
			continue
		}
		checked++
		for _, path := range paths[1:] {
			own, isOwn := strings.CutPrefix(path, "gpuenv/")
			if isOwn && !slices.ContainsFunc(mayImport[top], func(allowed string) bool { return strings.HasPrefix(own+"/", allowed+"/") }) {
				t.Errorf("%s imports %s", name, own)
			}
			if top == "resolver" && slices.Contains([]string{"net", "net/http", "os/exec"}, path) {
				t.Errorf("%s imports %s, and must open no socket and run no program", name, path)
			}
		}
	}
	if checked < len(mayImport) {
		t.Fatalf("only %d packages were listed", checked)
	}
}
