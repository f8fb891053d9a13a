// Package cli is gpuenv's command line. Each command has a file that parses, calls and prints.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"gpuenv/activate"
	"gpuenv/activate/report"
	"gpuenv/resolver/problem"
)

// release is set by the linker in `make dist`.
var release = "0.1.0"

// command describes one command. The help, the completions and the manual are all made from it.
type command struct {
	name       string
	args       string // as in a usage line: "SPEC..."; empty if it takes none
	summary    string
	about      string   // paragraphs, wrapped by hand
	examples   []string // command lines
	flags      []cli.Flag
	json       bool // it has data to print as JSON
	verbatim   bool // everything from its first argument on belongs to another program
	linkFlags  bool // a word such as -lcublas is an argument
	writesHome bool // it may write to GPUENV_HOME otherwise than through an activation
	run        func(*call) error
	children   []command
}

// commands lists them in the order of the help: by what a project needs first.
func commands() []command {
	return []command{
		initCommand(), addCommand(), removeCommand(), lockCommand(), syncCommand(), installCommand(),
		runCommand(), shellCommand(), envCommand(), hookCommand(), allowCommand(), denyCommand(),
		listCommand(), whyCommand(), searchCommand(), doctorCommand(), whichCommand(),
		attachCommand(), rpathCommand(), restoreCommand(),
		storeCommand(), mirrorCommand(), exportCommand(), completionCommand(),
	}
}

// exitStatus ends gpuenv with that status and no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// Main runs the command line and returns the exit status.
func Main(args []string) int {
	err := dispatch(args[1:])
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if errors.Is(err, context.Canceled) {
		fmt.Fprintln(os.Stderr, "gpuenv: interrupted; run the command again to finish")
		return 130
	}
	report.Failure(os.Stderr, err)
	return int(problem.StatusOf(err))
}

func dispatch(args []string) error {
	if len(args) > 1 && args[0] == fromPython {
		return answerPython(args[1], args[2:])
	}
	all := commands()
	line, err := splitLine(all, args)
	if err != nil {
		return err
	}
	app := &cli.App{
		Name:                      "gpuenv",
		Usage:                     "a locked stack of GPU libraries for each project",
		UsageText:                 "gpuenv COMMAND [options] [arguments]",
		Version:                   release,
		Flags:                     commonFlags(),
		HideHelpCommand:           true,
		HideVersion:               true, // urfave's own flag would take -v
		DisableSliceFlagSeparator: true,
		ExitErrHandler:            func(*cli.Context, error) {},
		OnUsageError:              usageError,
		Action: func(c *cli.Context) error {
			if c.Bool("version") {
				_, err := fmt.Println("gpuenv", release)
				return err
			}
			return cli.ShowAppHelp(c)
		},
	}
	app.Flags = append(app.Flags, toggle("version", "print gpuenv's version", "V"))
	for _, c := range all {
		// Only the overview of `gpuenv --help` needs every command. Building just one keeps a warm `run` fast.
		if len(line.path) == 0 || line.path[0] == c.name {
			app.Commands = append(app.Commands, c.build(line))
		}
	}
	return app.Run(slices.Concat([]string{"gpuenv"}, line.path, line.flags))
}

// build makes urfave/cli's form of the command. Its action takes the arguments from line.
func (c command) build(line commandLine) *cli.Command {
	built := &cli.Command{
		Name: c.name, Usage: c.summary, ArgsUsage: c.args, Description: c.about,
		Flags: c.allFlags(), HideHelpCommand: true, OnUsageError: usageError,
	}
	if len(c.examples) > 0 {
		built.Description += "\n\nExamples:\n  " + strings.Join(c.examples, "\n  ")
	}
	for _, child := range c.children {
		built.Subcommands = append(built.Subcommands, child.build(line))
	}
	built.Action = func(flags *cli.Context) error {
		if c.run == nil {
			return problem.BadInput("`gpuenv %s` needs a subcommand", c.name).
				Hint("use one of: %s", strings.Join(namesOf(c.children), ", "))
		}
		if extra := slices.Concat(line.args, line.rest); c.args == "" && len(extra) > 0 {
			return line.misuse("`gpuenv %s` takes no argument, and got %q", c.name, extra[0])
		}
		call, err := newCall(flags, line)
		if err != nil {
			return err
		}
		if c.writesHome && !flags.Bool("dry-run") {
			defer activate.KeepHomeOwner(call.settings)()
		}
		return c.run(call)
	}
	return built
}

func (c command) allFlags() []cli.Flag {
	flags := slices.Concat(c.flags, commonFlags())
	// A command without data accepts --json too, so that a script can pass it everywhere.
	return append(flags, &cli.BoolFlag{Name: "json", Usage: "print JSON", Hidden: !c.json, DisableDefaultText: true})
}

func commonFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "directory", Aliases: []string{"C"}, Usage: "start in `DIR`"},
		&cli.StringFlag{Name: "env", Aliases: []string{"e"}, Usage: "use the named environment `NAME`"},
		toggle("offline", "use no network"),
		toggle("quiet", "print only warnings and errors", "q"),
		toggle("verbose", "say more", "v"),
	}
}

// toggle is a flag without a value.
func toggle(name, usage string, aliases ...string) cli.Flag {
	return &cli.BoolFlag{Name: name, Aliases: aliases, Usage: usage, DisableDefaultText: true}
}

func usageError(c *cli.Context, err error, _ bool) error {
	return problem.BadInput("%w", err).Hint("see `%s --help`", c.Command.HelpName)
}

func namesOf(commands []command) []string {
	var names []string
	for _, c := range commands {
		names = append(names, c.name)
	}
	return names
}
