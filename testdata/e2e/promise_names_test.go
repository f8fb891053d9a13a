package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestPromiseGoNames(t *testing.T) {
	eachRelease(t, func(t *testing.T, release pastRelease) {
		path, err := outputOf(goCommand(moduleRoot, "go", "tool", "-n", "apidiff"))
		skipUnlessRequired(t, "apidiff cannot be built; `make promises` downloads it", err)
		apidiff := func(dir string, args ...string) string {
			report, err := outputOf(goCommand(dir, strings.TrimSpace(path), args...))
			if err != nil {
				t.Fatal(err)
			}
			return report
		}
		then, now := filepath.Join(t.TempDir(), "then"), filepath.Join(t.TempDir(), "now")
		apidiff(release.source, "-m", "-w", then, "gpuenv")
		apidiff(moduleRoot, "-m", "-w", now, "gpuenv")
		// apidiff leaves out internal packages, and exits with 0 whatever it finds.
		if report := apidiff(moduleRoot, "-m", "-incompatible", then, now); report != "" {
			t.Errorf("exported Go names have changed incompatibly:\n%s", report)
		}
	})
}

func TestPromiseCommandsAndOptions(t *testing.T) {
	eachRelease(t, func(t *testing.T, release pastRelease) {
		w := newWorld(t)
		// With --help nothing is done, but a wrong command, option or kind of value is still refused.
		accepts := func(binary string, command []string, words ...string) bool {
			return w.finish(w.command(binary, slices.Concat(command, []string{"--help"}, words)...)).status == 0
		}
		for _, wrong := range []string{"--no-such-option", "--locked=x", "--env"} {
			if accepts(gpuenvPath, []string{"sync"}, wrong) {
				t.Fatalf("--help hides the wrong option %s, so this test would prove nothing", wrong)
			}
		}

		unlisted := w.unlistedOptions(release)
		commands, options := [][]string{{}}, 0
		for i := 0; i < len(commands); i++ {
			command := commands[i]
			help := w.run(release.binary, append(slices.Clone(command), "--help")...)
			for _, line := range helpSection(help, "COMMANDS") {
				for name := range strings.SplitSeq(line, ", ") {
					commands = append(commands, append(slices.Clone(command), name))
				}
			}
			if !accepts(gpuenvPath, command) {
				t.Errorf("`gpuenv %s` is gone", strings.Join(command, " "))
				continue
			}
			for _, option := range slices.Concat(optionsInHelp(help), unlisted) {
				if !accepts(release.binary, command, option) {
					continue
				}
				options++
				if !accepts(gpuenvPath, command, option) {
					t.Errorf("`gpuenv %s %s` is no longer accepted", strings.Join(command, " "), option)
				}
			}
			w.run("gpuenv", append(slices.Clone(command), "-h")...)
		}
		if len(commands) < 25 || options < 250 {
			t.Errorf("only %d commands and %d options were read from the release's help", len(commands), options)
		}
	})
}

// helpSection returns the first column of the lines below a heading.
func helpSection(help, heading string) []string {
	_, section, _ := strings.Cut(help, heading+":\n")
	section, _, _ = strings.Cut(section, "\n\n")
	var column []string
	for line := range strings.Lines(section) {
		first, _, _ := strings.Cut(strings.TrimSpace(line), "  ")
		column = append(column, first)
	}
	return column
}

// optionsInHelp turns "--env NAME, -e NAME" into "--env=x" and "-e=x".
func optionsInHelp(help string) []string {
	var options []string
	for _, line := range helpSection(help, "OPTIONS") {
		for spelling := range strings.SplitSeq(line, ", ") {
			option, placeholder, _ := strings.Cut(spelling, " ")
			switch {
			case placeholder == "N":
				option += "=1"
			case placeholder != "":
				option += "=x"
			}
			options = append(options, option)
		}
	}
	return options
}

// unlistedOptions are those that a command may take though its help does not say so:
// --json, and whatever the release's shell scripts pass. Users have those scripts installed.
func (w *world) unlistedOptions(release pastRelease) []string {
	options := []string{"--json"}
	for _, shell := range []string{"bash", "zsh", "fish"} {
		scripts := w.run(release.binary, "hook", shell) + w.run(release.binary, "completion", shell)
		options = append(options, regexp.MustCompile(`--[a-z][a-z-]*`).FindAllString(scripts, -1)...)
	}
	slices.Sort(options)
	return slices.Compact(options)
}

func TestPromiseVariables(t *testing.T) {
	eachRelease(t, func(t *testing.T, release pastRelease) {
		then, now := documentedVariables(t, release.source), documentedVariables(t, moduleRoot)
		if !then["GPUENV_HOME"] {
			t.Fatal("the release's manual was not read")
		}
		for name := range then {
			isForDevelopers := strings.HasPrefix(name, "GPUENV_TEST_") || strings.HasPrefix(name, "GPUENV_BENCH_")
			if !now[name] && !isForDevelopers {
				t.Errorf("%s is no longer in the manual", name)
			}
		}
	})
}

func documentedVariables(t *testing.T, source string) map[string]bool {
	names := map[string]bool{}
	for _, name := range matchesInFiles(t, source, "docs/*.md", `\b(GPUENV_[A-Z_]+)`) {
		names[name] = true
	}
	return names
}

// matchesInFiles returns the pattern's first group, wherever it matches in the files below dir that fit glob.
func matchesInFiles(t *testing.T, dir, glob, pattern string) []string {
	files, err := fs.Glob(os.DirFS(dir), glob)
	if err != nil {
		t.Fatal(err)
	}
	var found []string
	for _, file := range files {
		text, err := os.ReadFile(filepath.Join(dir, file))
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(text), -1) {
			found = append(found, match[1])
		}
	}
	return found
}
