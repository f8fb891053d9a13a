package cli

import (
	"errors"
	"strings"
	"unicode"

	"github.com/urfave/cli/v2"

	"gpuenv/activate"
	"gpuenv/activate/project"
)

func withFlag() cli.Flag {
	return &cli.StringSliceFlag{Name: "with", Usage: "add the library `SPEC` for this once; it needs no project"}
}

// activationToRun is the activation of `run` and `shell`.
func (c *call) activationToRun() (*activate.Activation, error) {
	if !c.options.IsSet("with") {
		return c.activation(activate.ToRun)
	}
	entries, err := parseSpecs(splitSpecs(c.options.StringSlice("with")))
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		if e.Framework && e.Name != "tensorrt" {
			return nil, c.misuse("--with takes libraries, and %s is a Python package; install it with pip or uv",
				e.Name)
		}
	}
	for i := range entries {
		entries[i].Framework = false
	}
	// The project's own lock comes first, so that its choices are kept and its virtualenv agrees with them.
	if _, ok := activate.Recall(c.settings, c.activationOptions(activate.ToRun)); !ok {
		if _, err := c.prepare(activate.ToRun); err != nil && !errors.Is(err, project.ErrNone) {
			return nil, err
		}
	}
	ctx, stop := interruptible()
	defer stop()
	defer activate.KeepHomeOwner(c.settings)()
	p, lock, err := project.Once(ctx, c.settings, entries)
	if err != nil {
		return nil, err
	}
	result, err := activate.PrepareOnce(ctx, p, lock, c.activationOptions(activate.ToRun))
	if err != nil {
		return nil, err
	}
	c.warnOf(&result.Activation)
	return &result.Activation, ctx.Err()
}

// splitSpecs reads `nvcc,cudnn>=9,<10` as two specs: a comma ends one only where a name follows.
func splitSpecs(lists []string) []string {
	var specs []string
	for _, list := range lists {
		for i, part := range strings.Split(list, ",") {
			part = strings.TrimSpace(part)
			if i > 0 && strings.IndexFunc(part, unicode.IsLetter) != 0 {
				specs[len(specs)-1] += "," + part
			} else {
				specs = append(specs, part)
			}
		}
	}
	return specs
}
