package cli

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"gpuenv/resolver/problem"
)

// commandLine is the arguments sorted by role. urfave/cli stops reading flags at the first
// argument and knows no flag of a parent, so it is given only the path and the flags.
type commandLine struct {
	path  []string // the command and its subcommand
	flags []string
	args  []string
	rest  []string // what follows "--", or the program that a verbatim command runs
}

func splitLine(commands []command, words []string) (commandLine, error) {
	var line commandLine
	current := command{children: commands}
	for i := 0; i < len(words); i++ {
		switch word := words[i]; {
		case word == "--":
			line.rest = words[i+1:]
			return line, nil
		case current.linkFlags && strings.HasPrefix(word, "-l"):
			line.args = append(line.args, word)
		case len(word) > 1 && word[0] == '-':
			takesValue, err := line.checkFlag(current, word)
			if err != nil {
				return line, err
			}
			line.flags = append(line.flags, word)
			if takesValue && i+1 < len(words) {
				i++
				line.flags = append(line.flags, words[i])
			}
		case word == "help" && len(line.path) == 0:
			line.flags = append(line.flags, "--help")
		case len(current.children) > 0:
			next := slices.IndexFunc(current.children, func(c command) bool { return c.name == word })
			if hint := hintForOthersCommand(word); next < 0 && hint != "" && len(line.path) == 0 {
				return line, problem.BadInput("unknown command %q", word).Hint("%s", hint)
			} else if next < 0 {
				return line, line.unknown("command", word, namesOf(current.children))
			}
			current, line.path = current.children[next], append(line.path, word)
		case current.verbatim:
			line.rest = words[i:]
			return line, nil
		default:
			line.args = append(line.args, word)
		}
	}
	return line, nil
}

// checkFlag refuses an unknown flag, and reports whether a known one takes the next word as its value.
func (line commandLine) checkFlag(current command, word string) (takesValue bool, err error) {
	name, _, hasValue := strings.Cut(strings.TrimLeft(word, "-"), "=")
	known := []string{"--help", "--version"}
	for _, flag := range current.allFlags() {
		if slices.Contains(flag.Names(), name) {
			return !hasValue && flag.(cli.DocGenerationFlag).TakesValue(), nil
		}
		known = append(known, "--"+flag.Names()[0])
	}
	if slices.Contains([]string{"h", "help", "V", "version"}, name) {
		return false, nil
	}
	return false, line.unknown("option", word, known)
}

func (line commandLine) unknown(kind, word string, known []string) error {
	if nearest, ok := problem.Nearest(word, known); ok {
		return problem.BadInput("unknown %s %q", kind, word).Hint("did you mean `%s`?", nearest)
	}
	return line.misuse("unknown %s %q", kind, word)
}

func (line commandLine) misuse(format string, args ...any) error {
	return problem.BadInput(format, args...).
		Hint("see `%s --help`", strings.Join(append([]string{"gpuenv"}, line.path...), " "))
}

// hintForOthersCommand names gpuenv's equivalent of a command of pip, uv or conda. It returns "" for any other word.
func hintForOthersCommand(word string) string {
	switch word {
	case "update", "upgrade":
		return "`gpuenv lock --upgrade [NAME...]` moves the lock to newer releases"
	case "clean", "prune", "gc", "cache":
		return "`gpuenv store gc` frees what no project uses"
	case "activate":
		return "`gpuenv shell` starts a shell with the locked libraries, " +
			"and `eval \"$(gpuenv env)\"` gives them to this one"
	case "deactivate":
		return "leave `gpuenv shell` with `exit`, and undo `gpuenv env` with `eval \"$(gpuenv env --undo)\"`"
	case "status", "info", "check":
		return "`gpuenv doctor` says what loads, `gpuenv list` what is locked, " +
			"and `gpuenv lock --check` whether the lock is up to date"
	case "uninstall", "rm":
		return "`gpuenv remove NAME` takes a library out of the project"
	}
	return ""
}
