package cli

import (
	"path/filepath"
	"slices"

	"github.com/urfave/cli/v2"

	"gpuenv/activate/mirror"
	"gpuenv/activate/project"
)

func mirrorCommand() command {
	return command{
		name:    "mirror",
		args:    "DIR",
		summary: "copy the lock's archives to a folder, for an air gap or a team",
		about: `Copies the archives of every environment and platform in the lock, and keeps what DIR holds
already. A library that has no archive is copied as its wheel or conda package. A machine with
GPUENV_MIRROR=DIR then syncs from that folder alone.

--recompress writes an index instead: zstd archives, which unpack several times faster, without
the static libraries that the lock does not ask for. They have digests of their own, so name
the folder, or its URL, in [source] index and lock again.

NVIDIA's licences do not allow a public mirror.`,
		examples: []string{"gpuenv mirror /media/usb/gpuenv", "gpuenv mirror /srv/cuda-index --recompress"},
		flags: []cli.Flag{
			toggle("recompress", "write an index of zstd archives"),
			toggle("locked", "fail if the lock is out of date, and do not lock"),
		},
		writesHome: true,
		run:        runMirror,
	}
}

func runMirror(c *call) error {
	args := slices.Concat(c.args, c.rest)
	if len(args) != 1 || args[0] == "" {
		return c.misuse("`gpuenv mirror` needs one folder to write to")
	}
	folder, err := filepath.Abs(args[0])
	if err != nil {
		return err
	}
	ctx, stop := interruptible()
	defer stop()
	p, err := project.Open(c.settings)
	if err != nil {
		return err
	}
	lock, err := p.Current(ctx, c.options.Bool("locked"))
	if err != nil {
		return err
	}
	options := mirror.Options{Folder: folder, Recompress: c.options.Bool("recompress")}
	result, err := mirror.Write(ctx, p, lock, options)
	if err != nil {
		return err
	}
	say := c.settings.Report
	noun := "archive"
	if result.Wheels+result.CondaPackages > 0 {
		noun = "file"
	}
	say.Info("%s has the lock's %s (%v), %d of them new",
		folder, counted(result.Archives, noun), result.Size, result.Added)
	if options.Recompress {
		say.Info("To use it, name this folder or its URL as [source] index in gpuenv.toml, then run `gpuenv lock`")
		if result.Wheels > 0 {
			say.Info("Name its folder wheels as [source] pypi too")
		}
		if result.CondaPackages > 0 {
			say.Info("Name its folder conda as [source] conda too")
		}
	} else {
		say.Info("To use it, set GPUENV_MIRROR to this folder or its URL")
	}
	return nil
}
