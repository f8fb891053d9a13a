package resolver

import (
	"slices"
	"strings"

	"gpuenv/resolver/frameworks"
)

// withoutUnsuitedPicks drops a release that uv picked if it probably cannot run on the target, and the tables have one
// that can. A low rank would not be enough: the framework below it is chosen first, and that choice could leave only
// the pick.
func (s *solver) withoutUnsuitedPicks(choices []*choice) []*choice {
	for _, c := range choices {
		fits := func(o *option) bool { return len(s.targetMismatches(o)) == 0 }
		isUnsuitedPick := func(o *option) bool {
			isPick := o.build != nil && o.build.Agreement != frameworks.OtherRelease &&
				o.build.Basis == frameworks.FromTable
			if !isPick || len(s.unverifiedMismatches(o)) == 0 {
				return false
			}
			wasAccepted := s.hasSameTarget() && s.keptBuild(*o.build)
			return !wasAccepted
		}
		if slices.ContainsFunc(c.options, isUnsuitedPick) && slices.ContainsFunc(c.options, fits) {
			c.options = slices.DeleteFunc(c.options, isUnsuitedPick)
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
