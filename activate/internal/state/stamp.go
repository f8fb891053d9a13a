package state

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/recorder"
	"gpuenv/resolver/artifact"
)

// A project's folder of stamps has one file that lists the variables which its results have depended on.
// A stamp is named by the digest of its key and of those variables with their values,
// so callers with different PATHs each keep their own.
// A stamp holds the path, aspect and fingerprint of each watch, each ended by a NUL, and then the result as JSON.
const (
	variablesFile = "variables"
	maxStamps     = 512 // of one project
)

// Key says whose stamp it is: the project, and all that tells one call from another before anything is read.
type Key struct {
	Project string
	Facts   []string
}

func (k Key) folder() string {
	return filepath.Join("stamps", artifact.Sum([]byte(k.Project)).String()[:20])
}

func (k Key) stampName(variables []string, r *recorder.Recorder) string {
	facts := slices.Clone(k.Facts)
	for _, name := range variables {
		facts = append(facts, name, r.Getenv(name))
	}
	return artifact.Sum([]byte(strings.Join(facts, "\x00"))).String()[:32]
}

func readVariables(dir string) []string {
	text, _ := os.ReadFile(filepath.Join(dir, variablesFile))
	return strings.Fields(string(text))
}

// Recall returns what was remembered under key, if all that was read for it is unchanged.
// It takes no lock and writes nothing.
func Recall[T any](h Home, key Key, getenv func(string) string) (result T, ok bool) {
	_, ok = h.find(func(folder string) bool {
		dir := filepath.Join(folder, key.folder())
		text, _ := os.ReadFile(filepath.Join(dir, key.stampName(readVariables(dir), recorder.New(getenv))))
		watches, encoded := parseStamp(string(text))
		isCurrent := len(watches) > 0 && !slices.ContainsFunc(watches, recorder.Watch.Changed)
		return isCurrent && json.Unmarshal([]byte(encoded), &result) == nil
	})
	return result, ok
}

func parseStamp(text string) (watches []recorder.Watch, result string) {
	fields := strings.Split(text, "\x00")
	for ; len(fields) > 3; fields = fields[3:] {
		watch := recorder.Watch{Path: fields[0], Aspect: recorder.Aspect(fields[1]), Fingerprint: fields[2]}
		watches = append(watches, watch)
	}
	return watches, fields[0]
}

func formatStamp(watches []recorder.Watch, result any) ([]byte, error) {
	encoded, err := json.Marshal(result)
	if err != nil {
		return nil, err
	}
	// JSON puts U+FFFD in the place of bytes that are not UTF-8, which would make a path another path.
	if bytes.Contains(encoded, []byte(`\ufffd`)) || bytes.ContainsRune(encoded, '\ufffd') {
		return nil, errors.New("a path is not UTF-8")
	}
	var text []byte
	for _, w := range watches {
		text = append(text, w.Path+"\x00"+string(w.Aspect)+"\x00"+w.Fingerprint+"\x00"...)
	}
	return append(text, encoded...), nil
}

// Remember keeps a result for Recall, with what r has read.
// It needs no fsync, as a stamp that a crash cuts short does not parse.
func Remember[T any](h Home, key Key, r *recorder.Recorder, result T) error {
	text, err := formatStamp(r.Watches(), result)
	if err != nil {
		return err
	}
	_, err = h.write(func(folder string) error {
		dir := filepath.Join(folder, key.folder())
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return err
		}
		prune(dir)
		// The list only grows, or two callers that read different variables would keep hiding each other's stamps.
		// If another process replaces it meanwhile, this stamp is not found, which costs only time.
		listed := readVariables(dir)
		variables := slices.Compact(slices.Sorted(slices.Values(slices.Concat(listed, r.Variables()))))
		if !slices.Equal(variables, listed) {
			if err := replace(filepath.Join(dir, variablesFile), []byte(strings.Join(variables, "\n"))); err != nil {
				return err
			}
		}
		return replace(filepath.Join(dir, key.stampName(variables, r)), text)
	})
	return err
}

func replace(path string, text []byte) error {
	draft := path + "." + rand.Text()
	defer os.Remove(draft)
	if err := os.WriteFile(draft, text, 0o644); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

// prune drops the older half of a project's stamps once there are too many, as each node and each PATH has its own.
func prune(folder string) {
	entries, _ := os.ReadDir(folder)
	if len(entries) < maxStamps {
		return
	}
	var infos []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && entry.Name() != variablesFile {
			infos = append(infos, info)
		}
	}
	slices.SortFunc(infos, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, info := range infos[:len(infos)/2] {
		os.Remove(filepath.Join(folder, info.Name()))
	}
}
