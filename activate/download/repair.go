package download

import (
	"context"
	"slices"

	"gpuenv/activate/project"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/store"
)

// Repair removes what Verify found damaged, downloads it again from where it came, and rebuilds the views in place.
// If a download fails, the store is still sound. pending counts the views that then wait for a project's next sync.
func Repair(
	ctx context.Context, settings project.Settings, s *store.Store, verdict *store.Verdict,
) (pending int, err error) {
	if err := s.Purge(ctx, verdict); err != nil {
		return 0, err
	}
	for _, listing := range verdict.Lost {
		from := sourcesOf(settings, listing.Source)
		plan := &Plan{
			Missing:  []lockfile.Component{componentOf(listing)},
			settings: settings, store: s, from: from, isRepair: true,
		}
		if err := plan.download(ctx); ctx.Err() != nil {
			return 0, ctx.Err()
		} else if err != nil {
			settings.Report.Warn("%v", err)
		}
	}
	return s.Rebuild(ctx, verdict)
}

// sourcesOf combines the source that the store recorded with those of the current settings, which have the logins.
func sourcesOf(settings project.Settings, source store.Source) project.Addresses {
	origin := artifact.NewAddress(source.Origin)
	if source.Kind == "" {
		return project.AddressesOf(settings, origin)
	}
	from := project.AddressesOf(settings, artifact.Address{})
	indexes := from.PyPI()
	isOrigin := func(index artifact.Address) bool { return index.String() == source.Origin }
	if !origin.IsZero() && !slices.ContainsFunc(indexes, isOrigin) {
		from.PyPI = func() []artifact.Address { return append([]artifact.Address{origin}, indexes...) }
	}
	if !origin.IsZero() && (from.Conda.IsZero() || project.IsDefaultSource(from.Conda)) {
		from.Conda = origin
	}
	return from
}

func componentOf(listing *store.Listing) lockfile.Component {
	source := listing.Source
	file := artifact.Archive{Path: source.Path, Digest: listing.Archive, Size: source.Size}
	isStoredStatic := func(f store.File) bool { return f.Static && !f.Digest.IsZero() }
	c := lockfile.Component{Name: listing.Name, Static: slices.ContainsFunc(listing.Files, isStoredStatic)}
	if source.Kind == "" {
		c.Provider, c.Archive, c.URL = lockfile.FromArchive, file, source.URL
	} else {
		c.Provider, c.Packages = lockfile.Provider(source.Kind), []artifact.Artifact{{Kind: source.Kind, Archive: file}}
	}
	return c
}
