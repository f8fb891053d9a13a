package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

const regenerate = "make docs"

// The reference pages are made from the commands' own descriptions.
func TestManualIsCurrent(t *testing.T) {
	for name, want := range map[string]string{"../docs/commands.md": markdownManual(), "../docs/gpuenv.1": manPage()} {
		if os.Getenv("UPDATE") != "" {
			if err := os.WriteFile(name, []byte(want), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if got, _ := os.ReadFile(name); string(got) != want {
			t.Errorf("%s is out of date: run `%s`", name, regenerate)
		}
	}
}

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	for _, c := range leaves(commands(), "") {
		if c.summary == "" || len(c.examples) == 0 {
			t.Errorf("`gpuenv %s` needs a summary and an example", c.name)
		}
		for _, example := range c.examples {
			_, line, ok := strings.Cut(example, "gpuenv ")
			line, _, _ = strings.Cut(line, "#")
			if end := strings.IndexAny(line, ")|&"); end >= 0 {
				line = line[:end]
			}
			if _, err := splitLine(commands(), strings.Fields(line)); ok && err != nil {
				t.Errorf("%s: %v", example, err)
			}
		}
	}
}

// leaves lists what can be run, by full name and sorted.
func leaves(all []command, parent string) (found []command) {
	for _, c := range all {
		if c.name = parent + c.name; c.run != nil {
			found = append(found, c)
		}
		found = append(found, leaves(c.children, c.name+" ")...)
	}
	slices.SortFunc(found, func(a, b command) int { return strings.Compare(a.name, b.name) })
	return found
}

// row is a term and its meaning.
type row struct{ term, meaning string }

func optionRows(flags []cli.Flag) (rows []row) {
	for _, flag := range visible(flags) {
		term := "--" + flag.Names()[0]
		for _, alias := range flag.Names()[1:] {
			term = strings.Repeat("-", min(len(alias), 2)) + alias + ", " + term
		}
		described := flag.(cli.DocGenerationFlag)
		meaning := described.GetUsage()
		if value := placeholder(flag); described.TakesValue() && value != "" {
			term, meaning = term+" "+value, strings.Replace(meaning, "`"+value+"`", value, 1)
		}
		rows = append(rows, row{term, meaning})
	}
	return rows
}

func (c command) ownOptions() []row {
	rows := optionRows(c.flags)
	if c.json {
		rows = append(rows, row{"--json", "print JSON"})
	}
	return rows
}

func (c command) usage() string {
	return strings.TrimSpace("gpuenv " + c.name + " [options] " + c.args)
}

const commonRules = `Options may come before or after a command's arguments, except that run stops reading at the program.
The project is the nearest folder upwards with a gpuenv.toml. Data goes to stdout, and all else to stderr.`

var exitStatuses = []row{
	{"0", "done"},
	{"1", "the answer is no: a conflict, a stale lock, an error found by the doctor, a failed verify"},
	{"2", "bad usage or a bad file, including an archive whose paths leave its folder"},
	{"3", "the network, a digest or the disk failed"},
	{"126, 127", "run could not start the program, or find it; otherwise its status is the program's"},
	{"130", "interrupted"},
}

var settingVariables = []row{
	{"GPUENV_HOME", "the store and caches; by default $XDG_DATA_HOME/gpuenv"},
	{"GPUENV_INDEX", "a URL or folder shaped like NVIDIA's /compute, whose manifests replace the built-in list of releases; with it, wheels and conda packages come only from a source that is named too"},
	{"GPUENV_PYPI", "the package index, a URL or folder, that NVIDIA's wheels come from; by default the ones that pip and uv are set up with, else PyPI"},
	{"GPUENV_CONDA", "the conda channel, a URL or folder, that conda packages come from; by default conda-forge"},
	{"GPUENV_MIRROR", "URLs or folders, with commas, that serve the same bytes at the same paths and are tried first"},
	{"GPUENV_SHARED", "other GPUENV_HOME folders, with colons, that are read before anything is downloaded"},
	{"GPUENV_ASK_UV", "if 0, lock goes by gpuenv's own tables, and does not ask uv what it would install"},
	{"GPUENV_OFFLINE", "if 1, use no network; folders still work"},
	{"GPUENV_NO_ATTACH", "if set, an attached Python starts as if it were not"},
	{"GPUENV_HTTP_TIMEOUT", "seconds of silence before a download is tried again; by default 20"},
	{"GPUENV_SYSROOT", "a folder that stands for / when gpuenv looks at the host; for tests"},
	{"HTTPS_PROXY, HTTP_PROXY, NO_PROXY, NETRC", "as for other programs"},
}

func markdownManual() string {
	var page strings.Builder
	table := func(left, right string, rows []row) {
		fmt.Fprintf(&page, "\n| %s | %s |\n|---|---|\n", left, right)
		escape := strings.NewReplacer("|", `\|`)
		for _, r := range rows {
			fmt.Fprintf(&page, "| `%s` | %s |\n", escape.Replace(r.term), escape.Replace(r.meaning))
		}
	}
	fmt.Fprintf(&page, "# Commands\n\n<!-- Made by `%s`. Edit the commands in cli/. -->\n\n| Command | Does |\n|---|---|\n", regenerate)
	for _, c := range leaves(commands(), "") {
		fmt.Fprintf(&page, "| [`%s`](#gpuenv-%s) | %s |\n", c.name, strings.ReplaceAll(c.name, " ", "-"), c.summary)
	}
	page.WriteString("\n## On every command\n\n" + commonRules + "\n")
	table("Option", "Meaning", optionRows(commonFlags()))
	table("Variable", "Meaning", settingVariables)
	table("Exit status", "Meaning", exitStatuses)
	for _, c := range leaves(commands(), "") {
		fmt.Fprintf(&page, "\n## gpuenv %s\n\n`%s`: %s.\n", c.name, c.usage(), c.summary)
		for _, paragraph := range paragraphs(c.about) {
			if isLaidOut(paragraph) {
				paragraph = "```text\n" + paragraph + "\n```"
			} else if !strings.Contains(paragraph, "`") {
				paragraph = strings.ReplaceAll(paragraph, "<", `\<`)
			}
			page.WriteString("\n" + paragraph + "\n")
		}
		if options := c.ownOptions(); options != nil {
			table("Option", "Meaning", options)
		}
		fmt.Fprintf(&page, "\n```sh\n%s\n```\n", strings.Join(c.examples, "\n"))
	}
	return page.String()
}

func paragraphs(text string) []string {
	return slices.DeleteFunc(strings.Split(text, "\n\n"), func(p string) bool { return p == "" })
}

// isLaidOut tells a paragraph with columns or indented lines, which must not be wrapped again.
func isLaidOut(paragraph string) bool { return strings.Contains(paragraph, "  ") }

func manPage() string {
	var page strings.Builder
	escape := strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "\n", "\n\\&").Replace
	list := func(rows []row) {
		for _, r := range rows {
			fmt.Fprintf(&page, ".TP\n\\fB%s\\fR\n\\&%s\n", escape(r.term), escape(r.meaning))
		}
	}
	fmt.Fprintf(&page, `.\" Made by: %s
.TH GPUENV 1 "" gpuenv "User Commands"
.SH NAME
gpuenv \- a locked stack of GPU libraries for each project
.SH SYNOPSIS
.B gpuenv
COMMAND [options] [arguments]
.SH DESCRIPTION
gpuenv locks one set of NVIDIA libraries that suits a project, and makes that set the one that loads.
.PP
%s
.SH OPTIONS
`, regenerate, escape(commonRules))
	list(optionRows(commonFlags()))
	page.WriteString(".SH COMMANDS\n")
	for _, c := range leaves(commands(), "") {
		fmt.Fprintf(&page, ".SS \"%s\"\n%s.\n", escape(c.usage()), escape(strings.ToUpper(c.summary[:1])+c.summary[1:]))
		for _, paragraph := range paragraphs(c.about) {
			if isLaidOut(paragraph) {
				fmt.Fprintf(&page, ".PP\n.nf\n\\&%s\n.fi\n", escape(paragraph))
			} else {
				fmt.Fprintf(&page, ".PP\n\\&%s\n", escape(paragraph))
			}
		}
		list(c.ownOptions())
		fmt.Fprintf(&page, ".PP\n.RS 4\n.nf\n\\&%s\n.fi\n.RE\n", escape(strings.Join(c.examples, "\n")))
	}
	page.WriteString(".SH ENVIRONMENT\n")
	list(settingVariables)
	page.WriteString(".SH EXIT STATUS\n")
	list(exitStatuses)
	page.WriteString(".SH FILES\n")
	list([]row{{"gpuenv.toml", "what the project asks for"}, {"gpuenv.lock", "what it gets; commit it"}, {".gpuenv/default", "a link to the current view"}})
	return page.String()
}
