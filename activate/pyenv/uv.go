package pyenv

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"gpuenv/activate/internal/recorder"
)

// uvWorkspace is [tool.uv.workspace]. Both lists hold patterns of folders.
type uvWorkspace struct{ Members, Exclude []string }

// uvPrefix is where uv keeps the project's environment.
// It is "" if uv keeps none, or keeps it in the project's own .venv.
// See https://docs.astral.sh/uv/concepts/projects/config/#project-environment-path.
func uvPrefix(r *recorder.Recorder, root string, project pyproject) string {
	if managed := project.Tool.UV.Managed; managed != nil && !*managed {
		return ""
	}
	named := r.Getenv("UV_PROJECT_ENVIRONMENT")
	if workspace := uvWorkspaceOf(r, root); workspace != "" {
		return resolve(workspace, cmp.Or(named, ".venv"))
	}
	if named == "" {
		return ""
	}
	return resolve(root, named)
}

// uvWorkspaceOf returns the folder of the workspace that has the project as a member, or "".
// Members share its environment. As uv does, it asks only the nearest pyproject.toml above.
func uvWorkspaceOf(r *recorder.Recorder, root string) string {
	for dir := root; dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		var above pyproject
		if !readTOML(r, filepath.Join(dir, pyprojectName), &above) {
			continue
		}
		member, _ := filepath.Rel(dir, root)
		if above.Tool.UV.Workspace.has(member) && mayDecideFor(r, filepath.Join(dir, pyprojectName), root) {
			return dir
		}
		break
	}
	return ""
}

// mayDecideFor keeps a file that another user has left in /tmp from choosing the Python of every project below it.
func mayDecideFor(r *recorder.Recorder, file, root string) bool {
	fileInfo, errFile := r.Stat(file)
	rootInfo, errRoot := r.Stat(root)
	if errFile != nil || errRoot != nil {
		return false
	}
	trusted := []uint32{0, uint32(os.Geteuid()), rootInfo.Sys().(*syscall.Stat_t).Uid}
	return slices.Contains(trusted, fileInfo.Sys().(*syscall.Stat_t).Uid)
}

func (w uvWorkspace) has(member string) bool {
	matches := func(pattern string) bool {
		return matchFolders(strings.Split(filepath.Clean(pattern), "/"), strings.Split(member, "/"))
	}
	return slices.ContainsFunc(w.Members, matches) && !slices.ContainsFunc(w.Exclude, matches)
}

// matchFolders is filepath.Match name by name, with ** for any number of folders.
func matchFolders(pattern, names []string) bool {
	// matched[i] says whether the pattern so far matches the first i names.
	matched := make([]bool, len(names)+1)
	matched[0] = true
	for _, part := range pattern {
		next := make([]bool, len(matched))
		for i := range next {
			if part == "**" {
				next[i] = matched[i] || i > 0 && next[i-1]
			} else if i > 0 && matched[i-1] {
				next[i], _ = filepath.Match(part, names[i-1])
			}
		}
		matched = next
	}
	return matched[len(names)]
}
