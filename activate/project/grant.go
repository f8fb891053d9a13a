package project

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gpuenv/activate/internal/atomicfile"
	"gpuenv/activate/internal/paths"
	"gpuenv/resolver/artifact"
)

// grant is what the user has allowed a project. Its file has the terms, an empty line, and a line for each
// Python environment that may be edited. That alone allows the hook and the sources, as in release 0.1.0.
// A grant that lacks either starts with a line such as "only hook", so that 0.1.0
// takes it for lapsed and not for whole.
type grant struct {
	terms         string // with the empty line
	hook, sources bool
	edits         string // lines
	indexes       string // lines, one for each index of the dependency files that a lock may ask
}

const partialMark = "only"

func grantLine(kind, value string) string { return kind + " " + strconv.Quote(value) + "\n" }

func editLine(venv string) string { return grantLine("may-edit", paths.Real(venv)) }

func (g grant) mayEdit(venv string) bool { return strings.Contains("\n"+g.edits, "\n"+editLine(venv)) }

const askMark = "may-ask"

func askLine(index artifact.Address) string { return grantLine(askMark, index.String()) }

func (g grant) mayAsk(index artifact.Address) bool {
	return g.sources && strings.Contains("\n"+g.indexes, "\n"+askLine(index))
}

func readGrant(file string) (grant, error) {
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return grant{}, nil
	}
	g, text := grant{hook: true, sources: true}, string(data)
	if strings.HasPrefix(text, partialMark) {
		first, rest, _ := strings.Cut(text, "\n")
		words := strings.Fields(first)
		g.hook, g.sources, text = slices.Contains(words, "hook"), slices.Contains(words, "sources"), rest
	}
	terms, lines, isWhole := strings.Cut(text, "\n\n")
	if err != nil || !isWhole {
		return grant{}, err
	}
	g.terms = terms + "\n\n"
	for line := range strings.Lines(lines) {
		if strings.HasPrefix(line, askMark) {
			g.indexes += line
		} else {
			g.edits += line
		}
	}
	return g, nil
}

// write removes the file of a grant that allows nothing.
func (g grant) write(file string) error {
	var first string
	switch {
	case g.hook && g.sources:
	case g.hook:
		first = partialMark + " hook\n"
	case g.sources:
		first = partialMark + " sources\n"
	case g.edits != "":
		first = partialMark + "\n"
	default:
		if err := os.Remove(file); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o777); err != nil {
		return err
	}
	return atomicfile.Write(file, []byte(first+g.terms+g.edits+g.indexes))
}
