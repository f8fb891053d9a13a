package activate

import (
	"context"

	"gpuenv/activate/download"
	"gpuenv/activate/project"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/store"
)

// fetchPreferredArchives downloads the archive of each component that prefers one, where the store has only its wheel.
// Another project may have left that wheel, and the archive has more that a build may need, such as the driver's stub.
// A failure only warns, as the wheel still serves. It reports whether it has tried to download anything.
func fetchPreferredArchives(
	ctx context.Context, p *project.Project, s *store.Store, lock *lockfile.Lock, first plan,
) bool {
	isFetching := first.options.Purpose == ToSync || len(first.downloads) > 0
	if !isFetching || p.Settings.Offline {
		return false
	}
	var wanted []lockfile.Component
	for i, c := range first.archives() {
		hasWheel := first.listings[i] != nil && first.listings[i].Source.Kind == artifact.KindWheel
		if hasWheel && c.Artifacts()[0].Kind == artifact.KindArchive {
			c.Packages = nil
			wanted = append(wanted, c)
		}
	}
	if len(wanted) == 0 {
		return false
	}
	if _, err := download.PlanFor(p, s, lock, wanted).Run(ctx); err != nil && ctx.Err() == nil {
		p.Settings.Report.Warn("%v; going on with the wheel, which has no stubs or CMake files", err)
	}
	return true
}
