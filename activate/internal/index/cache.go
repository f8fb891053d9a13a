package index

import (
	"encoding/json"
	"os"
	"path/filepath"

	"gpuenv/activate/internal/atomicfile"
	"gpuenv/activate/internal/paths"
	"gpuenv/fetch"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/catalog"
)

// Cache is a folder for copies of an index's manifests, each at its path in the index. "" keeps none.
type Cache string

const validatorsSuffix = ".note"

// validators are kept beside a copy. They are what its server needs to answer that the copy is current.
type validators struct {
	fetch.Page
	// Release 0.1.0, or a second gpuenv, may replace the copy and leave this file.
	Digest artifact.Digest `json:"sha256"`
}

func (c Cache) file(id catalog.ManifestID) string { return filepath.Join(string(c), id.Path()) }

// read gives the zero Page if there is no copy. It drops one that is no manifest, as release 0.1.0 kept login pages.
func (c Cache) read(id catalog.ManifestID) fetch.Page {
	if c == "" {
		return fetch.Page{}
	}
	data, err := os.ReadFile(c.file(id))
	if err != nil || check(id, data) != nil {
		_ = os.Remove(c.file(id))
		return fetch.Page{}
	}
	var n validators
	text, _ := os.ReadFile(c.file(id) + validatorsSuffix)
	if json.Unmarshal(text, &n) != nil || n.Digest != artifact.Sum(data) {
		return fetch.Page{Data: data}
	}
	n.Data = data
	return n.Page
}

// write keeps a copy. It ignores failures, as without a copy the next read only takes longer.
func (c Cache) write(id catalog.ManifestID, page fetch.Page) {
	if c == "" || os.MkdirAll(filepath.Dir(c.file(id)), 0o777) != nil {
		return
	}
	if atomicfile.Write(c.file(id), page.Data) != nil {
		return
	}
	if text, err := json.Marshal(validators{page, artifact.Sum(page.Data)}); err == nil {
		_ = atomicfile.Write(c.file(id)+validatorsSuffix, text)
	}
}

func (c Cache) files(product string) []string {
	if c == "" {
		return nil
	}
	return paths.NamesIn(filepath.Join(string(c), product, "redist"))
}
