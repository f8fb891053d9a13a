package cli

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"gpuenv/activate/project"
	"gpuenv/activate/report"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/catalog"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
)

func searchCommand() command {
	return command{
		name:    "search",
		args:    "[NAME]",
		summary: "show the libraries that can be locked, or the releases of one",
		about: `Lists the built-in catalog, or the index that GPUENV_INDEX or the manifest names.
NAME is a library, a framework, or a part of a library's name.`,
		examples:   []string{"gpuenv search", "gpuenv search cudnn", "gpuenv search cuda --refresh", "gpuenv search torch"},
		flags:      []cli.Flag{platformFlag(), toggle("refresh", "read NVIDIA's index for newer releases too")},
		json:       true,
		writesHome: true,
		run:        runSearch,
	}
}

type foundRelease struct {
	Name     string            `json:"name"`
	Version  version.Version   `json:"version"`
	CUDA     string            `json:"cuda"`
	Toolkits []version.Version `json:"toolkits,omitempty"`
	Size     artifact.Size     `json:"size"`
	Unusable string            `json:"unusable,omitempty"`
}

func runSearch(c *call) error {
	if len(c.args) > 1 {
		return c.misuse("`gpuenv search` takes at most one name")
	}
	name := manifest.Canonical(strings.Join(c.args, ""))
	platform, err := c.platform()
	if err != nil {
		return err
	}
	if !manifest.IsLibrary(name) && frameworks.Knows(name) {
		return searchFramework(c, name, platform)
	}
	ctx, stop := interruptible()
	defer stop()
	known, err := project.Catalog(ctx, c.settings, c.options.Bool("refresh"))
	if err != nil {
		return err
	}
	if name == manifest.Toolkit {
		name = "cudart"
	}
	exact := len(known.Builds(name)) > 0 || name == manifest.GCC
	releases := supplementReleases(name, platform)
	for _, other := range known.Names() {
		for _, b := range known.Builds(other) {
			if b.Platform == platform && (other == name || !exact && strings.Contains(other, name)) {
				releases = append(releases, foundRelease{b.Name, b.Version, majorText(b.CUDA), b.Toolkits, b.Archive.Size, b.Unusable})
			}
		}
	}
	switch {
	case len(releases) == 0:
		return nothingFound(name, platform, known)
	case c.wantsJSON():
		return c.printJSON(map[string][]foundRelease{"releases": releases})
	case exact:
		return printReleases(c, releases)
	}
	return printLibraries(c, releases)
}

func printReleases(c *call, releases []foundRelease) error {
	table := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "LIBRARY\tVERSION\tCUDA\tDOWNLOAD")
	for _, r := range slices.Backward(releases) {
		cuda, download := r.CUDA, r.Size.String()
		if len(r.Toolkits) > 0 {
			cuda = strings.Trim(fmt.Sprint(r.Toolkits), "[]")
		}
		if r.Unusable != "" {
			download = "cannot be locked: " + report.Line(r.Unusable)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", r.Name, r.Version, cuda, download)
	}
	return table.Flush()
}

func printLibraries(c *call, releases []foundRelease) error {
	table := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "LIBRARY\tOLDEST\tNEWEST\tCUDA")
	for len(releases) > 0 {
		first, last := releases[0], releases[0]
		var majors []string
		for ; len(releases) > 0 && releases[0].Name == first.Name; releases = releases[1:] {
			last, majors = releases[0], append(majors, releases[0].CUDA)
		}
		slices.Sort(majors)
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", first.Name, first.Version, last.Version, strings.TrimSpace(strings.Join(slices.Compact(majors), " ")))
	}
	return table.Flush()
}

func searchFramework(c *call, name string, platform artifact.Platform) error {
	found, err := frameworks.Find(nil, []manifest.Framework{{Package: name, Spec: "*"}}, platform)
	if err != nil {
		return err
	}
	builds := []listedFramework{}
	table := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "FRAMEWORK\tVERSION\tVARIANT\tCUDA\tIN [frameworks]")
	for _, use := range found.Uses {
		for _, b := range use.Builds {
			key, value := b.Spec()
			builds = append(builds, listedFramework{b.Package, b.Version, b.Variant, b.Install()})
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s = %q\n", b.Package, b.Version, b.Variant, b.CUDA, key, value)
		}
	}
	if c.wantsJSON() {
		return c.printJSON(map[string][]listedFramework{"frameworks": builds})
	}
	return table.Flush()
}

func nothingFound(name string, platform artifact.Platform, known *catalog.Catalog) error {
	if reason, ok := catalog.Skipped(name); ok {
		return problem.Refused("%s cannot be locked: %s", name, reason).Hint("`gpuenv search` lists what can")
	}
	failure := problem.Refused("no library named %q has an archive for %s", name, platform)
	if nearest, ok := problem.Nearest(name, append(known.Names(), frameworks.Names()...)); ok && nearest != name {
		return failure.Hint("did you mean %q?", nearest)
	}
	return failure.Hint("`gpuenv search` lists them all, and --refresh looks for newer ones")
}
