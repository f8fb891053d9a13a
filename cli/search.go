package cli

import (
	"cmp"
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
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/version"
)

func searchCommand() command {
	return command{
		name:    "search",
		args:    "[NAME]",
		summary: "show the libraries that can be locked, or the releases of one",
		about: `Lists the built-in catalog, or the indexes that GPUENV_INDEX, GPUENV_PYPI or the
manifest name. NAME is a library, a framework, a part of a library's name, or
what a build lacks: a header, a linker flag or a CMake target.
tensorrt is the framework, and libnvinfer its libraries, which need --refresh.`,
		examples: []string{
			"gpuenv search", "gpuenv search cudnn", "gpuenv search cuda --refresh", "gpuenv search torch",
			"gpuenv search cuda_profiler_api.h", "gpuenv search -lcublas",
		},
		flags: []cli.Flag{
			platformFlag(), toggle("refresh", "read NVIDIA's index and the package index for newer releases too"),
		},
		json:       true,
		linkFlags:  true,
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
	Kinds    []artifact.Kind   `json:"kinds"` // of the files that can supply it; Size is the first one's
}

// releasesOf joins the builds of one release, oldest first.
func releasesOf(builds []catalog.Build, platform artifact.Platform) []foundRelease {
	var releases []foundRelease
	for _, kind := range []artifact.Kind{artifact.KindArchive, artifact.KindWheel, artifact.KindConda} {
		for _, b := range builds {
			if b.Platform != platform || cmp.Or(b.Kind, artifact.KindArchive) != kind {
				continue
			}
			i := slices.IndexFunc(releases, func(r foundRelease) bool {
				// conda-forge builds one release of cuDNN for each of several CUDA minors.
				isOtherBuild := kind == artifact.KindConda && r.Kinds[0] == kind
				isSameRelease := r.Version.Twin(b.Version) && r.CUDA == majorText(b.CUDA)
				return isSameRelease && b.IsPackage() && !isOtherBuild
			})
			release := foundRelease{
				Name: b.Name, Version: b.Version, CUDA: majorText(b.CUDA), Toolkits: b.Toolkits,
				Size: b.Archive.Size, Unusable: b.Unusable, Kinds: []artifact.Kind{kind},
			}
			switch {
			case i < 0:
				releases = append(releases, release)
			case releases[i].Unusable != "":
				releases[i] = release
			case kind == artifact.KindWheel: // a conda package counts only where NVIDIA has no file
				releases[i].Kinds = slices.Compact(append(releases[i].Kinds, kind))
				releases[i].Toolkits = catalog.JoinToolkits(releases[i].Toolkits, b.Toolkits)
			}
		}
	}
	slices.SortStableFunc(releases, func(a, b foundRelease) int {
		return cmp.Or(a.Version.Compare(b.Version), cmp.Compare(a.CUDA, b.CUDA))
	})
	return releases
}

// download gives the size of the first file, and the kinds of file unless there is only an archive.
func (r foundRelease) download() string {
	size := r.Size.String()
	switch {
	case r.Unusable != "":
		return "cannot be locked: " + report.Line(r.Unusable)
	case r.Size == 0:
		size = "unknown"
	}
	switch {
	case r.Kinds[0] != artifact.KindArchive:
		return fmt.Sprintf("%s (%s)", size, r.Kinds[0])
	case len(r.Kinds) > 1:
		return fmt.Sprintf("%s, or a %s", size, r.Kinds[1])
	}
	return size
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
	if frameworks.Knows(pypi.Normalize(strings.Join(c.args, ""))) {
		return searchFramework(c, name, platform)
	}
	ctx, stop := interruptible()
	defer stop()
	known, err := project.Catalog(ctx, c.settings, c.options.Bool("refresh"))
	if err != nil {
		return err
	}
	name = libraryMeant(c, name, known)
	exact := len(known.Builds(name)) > 0 || name == manifest.GCC
	releases := perHostReleases(name, platform)
	for _, other := range known.Names() {
		if other == name || !exact && strings.Contains(other, name) {
			releases = append(releases, releasesOf(known.Builds(other), platform)...)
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

// libraryMeant gives the library whose releases answer a search for the toolkit, a header,
// a linker flag or a CMake target.
func libraryMeant(c *call, name string, known *catalog.Catalog) string {
	switch {
	case name == manifest.Toolkit:
		return "cudart"
	case name == manifest.WholeToolkit:
		return "nvcc"
	case len(c.args) == 0 || len(known.Builds(name)) > 0:
		return name
	}
	supplier, ok := nvidia.SupplierOf(c.args[0], 0)
	if !ok {
		return name
	}
	spec := supplier.Spec()
	if supplier.Static {
		spec = "--static " + spec
	} else if supplier.ComesWithCompiler() {
		spec = "nvcc"
	}
	c.settings.Report.Info("%s comes with %s: `gpuenv add %s`", c.args[0], supplier.Title, spec)
	return supplier.Name
}

func printReleases(c *call, releases []foundRelease) error {
	table := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "LIBRARY\tVERSION\tCUDA\tDOWNLOAD")
	for _, r := range slices.Backward(releases) {
		cuda := r.CUDA
		if len(r.Toolkits) > 0 {
			cuda = strings.Trim(fmt.Sprint(r.Toolkits), "[]")
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", r.Name, r.Version, cuda, r.download())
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
		slices.SortFunc(majors, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
		cuda := strings.TrimSpace(strings.Join(slices.Compact(majors), " "))
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", first.Name, first.Version, last.Version, cuda)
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
	nearest, ok := problem.Nearest(name, append(known.Names(), frameworks.Names()...))
	if ok && nearest != name && !manifest.IsLibrary(name) {
		return failure.Hint("did you mean %q?", nearest)
	}
	return failure.Hint("`gpuenv search` lists them all, and --refresh looks for newer ones")
}
