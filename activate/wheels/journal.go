package wheels

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"gpuenv/activate/internal/paths"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
)

// These are relative to the environment's prefix.
const (
	// A project that is its own virtualenv keeps its links in .gpuenv too. The _ keeps this name apart from theirs.
	ownFolder   = ".gpuenv/_wheels"
	journalPath = ownFolder + "/journal.json"
	draftPath   = ownFolder + "/.draft"
	maxJournal  = 16 << 20

	// In format 1 the links lead to a view, and only libraries are moved. It is still read.
	journalFormat = 2
)

// journal lists an environment's redirects. It is written before the changes that it describes,
// so that after a kill it names all that may have been touched.
type journal struct {
	Format    int         `json:"format"`
	Env       string      `json:"env"`
	Project   string      `json:"project,omitempty"` // only for an environment outside the project
	Redirects []*redirect `json:"redirects"`

	text      []byte // as it was read
	hasFolder bool   // gpuenv has files in the environment, if only what a kill has left
}

// redirect is the journal's record of one redirected copy. Its paths are relative to the environment's prefix.
type redirect struct {
	Component string          `json:"component"`
	Version   version.Version `json:"version"`
	CUDA      nvidia.Major    `json:"cuda,omitempty"`
	Package   string          `json:"package,omitempty"`
	Info      string          `json:"info,omitempty"` // the package's .dist-info, which shows that it is installed
	Folder    string          `json:"folder"`
	Moved     []string        `json:"moved"` // now in <ownFolder>/<component>/<folder>
	Whole     bool            `json:"whole"`

	Release string   `json:"release"` // where the links lead
	To      []string `json:"to"`      // the same with digests, and for its needs too
	Links   []string `json:"links"`   // to the component's own libraries
	Needs   []string `json:"needs"`   // to those that it needs
	Done    bool     `json:"done"`

	recovered bool // it is known only from its backups
}

func readJournal(prefix string) (*journal, error) {
	j, err := parseJournal(prefix)
	if err == nil {
		j.recoverRedirects(prefix)
	}
	return j, err
}

func parseJournal(prefix string) (*journal, error) {
	path := filepath.Join(prefix, journalPath)
	j := &journal{}
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return j, nil
	}
	if err == nil && (!info.Mode().IsRegular() || info.Size() > maxJournal) {
		err = errors.New("it is not a small, plain file")
	}
	if err == nil {
		j.text, err = os.ReadFile(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return j, nil
	}
	if err == nil {
		err = json.Unmarshal(j.text, j)
	}
	if err == nil && j.Format > journalFormat {
		return nil, problem.BadInput("%s was written by a newer gpuenv", path).
			Hint("upgrade gpuenv, or run `gpuenv restore` with the one that wrote it")
	}
	if err == nil && slices.ContainsFunc(j.Redirects, (*redirect).isUnsafe) {
		err = errors.New("a path in it leaves the environment, or names no library")
	}
	if err != nil {
		return nil, problem.BadInput("%s is damaged: %w", path, err).
			Hint("delete that one file and run the command again; " +
				"gpuenv then works the redirects out from their backups")
	}
	return j, nil
}

// isUnsafe reports whether a record would lead gpuenv outside the environment, or to a file that it never redirects.
// A journal may have come in a cloned repository.
func (r *redirect) isUnsafe() bool {
	if r == nil || !nvidia.IsName(r.Component) {
		return true
	}
	leavesEnvironment := !filepath.IsLocal(r.Folder) || r.Info != "" && !filepath.IsLocal(r.Info)
	return leavesEnvironment || slices.ContainsFunc(slices.Concat(r.Moved, r.Links, r.Needs), func(name string) bool {
		return strings.Contains(name, "/") || !nvidia.Soname(name).IsLibrary() && !isToolName(name)
	})
}

// lists reports whether the record has just these targets and links.
func (r *redirect) lists(to, links, needs []string) bool {
	return slices.Equal(r.To, to) && slices.Equal(r.Links, links) && slices.Equal(r.Needs, needs)
}

func (r *redirect) copy(prefix string) Copy {
	c := Copy{
		component: r.Component, release: r.Version, cuda: r.CUDA, owner: r.Package,
		Folder: filepath.Join(prefix, r.Folder), names: r.Moved, whole: r.Whole, inConda: r.Folder == "lib",
		soname: mainSoname(slices.Concat(r.Links, r.Moved)),
	}
	if r.Info != "" {
		c.info = filepath.Join(prefix, r.Info)
	}
	return c
}

func (r *redirect) backup() string { return filepath.Join(ownFolder, r.Component, r.Folder) }

func (r *redirect) hasMoved(name string) bool { return slices.Contains(r.Moved, name) }

func (r *redirect) hasLinked(name string) bool {
	return slices.Contains(r.Links, name) || slices.Contains(r.Needs, name)
}

// isOwnLink reports whether name, in r's folder, is still a link that gpuenv made.
func (r *redirect) isOwnLink(prefix, name string) bool {
	return isRedirectLink(filepath.Join(prefix, r.Folder, name))
}

// hasInfo reports whether the package that owns the copy is known, and its .dist-info is there.
func (r *redirect) hasInfo(prefix string) bool {
	return r.Info != "" && paths.Exists(filepath.Join(prefix, r.Info))
}

// isOutOfSight reports whether the copy is gone with no sign of an uninstall, so that it may yet come back.
// An installer leaves such a sign: the folder without the package's files, or another release of the package.
func (r *redirect) isOutOfSight(prefix string) bool {
	isInPlace := func(name string) bool {
		_, err := os.Lstat(filepath.Join(prefix, r.Folder, name))
		return err == nil
	}
	if slices.ContainsFunc(r.Moved, isInPlace) {
		return false
	}
	site, info := filepath.Split(filepath.Join(prefix, r.Info))
	project, _, _ := strings.Cut(info, "-")
	isReplaced := false
	for _, name := range paths.NamesIn(site) {
		// During an upgrade pip keeps the old files under names that start with ~, and moves them back if that fails.
		isPipsBackup := name[0] == '~' && strings.HasSuffix(info, strings.TrimLeft(name, "-~.=%0123456789"))
		if isPipsBackup && r.Info != "" && !r.hasInfo(prefix) {
			return true
		}
		isOtherRelease := name != info && strings.HasPrefix(name, project+"-") && strings.HasSuffix(name, ".dist-info")
		isReplaced = isReplaced || isOtherRelease
	}
	// No installer removes a folder that still holds links which its package did not bring.
	hasAddedLinks := slices.ContainsFunc(slices.Concat(r.Links, r.Needs), func(name string) bool {
		return !r.hasMoved(name)
	})
	return (!isReplaced || hasAddedLinks) && !paths.Exists(filepath.Join(prefix, r.Folder))
}

// isIntact reports whether the redirect was finished and all its links are still there.
// It is false after a kill, and once pip or uv has removed, upgraded or reinstalled the package.
func (r *redirect) isIntact(prefix string) bool {
	isInstalled := r.Info == "" || r.hasInfo(prefix)
	isReplaced := func(name string) bool { return !r.isOwnLink(prefix, name) }
	return r.Done && isInstalled && !slices.ContainsFunc(r.Links, isReplaced)
}

// isLive reports whether every link leads to a file.
func (r *redirect) isLive(prefix string) bool {
	return !slices.ContainsFunc(slices.Concat(r.Links, r.Needs), func(name string) bool {
		_, err := os.Stat(filepath.Join(prefix, r.Folder, name))
		return err != nil
	})
}

// ownerOfLink finds the redirect that made the link name in folder.
func (j *journal) ownerOfLink(prefix, folder, name string) *redirect {
	for _, r := range j.Redirects {
		if filepath.Join(prefix, r.Folder) == folder && r.hasLinked(name) && r.isOwnLink(prefix, name) {
			return r
		}
	}
	return nil
}

// find gives the redirect of a copy. One folder can hold two majors of a component.
func (j *journal) find(prefix string, c Copy) *redirect {
	for _, r := range j.Redirects {
		isSameRelease := r.Component == c.component && r.Version.Compare(c.release) == 0
		hasSameNames := slices.Equal(r.Moved, c.names) || slices.Equal(r.Links, c.names)
		if isSameRelease && hasSameNames && filepath.Join(prefix, r.Folder) == c.Folder {
			return r
		}
	}
	return nil
}

// isLinkedByAnother reports whether a second redirect in r's folder has a link of that name,
// as in CUDA 13's shared one.
func (j *journal) isLinkedByAnother(r *redirect, name string) bool {
	return slices.ContainsFunc(j.Redirects, func(other *redirect) bool {
		return other != r && other.Folder == r.Folder && other.hasLinked(name)
	})
}
