package doctor

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/report"
)

// nextSteps is what to do about a failure that the doctor cannot explain.
func (r *Report) nextSteps() remedy {
	if len(r.Probes) > 0 {
		return advise("write a report to ask with", "gpuenv doctor --probe --report")
	}
	return advise("where it failed, try each framework, watch the command itself, or write a report to ask with",
		"gpuenv doctor --probe", "gpuenv doctor -- COMMAND", "gpuenv doctor --report --log FILE")
}

// Print writes the verdict, each finding with its evidence and fix, and what was checked.
// The parts of a library take one line unless the level is verbose; a quiet one stops after the findings.
func (r *Report) Print(w io.Writer, level report.Level) error {
	var text strings.Builder
	text.WriteString(r.Verdict + "\n")
	if r.isUnexplained() {
		if r.Likeliest != "" {
			writeTree(&text, []string{"its likeliest line: " + r.Likeliest})
		}
		fmt.Fprintf(&text, "  next: %s\n", strings.ReplaceAll(r.nextSteps().String(), "\n", "\n    "))
	}
	for _, f := range r.Findings {
		fmt.Fprintf(&text, "\n%s[%s]: %s\n", f.Severity, f.Kind, report.Line(f.Summary))
		writeTree(&text, f.Evidence)
		fmt.Fprintf(&text, "  fix: %s\n", strings.ReplaceAll(f.Fix, "\n", "\n    "))
	}
	if level == report.Quiet {
		return writePlain(w, text.String())
	}
	text.WriteString("\nChecked:\n")
	writeTree(&text, r.Checked)
	if len(r.Probes) > 0 {
		text.WriteString("\nProbed:\n")
		writeTree(&text, r.probeLines())
	}
	for _, loaded := range []bool{true, false} {
		if lines := r.libraryLines(loaded, level == report.Verbose); len(lines) > 0 {
			text.WriteString(map[bool]string{true: "\nLoaded:\n", false: "\nWould load:\n"}[loaded])
			writeTree(&text, lines)
		}
	}
	return writePlain(w, text.String())
}

func (r *Report) probeLines() (lines []string) {
	for _, result := range r.Probes {
		lines = append(lines, result.Package)
		for _, step := range result.Steps {
			lines = append(lines, strings.TrimSuffix(fmt.Sprintf("  %s %s: %s", step.Name, step.State, step.Detail),
				": "))
		}
	}
	return lines
}

func (r *Report) libraryLines(loaded, all bool) []string {
	libraries := slices.DeleteFunc(slices.Clone(r.Libraries), func(l Library) bool { return l.Loaded != loaded })
	// A library's line has the name of its main part.
	mains := filter(libraries, func(l Library) bool { return all || isMain(l.Soname) })
	libraries = appendOnce(mains, libraries...)
	group := func(l Library) string {
		component, ok := componentOf(l.Soname)
		if all || !ok {
			return l.Path
		}
		return fmt.Sprint(filepath.Dir(l.Path), component.Name, suffixOf(l.Soname).Major(), l.Version.Prefix(3))
	}
	var dirs, lines []string
	sizes, width := map[string]int{}, 0
	for _, l := range libraries {
		if sizes[group(l)]++; sizes[group(l)] == 1 {
			dirs, width = appendOnce(dirs, filepath.Dir(l.Path)), max(width, len(l.Soname))
		}
	}
	for _, dir := range dirs {
		lines = append(lines, dir)
		for _, l := range libraries {
			if size := sizes[group(l)]; filepath.Dir(l.Path) == dir && size > 0 {
				line := fmt.Sprintf("  %-*s  %-10s  %s", width, l.Soname, cmp.Or(l.Version.String(), "-"), l.Rule)
				if size > 1 {
					line += ", with " + count(size-1, "more part")
				}
				lines, sizes[group(l)] = append(lines, line), 0
			}
		}
	}
	return lines
}

// writeTree draws lines as branches, and those that start with two spaces as twigs of the line above.
func writeTree(text *strings.Builder, lines []string) {
	isBranch := func(line string) bool { return !strings.HasPrefix(line, "  ") }
	for i, line := range lines {
		rest := lines[i+1:]
		moreBranches := slices.ContainsFunc(rest, isBranch)
		trunk, last := "", !moreBranches
		if !isBranch(line) {
			if trunk, last = "   ", len(rest) == 0 || isBranch(rest[0]); moreBranches {
				trunk = "│  "
			}
		}
		fork := "├─ "
		if last {
			fork = "└─ "
		}
		text.WriteString("  " + trunk + fork + report.Line(strings.TrimSpace(line)) + "\n")
	}
}

func writePlain(w io.Writer, text string) error {
	_, err := io.WriteString(report.Writer(w), text)
	return err
}

func (c Copy) String() string {
	if details := strings.Trim(c.Version.String()+", "+c.Note, ", "); details != "" {
		return c.Path + " (" + details + ")"
	}
	return c.Path
}

// Print writes the winner, the rule that decided, and the losers.
func (a *Answer) Print(w io.Writer) error {
	var text strings.Builder
	var lines []string
	if a.Winner == nil {
		text.WriteString(report.Line(a.Name) + " is not found\n")
	} else {
		fmt.Fprintln(&text, report.Line(a.Winner.String()))
		lines = append(lines, "wins by "+a.Winner.Reason)
	}
	lines = append(lines, "asked for by "+cmp.Or(a.AskedBy, "a program with no run path"))
	for _, c := range a.Losers {
		if c.Rule == "" {
			lines = append(lines, fmt.Sprint("not searched: ", c))
		} else {
			lines = append(lines, fmt.Sprintf("loses: %s, by %s", c, c.Reason))
		}
	}
	for _, c := range a.Frameworks {
		lines = append(lines, fmt.Sprintf("%s gets %s, by %s", c.Framework, c.Path, c.Reason))
	}
	if a.Attached != "" {
		lines = append(lines, a.Attached)
	}
	writeTree(&text, lines)
	return writePlain(w, text.String())
}
