// Package installers finds the package indexes that the user's pip and uv are set up with.
//
// It reads the variables, and the user's and the system's files. It never reads a project's uv.toml or
// pyproject.toml, nor a virtualenv's pip.conf: those may come with a cloned repository. It runs no keyring.
package installers

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/host"
	"gpuenv/activate/internal/paths"
	"gpuenv/resolver/artifact"
)

// indexConfig is where one installer is set up to look for packages.
type indexConfig struct {
	main    string   // the index in PyPI's place, or ""
	extra   []string // more indexes
	links   []string // plain folders or pages of files
	noIndex bool
}

// Indexes lists the indexes in the order to try them.
// It begins with public, unless an installer's settings replace that.
func Indexes(public string) []artifact.Address {
	var main, extra, links []string
	isReplaced := false
	for _, s := range []indexConfig{readUV(), readPip()} {
		isReplaced, links = isReplaced || s.main != "" || s.noIndex, append(links, s.links...)
		if !s.noIndex {
			main, extra = append(main, s.main), append(extra, s.extra...)
		}
	}
	if !isReplaced {
		main = []string{public}
	}
	var all []artifact.Address
	for _, text := range slices.Concat(main, extra, links) {
		address := artifact.NewAddress(strings.TrimRight(text, "/")).Trusted()
		same := slices.IndexFunc(all, func(other artifact.Address) bool { return other.String() == address.String() })
		switch {
		case !address.IsURL() && !isFolder(address.String()):
		case same < 0:
			all = append(all, address)
		case !all[same].HasSecret():
			all[same] = address
		}
	}
	return all
}

// isFolder reports whether an absolute path is a folder.
// A relative one never counts, as it would lie in whatever project the command is run in.
func isFolder(path string) bool {
	info, err := os.Stat(path)
	return filepath.IsAbs(path) && err == nil && info.IsDir()
}

// inHome gives a path below the user's home, or "" if there is none.
func inHome(name string) string {
	if home := os.Getenv("HOME"); filepath.IsAbs(home) {
		return filepath.Join(home, name)
	}
	return ""
}

func userFile(name string) string {
	if folder := os.Getenv("XDG_CONFIG_HOME"); filepath.IsAbs(folder) {
		return filepath.Join(folder, name)
	}
	return inHome(".config/" + name)
}

func systemFiles(name string) []string {
	folders := slices.DeleteFunc(filepath.SplitList(os.Getenv("XDG_CONFIG_DIRS")), func(folder string) bool {
		return !filepath.IsAbs(folder)
	})
	if len(folders) == 0 {
		folders = []string{host.Path("/etc/xdg")}
	}
	for i, folder := range folders {
		folders[i] = filepath.Join(folder, name)
	}
	return folders
}

// readFile gives "" for a file that cannot be read. The installer itself will complain of that.
func readFile(path string) string {
	if !paths.IsFile(path) {
		return ""
	}
	text, _ := os.ReadFile(path)
	return strings.TrimPrefix(string(text), "\ufeff")
}

func isTrue(text string) bool {
	return slices.Contains([]string{"1", "true", "yes", "on", "y", "t"}, strings.ToLower(strings.TrimSpace(text)))
}
