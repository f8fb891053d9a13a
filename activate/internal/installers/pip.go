package installers

import (
	"cmp"
	"os"
	"runtime"
	"strings"

	"gpuenv/activate/host"
	"gpuenv/activate/internal/paths"
)

// readPip follows pip.pypa.io/en/stable/topics/configuration. A later file overrides an earlier one,
// [install] overrides [global], and a variable overrides them all.
func readPip() indexConfig {
	values := map[pipKey]string{}
	for _, file := range pipFiles() {
		readINI(readFile(file), values)
	}
	option := func(name string) string {
		variable := "PIP_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
		inFiles := cmp.Or(values[pipKey{"install", name}], values[pipKey{"global", name}])
		return strings.TrimSpace(cmp.Or(os.Getenv(variable), inFiles))
	}
	s := indexConfig{
		main: option("index-url"), extra: strings.Fields(option("extra-index-url")),
		noIndex: isTrue(option("no-index")),
	}
	for link := range strings.FieldsSeq(option("find-links")) {
		if rest, ok := strings.CutPrefix(link, "~/"); ok {
			link = inHome(rest)
		}
		s.links = append(s.links, link)
	}
	return s
}

func pipFiles() []string {
	named := os.Getenv("PIP_CONFIG_FILE")
	if named == os.DevNull {
		return nil
	}
	files := append(systemFiles("pip/pip.conf"), host.Path("/etc/pip.conf"))
	if paths.IsFile(named) {
		return append(files, named)
	}
	files = append(files, inHome(".pip/pip.conf"), userFile("pip/pip.conf"))
	if runtime.GOOS == "darwin" {
		files = append(files, inHome("Library/Application Support/pip/pip.conf"))
	}
	return files
}

type pipKey struct{ section, name string }

// readINI reads the format of Python's configparser,
// in which a value goes on over the lines that are indented further than its name.
func readINI(text string, values map[pipKey]string) {
	var key pipKey
	keyIndent := 0
	for line := range strings.Lines(text) {
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		line = strings.TrimSpace(line)
		switch separator := strings.IndexAny(line, "=:"); {
		case line == "" || line[0] == '#' || line[0] == ';':
		case key.name != "" && indent > keyIndent:
			values[key] += "\n" + line
		case line[0] == '[':
			section, _, _ := strings.Cut(line[1:], "]")
			key = pipKey{section: section}
		case separator > 0:
			name := strings.ToLower(strings.TrimSpace(line[:separator]))
			key.name, keyIndent = strings.TrimPrefix(strings.ReplaceAll(name, "_", "-"), "--"), indent
			values[key] = strings.TrimSpace(line[separator+1:])
		}
	}
}
