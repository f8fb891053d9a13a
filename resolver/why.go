package resolver

import (
	"fmt"
	"slices"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
)

// Bounds lists everything in a request that limits the version of a locked component, each with its place.
// It does not solve.
func Bounds(r Request, stack *lockfile.Stack, c lockfile.Component) []string {
	component := nvidia.Named(c.Name)
	s := &slot{component: component, cuda: c.CUDA}
	p := &plan{solver: &solver{Request: r}}
	for _, library := range r.Env.Libraries {
		for _, wanted := range library.Ranges {
			entry := &choice{library: &library, wanted: wanted, at: library.At}
			if library.Name == c.Name && wanted.Contains(c.Version) {
				s.demands = append(s.demands, entry.libraryDemand(c.Name, c.CUDA, wanted)...)
			} else if namesRelease(library) && (len(library.Ranges) == 1 || wanted.Contains(c.Toolkit)) {
				p.selected = append(p.selected, &option{choice: entry, cuda: runtimeIn(stack, entry)})
			}
		}
	}
	for _, use := range r.Found.Uses {
		build := lockedBuild(use, stack)
		for _, need := range build.Needs {
			if need.Component == c.Name && slices.Contains(c.NeededBy, use.Package) && serves(c, need) {
				s.demands = append(s.demands, demand{Need: need, requester: build.String(), at: use.At})
			}
		}
	}
	for _, pin := range r.Found.Pins {
		if d := pinDemand(pin, pin.CUDA); pin.Component == c.Name && serves(c, d.Need) {
			s.demands = append(s.demands, d)
		}
	}
	bounds := earlyBounds(r, stack, c)
	for _, rule := range p.rulesFor(s) {
		bounds = append(bounds, rule.explain().String())
	}
	for _, user := range stack.Components {
		for _, d := range nvidia.Named(user.Name).Dependencies(user.CUDA) {
			switch {
			case d.Name != c.Name || user.CUDA != c.CUDA || user.Toolkit.IsZero():
			case d.NotOlder:
				bounds = append(bounds, fmt.Sprintf("%s needs one from CUDA %s or later", user, user.Toolkit.Prefix(2)))
			case d.SameMinor:
				bounds = append(bounds, fmt.Sprintf("%s needs one from CUDA %s", user, user.Toolkit.Prefix(2)))
			}
		}
	}
	return slices.Compact(bounds)
}

// runtimeIn is the major of the locked runtime that meets an entry for cuda.
func runtimeIn(stack *lockfile.Stack, toolkit *choice) nvidia.Major {
	for _, c := range slices.Backward(stack.Components) {
		if c.Name == "cudart" && mayBeInToolkit(c.Version, toolkit.wanted) {
			return c.CUDA
		}
	}
	return 0
}

// lockedBuild finds the build of a framework that a stack was solved for.
func lockedBuild(use frameworks.Use, stack *lockfile.Stack) frameworks.Build {
	for _, b := range use.Builds {
		if lists(stack, b) {
			return b
		}
	}
	return frameworks.Build{}
}

func lists(stack *lockfile.Stack, b frameworks.Build) bool {
	return slices.ContainsFunc(stack.Frameworks, func(f lockfile.Framework) bool {
		return f.Name == b.Package && b.Is(f.Version, f.Variant)
	})
}
