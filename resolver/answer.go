package resolver

import (
	"slices"
	"strings"

	"gpuenv/resolver/frameworks"
)

// withoutDoubtfulPicks drops an installer's pick that probably misses the target, where the tables have a build that fits.
// To rank it last would not do: the framework that it runs on is chosen first, and would leave it no rival.
func (s *solver) withoutDoubtfulPicks(choices []*choice) []*choice {
	for _, c := range choices {
		fits := func(o *option) bool { return len(s.misfits(o)) == 0 }
		isDoubtfulPick := func(o *option) bool {
			isPick := o.build != nil && o.build.Agreement != frameworks.OtherRelease && o.build.Basis == frameworks.FromTable
			return isPick && len(s.doubts(o)) > 0 && !(s.hasSameTarget() && s.keptBuild(*o.build))
		}
		if slices.ContainsFunc(c.options, isDoubtfulPick) && slices.ContainsFunc(c.options, fits) {
			c.options = slices.DeleteFunc(c.options, isDoubtfulPick)
		}
	}
	return choices
}

// hasSameTarget reports whether the previous stack was solved for the request's driver and GPUs.
func (r Request) hasSameTarget() bool {
	return r.Previous != nil && !slices.ContainsFunc(r.demands(), func(demand string) bool {
		isTarget := strings.HasPrefix(demand, "driver ") || strings.HasPrefix(demand, "gpu ")
		return isTarget && !slices.Contains(r.Previous.Demands, demand)
	})
}
