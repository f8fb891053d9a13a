package cli

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"gpuenv/activate/download"
	"gpuenv/activate/project"
	"gpuenv/activate/report"
	"gpuenv/resolver/problem"
	"gpuenv/store"
)

func storeCommand() command {
	return command{
		name:     "store",
		summary:  "look after the store",
		about:    "The store, in GPUENV_HOME, holds every file once for all your projects.",
		examples: []string{"gpuenv store info", "gpuenv store gc --dry-run"},
		children: []command{{
			name:    "info",
			summary: "show the store's size, savings and projects",
			about: "The saving is how much more the projects would take if each had a copy of its own.\n" +
				"With -v the archives are listed too.",
			examples:   []string{"gpuenv store info", "gpuenv store info --json"},
			json:       true,
			writesHome: true,
			run:        storeInfo,
		}, {
			name:    "verify",
			summary: "check every file against its sha256",
			about: "Hashes every file, and compares every view with what it was built from. " +
				"Exits with 1 on damage.\n\n" +
				"--repair removes what is damaged, downloads it again and rebuilds the views in place.\n" +
				"What cannot be downloaded now is left to each project's next sync.",
			examples:   []string{"gpuenv store verify", "gpuenv store verify --repair"},
			flags:      []cli.Flag{toggle("repair", "replace what is damaged")},
			json:       true,
			writesHome: true,
			run:        storeVerify,
		}, {
			name:    "gc",
			summary: "remove what nothing uses",
			about: "Keeps what a project, a process on this machine or a sync in progress uses.\n" +
				"A project that has moved, or cannot be reached, is named and keeps its files.\n" +
				"--release frees a project that you have put aside. " +
				"Its lock stays, and its next sync downloads again.",
			examples: []string{
				"gpuenv store gc --dry-run", "gpuenv store gc", "gpuenv store gc --release ~/papers/2024",
			},
			flags: []cli.Flag{
				toggle("dry-run", "say what would be removed, and remove nothing"),
				toggle("drop-unreachable", "take projects that cannot be reached as deleted"),
				&cli.StringFlag{Name: "release", Usage: "also remove what only the projects in and below `DIR` use"},
			},
			json:       true,
			writesHome: true,
			run:        storeCollect,
		}},
	}
}

func storeInfo(c *call) error {
	s := download.OpenStore(c.settings)
	defer s.Close()
	s.HasDropped = project.HasDropped
	info, err := s.Info()
	if err != nil {
		return err
	}
	if c.wantsJSON() {
		return c.printJSON(info)
	}
	table := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Store:\t%s\n", info.Home)
	for _, shared := range info.Shared {
		fmt.Fprintf(table, "Shared:\t%s\n", shared)
	}
	fmt.Fprintf(table, "Size:\t%v in %s, from %s; %s\n",
		info.Size, counted(info.Files, "file"), counted(len(info.Archives), "archive"), counted(info.Views, "view"))
	fmt.Fprintf(table, "Saved:\t%v by sharing between projects\n", info.Saved)
	if len(info.Users) > 0 {
		fmt.Fprintln(table)
	}
	for _, user := range info.Users {
		fmt.Fprintf(table, "%s\t%v", report.Line(user.String()), user.Size)
		if user.State != store.Present {
			fmt.Fprintf(table, "  %s: %s", user.State, user.Reason)
		}
		fmt.Fprintln(table)
	}
	if c.options.Bool("verbose") {
		fmt.Fprintln(table)
		for _, archive := range info.Archives {
			fmt.Fprintf(table, "%s\t%v\n", report.Line(archive.Name), archive.Size)
		}
	}
	return table.Flush()
}

func storeVerify(c *call) error {
	ctx, stop := interruptible()
	defer stop()
	s := download.OpenStore(c.settings)
	defer s.Close()
	verdict, err := s.Verify(ctx)
	if err != nil {
		return err
	}
	if c.wantsJSON() {
		if err := c.printJSON(verdict); err != nil {
			return err
		}
	} else {
		for _, damage := range verdict.Damage {
			fmt.Fprintf(c.out, "%s: %s\n", damage.Path, damage.Fault)
		}
	}
	say := c.settings.Report
	if len(verdict.Damage) == 0 {
		say.Info("The store is sound: %s (%v), %s and %s", counted(verdict.Files, "file"), verdict.Size,
			counted(verdict.Archives, "archive"), counted(verdict.Views, "view"))
		return nil
	}
	if !c.options.Bool("repair") {
		return problem.Refused("the store in %s is damaged in %s",
			c.settings.Home, counted(len(verdict.Damage), "place")).
			Hint("run `gpuenv store verify --repair`")
	}
	pending, err := download.Repair(ctx, c.settings, s, verdict)
	if err != nil {
		return err
	}
	if pending > 0 {
		say.Warn("the damage is removed, but %s could not be rebuilt; run `gpuenv sync` in each project",
			counted(pending, "view"))
	} else {
		say.Info("Repaired the store")
	}
	return nil
}

func storeCollect(c *call) error {
	ctx, stop := interruptible()
	defer stop()
	s := download.OpenStore(c.settings)
	defer s.Close()
	options := store.CollectOptions{
		DryRun: c.options.Bool("dry-run"), DropUnreachable: c.options.Bool("drop-unreachable"),
	}
	if c.options.IsSet("release") {
		if c.options.String("release") == "" {
			return c.misuse("--release needs a folder; . is this one")
		}
		options.Release, _ = filepath.Abs(c.options.String("release"))
	}
	s.HasDropped = project.HasDropped
	collection, err := s.Collect(ctx, options)
	if err != nil {
		return err
	}
	say := c.settings.Report
	forget, remove, free := "Forgot", "Removed", "Freed"
	if options.DryRun {
		forget, remove, free = "Would forget", "Would remove", "Would free"
	}
	for _, user := range collection.Kept {
		say.Warn("%v is unreachable, so its files are kept: %s; "+
			"if it is gone for good, add --drop-unreachable", user, user.Reason)
	}
	for _, view := range slices.Sorted(maps.Keys(collection.Running)) {
		say.Info("Keeping view %s, which process %d uses", view, collection.Running[view])
	}
	for _, user := range collection.Forgotten {
		say.Info("%s %v: %s", forget, user, user.Reason)
	}
	if c.wantsJSON() {
		return c.printJSON(collection)
	}
	if len(collection.Views) == 0 && len(collection.Archives) == 0 && collection.Freed == 0 {
		fmt.Fprintln(c.out, "Nothing to remove")
		return nil
	}
	for _, archive := range collection.Archives {
		fmt.Fprintln(c.out, remove, report.Line(archive))
	}
	_, err = fmt.Fprintf(c.out, "%s %v: %s and %s\n",
		free, collection.Freed, counted(collection.Files, "file"), counted(len(collection.Views), "view"))
	if collection.Linked > 0 {
		say.Info("Another %v stays on the disk for redirected virtualenvs, until `gpuenv restore` or their deletion",
			collection.Linked)
	}
	return err
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
