package pydeps

import (
	"strings"

	"gpuenv/resolver/pydeps/internal/pysource"
)

// cfgEntry is a key of an INI file, with each line of its value.
type cfgEntry struct {
	section, key string
	lines        []pysource.Item
}

func parseINI(text string) []cfgEntry {
	var entries []cfgEntry
	section, number, inEntry := "", 0, false
	for line := range strings.Lines(text) {
		number++
		value := strings.TrimSpace(line)
		isIndented := line[0] == ' ' || line[0] == '\t'
		switch split := strings.IndexAny(value, "=:"); {
		case value == "" || value[0] == '#' || value[0] == ';':
			continue
		case isIndented && inEntry:
		case value[0] == '[':
			section, inEntry = strings.Trim(value, "[] "), false
			continue
		case split < 0:
			continue
		default:
			entries = append(entries, cfgEntry{section: section, key: strings.TrimSpace(value[:split])})
			value, inEntry = strings.TrimSpace(value[split+1:]), true
		}
		if last := &entries[len(entries)-1]; value != "" {
			last.lines = append(last.lines, pysource.Item{Text: value, Line: number})
		}
	}
	return entries
}

// requirements reads a value as setuptools does: one on each line, several on a single line, or "file: NAME, NAME".
func (e cfgEntry) requirements(project string) []pysource.Item {
	var items []pysource.Item
	for _, line := range e.lines {
		parts := []string{line.Text}
		names, isFile := strings.CutPrefix(line.Text, "file:")
		switch {
		case isFile:
			parts = strings.Split(names, ",")
		case strings.HasPrefix(line.Text, "%(") && strings.HasSuffix(line.Text, ")s"): // another extra
			parts[0] = project + "[" + line.Text[2:len(line.Text)-2] + "]"
		case len(e.lines) == 1 && !strings.ContainsAny(line.Text, `"'`):
			parts = strings.Split(line.Text, ";")
		}
		for _, part := range parts {
			items = append(items, pysource.Item{Text: strings.TrimSpace(part), Line: line.Line, IsFile: isFile})
		}
	}
	return items
}

func parseSetupCfg(text string) pysource.Setup {
	s := pysource.Setup{Name: "this-project"}
	for _, e := range parseINI(text) {
		if len(e.lines) == 0 && e.section != "options.extras_require" {
			continue
		}
		switch e.section + " " + strings.ReplaceAll(e.key, "-", "_") {
		case "metadata name":
			s.Name = e.lines[0].Text
		case "options python_requires":
			s.Python = e.lines[0].Text
		case "options install_requires":
			s.Requires = e.requirements(s.Name)
		case "options setup_requires":
			s.BuildRequires = e.requirements(s.Name)
		case "options dependency_links":
			s.Links = e.lines
		default:
			if e.section == "options.extras_require" {
				s.Extras = append(s.Extras, pysource.Extra{Name: e.key, Items: e.requirements(s.Name)})
			}
		}
	}
	return s
}
