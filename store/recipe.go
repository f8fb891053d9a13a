package store

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/problem"
)

// ViewPath, in an Entry's Text, is replaced by the view's own path.
const ViewPath = "@GPUENV_VIEW@"

// Entry is one name in a view. Exactly one of File, Link and Text is set; folders are implied.
type Entry struct {
	Path       string // slash-separated
	File       *File  // from a Listing, whose archive then lives as long as the view; a symlink keeps its target
	Link       string // a symlink: relative inside the view, or absolute for a file outside the store
	Text       string // a small generated file
	Executable bool   // for Text
}

// recipe is all that decides a view's content. A view's name is the start of its recipe's sha256.
type recipe struct {
	Store    rawPath           `json:"store,omitempty"` // only if a text names the view's path
	Archives []artifact.Digest `json:"archives"`
	Items    []item            `json:"items"`
}

type item struct {
	Path       string          `json:"path"`
	Digest     artifact.Digest `json:"sha256,omitzero"`
	Size       artifact.Size   `json:"size,omitempty"`
	Link       rawPath         `json:"link,omitempty"`
	Text       string          `json:"text,omitempty"`
	Executable bool            `json:"executable,omitempty"`
}

const viewNameLength = 32

func (s sealed) viewName() string { return s.Digest.String()[:viewNameLength] }

func (s *Store) newRecipe(entries []Entry) (recipe, error) {
	var r recipe
	for _, entry := range entries {
		it := item{Path: entry.Path, Link: rawPath(entry.Link), Text: entry.Text, Executable: entry.Executable}
		if file := entry.File; file != nil {
			it = item{
				Path: entry.Path, Digest: file.Digest, Size: file.Size,
				Link: rawPath(file.Link), Executable: file.Executable,
			}
			if !slices.Contains(r.Archives, file.archive) {
				r.Archives = append(r.Archives, file.archive)
			}
		}
		if strings.Contains(it.Text, ViewPath) {
			r.Store = rawPath(s.own)
		}
		r.Items = append(r.Items, it)
	}
	slices.SortFunc(r.Archives, func(a, b artifact.Digest) int { return slices.Compare(a[:], b[:]) })
	slices.SortFunc(r.Items, func(a, b item) int { return strings.Compare(a.Path, b.Path) })
	if err := r.check(); err != nil {
		return r, problem.BadInput("the locked archives do not fit in one view: %v", err).
			Hint("remove the library or [[archive]] that brings this path, then run `gpuenv lock`")
	}
	return r, nil
}

// check makes sure that building writes through no link, and that no relative link leads out.
func (r recipe) check() error {
	taken := make(map[string]bool, len(r.Items))
	for _, it := range r.Items {
		if err := checkEntryPath(it.Path); err != nil {
			return err
		}
		if taken[it.Path] {
			return fmt.Errorf("%q is given twice", it.Path)
		}
		taken[it.Path] = true
		link := string(it.Link)
		isRelative := link != "" && !path.IsAbs(link)
		if isRelative && strings.HasPrefix(path.Join(path.Dir(it.Path), link)+"/", "../") {
			return fmt.Errorf("the link %q points to %q, which leaves its folder", it.Path, it.Link)
		}
		for parent := path.Dir(it.Path); parent != "."; parent = path.Dir(parent) {
			if taken[parent] { // sorted, so a parent has come before
				return fmt.Errorf("%q lies below %q, which is a link or a file", it.Path, parent)
			}
		}
	}
	return nil
}

func (t tree) readRecipe(name string) (r recipe, err error) {
	var s sealed
	if err := readJSON(t.recipe(name), &s); err != nil {
		return r, err
	}
	if s.viewName() != name {
		return r, errBrokenSeal
	}
	if err := s.open(&r); err != nil {
		return r, err
	}
	return r, r.check()
}

func (it item) textIn(view string) string { return strings.ReplaceAll(it.Text, ViewPath, view) }
