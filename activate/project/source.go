package project

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/index"
	"gpuenv/activate/internal/paths"
	"gpuenv/fetch"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/catalog"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
)

// source is an index to lock against. The zero value is the built-in catalog with NVIDIA's server behind it.
type source struct {
	location     string // a URL, which may hold credentials, or an absolute folder
	fromVariable bool
}

// namedSource is the index that GPUENV_INDEX or the manifest names.
func (p *Project) namedSource() source {
	if p.Settings.Index != "" {
		return source{p.Settings.Index, true}
	}
	return source{location: p.locate(p.Manifest.Index)}
}

// locate resolves a URL or a folder that one of the project's files gives.
func (p *Project) locate(index string) string {
	index = strings.TrimPrefix(index, "file://")
	if index != "" && !isURL(index) && !filepath.IsAbs(index) {
		index = p.path(index)
	}
	return location(index)
}

// recorded is how a lock names an index: with no credentials and no path of this machine.
func (p *Project) recorded(s source) string {
	if s.location == "" || isURL(s.location) {
		return fetch.Redact(s.location)
	}
	relative, err := filepath.Rel(paths.Real(p.Root), paths.Real(s.location))
	switch {
	case relative == ".":
		return "./"
	case err != nil || artifact.CheckPath(relative) != nil:
		return lockfile.LocalIndex
	}
	return "./" + relative
}

// Origin is the URL or folder that holds the lock's archives.
// It is "" for a folder that the lock could not record; the store or a mirror may do without it.
func (p *Project) Origin(lock *lockfile.Lock) string {
	switch named := p.namedSource(); {
	case named.location != "":
		return named.location
	case lock.Index == "":
		return nvidia.Index
	case lock.Index == lockfile.LocalIndex:
		return ""
	}
	return p.locate(lock.Index)
}

// releases is a catalog with the index behind it.
type releases struct {
	*catalog.Catalog
	reader   index.Reader
	name     string // of the index, for messages
	complete bool   // the index itself was read, and answered
	missed   error  // why it did not
}

// openReleases reads a named index, or takes the built-in catalog and leaves NVIDIA's index for when it is needed.
func openReleases(ctx context.Context, settings Settings, from source, components []string, refresh bool) (*releases, error) {
	origin := cmp.Or(from.location, nvidia.Index)
	r := &releases{Catalog: &catalog.Catalog{}, name: fetch.Redact(origin)}
	r.reader = index.Reader{Client: &fetch.Client{Offline: settings.Offline}, Sources: []string{origin}, Refresh: refresh}
	if isURL(origin) {
		r.reader.Cache = filepath.Join(settings.Home, "index", artifact.Sum([]byte(r.name)).String()[:16])
	}
	if from.location == "" {
		r.Catalog, r.reader.Sources = catalog.Builtin(), append(slices.Clone(settings.Mirrors), origin)
		return r, nil
	}
	if isURL(origin) {
		// A mirror may hold only some of the releases, so it lists them only if the index cannot.
		r.reader.Sources = append(r.reader.Sources, settings.Mirrors...)
	} else if info, err := os.Stat(origin); err != nil || !info.IsDir() {
		return nil, problem.BadInput("the index %s is not a folder", origin).Hint("correct GPUENV_INDEX, or [source] index in %s", manifest.Name)
	}
	if err := r.readIndex(ctx, components); err != nil {
		return nil, err
	}
	if len(r.Names()) == 0 && r.missed == nil {
		return nil, problem.BadInput("the index %s lists no release", r.name).Hint("name the folder or URL that has cuda/redist/redistrib_*.json below it")
	}
	return r, nil
}

func (r *releases) readIndex(ctx context.Context, components []string) (err error) {
	r.missed, err = r.reader.Extend(ctx, r.Catalog, catalog.Products(components...))
	r.complete = r.missed == nil
	return err
}

func (r *releases) wasAsked() bool { return r.complete || r.missed != nil }

// remember adds what a lock holds, for a catalog that is not all of the index: a locked release stays usable offline.
func (r *releases) remember(lock *lockfile.Lock) {
	for _, stack := range lock.Stacks {
		for _, c := range stack.Components {
			known := slices.ContainsFunc(r.Builds(c.Name), func(b catalog.Build) bool {
				return b.Archive.Path == c.Archive.Path || b.Version == c.Version && b.CUDA == c.CUDA && b.Platform == stack.Platform
			})
			if known || c.Provider != lockfile.FromArchive || c.URL != "" {
				continue
			}
			b := catalog.Build{Name: c.Name, Version: c.Version, CUDA: c.CUDA, Platform: stack.Platform, Archive: c.Archive}
			if !c.Toolkit.IsZero() {
				b.Toolkits = append(b.Toolkits, c.Toolkit)
			}
			r.Add(b)
		}
	}
}

// Catalog returns the releases that a lock could choose from here, inside a project or outside one.
// It asks NVIDIA's index only if refresh is set.
func Catalog(ctx context.Context, s Settings, refresh bool) (*catalog.Catalog, error) {
	from := source{location: s.Index}
	if _, err := Find(s); err == nil {
		p, err := Open(s)
		if err != nil {
			return nil, err
		}
		from = p.namedSource()
	}
	r, err := openReleases(ctx, s, from, nil, refresh)
	if err == nil && refresh && !r.wasAsked() {
		err = r.readIndex(ctx, nil)
	}
	if err != nil {
		return nil, err
	}
	if r.missed != nil && len(r.Names()) == 0 {
		return nil, r.missed
	}
	r.warnIfMissed(s)
	return r.Catalog, nil
}

func (r *releases) warnIfMissed(s Settings) {
	if r.missed != nil {
		s.Report.Warn("the index could not be read (%v); going on with the releases that gpuenv knows already", r.missed)
	}
}
