package state

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"gpuenv/resolver/artifact"
)

const (
	maxHashed = 256 << 10
	maxStamps = 512 // of one project
)

// Watch is how a path looked when a result was worked out.
type Watch struct {
	Path      string `json:"path"`
	ByContent bool   `json:"by_content,omitempty"`
	Look      string `json:"look"`
}

// Contents watches files that people edit. A small one is hashed, as two edits can share a size and a time.
func Contents(paths ...string) []Watch { return watch(paths, true) }

// Paths watches files, folders and links, present or not, by what stat says of them.
func Paths(paths ...string) []Watch { return watch(paths, false) }

func watch(paths []string, byContent bool) []Watch {
	var all []Watch
	for _, path := range slices.Compact(slices.Sorted(slices.Values(paths))) {
		w := Watch{Path: path, ByContent: byContent}
		w.Look = w.now()
		all = append(all, w)
	}
	return all
}

// now leaves out the device, which differs between NFS clients, and ctime, which every new hard link changes.
func (w Watch) now() string {
	info, err := os.Stat(w.Path)
	if err != nil {
		return ""
	}
	if w.ByContent && info.Mode().IsRegular() && info.Size() <= maxHashed {
		data, _ := os.ReadFile(w.Path)
		return artifact.Sum(data).String()
	}
	return fmt.Sprint(info.Sys().(*syscall.Stat_t).Ino, info.Size(), info.ModTime().UnixNano())
}

// Key names a stamp: the project, and everything else that the result depends on and no Watch shows.
type Key struct {
	Project string
	Facts   []string
}

func (k Key) name() string {
	return filepath.Join("stamps", artifact.Sum([]byte(k.Project)).String()[:20], artifact.Sum([]byte(strings.Join(k.Facts, "\x00"))).String()[:32])
}

type stamp[T any] struct {
	Watches []Watch `json:"watches"`
	Result  T       `json:"result"`
}

// Recall returns what was remembered under key, if nothing that it watches has changed. It takes no lock and writes nothing.
func Recall[T any](h Home, key Key) (result T, ok bool) {
	_, ok = h.find(func(folder string) bool {
		var s stamp[T]
		text, err := os.ReadFile(filepath.Join(folder, key.name()))
		if err != nil || json.Unmarshal(text, &s) != nil || len(s.Watches) == 0 {
			return false
		}
		result = s.Result
		return !slices.ContainsFunc(s.Watches, func(w Watch) bool { return w.now() != w.Look })
	})
	return result, ok
}

// Remember keeps a result for Recall. A stamp that a crash cuts short does not parse, so it is not synced.
func Remember[T any](h Home, key Key, watches []Watch, result T) error {
	text, err := json.Marshal(stamp[T]{watches, result})
	if err != nil {
		return err
	}
	_, err = h.write(func(folder string) error {
		path := filepath.Join(folder, key.name())
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
		prune(filepath.Dir(path))
		draft := path + "." + rand.Text()
		defer os.Remove(draft)
		if err := os.WriteFile(draft, text, 0o644); err != nil {
			return err
		}
		return os.Rename(draft, path)
	})
	return err
}

// prune drops the older half of a project's stamps once there are too many, as each node and each PATH has its own.
func prune(folder string) {
	entries, _ := os.ReadDir(folder)
	if len(entries) < maxStamps {
		return
	}
	var infos []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			infos = append(infos, info)
		}
	}
	slices.SortFunc(infos, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, info := range infos[:len(infos)/2] {
		os.Remove(filepath.Join(folder, info.Name()))
	}
}
