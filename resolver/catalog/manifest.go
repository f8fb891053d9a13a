package catalog

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/table"
	"gpuenv/resolver/version"
)

const toolkitProduct = "cuda"

// ManifestID names one of an index's manifests.
type ManifestID struct {
	Product string // "cudnn"
	Label   string // "9.1.0", exactly as in the file's name
}

// Path is where the manifest lies below the index's root.
func (id ManifestID) Path() string { return id.Product + "/redist/redistrib_" + id.Label + ".json" }

// Products lists the folders of an index that can hold the named components, or any component if none is named.
func Products(names ...string) []string {
	// cuBLAS also has a folder of its own, for patches between toolkits.
	products := []string{"cublas"}
	for _, c := range nvidia.Components() {
		isWanted := len(names) == 0 || slices.Contains(names, c.Name)
		if isWanted && !c.InToolkit() && c.Product != "" {
			products = append(products, c.Product)
		}
	}
	slices.Sort(products)
	return append([]string{toolkitProduct}, slices.Compact(products)...)
}

// Manifests picks the manifests worth reading from the file names in a product's folder.
func Manifests(product string, files []string) []ManifestID {
	var ids []ManifestID
	for _, file := range files {
		label, hasPrefix := strings.CutPrefix(file, "redistrib_")
		label, hasSuffix := strings.CutSuffix(label, ".json")
		number, _, _ := strings.Cut(label, "-")
		v, err := version.Parse(number)
		isManifest := hasPrefix && hasSuffix && err == nil
		if !isManifest || strings.Contains(file, "/") || artifact.CheckPath(file) != nil {
			continue
		}
		// cuDNN 8 has four-part labels beside the three-part ones, with only one CUDA variant each.
		if product == "cudnn" && v.Len() == 4 && slices.Contains(files, "redistrib_"+v.Prefix(3).String()+".json") {
			continue
		}
		ids = append(ids, ManifestID{product, label})
	}
	slices.SortFunc(ids, func(a, b ManifestID) int { return strings.Compare(a.Label, b.Label) })
	return slices.Compact(ids)
}

//go:embed data/skipped.tsv
var skippedTable string

var skipped = sync.OnceValue(func() map[string]string {
	reasons := map[string]string{}
	for _, row := range table.Read(skippedTable, func(row table.Row) table.Row { return row }) {
		for _, key := range row.Words("keys") {
			reasons[key] = row.Text("reason")
		}
	}
	return reasons
})

// Skipped says why a component of NVIDIA's manifests is never locked.
func Skipped(name string) (reason string, ok bool) {
	reason, ok = skipped()[strings.ReplaceAll(name, "-", "_")]
	return reason, ok
}

type object map[string]json.RawMessage

// asObject returns nil for anything but an object: manifests mix strings, lists and objects at every level.
func asObject(raw json.RawMessage) (o object) {
	if len(raw) == 0 || raw[0] != '{' || json.Unmarshal(raw, &o) != nil {
		return nil
	}
	return o
}

// text reads a string or a number.
func (o object) text(key string) string {
	var text string
	if json.Unmarshal(o[key], &text) != nil {
		return string(o[key])
	}
	return text
}

// AddManifest reads one of NVIDIA's manifests. An entry that cannot be trusted is kept as unusable, with the reason.
func (c *Catalog) AddManifest(id ManifestID, data []byte) error {
	var top object
	if err := json.Unmarshal([]byte(strings.TrimPrefix(string(data), "\ufeff")), &top); err != nil {
		return fmt.Errorf("%s is not a JSON manifest: %w", id.Path(), err)
	}
	for _, key := range slices.Sorted(maps.Keys(top)) {
		component := asObject(top[key])
		// The manifests before CUDA 11.4.2 have another schema and no digests; they fall out here.
		v, err := version.Parse(component.text("version"))
		name := nvidia.Named(key).Name
		if name == compatName && err == nil {
			c.addCompat(id, v, component)
		}
		if _, skip := Skipped(name); skip || err != nil || !nvidia.IsName(name) {
			continue
		}
		for _, platform := range artifact.Platforms() {
			entry := asObject(component[string(platform)])
			if entry == nil {
				entry = asObject(component["linux-all"])
			}
			c.addEntries(id, Build{Name: name, Version: v, Platform: platform}, entry)
		}
	}
	c.markRead(id)
	return nil
}

// addEntries adds a platform's entry, or one for each CUDA variant in it.
func (c *Catalog) addEntries(id ManifestID, b Build, entry object) {
	if entry["relative_path"] == nil {
		for _, variant := range slices.Sorted(maps.Keys(entry)) {
			if inner := asObject(entry[variant]); inner["relative_path"] != nil {
				b.CUDA = majorAfter(variant, "cuda")
				c.addEntries(id, b, inner)
			}
		}
		return
	}
	number, _, _ := strings.Cut(id.Label, "-")
	if release, err := version.Parse(number); err == nil && id.Product == toolkitProduct {
		b.CUDA, b.Toolkits = nvidia.Major(release.Major()), []version.Version{release}
	}
	relative := entry.text("relative_path")
	if b.CUDA == 0 {
		b.CUDA = max(majorAfter(id.Label, "-cuda"), majorAfter(relative, "_cuda"))
	}
	var err error
	if b.Archive, err = readArchive(id, relative, entry); err != nil {
		b.Unusable = id.Path() + ": " + err.Error()
	}
	c.Add(b)
}

func readArchive(id ManifestID, relative string, entry object) (artifact.Archive, error) {
	archive := artifact.Archive{Path: path.Join(id.Product, "redist", relative)}
	if path.IsAbs(relative) || artifact.CheckPath(archive.Path) != nil {
		return archive, fmt.Errorf("the path %q leaves the index's folder", relative)
	}
	size, err := strconv.ParseInt(entry.text("size"), 10, 64)
	if err != nil || size <= 0 {
		return archive, fmt.Errorf("the size %q is not a number of bytes", entry.text("size"))
	}
	archive.Size = artifact.Size(size)
	archive.Digest, err = artifact.ParseDigest(entry.text("sha256"))
	return archive, err
}

// majorAfter reads the 13 of "cuda13" or "cuda13.2".
func majorAfter(text, marker string) nvidia.Major {
	_, rest, _ := strings.Cut(text, marker)
	number, _ := strconv.Atoi(rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))])
	return nvidia.Major(number)
}
