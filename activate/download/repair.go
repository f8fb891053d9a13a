package download

import (
	"context"
	"slices"

	"gpuenv/activate/project"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/store"
)

// Repair removes what the verdict found damaged, downloads it again from where it came, and rebuilds the views in
// place. Where a download fails the store is still sound; it counts the views that then wait for a project's next sync.
func Repair(ctx context.Context, settings project.Settings, s *store.Store, verdict *store.Verdict) (pending int, err error) {
	if err := s.Purge(ctx, verdict); err != nil {
		return 0, err
	}
	for _, listing := range verdict.Lost {
		from := project.AddressesOf(settings, artifact.NewAddress(listing.Source.Origin))
		plan := &Plan{Missing: []lockfile.Component{componentOf(listing)}, settings: settings, store: s, from: from, again: true}
		if err := plan.download(ctx); ctx.Err() != nil {
			return 0, ctx.Err()
		} else if err != nil {
			settings.Report.Warn("%v", err)
		}
	}
	return s.Rebuild(ctx, verdict)
}

func componentOf(listing *store.Listing) lockfile.Component {
	return lockfile.Component{
		Name:    listing.Name,
		Archive: artifact.Archive{Path: listing.Source.Path, Digest: listing.Archive, Size: listing.Source.Size},
		URL:     listing.Source.URL,
		Static:  slices.ContainsFunc(listing.Files, func(f store.File) bool { return f.Static && !f.Digest.IsZero() }),
	}
}
