package store

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"gpuenv/resolver/problem"
)

// hardLink is replaced by tests.
var hardLink = os.Link

// FindView gives the folder that BuildView would, and whether it is there and whole. It changes nothing.
func (s *Store) FindView(entries []Entry) (view string, built bool, err error) {
	r, err := s.newRecipe(entries)
	if err != nil {
		return "", false, err
	}
	view = s.own.view(seal(r).viewName())
	return view, r.isWhole(view), nil
}

// BuildView returns the folder that holds exactly these entries, in whatever order they come.
// It builds the folder unless it is there and whole. gc leaves it alone until Close, so give it a root before that.
func (s *Store) BuildView(ctx context.Context, entries []Entry) (string, error) {
	r, err := s.newRecipe(entries)
	if err != nil {
		return "", err
	}
	return s.buildView(ctx, r)
}

func (s *Store) buildView(ctx context.Context, r recipe) (string, error) {
	sealed := seal(r)
	name := sealed.viewName()
	view := s.own.view(name)
	err := s.change(ctx, func(se *session) error {
		if err := se.pin(name); err != nil {
			return err
		}
		if !holdsJSON(s.own.recipe(name), sealed) {
			if err := se.publishJSON(s.own.recipe(name), sealed); err != nil {
				return err
			}
		}
		if r.isWhole(view) {
			return nil
		}
		return s.publishView(se, r, view)
	})
	if err != nil && s.ignoreUnwritable(err) == nil && r.isWhole(view) {
		return view, nil
	}
	if err != nil {
		return "", s.Explain(err)
	}
	return view, nil
}

// isWhole is the quick check, by names and sizes. Verify does the thorough one.
func (r recipe) isWhole(view string) bool {
	for _, it := range r.Items {
		path := view + "/" + it.Path
		if it.Link != "" {
			if target, _ := os.Readlink(path); rawPath(target) != it.Link {
				return false
			}
		} else if info, err := os.Stat(path); err != nil || info.Size() != int64(it.Size)+int64(len(it.textIn(view))) {
			return false
		}
	}
	_, err := os.Stat(view)
	return err == nil
}

// publishView renames the view in last: whoever can see it can also see everything in it.
func (s *Store) publishView(se *session, r recipe, view string) error {
	draft := se.newName()
	defer os.RemoveAll(draft)
	if err := s.assemble(r, draft, view); err != nil {
		return err
	}
	damaged := se.newName()
	defer os.RemoveAll(damaged)
	if err := moveToTrash(view, damaged); err != nil {
		return err
	}
	if err := os.Rename(draft, view); err != nil {
		return err
	}
	return syncPath(filepath.Dir(view))
}

func (s *Store) assemble(r recipe, draft, view string) error {
	if err := os.Mkdir(draft, 0o777); err != nil {
		return err
	}
	unsynced, made := []string{draft}, map[string]bool{draft: true}
	for _, it := range r.Items {
		path := draft + "/" + it.Path
		if parent := filepath.Dir(path); !made[parent] {
			if err := os.MkdirAll(parent, 0o777); err != nil {
				return err
			}
			for ; !made[parent]; parent = filepath.Dir(parent) {
				made[parent], unsynced = true, append(unsynced, parent)
			}
		}
		if err := s.place(it, path, view); err != nil {
			return err
		}
		if it.Link == "" && it.Digest.IsZero() {
			unsynced = append(unsynced, path)
		}
	}
	return syncAll(unsynced)
}

func (s *Store) place(it item, path, view string) error {
	switch {
	case it.Link != "":
		return os.Symlink(string(it.Link), path)
	case it.Digest.IsZero() && it.Executable:
		return os.WriteFile(path, []byte(it.textIn(view)), 0o555)
	case it.Digest.IsZero():
		return os.WriteFile(path, []byte(it.textIn(view)), 0o444)
	}
	object, _ := s.findObject(it.Digest, it.Size)
	if object == "" {
		return problem.Failed("the store has lost the file for %s", it.Path).
			Hint("run `gpuenv store verify --repair`, then the command again")
	}
	if it.Executable {
		_ = makeExecutable(object) // it is already, unless somebody changed that
	}
	if hardLink(object, path) == nil {
		return nil
	}
	// A relative link keeps working where the home is mounted at another path.
	if inside, own := strings.CutPrefix(object, string(s.own)+"/"); own {
		object = strings.Repeat("../", strings.Count(it.Path, "/")+2) + inside
	}
	return os.Symlink(object, path)
}
