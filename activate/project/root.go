package project

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"gpuenv/activate/internal/paths"
	"gpuenv/resolver/pydeps"
)

// ForNewProject moves Settings.Dir to where a project starts that no manifest marks yet: the nearest folder
// of the repository that has dependency files or a virtualenv, else the repository's root.
// Outside a repository nothing tells how far up to look, so the folder stays.
func ForNewProject(s Settings) Settings {
	root, ok := repositoryOf(s.Dir)
	if !ok {
		return s
	}
	dir := s.Dir
	for dir != root && !looksLikeProject(dir) {
		dir = filepath.Dir(dir)
	}
	if dir != s.Dir {
		s.Report.Info("Starting the project in %s; for one in this folder alone, use `gpuenv init`", dir)
	}
	s.Dir = dir
	return s
}

// repositoryOf finds the root of the user's repository that holds dir. The home folder does not
// count, since a manifest there would take in every project below it.
func repositoryOf(dir string) (string, bool) {
	home, _ := os.UserHomeDir()
	for ; dir != filepath.Dir(dir) && paths.Real(dir) != paths.Real(home); dir = filepath.Dir(dir) {
		for _, marker := range []string{".git", ".hg", ".jj"} { // in a worktree or a submodule, .git is a file
			if info, err := os.Lstat(filepath.Join(dir, marker)); err == nil {
				return dir, int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
			}
		}
	}
	return "", false
}

// looksLikeProject also counts dependency files that are broken, or in a format that gpuenv only has a note for.
func looksLikeProject(dir string) bool {
	python, notes, err := pydeps.Discover(os.DirFS(dir))
	if len(python.From) > 0 || len(notes) > 0 || err != nil {
		return true
	}
	return slices.ContainsFunc(paths.NamesIn(dir), func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name, "pyvenv.cfg"))
		return err == nil
	})
}
