package mirror

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/atomicfile"
	"gpuenv/activate/project"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/catalog"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
)

const (
	generatorKey = "generator"
	generator    = "gpuenv mirror"
)

// entry is an archive in one of NVIDIA's manifests, with two fields of gpuenv's own.
type entry struct {
	Relative string          `json:"relative_path"`
	Digest   artifact.Digest `json:"sha256"`
	Size     artifact.Size   `json:"size,string"`
	Source   artifact.Digest `json:"source_sha256,omitzero"` // of the archive that it was repacked from
	Static   bool            `json:"static,omitempty"`

	path string // below the folder
}

// object is a level of a manifest, which mixes text and objects.
type object = map[string]any

// place is the manifest that lists an archive, and the keys under which it does.
type place struct {
	manifest  catalog.ManifestID
	keys      []string // the component, the platform, and outside the toolkit the CUDA variant
	component lockfile.Component
}

// index is the folder's manifests, as far as the lock touches them.
type index struct {
	folder    string
	places    []place
	manifests map[catalog.ManifestID]object
}

func openIndex(ctx context.Context, settings project.Settings, lock *lockfile.Lock, options Options) (*index, error) {
	// The lock names one CUDA release that holds each archive, which will do if the catalog cannot name them all.
	settings.Report = nil
	known, err := project.Catalog(ctx, settings, false)
	if err != nil {
		known = &catalog.Catalog{}
	}
	x := &index{folder: options.Folder, manifests: map[catalog.ManifestID]object{}}
	for _, stack := range lock.Stacks {
		for _, c := range stack.Downloads() {
			if c.Provider == lockfile.FromArchive && !c.IsCustom() {
				x.places = append(x.places, placesOf(c, stack.Platform, known)...)
			}
		}
	}
	for i := range x.places {
		id := &x.places[i].manifest
		if !options.Recompress {
			// A mirror serves NVIDIA's bytes at NVIDIA's paths, so an excerpt must not take a manifest's name.
			id.Label += "-excerpt"
		}
		if x.manifests[*id], err = x.read(*id); err != nil {
			return nil, err
		}
	}
	return x, nil
}

func placesOf(c lockfile.Component, platform artifact.Platform, known *catalog.Catalog) []place {
	facts := nvidia.Named(c.Name)
	key := c.Name
	if len(facts.Keys) > 0 {
		key = facts.Keys[0]
	}
	var toolkits []version.Version
	if !c.Toolkit.IsZero() {
		toolkits = append(toolkits, c.Toolkit)
	}
	for _, build := range known.Builds(c.Name) {
		if build.Archive == c.Archive {
			toolkits = append(toolkits, build.Toolkits...)
		}
	}
	var places []place
	for _, release := range toolkits {
		id := catalog.ManifestID{Product: "cuda", Label: release.String()}
		places = append(places, place{id, []string{key, string(platform)}, c})
	}
	if len(places) > 0 {
		return places
	}
	product, _, _ := strings.Cut(c.Archive.Path, "/")
	if !slices.Contains(catalog.Products(c.Name), product) && facts.Product != "" {
		product = facts.Product
	}
	id := catalog.ManifestID{Product: product, Label: c.Version.String()}
	return []place{{id, []string{key, string(platform), "cuda" + c.CUDA.String()}, c}}
}

func (x *index) read(id catalog.ManifestID) (object, error) {
	file := filepath.Join(x.folder, id.Path())
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return object{generatorKey: generator, "release_label": id.Label, "release_product": id.Product}, nil
	} else if err != nil {
		return nil, err
	}
	var manifest object
	if json.Unmarshal(data, &manifest) != nil || manifest[generatorKey] != generator {
		return nil, problem.BadInput("%s was not written by `gpuenv mirror`, and would be changed", file).
			Hint("name another folder")
	}
	return manifest, nil
}

// descend makes the levels that are missing.
func descend(level object, keys []string) object {
	for _, key := range keys {
		inner, ok := level[key].(object)
		if !ok {
			inner = object{}
			level[key] = inner
		}
		level = inner
	}
	return level
}

// repacked finds what an earlier run made of an archive. Locks may name its digest, so it is never made again.
func (x *index) repacked(c lockfile.Component) (entry, bool) {
	for _, p := range x.places {
		if p.component.Archive != c.Archive {
			continue
		}
		var found any = x.manifests[p.manifest]
		for _, key := range p.keys {
			level, _ := found.(object)
			found = level[key]
		}
		var e entry
		data, _ := json.Marshal(found)
		if json.Unmarshal(data, &e) != nil {
			continue
		}
		isSameArchive := e.Source == c.Archive.Digest || e.Digest == c.Archive.Digest
		lacksStatic := c.Static && !e.Static
		if !isSameArchive || lacksStatic {
			continue
		}
		if e.path = path.Join(path.Dir(p.manifest.Path()), e.Relative); artifact.CheckPath(e.path) == nil {
			return e, true
		}
	}
	return entry{}, false
}

// save lists the copies in their manifests, and the manifests in an index.html, for servers that list no folders.
func (x *index) save(copies map[artifact.Archive]entry) error {
	changed := map[catalog.ManifestID]bool{}
	for _, p := range x.places {
		e, ok := copies[p.component.Archive]
		if !ok {
			continue
		}
		var err error
		if e.Relative, err = filepath.Rel(path.Dir(p.manifest.Path()), e.path); err != nil {
			return err
		}
		manifest, last := x.manifests[p.manifest], len(p.keys)-1
		component := descend(manifest, p.keys[:1])
		component["name"], component["version"] = p.keys[0], p.component.Version.String()
		descend(manifest, p.keys[:last])[p.keys[last]] = e
		changed[p.manifest] = true
	}
	for id := range changed {
		data, err := json.MarshalIndent(x.manifests[id], "", "    ")
		if err != nil {
			return err
		}
		file := filepath.Join(x.folder, id.Path())
		if err := os.MkdirAll(filepath.Dir(file), 0o777); err != nil {
			return err
		}
		if err := errors.Join(atomicfile.Write(file, append(data, '\n')), writePage(filepath.Dir(file))); err != nil {
			return err
		}
	}
	return nil
}

func writePage(folder string) error {
	names, err := fs.Glob(os.DirFS(folder), "redistrib_*.json")
	if err != nil {
		return err
	}
	page := "<!DOCTYPE html>\n<title>Manifests</title>\n<ul>\n"
	for _, name := range names {
		page += fmt.Sprintf("<li><a href=\"%s\">%[1]s</a></li>\n", html.EscapeString(name))
	}
	return atomicfile.Write(filepath.Join(folder, "index.html"), []byte(page+"</ul>\n"))
}
