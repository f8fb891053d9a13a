// Command condatable writes the catalog's table of conda-forge's packages. It reaches conda-forge only
// through micromamba, and downloads each cudatoolkit, about 4 GB in all, to see what it holds.
package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/version"
)

const (
	subdir         = "linux-64"
	toolkitPackage = "cudatoolkit"
)

// wanted are the releases that NVIDIA has neither archives nor wheels of.
var wanted = []struct{ name, releases string }{
	{toolkitPackage, ">=9.2,<11.4"}, {"cudnn", ">=7,<8.5"}, {"nccl", "<2.15"},
}

// record is a package as `micromamba search` describes it.
type record struct {
	Name, Build string
	Version     version.Version
	BuildNumber int    `json:"build_number"`
	File        string `json:"fn"`
	SHA256      artifact.Digest
	Size        int64
	Depends     []string
}

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: condatable OUTPUT-FILE")
		os.Exit(2)
	}
	if err := generate(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "condatable:", err)
		os.Exit(1)
	}
}

func generate(output string) error {
	text := `# Generated from conda-forge's packages by ` + "`make conda-catalog`" + `. Do not edit.
# "cuda" is the release that a package holds, or that it is built for; a major alone stands for all its minors.
file	cuda	size	sha256	supplies
`
	for _, w := range wanted {
		found, err := search(w.name)
		if err != nil {
			return err
		}
		records := latestBuilds(found, version.MustParseRange(w.releases))
		if len(records) == 0 {
			return fmt.Errorf("micromamba finds no %s %s; check that it can reach conda-forge", w.name, w.releases)
		}
		for _, r := range records {
			supplies, err := suppliesOf(r)
			if err != nil {
				return fmt.Errorf("%s: %w", r.File, err)
			}
			text += fmt.Sprintf("%s/%s\t%s\t%d\t%s\t%s\n",
				subdir, r.File, r.cuda(), r.Size, r.SHA256, strings.Join(supplies, " "))
		}
	}
	return os.WriteFile(output, []byte(text), 0o666)
}

func micromamba(verb string, args ...string) ([]byte, error) {
	common := []string{verb, "--override-channels", "-c", "conda-forge", "--platform", subdir}
	cmd := exec.Command("micromamba", slices.Concat(common, args)...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("micromamba %s %s: %w", verb, strings.Join(args, " "), err)
	}
	return out, nil
}

func search(name string) ([]record, error) {
	out, err := micromamba("search", "--json", name)
	if err != nil {
		return nil, err
	}
	var answer struct{ Result struct{ Pkgs []record } }
	if err := json.Unmarshal(out, &answer); err != nil {
		return nil, fmt.Errorf("micromamba's answer for %s: %w", name, err)
	}
	return answer.Result.Pkgs, nil
}

// cuda is the release that the package holds, else the oldest that it accepts. It is zero if the package names none.
func (r record) cuda() version.Version {
	if r.Name == toolkitPackage {
		return r.Version
	}
	for _, line := range r.Depends {
		if bounds, ok := strings.CutPrefix(line, toolkitPackage+" "); ok {
			return version.Leading(strings.TrimPrefix(bounds, ">=")).Prefix(2)
		}
	}
	return version.Version{}
}

// latestBuilds keeps the last build of each wanted release for each CUDA, as a .conda where there is one.
func latestBuilds(all []record, releases version.Range) []record {
	all = slices.DeleteFunc(all, func(r record) bool {
		return !releases.Contains(r.Version) || r.cuda().Less(version.New(9, 2)) || r.SHA256.IsZero()
	})
	slices.SortFunc(all, func(a, b record) int {
		return cmp.Or(a.Version.Compare(b.Version), a.cuda().Compare(b.cuda()), b.BuildNumber-a.BuildNumber,
			strings.Compare(a.File, b.File))
	})
	return slices.CompactFunc(all, func(a, b record) bool { return a.Version == b.Version && a.cuda() == b.cuda() })
}
