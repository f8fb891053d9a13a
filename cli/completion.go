package cli

import (
	"embed"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"gpuenv/activate/export"
	"gpuenv/activate/project"
	"gpuenv/activate/shell"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/nvidia"
)

//go:embed completions
var completionScripts embed.FS

func completionCommand() command {
	return command{
		name:    "completion",
		args:    "SHELL",
		summary: "print the Tab completion for bash, zsh or fish",
		about: `It completes commands, options, libraries, formats and the project's
environments. The packages of gpuenv install it already.`,
		examples: []string{
			"gpuenv completion bash > ~/.local/share/bash-completion/completions/gpuenv",
			"source <(gpuenv completion zsh)",
			"gpuenv completion fish > ~/.config/fish/completions/gpuenv.fish",
		},
		flags: []cli.Flag{&cli.BoolFlag{Name: "candidates", Hidden: true}},
		run:   printCompletion,
	}
}

func printCompletion(c *call) error {
	if c.options.Bool("candidates") && len(c.rest) > 0 {
		_, err := fmt.Fprintln(c.out, strings.Join(candidates(c.settings, c.rest), "\n"))
		return err
	}
	if len(c.args) != 1 {
		return c.misuse("`gpuenv completion` needs one shell: bash, zsh or fish")
	}
	name, err := shell.Parse(c.args[0])
	if err != nil {
		return err
	}
	script, err := completionScripts.ReadFile("completions/gpuenv." + string(name))
	if err == nil {
		_, err = c.data.Write(script)
	}
	return err
}

// candidates completes the last of the words after "gpuenv". The first line tells the shell's script what to offer:
//
//	files, folders   the shell's own completion of those
//	command N        the completion of another program, whose name is word N
//	words            the lines that follow, each a word and perhaps a tab and its meaning
func candidates(settings project.Settings, words []string) []string {
	current, last := command{children: commands()}, len(words)-1
	var option cli.Flag // the one that awaits its value
	for i, word := range words[:last] {
		switch child := slices.IndexFunc(current.children, func(c command) bool { return c.name == word }); {
		case word == "=": // bash splits there
		case option != nil:
			option = nil
		case word == "--":
			return []string{fmt.Sprint("command ", i+2)}
		case strings.HasPrefix(word, "-"):
			option = valueFlag(current, word)
		case child >= 0:
			current = current.children[child]
		case current.verbatim:
			return []string{fmt.Sprint("command ", i+1)}
		}
	}
	typed := strings.TrimPrefix(words[last], "=")
	if name, value, ok := strings.Cut(typed, "="); ok && valueFlag(current, name) != nil {
		option, typed = valueFlag(current, name), value
	}
	switch {
	case option != nil && option.Names()[0] == "env":
		return offer(typed, envNames(settings))
	case option != nil:
		return valuesFor(placeholder(option), typed)
	case strings.HasPrefix(typed, "-"):
		return offer(typed, optionWords(current))
	case current.verbatim:
		return []string{fmt.Sprint("command ", last+1)}
	case len(current.children) > 0:
		var names []string
		for _, child := range current.children {
			names = append(names, child.name+"\t"+child.summary)
		}
		return offer(typed, names)
	}
	return valuesFor(current.args, typed)
}

// valueFlag returns the option that word names, if a value must follow it.
func valueFlag(c command, word string) cli.Flag {
	for _, flag := range c.allFlags() {
		isNamed := strings.HasPrefix(word, "-") && slices.Contains(flag.Names(), strings.TrimLeft(word, "-"))
		if isNamed && flag.(cli.DocGenerationFlag).TakesValue() {
			return flag
		}
	}
	return nil
}

// placeholder is the word that an option's usage puts in backquotes.
func placeholder(flag cli.Flag) string {
	_, rest, _ := strings.Cut(flag.(cli.DocGenerationFlag).GetUsage(), "`")
	name, _, _ := strings.Cut(rest, "`")
	return name
}

func visible(flags []cli.Flag) []cli.Flag {
	return slices.DeleteFunc(slices.Clone(flags), func(flag cli.Flag) bool {
		return !flag.(cli.VisibleFlag).IsVisible()
	})
}

func optionWords(c command) []string {
	words := []string{"--help\tshow help"}
	for _, flag := range visible(c.allFlags()) {
		usage := strings.ReplaceAll(flag.(cli.DocGenerationFlag).GetUsage(), "`", "")
		words = append(words, "--"+flag.Names()[0]+"\t"+usage)
	}
	return words
}

// valuesFor completes the first placeholder of a usage such as "[NAME...]".
func valuesFor(usage, typed string) []string {
	var values []string
	switch first, _, _ := strings.Cut(usage, " "); strings.Trim(first, "[].") {
	case "DIR":
		return []string{"folders"}
	case "FILE", "PATH":
		return []string{"files"}
	case "SHELL", "PROGRAM", "bash|zsh|fish":
		values = []string{string(shell.Bash), string(shell.Zsh), string(shell.Fish)}
	case "PLATFORM":
		for _, platform := range artifact.Platforms() {
			values = append(values, string(platform))
		}
	case "FORMAT":
		for _, format := range export.Formats() {
			values = append(values, format.Name+"\t"+format.Summary)
		}
	case "SPEC", "NAME":
		values = []string{"cuda\ta release of the toolkit"}
		for _, component := range nvidia.Components() {
			values = append(values, component.Name+"\t"+component.Title)
		}
	}
	return offer(typed, values)
}

func envNames(settings project.Settings) (names []string) {
	settings.Report = nil
	if p, err := project.Open(settings); err == nil {
		for _, env := range p.Manifest.Envs {
			names = append(names, env.Name)
		}
	}
	return names
}

func offer(typed string, words []string) []string {
	words = slices.DeleteFunc(words, func(word string) bool { return !strings.HasPrefix(word, typed) })
	slices.Sort(words)
	return append([]string{"words"}, words...)
}
