package project

import (
	"context"
	"maps"
	"slices"

	"gpuenv/activate/internal/index"
	"gpuenv/activate/internal/simple"
	"gpuenv/fetch"
	"gpuenv/resolver"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/catalog"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
)

// wheelIndexes is what a lock learns of wheels beyond the built-in table. It asks the very indexes that a sync will.
//
// An index that is named for gpuenv is read for every lock, and its page of a project replaces the table's rows.
// Those of pip and uv are asked only when NVIDIA's index is, and add to the table.
type wheelIndexes struct {
	settings Settings
	client   *fetch.Client
	indexes  func() []artifact.Address
	isNamed  bool
	mayRead  bool // false where NVIDIA's index is replaced, and no index of wheels is named

	wasAsked bool
	gaps     []index.Gap
	digests  digests
	unhashed map[string]artifact.Address // the wheels whose digest nobody has told, by file name
}

func (p *Project) wheelIndexes(isIndexReplaced bool) *wheelIndexes {
	w := &wheelIndexes{
		settings: p.Settings, client: &fetch.Client{Offline: p.Settings.Offline}, isNamed: !p.namedPyPI().IsZero(),
		digests: digests{}, unhashed: map[string]artifact.Address{},
	}
	w.indexes, _ = p.packageSources(isIndexReplaced)
	w.mayRead = w.isNamed || !isIndexReplaced
	return w
}

// read adds the wheels of some components to a catalog, or of all if none is named.
func (w *wheelIndexes) read(ctx context.Context, c *catalog.Catalog, components []string) error {
	if w.wasAsked || !w.mayRead {
		return nil
	}
	w.wasAsked = true
	builtin := catalog.Builtin()
	table := wheelsIn(builtin)
	for _, file := range table {
		w.digests.add(file, byTable, "gpuenv's table")
	}
	readers, listings := w.list(ctx, catalog.Projects(components...))
	listed, withdrawn, replaced := map[string]artifact.Archive{}, map[string]bool{}, map[string]bool{}
	for _, l := range listings {
		if l.Failure != nil {
			w.gaps = append(w.gaps, l.Gap())
		}
		replaced[l.Project.Name] = w.isNamed && len(l.Wheels) > 0
		for _, wheel := range l.Wheels {
			if wheel.Yanked {
				withdrawn[wheel.File] = true
			} else if file, ok := w.describe(wheel, l.index); ok {
				listed[wheel.File] = file
			}
		}
		// Where a named index is out of reach, the table is the best guess at what it has.
		if w.isNamed && l.Failure != nil && len(l.Wheels) == 0 {
			for name, file := range table {
				if projectOf(name) == l.Project.Name {
					listed[name] = file
				}
			}
		}
	}
	c.RemoveWheels(func(file string) bool { return withdrawn[file] || replaced[projectOf(file)] })
	c.AddWheels(slices.Collect(maps.Values(listed)), w.toolkits(ctx, readers, builtin, listed))
	return ctx.Err()
}

type listing struct {
	index.Listing
	index artifact.Address
}

func (w *wheelIndexes) list(
	ctx context.Context, projects []catalog.Project,
) (readers []*index.WheelReader, all []listing) {
	ask := func(address artifact.Address, projects []catalog.Project) *index.WheelReader {
		reader := &index.WheelReader{Client: w.client, Index: address, Cache: index.CacheIn(w.settings.Home, address)}
		if !w.isNamed && !w.settings.Offline {
			w.settings.Report.Info("Looking for newer wheels in %s", address)
		}
		for _, l := range reader.List(ctx, projects) {
			all = append(all, listing{l, address})
		}
		return reader
	}
	for _, address := range w.indexes() {
		readers = append(readers, ask(address, projects))
	}
	offPyPI := slices.DeleteFunc(slices.Clone(projects), func(p catalog.Project) bool { return !p.OffPyPI })
	if more := withNVIDIAs(w.indexes(), w.isNamed)[len(w.indexes()):]; len(offPyPI) > 0 && len(more) > 0 {
		ask(more[0], offPyPI)
	}
	return readers, all
}

// describe gives a listed wheel the digest that counts.
// One that has none yet is hashed later, and only if it is locked.
func (w *wheelIndexes) describe(wheel simple.Wheel, from artifact.Address) (_ artifact.Archive, ok bool) {
	file, rank := artifact.Archive{Path: wheel.File, Digest: wheel.Digest}, byOtherIndex
	if w.isNamed {
		rank = byNamedIndex
	}
	if !wheel.Address.IsZero() && !wheel.Address.IsURL() {
		file.Size = sizeOf(wheel.Address.String())
	}
	w.digests.add(file, rank, from.String())
	if known, isKnown := w.digests.best(wheel.File); isKnown && (!w.isNamed || mayBeSameFile(known, file)) {
		return known, true
	}
	if wheel.Address.IsZero() {
		return file, false
	}
	w.unhashed[wheel.File] = wheel.Address
	return file, true
}

// toolkits reads the CUDA releases that are newer than the table, if any wheel could belong to one.
func (w *wheelIndexes) toolkits(
	ctx context.Context, readers []*index.WheelReader, builtin *catalog.Catalog, listed map[string]artifact.Archive,
) (all []catalog.Toolkit) {
	isNew := func(b catalog.Build) bool { return nvidia.Named(b.Name).InToolkit() && !hasWheel(builtin, b) }
	hasNewBuild := func(file string) bool { return slices.ContainsFunc(catalog.WheelBuilds(file), isNew) }
	if !slices.ContainsFunc(slices.Collect(maps.Keys(listed)), hasNewBuild) {
		return nil
	}
	for _, reader := range readers {
		toolkits, gaps := reader.Toolkits(ctx, builtin.HasWheelsOf)
		all, w.gaps = append(all, toolkits...), append(w.gaps, gaps...)
	}
	return all
}

// remember keeps a locked wheel usable where an index has dropped it, or was not asked. Only an upgrade lets it go.
func (w *wheelIndexes) remember(c *catalog.Catalog, lock *lockfile.Lock, upgrade resolver.Upgrade) {
	isWholeListKnown := w.wasAsked && len(w.gaps) == 0
	rememberIn(c, lock, func(locked lockfile.Component, a artifact.Artifact) bool {
		isUpgraded := isWholeListKnown && upgrade.Covers(locked.Name)
		return a.Kind == artifact.KindWheel && w.mayRead && !isUpgraded
	})
}

// hash gives their digests to the locked wheels that have none yet.
func (w *wheelIndexes) hash(ctx context.Context, stacks []lockfile.Stack) error {
	measured := map[string]artifact.Archive{}
	for _, wheel := range wheelsOf(stacks) {
		if wheel.Digest != (artifact.Digest{}) {
			continue
		}
		if _, isDone := measured[wheel.Path]; !isDone {
			address := w.unhashed[wheel.Path]
			if address.IsURL() {
				w.settings.Report.Info("Downloading %s to hash it, as the index gives no sha256", address)
			}
			file, err := w.client.Measure(ctx, address, 0, nil)
			if err != nil {
				return err
			}
			measured[wheel.Path] = file
		}
		wheel.Digest, wheel.Size = measured[wheel.Path].Digest, measured[wheel.Path].Size
		w.digests.add(wheel.Archive, byNamedIndex, w.unhashed[wheel.Path].String())
	}
	return nil
}

// wheelsOf points at every wheel of some stacks.
func wheelsOf(stacks []lockfile.Stack) (wheels []*artifact.Artifact) {
	for _, stack := range stacks {
		for _, c := range stack.Components {
			for i := range c.Packages {
				if c.Packages[i].Kind == artifact.KindWheel {
					wheels = append(wheels, &c.Packages[i])
				}
			}
		}
	}
	return wheels
}

// wheelsIn gives a catalog's wheels by file name.
func wheelsIn(c *catalog.Catalog) map[string]artifact.Archive {
	files := map[string]artifact.Archive{}
	for _, name := range c.Names() {
		for _, b := range c.Builds(name) {
			if b.Kind == artifact.KindWheel {
				files[b.Archive.Path] = b.Archive
			}
		}
	}
	return files
}

// hasWheel reports whether a catalog has a wheel of the same release as another, under any file name.
func hasWheel(c *catalog.Catalog, wheel catalog.Build) bool {
	return slices.ContainsFunc(c.Builds(wheel.Name), func(b catalog.Build) bool {
		isSameRelease := b.Version.Twin(wheel.Version) && b.Platform == wheel.Platform
		return b.Kind == artifact.KindWheel && isSameRelease &&
			projectOf(b.Archive.Path) == projectOf(wheel.Archive.Path)
	})
}

func projectOf(wheel string) string {
	name, _ := artifact.ParseWheelName(wheel)
	return name.Project
}
