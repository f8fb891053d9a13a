// Package merge puts a new export into a file that holds an earlier one among the user's own lines.
//
// A statement is a line that is neither blank nor a comment, with the lines that a final backslash joins to it.
// An export ends with its seal: a comment that has, for each statement in order, the first three bytes
// of its sha256. So a later export can tell its own statements from the user's, wherever those stand.
// Comments and blank lines are always left as they are.
package merge

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Syntax is a format that is made of lines.
type Syntax struct {
	Format  string // as `gpuenv export` calls it
	Comment string // what starts a comment
}

// ErrForeign means that the file holds no export of this format.
var ErrForeign = errors.New("gpuenv did not write it")

// ErrSeveral means that the file holds more than one, which may be of different environments.
var ErrSeveral = errors.New("it holds several exports, and gpuenv cannot tell which to replace")

// EditedError means that one of gpuenv's own statements is no longer as it was written.
type EditedError struct {
	Before int    // it stood above this line
	Was    string // how it began, if that is known
}

func (e *EditedError) Error() string {
	return fmt.Sprintf("a line that gpuenv wrote above line %d was changed or removed", e.Before)
}

// line is one line of a file, or several that are joined.
type line struct {
	raw    string // with its line ends
	text   string // without carriage returns, or spaces at either end
	number int
}

func split(file string) []line {
	var lines []line
	number, continues := 0, false
	for raw := range strings.Lines(file) {
		number++
		text := strings.TrimSpace(raw)
		if continues {
			last := &lines[len(lines)-1]
			last.raw, last.text = last.raw+raw, last.text+"\n"+text
		} else {
			lines = append(lines, line{raw, text, number})
		}
		continues = strings.HasSuffix(text, ` \`) && (continues || !strings.HasPrefix(text, "#"))
	}
	return lines
}

func (l line) checksum() string { return fmt.Sprintf("%.3x", sha256.Sum256([]byte(l.text))) }

// key is what a statement has in common with its successor, such as a variable's name.
func (l line) key() string {
	if i := strings.IndexAny(l.text, "=,["); i >= 0 {
		return l.text[:i]
	}
	return l.text
}

func (s Syntax) isStatement(l line) bool {
	return l.text != "" && !strings.HasPrefix(l.text, s.Comment)
}

func (s Syntax) statements(text string) []line {
	return slices.DeleteFunc(split(text), func(l line) bool { return !s.isStatement(l) })
}

// isHeader reports whether a line starts an export. `>>` may have joined it to a last line that had no line end.
func (s Syntax) isHeader(l line) bool {
	return strings.Contains(l.text, s.Comment+" Made by `gpuenv export "+s.Format+"`")
}

func (s Syntax) sealStart() string {
	return s.Comment + " End of `gpuenv export " + s.Format + "`, which knows its own lines by these sums:"
}

func (s Syntax) isSeal(l line) bool { return strings.HasPrefix(l.text, s.sealStart()) }

// Seal returns the line that ends an export.
func (s Syntax) Seal(export string) string {
	seal := s.sealStart()
	for _, statement := range s.statements(export) {
		seal += " " + statement.checksum()
	}
	return seal + "\n"
}

// Result is a merged file.
type Result struct {
	Text     string
	SetAside []string // the starts of statements that may be the user's, and were made comments
}

// Merge replaces the export in a file with a new one, and seals that.
func (s Syntax) Merge(file, export string) (Result, error) {
	var result Result
	lines, found := split(file), false
	for len(lines) > 0 {
		part := lines[:s.firstPart(lines)]
		lines = lines[len(part):]
		var own []owned
		var err error
		switch {
		case s.isSeal(part[len(part)-1]):
			own, err = s.ownBySeal(part, export)
		case slices.ContainsFunc(part, s.isHeader):
			own, err = s.ownByShape(part, export)
		default:
			for _, l := range part {
				result.Text += l.raw
			}
			continue
		}
		if err != nil {
			return Result{}, err
		}
		if found {
			return Result{}, ErrSeveral
		}
		found = true
		result.Text += s.rewrite(part, own, export)
		for _, o := range own {
			if o.isDoubtful {
				result.SetAside = append(result.SetAside, part[o.index].key())
			}
		}
	}
	if !found {
		return Result{}, ErrForeign
	}
	return result, nil
}

// firstPart counts the lines up to the end of the first export: its seal, or else the next export's header.
func (s Syntax) firstPart(lines []line) int {
	hasHeader := false
	for i, l := range lines {
		if s.isSeal(l) {
			return i + 1
		}
		if s.isHeader(l) && hasHeader {
			return i
		}
		hasHeader = hasHeader || s.isHeader(l)
	}
	return len(lines)
}

// owned is one of gpuenv's statements in a part of a file.
type owned struct {
	index      int
	isDoubtful bool // it may hold something of the user's
}

// ownBySeal searches upwards from the seal, so that equal lines above the export stay the user's.
func (s Syntax) ownBySeal(part []line, export string) ([]owned, error) {
	var own []owned
	end := len(part) - 1
	sums := strings.Fields(strings.TrimPrefix(part[end].text, s.sealStart()))
	for _, sum := range slices.Backward(sums) {
		hasSum := func(l line) bool { return l.checksum() == sum }
		at := end - 1
		for at >= 0 && !hasSum(part[at]) {
			at--
		}
		if at < 0 {
			edited, fresh := &EditedError{Before: part[end].number}, s.statements(export)
			if i := slices.IndexFunc(fresh, hasSum); i >= 0 {
				edited.Was, _, _ = strings.Cut(fresh[i].text, "\n")
			}
			return nil, edited
		}
		own, end = append(own, owned{index: at}), at
	}
	slices.Reverse(own)
	return own, nil
}

// rewrite puts each new statement where its predecessor stood. One that has none follows the statement before it.
func (s Syntax) rewrite(part []line, own []owned, export string) string {
	fresh := s.statements(export)
	newAt := map[int]string{} // what comes after, or in the place of, a line of the part
	place := max(slices.IndexFunc(part, s.isHeader), 0)
	if len(own) > 0 {
		place = own[0].index
	}
	unmatched := own
	for _, statement := range fresh {
		hasSameKey := func(o owned) bool { return part[o.index].key() == statement.key() }
		if i := slices.IndexFunc(unmatched, hasSameKey); i >= 0 {
			place, unmatched = unmatched[i].index, unmatched[i+1:]
		}
		newAt[place] += statement.raw
	}
	// The seal stays where it is. An export that had none gets it after its last statement.
	sealAt := len(part) - 1
	if !s.isSeal(part[sealAt]) {
		sealAt = place
		if len(own) > 0 {
			sealAt = own[len(own)-1].index
		}
	}
	newAt[sealAt] += s.Seal(export)

	lineEnd := "\n"
	if strings.HasSuffix(part[0].raw, "\r\n") {
		lineEnd = "\r\n"
	}
	var text strings.Builder
	for i, l := range part {
		added := newAt[i]
		switch o := slices.IndexFunc(own, func(o owned) bool { return o.index == i }); {
		case o >= 0 && own[o].isDoubtful:
			added = s.Comment + " Before this export: " + strings.ReplaceAll(l.text, "\n", " ") + "\n" + added
		case o < 0 && !s.isSeal(l):
			text.WriteString(l.raw)
			if added != "" && !strings.HasSuffix(l.raw, "\n") {
				added = "\n" + added
			}
		}
		text.WriteString(strings.ReplaceAll(added, "\n", lineEnd))
	}
	return text.String()
}
