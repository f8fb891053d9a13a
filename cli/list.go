package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"gpuenv/activate/host"
	"gpuenv/activate/project"
	"gpuenv/activate/report"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
)

func listCommand() command {
	return command{
		name:     "list",
		summary:  "show what is locked",
		about:    `Shows the stack of one environment, for this machine's platform or else the lock's first.`,
		examples: []string{"gpuenv list", "gpuenv list -e legacy --json"},
		flags:    []cli.Flag{platformFlag()},
		json:     true,
		run:      runList,
	}
}

func platformFlag() cli.Flag {
	return &cli.StringFlag{Name: "platform", Usage: "show `PLATFORM`: linux-x86_64, linux-sbsa or linux-aarch64"}
}

// platform is the one that --platform names, else this machine's.
func (c *call) platform() (artifact.Platform, error) {
	if !c.options.IsSet("platform") {
		return host.Platform(), nil
	}
	platform, err := artifact.ParsePlatform(c.options.String("platform"))
	if err != nil {
		return "", c.misuse("--platform: %w", err)
	}
	return platform, nil
}

// shownStack picks the stack to show. Without --platform, a lock that lacks this machine's platform gives its first.
func (c *call) shownStack(lock *lockfile.Lock) (*lockfile.Stack, error) {
	platform, err := c.platform()
	if err != nil {
		return nil, err
	}
	if stack, ok := lock.Stack(c.settings.Env, platform); ok {
		return stack, nil
	}
	for i, stack := range lock.Stacks {
		if stack.Env == c.settings.Env && !c.options.IsSet("platform") {
			return &lock.Stacks[i], nil
		}
	}
	return nil, problem.Refused("%s has no stack for %s on %s", lockfile.Name, c.settings.Env, platform).
		Hint("check [target] platforms, then run `gpuenv lock`")
}

// lockedStack reads the lock as it is, and warns if it is stale.
func (c *call) lockedStack() (*project.Project, *lockfile.Lock, *lockfile.Stack, error) {
	p, err := project.Open(c.settings)
	if err != nil {
		return nil, nil, nil, err
	}
	lock, err := p.ReadLock()
	if err != nil {
		return nil, nil, nil, err
	}
	if _, err := p.Check(); err != nil {
		c.settings.Report.Warn("%v; run `gpuenv lock`", err)
	}
	stack, err := c.shownStack(lock)
	return p, lock, stack, err
}

func runList(c *call) error {
	_, lock, stack, err := c.lockedStack()
	if err != nil {
		return err
	}
	if c.wantsJSON() {
		return c.printJSON(listingOf(lock, stack))
	}
	heading := fmt.Sprintf("%s on %s: %s", stack.Env, stack.Platform, stack.Machines())
	fmt.Fprintln(c.out, strings.TrimSuffix(heading, ": "))
	for _, f := range stack.Frameworks {
		fmt.Fprintln(c.out, " ", report.Line(f.String()))
	}
	table := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nLIBRARY\tVERSION\tCUDA\tDOWNLOAD\tNEEDED BY")
	for i, component := range stack.Components {
		download := cmp.Or(sharedDownload(component, stack.Components[:i]), describeDownload(component))
		users := report.Line(strings.Join(component.NeededBy, ", "))
		if component.JITOnly {
			users += " (" + lockfile.JITParts + ")"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n",
			component.Name, component.Version, majorText(component.CUDA), download, users)
	}
	printPerHostPackages(table, stack)
	err = table.Flush()
	for _, warning := range stack.Warnings {
		c.settings.Report.Warn("%s", report.Line(warning))
	}
	return err
}

// sharedDownload names the earlier component whose conda package holds this one too, so that its size is shown once.
func sharedDownload(c lockfile.Component, earlier []lockfile.Component) string {
	for _, other := range earlier {
		if c.Provider == lockfile.FromConda && slices.Equal(other.Packages, c.Packages) {
			return "with " + other.Name
		}
	}
	return ""
}

func describeDownload(c lockfile.Component) string {
	if !c.IsDownloadable() {
		return "wheel only"
	}
	first := c.Artifacts()[0]
	size := first.Size.String()
	if first.Size == 0 {
		size = "unknown"
	}
	if first.Kind == artifact.KindArchive {
		return size
	}
	return size + " (" + string(first.Kind) + ")"
}

func majorText(cuda nvidia.Major) string {
	if cuda == 0 {
		return ""
	}
	return cuda.String()
}

// listing is the JSON of `gpuenv list`. Its fields are a promise: see docs/formats.md.
type listing struct {
	Env        string            `json:"env"`
	Platform   artifact.Platform `json:"platform"`
	Frameworks []listedFramework `json:"frameworks"`
	Components []listedComponent `json:"components"`
	PerHost    []listedComponent `json:"per_host"`
	MinDriver  version.Version   `json:"min_driver"`
	FullDriver version.Version   `json:"full_driver"`
	MinSM      nvidia.SM         `json:"min_sm,omitempty"`
	MaxSM      nvidia.SM         `json:"max_sm,omitempty"`
	Warnings   []string          `json:"warnings"`
}

type listedFramework struct {
	Name    string   `json:"name"`
	Version string   `json:"version"`
	Variant string   `json:"variant"`
	Install []string `json:"install,omitempty"`
}

type listedComponent struct {
	Name      string            `json:"name"`
	Version   version.Version   `json:"version"`
	CUDA      string            `json:"cuda"`
	Provider  lockfile.Provider `json:"provider"`
	URL       string            `json:"url"`
	SHA256    string            `json:"sha256"`
	Size      artifact.Size     `json:"size"`
	NeededBy  []string          `json:"needed_by"`
	Overrides []string          `json:"overrides,omitempty"`
	Left      []version.Version `json:"left,omitempty"`
	Artifacts []listedArtifact  `json:"artifacts"`
	Hosts     string            `json:"hosts,omitempty"`
}

type listedArtifact struct {
	Kind   artifact.Kind   `json:"kind"`
	File   string          `json:"file"`
	SHA256 artifact.Digest `json:"sha256"`
	Size   artifact.Size   `json:"size"`
}

func listingOf(lock *lockfile.Lock, stack *lockfile.Stack) listing {
	l := listing{
		Env: stack.Env, Platform: stack.Platform, Frameworks: []listedFramework{}, Components: []listedComponent{},
		MinDriver: stack.MinDriver, FullDriver: stack.FullDriver, MinSM: stack.MinSM,
		MaxSM: stack.MaxSM, Warnings: append([]string{}, stack.Warnings...),
	}
	l.PerHost = listedPerHostPackages(lock, stack)
	for _, f := range stack.Frameworks {
		l.Frameworks = append(l.Frameworks, listedFramework{f.Name, f.Version, f.Variant, f.Install})
	}
	for _, c := range stack.Components {
		l.Components = append(l.Components, listed(lock, c))
	}
	return l
}

func listed(lock *lockfile.Lock, c lockfile.Component) listedComponent {
	l := listedComponent{
		Name: c.Name, Version: c.Version, CUDA: majorText(c.CUDA), Provider: c.Provider, URL: lock.URL(c),
		Size: c.Archive.Size, NeededBy: append([]string{}, c.NeededBy...), Overrides: c.Overrides, Left: c.Left,
	}
	l.Artifacts = []listedArtifact{}
	for _, a := range c.Artifacts() {
		l.Artifacts = append(l.Artifacts, listedArtifact{a.Kind, a.File(), a.Digest, a.Size})
	}
	if c.Provider == lockfile.FromArchive {
		l.SHA256 = c.Archive.Digest.String()
	}
	return l
}
