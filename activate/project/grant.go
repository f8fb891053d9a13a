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
)

// grant is what the user has allowed a project. Its file has the terms, an empty line, and a line for each
// Python environment that may be edited. That alone allows the hook and the sources, as in release 0.1.0.
// A grant that lacks either starts with a line such as "only hook", so that 0.1.0 takes it for lapsed and not for whole.
type grant struct {
	terms         string // with the empty line
	hook, sources bool
	edits         string // lines
}

const partialMark = "only"

func grantLine(kind, value string) string { return kind + " " + strconv.Quote(value) + "\n" }

func editLine(venv string) string { return grantLine("may-edit", paths.Real(venv)) }

func (g grant) mayEdit(venv string) bool { return strings.Contains("\n"+g.edits, "\n"+editLine(venv)) }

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
	terms, edits, isWhole := strings.Cut(text, "\n\n")
	if err != nil || !isWhole {
		return grant{}, err
	}
	g.terms, g.edits = terms+"\n\n", edits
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
	return atomicfile.Write(file, []byte(first+g.terms+g.edits))
}
