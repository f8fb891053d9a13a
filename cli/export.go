package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"gpuenv/activate/export"
	"gpuenv/activate/project"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/problem"
)

func exportCommand() command {
	var formats strings.Builder
	for _, format := range export.Formats() {
		fmt.Fprintf(&formats, "\n  %-11s %s", format.Name, format.Summary)
	}
	return command{
		name:    "export",
		args:    "FORMAT",
		summary: "describe the stack to Jupyter, direnv, Lmod, containers and more",
		about: "The export is printed, unless -o names a file or a folder. Only dotenv,\n" +
			"modulefile and oci download anything. The formats are:\n" + formats.String(),
		examples: []string{
			"gpuenv export jupyter --install",
			"gpuenv export dotenv -o .env",
			"gpuenv export oci --base images/ubuntu:24.04 -o image",
			"gpuenv export cyclonedx > bom.json",
		},
		flags: []cli.Flag{
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "write to `PATH`"},
			lockedFlag(),
			toggle("install", "jupyter: add the kernel to this user's"),
			&cli.StringFlag{
				Name: "base", Usage: "build on `IMAGE`: for oci a local image layout, DIR[:TAG]; for dockerfile a name",
			},
			&cli.StringFlag{Name: "tag", Usage: "oci: call the image `TAG`, and not latest"},
			&cli.StringFlag{
				Name: "platform", Usage: "oci, cyclonedx, excludes, constraints: describe the stack of `PLATFORM`",
			},
		},
		writesHome: true,
		run:        runExport,
	}
}

func runExport(c *call) error {
	format, err := chosenFormat(c)
	if err != nil {
		return err
	}
	options := export.Options{
		Output: c.options.String("output"), Locked: c.options.Bool("locked"), Install: c.options.Bool("install"),
		Base: c.options.String("base"), Tag: c.options.String("tag"), Release: release,
	}
	for _, name := range []string{"install", "base", "tag", "platform"} {
		if c.options.IsSet(name) && !slices.Contains(format.Options, name) {
			return c.misuse("`gpuenv export %s` has no use for --%s", format.Name, name)
		}
	}
	if options.Install && options.Output != "" {
		return c.misuse("--install and -o each say where the kernel goes; give one")
	}
	if c.options.IsSet("platform") {
		if options.Platform, err = artifact.ParsePlatform(c.options.String("platform")); err != nil {
			return c.misuse("--platform: %w", err)
		}
	}
	p, err := project.Open(c.settings)
	if err != nil {
		return err
	}
	ctx, stop := interruptible()
	defer stop()
	return format.Export(ctx, p, options, c.data)
}

func chosenFormat(c *call) (export.Format, error) {
	var names []string
	for _, format := range export.Formats() {
		if len(c.args) == 1 && strings.EqualFold(c.args[0], format.Name) {
			return format, nil
		}
		names = append(names, format.Name)
	}
	failure := problem.BadInput("`gpuenv export` needs one format")
	if len(c.args) == 1 {
		failure = problem.BadInput("unknown format %q", c.args[0])
		if nearest, ok := problem.Nearest(c.args[0], names); ok {
			failure.Hint("did you mean `%s`?", nearest)
		}
	}
	return export.Format{}, failure.Hint("use one of: %s", strings.Join(names, ", "))
}
