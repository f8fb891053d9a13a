package project

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/index"
	"gpuenv/activate/internal/paths"
	"gpuenv/fetch"
	"gpuenv/resolver"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/catalog"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
)

// source is an index to lock against. The zero value is the built-in catalog with NVIDIA's server behind it.
type source struct {
	address      artifact.Address // a URL or an absolute folder
	fromVariable bool
}

// namedSource is the index that GPUENV_INDEX or the manifest names.
func (p *Project) namedSource() source {
	if named := p.Settings.IndexAddress(); !named.IsZero() {
		return source{named, true}
	}
	return p.ownSource(p.Manifest.Index)
}

// ownSource is an index that the manifest or the lock names.
func (p *Project) ownSource(index string) source {
	return source{address: artifact.NewAddress(p.locate(index))}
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
	if s.address.IsZero() || s.address.IsURL() {
		return s.address.String()
	}
	relative, err := filepath.Rel(paths.Real(p.Root), paths.Real(s.address.String()))
	switch {
	case relative == ".":
		return "./"
	case err != nil || artifact.CheckPath(relative) != nil:
		return lockfile.LocalIndex
	}
	return "./" + relative
}

// Origin is the URL or folder that holds the lock's archives, as text with any secret: use Addresses.
// It is "" for a folder that the lock could not record; the store or a mirror may do without it.
func (p *Project) Origin(lock *lockfile.Lock) string {
	switch {
	case p.Settings.Index != "":
		return p.Settings.Index
	case p.Manifest.Index != "":
		return p.locate(p.Manifest.Index)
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
	reader    index.Reader
	isBuiltin bool // the catalog began as the built-in one
	wasAsked  bool // the index was read, or that was tried
	gaps      []index.Gap
	wheels    *wheelIndexes
}

// openReleases reads a named index, or takes the built-in catalog and leaves NVIDIA's index for when it is needed.
// It reads no index of wheels.
func (p *Project) openReleases(
	ctx context.Context, named artifact.Address, components []string, refresh bool,
) (*releases, error) {
	settings := p.Settings
	r := &releases{Catalog: &catalog.Catalog{}, isBuiltin: named.IsZero(), wheels: p.wheelIndexes(!named.IsZero())}
	origin := named
	if r.isBuiltin {
		origin = artifact.NewAddress(nvidia.Index)
	}
	r.reader = index.Reader{
		Client: &fetch.Client{Offline: settings.Offline}, Index: origin,
		Sources: []artifact.Address{origin}, Refresh: refresh, Report: settings.Report,
		Cache: index.CacheIn(settings.Home, origin),
	}
	if r.isBuiltin {
		r.Catalog, r.reader.Sources = catalog.Builtin(), append(settings.MirrorAddresses(), origin)
		return r, nil
	}
	if origin.IsURL() {
		// A mirror may hold only some of the releases, so it lists them only if the index cannot.
		r.reader.Sources = append(r.reader.Sources, settings.MirrorAddresses()...)
	} else if info, err := os.Stat(origin.String()); err != nil || !info.IsDir() {
		return nil, problem.BadInput("the index %s is not a folder", origin).
			Hint("correct GPUENV_INDEX, or [source] index in %s", manifest.Name)
	}
	if err := r.readIndex(ctx, components); err != nil {
		return nil, err
	}
	hasOtherSource := r.wheels.isNamed || !p.namedConda().IsZero()
	if len(r.Names()) == 0 && r.missed() == nil && !hasOtherSource {
		return nil, problem.BadInput("the index %s lists no release", origin).
			Hint("name the folder or URL that has cuda/redist/redistrib_*.json below it")
	}
	return r, nil
}

func (r *releases) readIndex(ctx context.Context, components []string) (err error) {
	r.gaps, err = r.reader.Extend(ctx, r.Catalog, catalog.Products(components...))
	r.wasAsked = true
	return err
}

// addConda lets the solver choose conda-forge's packages.
// Beside another index than NVIDIA's, that takes a named channel.
func (r *releases) addConda(channel artifact.Address) {
	if r.isBuiltin || !channel.IsZero() {
		r.AddConda()
	}
}

// missed is the first reason why an index was not read whole.
func (r *releases) missed() error {
	if gaps := slices.Concat(r.gaps, r.wheels.gaps); len(gaps) > 0 {
		return gaps[0].Cause
	}
	return nil
}

func (r *releases) isComplete() bool { return r.wasAsked && len(r.gaps) == 0 }

// remember adds what a lock holds, for a catalog that is not all of the index: a locked release stays usable offline.
func (r *releases) remember(lock *lockfile.Lock) {
	rememberIn(r.Catalog, lock, func(_ lockfile.Component, a artifact.Artifact) bool {
		return a.Kind != artifact.KindWheel
	})
}

func rememberIn(
	known *catalog.Catalog, lock *lockfile.Lock, isWanted func(lockfile.Component, artifact.Artifact) bool,
) {
	for _, stack := range lock.Stacks {
		for _, c := range stack.Components {
			for _, a := range c.Artifacts() {
				b := catalog.Build{
					Name: c.Name, Version: c.Version, CUDA: c.CUDA, Platform: stack.Platform, Archive: a.Archive,
				}
				if a.Kind != artifact.KindArchive {
					b.Kind = a.Kind
				}
				if !c.Toolkit.IsZero() {
					b.Toolkits = append(b.Toolkits, c.Toolkit)
				}
				isKnown := func(other catalog.Build) bool {
					isSameRelease := other.Kind == b.Kind && other.Version.Twin(b.Version) && other.CUDA == b.CUDA
					return other.Platform == b.Platform && (other.Archive.Path == a.Path || isSameRelease)
				}
				isGenuine := !c.IsCustom() && resolver.CanSupply(a, c, stack.Platform)
				if isGenuine && isWanted(c, a) && !slices.ContainsFunc(known.Builds(c.Name), isKnown) {
					known.Add(b)
				}
			}
		}
	}
}

// Catalog returns the releases that a lock could choose from here, inside a project or outside one.
// It asks NVIDIA's index, and those of pip and uv, only if refresh is set.
func Catalog(ctx context.Context, s Settings, refresh bool) (*catalog.Catalog, error) {
	p := &Project{Settings: s, Manifest: &manifest.Manifest{}}
	if _, err := Find(s); err == nil {
		if p, err = Open(s); err != nil {
			return nil, err
		}
	}
	r, err := p.openReleases(ctx, p.trustIfAllowed(p.namedSource().address), nil, refresh)
	if err == nil && refresh && !r.wasAsked {
		err = r.readIndex(ctx, nil)
	}
	refreshesWheels := refresh && len(s.Mirrors) == 0
	if err == nil && (r.wheels.isNamed || refreshesWheels) {
		err = r.wheels.read(ctx, r.Catalog, nil)
	}
	if err != nil {
		return nil, err
	}
	if r.missed() != nil && len(r.Names()) == 0 {
		return nil, r.missed()
	}
	r.warnIfMissed(s)
	r.addConda(p.namedConda())
	return r.Catalog, nil
}

func (r *releases) warnIfMissed(s Settings) {
	if missed := r.missed(); missed != nil {
		s.Report.Warn("the index could not be read (%v); going on with the releases that gpuenv knows already", missed)
	}
}
