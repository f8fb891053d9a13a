// Command brings writes the table of the frameworks that packages install, from their metadata as uv reads it.
//
// usage: brings OUTPUT
//
// It asks the index of the user's uv settings about the packages of packages.tsv, and builds none of them.
package main

import (
	"bytes"
	"cmp"
	_ "embed"
	"fmt"
	"log"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing/fstest"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/pydeps"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/table"
)

//go:embed packages.tsv
var packageTable string

const header = `# Written by ` + "`make brings`" + ` from the packages' metadata. Do not edit.
# The frameworks that a package installs, itself or through others. The rows of one package go from its newest
# release to its oldest. One with no version stands for every release that has no row of its own.
package	brings	source
`

// unsatisfiable is a range that holds no release of any framework.
const unsatisfiable = "<0.1"

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: brings OUTPUT")
	}
	text := header
	for _, row := range table.Read(packageTable, func(r table.Row) table.Row { return r }) {
		rows, err := measure(row.Text("requirement"), row.Text("pins"))
		if err != nil {
			log.Fatalf("%s: %v", row.Text("requirement"), err)
		}
		text += rows
	}
	if err := os.WriteFile(os.Args[1], []byte(text), 0o666); err != nil {
		log.Fatal(err)
	}
}

func measure(requirement, pinned string) (string, error) {
	asked, err := pypi.ParseRequirement(requirement)
	if err != nil {
		return "", err
	}
	if pinned != "" {
		// No release can have such a framework, so uv reads each in turn before it gives up.
		_, debug, _ := compile(requirement+"\n"+pinned+unsatisfiable, "--verbose")
		rows := pinRows(debug, asked.Name, pinned)
		if rows == "" {
			return "", fmt.Errorf("uv's log names no release that requires %s", pinned)
		}
		return rows + fmt.Sprintf("%s\t%s\tRequires-Dist of the releases above\n", asked.Name, pinned), nil
	}
	resolved, debug, err := compile(requirement)
	if err != nil {
		return "", fmt.Errorf("%w\n%s", err, debug)
	}
	return newestRow(requirement, asked.Name, resolved)
}

func compile(requirements string, options ...string) (resolved []byte, debug string, err error) {
	command := exec.Command("uv", append([]string{
		"pip", "compile", "-", "--only-binary", ":all:", "--no-header", "--no-strip-extras",
		"--python-version", "3.11", "--python-platform", "x86_64-manylinux_2_39",
	}, options...)...)
	var stderr bytes.Buffer
	command.Stdin, command.Stderr = strings.NewReader(requirements), &stderr
	resolved, err = command.Output()
	return resolved, stderr.String(), err
}

// newestRow names the GPU frameworks in a list that uv resolved.
func newestRow(requirement, name string, resolved []byte) (string, error) {
	files := fstest.MapFS{"resolved.txt": {Data: resolved}}
	project, err := pydeps.Read(files, manifest.Python{From: []string{"resolved.txt"}}, artifact.X86_64)
	if err != nil {
		return "", err
	}
	found, err := frameworks.Find(project.Packages, nil, artifact.X86_64)
	if err != nil {
		return "", err
	}
	var names []string
	for _, use := range found.Uses {
		// The extra of numba-cuda[cu12] tells its variant.
		i := slices.IndexFunc(project.Packages, func(p frameworks.Package) bool { return p.Name == use.Package })
		if i >= 0 && len(project.Packages[i].Extras) > 0 {
			use.Package += "[" + strings.Join(project.Packages[i].Extras, ",") + "]"
		}
		names = append(names, use.Package)
	}
	i := slices.IndexFunc(project.Packages, func(p frameworks.Package) bool { return p.Name == name })
	if i < 0 || len(names) == 0 {
		return "", fmt.Errorf("it installs no GPU framework")
	}
	source := "uv pip compile of " + name + project.Packages[i].Specifier.String()
	return fmt.Sprintf("%s\t%s\t%s\n", requirement, strings.Join(names, " "), source), nil
}

// pinRows reads what each release requires of a framework from uv's log, as uv has no command that shows it.
func pinRows(debug, name, framework string) string {
	line := regexp.MustCompile(`Adding transitive dependency for ` + regexp.QuoteMeta(name) +
		`(?:\[[^]]*\])?==(\S+): ` + regexp.QuoteMeta(framework) + `(?:\{[^}]*\})?([<>=].*)`)
	// uv writes "==2.1" as a range that takes in its local versions.
	exact := regexp.MustCompile(`^>=([^,]+),<[^,]+\+$`)
	type row struct {
		release pypi.Version
		bounds  string
	}
	var rows []row
	for _, match := range line.FindAllStringSubmatch(debug, -1) {
		release, err := pypi.ParseVersion(match[1])
		bounds := exact.ReplaceAllString(strings.ReplaceAll(match[2], " ", ""), "==$1")
		bounds = strings.NewReplacer(".dev0", "", "+", "").Replace(bounds)
		isKnown := slices.ContainsFunc(rows, func(r row) bool { return r.release.Compare(release) == 0 })
		if _, bad := pypi.ParseSpecifier(bounds); cmp.Or(err, bad) == nil && !isKnown && !release.IsPrerelease() {
			rows = append(rows, row{release, bounds})
		}
	}
	slices.SortFunc(rows, func(a, b row) int { return b.release.Compare(a.release) })
	// Neighbouring releases with the same requirement share a row.
	var text strings.Builder
	for len(rows) > 0 {
		last := 0
		for last+1 < len(rows) && rows[last+1].bounds == rows[0].bounds {
			last++
		}
		releases := fmt.Sprintf(">=%s,<=%s", rows[last].release, rows[0].release)
		if last == 0 {
			releases = fmt.Sprintf("==%s", rows[0].release)
		}
		fmt.Fprintf(&text, "%s%s\t%s%s\tRequires-Dist\n", name, releases, framework, rows[0].bounds)
		rows = rows[last+1:]
	}
	return text.String()
}
