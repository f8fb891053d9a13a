package index

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"

	"gpuenv/activate/internal/atomicfile"
	"gpuenv/activate/internal/simple"
	"gpuenv/resolver/artifact"
)

// CacheIn gives the cache of an index in GPUENV_HOME. A folder needs none.
func CacheIn(home string, index artifact.Address) Cache {
	if !index.IsURL() {
		return ""
	}
	return Cache(filepath.Join(home, "index", artifact.Sum([]byte(index.String())).String()[:16]))
}

// cachedWheel is a simple.Wheel without its link, which may hold a secret.
type cachedWheel struct {
	File   string          `json:"file"`
	Digest artifact.Digest `json:"sha256"`
	Yanked bool            `json:"yanked,omitempty"`
}

// wheels gives the last listing of a project.
func (c Cache) wheels(project string) (wheels []simple.Wheel) {
	var kept []cachedWheel
	if json.Unmarshal(c.kept(project+".json"), &kept) != nil {
		return nil
	}
	for _, k := range kept {
		name, err := artifact.ParseWheelName(k.File)
		if err == nil && name.Project == project && filepath.Base(k.File) == k.File {
			wheels = append(wheels, simple.Wheel{WheelName: name, File: k.File, Digest: k.Digest, Yanked: k.Yanked})
		}
	}
	return wheels
}

func (c Cache) keepWheels(project string, wheels []simple.Wheel) {
	var kept []cachedWheel
	for _, w := range wheels {
		kept = append(kept, cachedWheel{w.File, w.Digest, w.Yanked})
	}
	if text, err := json.Marshal(kept); err == nil {
		c.keep(project+".json", text)
	}
}

// wheel gives the copy of a small wheel, or nil.
func (c Cache) wheel(w simple.Wheel) []byte {
	if data := c.kept(w.File); hasListedDigest(w, data) {
		return data
	}
	return nil
}

func (c Cache) kept(name string) []byte {
	if c == "" {
		return nil
	}
	data, _ := os.ReadFile(filepath.Join(string(c), "wheels", name))
	return data
}

// keep ignores failures, as write does.
func (c Cache) keep(name string, data []byte) {
	folder := filepath.Join(string(c), "wheels")
	if c != "" && !bytes.Equal(c.kept(name), data) && os.MkdirAll(folder, 0o777) == nil {
		_ = atomicfile.Write(filepath.Join(folder, name), data)
	}
}
