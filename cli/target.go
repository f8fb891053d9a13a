package cli

import (
	"strings"

	"github.com/urfave/cli/v2"

	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
)

func targetFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "driver", Usage: "write `N`, the oldest driver to suit, into [target]"},
		&cli.StringSliceFlag{Name: "gpus", Usage: "write `LIST`, such as A100,sm_89, into [target]"},
	}
}

func (c *call) hasTarget() bool { return c.options.IsSet("driver") || c.options.IsSet("gpus") }

// readTarget puts --driver and --gpus in the settings.
func (c *call) readTarget() (err error) {
	target := &c.settings.Target
	if c.options.IsSet("driver") {
		if target.Driver, err = manifest.ParseDriver(c.options.String("driver")); err != nil {
			return c.misuse("--driver: %w", err)
		}
	}
	for _, list := range c.options.StringSlice("gpus") {
		for name := range strings.SplitSeq(list, ",") {
			sm, err := nvidia.ParseGPU(name)
			if err != nil {
				return c.misuse("--gpus: %w", err)
			}
			target.GPUs = append(target.GPUs, manifest.GPU{Name: strings.TrimSpace(name), SM: sm})
		}
	}
	return nil
}
