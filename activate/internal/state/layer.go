package state

import (
	"fmt"
	"os"
	"path/filepath"

	"gpuenv/resolver/artifact"
)

// Layer is a flat folder that is named by its content, so machines that share a home each find their own.
type Layer struct {
	Kind  string            // the start of its name
	Texts map[string]string // by file name
	Links map[string]string
}

// IsEmpty reports whether the layer has no file, and so needs no folder.
func (l Layer) IsEmpty() bool { return len(l.Texts)+len(l.Links) == 0 }

func (l Layer) name() string {
	digest := artifact.Sum(fmt.Appendf(nil, "%q %q", l.Texts, l.Links))
	return filepath.Join("layers", l.Kind+"-"+digest.String()[:20])
}

func (l Layer) isIn(folder string) bool {
	dir := filepath.Join(folder, l.name())
	for name, text := range l.Texts {
		if info, err := os.Lstat(filepath.Join(dir, name)); err != nil || info.Size() != int64(len(text)) {
			return false
		}
	}
	for name, target := range l.Links {
		if now, _ := os.Readlink(filepath.Join(dir, name)); now != target {
			return false
		}
	}
	return true
}

// Find gives the layer's folder, or where it would be made, and writes nothing.
func (h Home) Find(l Layer) (folder string, exists bool) {
	if folder, exists = h.find(l.isIn); !exists && h != Temporary {
		folder = h.folder()
	}
	return filepath.Join(folder, l.name()), exists
}

// Make gives the layer's folder, and makes it unless it is there and whole.
func (h Home) Make(l Layer) (string, error) {
	if folder, exists := h.Find(l); exists {
		return folder, nil
	}
	folder, err := h.write(l.writeIn)
	return filepath.Join(folder, l.name()), err
}

func (l Layer) writeIn(folder string) error {
	dir := filepath.Join(folder, l.name())
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	// Each file is renamed in, as other processes may be making or using the same layer.
	// No process hands out the folder's path before all its files are there.
	drafts, err := os.MkdirTemp(filepath.Dir(dir), ".draft-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(drafts)
	publish := func(name string, err error) error {
		if err != nil {
			return err
		}
		return os.Rename(filepath.Join(drafts, name), filepath.Join(dir, name))
	}
	for name, text := range l.Texts {
		if err := publish(name, os.WriteFile(filepath.Join(drafts, name), []byte(text), 0o444)); err != nil {
			return err
		}
	}
	for name, target := range l.Links {
		if err := publish(name, os.Symlink(target, filepath.Join(drafts, name))); err != nil {
			return err
		}
	}
	return nil
}
