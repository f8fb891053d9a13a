package project

import (
	"errors"
	"slices"
	"strings"

	"gpuenv/activate/internal/index"
	"gpuenv/resolver"
	"gpuenv/resolver/catalog"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
)

// checkGaps fails if a page of an index could not be read, and might have changed a choice. There is a stack for each
// request.
func (r *releases) checkGaps(requests []resolver.Request, stacks []lockfile.Stack) error {
	for i, stack := range stacks {
		request := requests[i]
		for _, c := range chosenFromIndex(request, stack, !r.isBuiltin) {
			for _, gap := range r.gaps {
				if mayOffer(gap, c) && !isRuledOut(gap, request, stack) {
					return gapRefusal(gap, c)
				}
			}
		}
		for _, c := range chosenFromIndex(request, stack, r.wheels.isNamed) {
			for _, gap := range r.wheels.gaps {
				if mayOffer(gap, c) {
					return gapRefusal(gap, c)
				}
			}
		}
		for _, c := range stack.Components {
			if gap, found := r.wheels.gapOf(c); found && !wasLocked(request, c) {
				return gapRefusal(gap, c)
			}
		}
	}
	return nil
}

// gapOf finds a page that was not read of a component whose wheel another index gave, or the cache.
func (w *wheelIndexes) gapOf(c lockfile.Component) (index.Gap, bool) {
	i := slices.IndexFunc(w.gaps, func(gap index.Gap) bool { return mayOffer(gap, c) })
	restsOnIndex := !c.Adopted && len(c.Packages) > 0 && !w.digests.isKnownOffline(c.Packages[0].Path)
	if i < 0 || !restsOnIndex {
		return index.Gap{}, false
	}
	return w.gaps[i], true
}

// chosenFromIndex lists the components whose release was chosen just now, among what an index offers.
func chosenFromIndex(request resolver.Request, stack lockfile.Stack, isNamed bool) []lockfile.Component {
	// Without an upgrade, an index that nobody named is only asked for what the built-in catalog lacks. So a machine
	// that cannot reach it may still lock what that catalog has, and what only a wheel supplies.
	var builtin *catalog.Catalog
	if !isNamed && !request.Upgrade.Any() {
		builtin = catalog.Builtin()
	}
	return slices.DeleteFunc(slices.Clone(stack.Components), func(c lockfile.Component) bool {
		if wasLocked(request, c) || c.Adopted || c.IsCustom() {
			return true
		}
		isSameArchive := func(b catalog.Build) bool { return b.Archive == c.Archive }
		return builtin != nil &&
			(c.Provider != lockfile.FromArchive || slices.ContainsFunc(builtin.Builds(c.Name), isSameArchive))
	})
}

func wasLocked(request resolver.Request, c lockfile.Component) bool {
	return request.Previous != nil &&
		slices.ContainsFunc(request.Previous.Components, func(old lockfile.Component) bool {
			return old.Name == c.Name && old.Version == c.Version && old.Archive == c.Archive
		})
}

// mayOffer reports whether a gap could hide another choice for a component.
// The toolkit's releases bound every component.
func mayOffer(gap index.Gap, c lockfile.Component) bool {
	return gap.Product == manifest.Toolkit || gap.Product == c.Name || gap.Product == nvidia.Named(c.Name).Product
}

// isRuledOut reports whether a gap is a CUDA release that the manifest's `cuda` excludes for all of a stack.
// That entry binds only its own major, and not the pins of a framework.
func isRuledOut(gap index.Gap, request resolver.Request, stack lockfile.Stack) bool {
	number, _, _ := strings.Cut(gap.Label, "-")
	release, err := version.Parse(number)
	if err != nil || gap.Product != manifest.Toolkit || len(request.Found.Uses)+len(request.Found.Pins) > 0 {
		return false
	}
	isOfOtherMajor := func(c lockfile.Component) bool { return c.CUDA != 0 && c.CUDA != stack.Toolkit() }
	if slices.ContainsFunc(stack.Components, isOfOtherMajor) {
		return false
	}
	return slices.ContainsFunc(request.Env.Libraries, func(l manifest.Library) bool {
		return l.Name == manifest.Toolkit && !slices.ContainsFunc(l.Ranges, func(wanted version.Range) bool {
			return wanted.Contains(release)
		})
	})
}

func gapRefusal(gap index.Gap, c lockfile.Component) error {
	refusal := problem.Failed("the index could not be read, and the choice of %s may depend on it", c.Name).
		Detail("%v", gap.Cause)
	if cause, ok := errors.AsType[*problem.Error](gap.Cause); ok {
		refusal.Details, refusal.Hints = append(refusal.Details, cause.Details...), slices.Clone(cause.Hints)
	}
	return refusal.Hint("to lock from the releases that gpuenv knows already, add --offline")
}
