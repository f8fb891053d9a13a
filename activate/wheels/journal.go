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

	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
)

// These are relative to the environment's prefix.
const (
	ownFolder   = ".gpuenv/_wheels" // a project that is its own virtualenv keeps its links in .gpuenv too, and none has this name
	journalPath = ownFolder + "/journal.json"
	maxJournal  = 16 << 20

	librariesFormat = 1
	toolsFormat     = 2 // it also lists files that are no libraries, which a reader of format 1 must refuse
)

// journal lists an environment's redirects. It is written before the changes that it describes,
// so that after a kill it names all that may have been touched.
type journal struct {
	Format    int         `json:"format"`
	Env       string      `json:"env"`
	Project   string      `json:"project,omitempty"` // only for an environment outside the project
	Redirects []*redirect `json:"redirects"`

	text []byte // as it was read
}

type redirect struct {
	Component string          `json:"component"`
	Version   version.Version `json:"version"`
	CUDA      nvidia.Major    `json:"cuda,omitempty"`
	Package   string          `json:"package,omitempty"`
	Info      string          `json:"info,omitempty"` // the package's .dist-info, which shows that it is still installed
	Folder    string          `json:"folder"`
	Moved     []string        `json:"moved"` // now in <ownFolder>/<component>/<folder>
	Whole     bool            `json:"whole"`

	Release string   `json:"release"` // where the links lead
	To      []string `json:"to"`      // the same with digests, and for its needs too
	Views   []string `json:"views"`   // one, or the old and the new during a change
	Links   []string `json:"links"`   // to the component's own libraries
	Needs   []string `json:"needs"`   // to those that it needs
	Done    bool     `json:"done"`
}

func readJournal(prefix string) (*journal, error) {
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
	if err == nil && j.Format > toolsFormat {
		return nil, problem.BadInput("%s was written by a newer gpuenv", path).Hint("upgrade gpuenv, or run `gpuenv restore` with the one that wrote it")
	}
	if err == nil && slices.ContainsFunc(j.Redirects, (*redirect).isUnsafe) {
		err = errors.New("a path in it leaves the environment, or names no library")
	}
	if err != nil {
		return nil, problem.BadInput("%s is damaged: %w", path, err).
			Hint("make the virtualenv again, or delete %s and reinstall its nvidia-* wheels", filepath.Dir(path))
	}
	return j, nil
}

// format is the oldest that can hold the journal.
func (j *journal) format() int {
	if slices.ContainsFunc(j.Redirects, func(r *redirect) bool { return slices.ContainsFunc(r.Moved, isToolName) }) {
		return toolsFormat
	}
	return librariesFormat
}

func (r *redirect) isUnsafe() bool {
	return r == nil || !nvidia.IsName(r.Component) || !filepath.IsLocal(r.Folder) || r.Info != "" && !filepath.IsLocal(r.Info) ||
		slices.ContainsFunc(slices.Concat(r.Moved, r.Links, r.Needs), func(name string) bool {
			return strings.Contains(name, "/") || !nvidia.Soname(name).IsLibrary() && !isToolName(name)
		})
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

// owns reports whether name is still the link that gpuenv made.
func (r *redirect) owns(prefix, name string) bool {
	target, err := os.Readlink(filepath.Join(prefix, r.Folder, name))
	return err == nil && filepath.Base(target) == name && slices.ContainsFunc(r.Views, func(view string) bool { return strings.HasPrefix(target, view+"/") })
}

func (r *redirect) isInstalled(prefix string) bool {
	_, err := os.Stat(filepath.Join(prefix, r.Info))
	return err == nil
}

// isIntact is false after a kill, and once pip or uv has removed, upgraded or reinstalled the package.
func (r *redirect) isIntact(prefix string) bool {
	return r.Done && r.isInstalled(prefix) && !slices.ContainsFunc(r.Links, func(name string) bool { return !r.owns(prefix, name) })
}

func (r *redirect) isLive(prefix string) bool {
	return !slices.ContainsFunc(slices.Concat(r.Links, r.Needs), func(name string) bool {
		_, err := os.Stat(filepath.Join(prefix, r.Folder, name))
		return err != nil
	})
}

// owning finds the redirect that made the link name in folder.
func (j *journal) owning(prefix, folder, name string) *redirect {
	for _, r := range j.Redirects {
		if filepath.Join(prefix, r.Folder) == folder && (slices.Contains(r.Links, name) || slices.Contains(r.Needs, name)) && r.owns(prefix, name) {
			return r
		}
	}
	return nil
}

// find gives the redirect of a copy. One folder can hold two majors of a component.
func (j *journal) find(prefix string, c Copy) *redirect {
	for _, r := range j.Redirects {
		if r.Component == c.component && filepath.Join(prefix, r.Folder) == c.Folder && r.Version.Compare(c.release) == 0 &&
			(slices.Equal(r.Moved, c.names) || slices.Equal(r.Links, c.names)) {
			return r
		}
	}
	return nil
}
