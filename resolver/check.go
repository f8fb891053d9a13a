package resolver

import (
	"fmt"
	"slices"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// Stale lists how a locked stack falls short of a request. It does not solve, and needs no catalog.
func Stale(r Request, stack *lockfile.Stack) []string {
	var reasons []string
	demands := r.demands()
	for _, demand := range demands {
		if !slices.Contains(stack.Demands, demand) {
			reasons = append(reasons, "new: "+demand)
		}
	}
	for _, demand := range stack.Demands {
		if !slices.Contains(demands, demand) {
			reasons = append(reasons, "gone: "+demand)
		}
	}
	if len(reasons) > 0 {
		return reasons
	}
	// The demands are the same, so what follows finds only a lock that was edited or badly merged.
	return slices.Concat(unmetLibraries(r, stack), unmetFrameworks(r, stack), unmetDependencies(stack))
}

func holds(stack *lockfile.Stack, name string, test func(lockfile.Component) bool) bool {
	return slices.ContainsFunc(stack.Components, func(c lockfile.Component) bool { return c.Name == name && test(c) })
}

func unmetLibraries(r Request, stack *lockfile.Stack) []string {
	var reasons []string
	for _, library := range r.Env.Libraries {
		for _, wanted := range library.Ranges {
			met := holds(stack, library.Name, func(c lockfile.Component) bool { return wanted.Contains(c.Version) })
			if library.Name == manifest.Toolkit {
				met = holds(stack, "cudart", func(c lockfile.Component) bool { return mayBeInToolkit(c.Version, wanted) })
			}
			if !met {
				reasons = append(reasons, fmt.Sprintf("%s asks for %s %s, which the lock lacks", library.At, library.Name, wanted))
			}
		}
	}
	for _, a := range r.archives() {
		if !holds(stack, a.Name, func(c lockfile.Component) bool { return c.URL == a.URL && c.Archive.Digest == a.Digest }) {
			reasons = append(reasons, fmt.Sprintf("%s asks for the archive %s, which the lock lacks", a.At, a.Name))
		}
	}
	return reasons
}

// mayBeInToolkit reports whether some update of a runtime's minor is in a range of toolkit releases.
func mayBeInToolkit(cudart version.Version, releases version.Range) bool {
	const mostUpdates = 10
	for update := range mostUpdates {
		if releases.Contains(version.New(cudart.Major(), cudart.Minor(), update)) {
			return true
		}
	}
	return false
}

func unmetFrameworks(r Request, stack *lockfile.Stack) []string {
	var reasons []string
	for _, use := range r.Found.Uses {
		if !slices.ContainsFunc(stack.Frameworks, func(f lockfile.Framework) bool { return f.Name == use.Package }) {
			reasons = append(reasons, fmt.Sprintf("%s asks for %s, which the lock lacks", use.At, use.Package))
		}
	}
	return reasons
}

func unmetDependencies(stack *lockfile.Stack) []string {
	var reasons []string
	for _, c := range stack.Components {
		if c.URL != "" || c.Provider == lockfile.FromWheel {
			continue
		}
		for _, d := range nvidia.Named(c.Name).Dependencies(c.CUDA) {
			// A partner, or a library with few archives, can be left to the wheels.
			optional := d.How == nvidia.Compile && c.JITOnly || d.NotOlder || nvidia.Named(d.Name).WheelFirst
			if !optional && !holds(stack, d.Name, func(other lockfile.Component) bool { return other.CUDA >= c.CUDA }) {
				reasons = append(reasons, fmt.Sprintf("%s needs %s, which the lock lacks", c, d.Name))
			}
		}
	}
	return reasons
}

// Unmet lists what a build needs that the stack does not give.
func Unmet(stack *lockfile.Stack, b frameworks.Build) []string {
	var reasons []string
	for _, need := range b.Needs {
		component := nvidia.Named(need.Component)
		if need.CUDA == 0 {
			need.CUDA = nvidia.Major(b.CUDA.Major())
		}
		serving := filter(stack.Components, func(c lockfile.Component) bool { return c.Name == need.Component && serves(c, need) })
		switch {
		case need.Compile || len(serving) == 0 && (need.Optional || component.WheelFirst || need.Component == "nvjitlink"):
		case len(serving) == 0:
			reasons = append(reasons, fmt.Sprintf("%s needs %s, which the lock lacks", b, describeNeed(need)))
		case !need.Unverified && !slices.ContainsFunc(serving, func(c lockfile.Component) bool { return need.Range.Contains(c.Version) }):
			reasons = append(reasons, fmt.Sprintf("%s needs %s, and the lock has %s", b, describeNeed(need), serving[0].Version))
		case !b.Unverified && !slices.ContainsFunc(serving, func(c lockfile.Component) bool { return !c.Version.Less(need.Pin) || pinnedByProject(stack, c) }):
			reasons = append(reasons, fmt.Sprintf("%s ships with %s %s, and the lock has the older %s", b, need.Component, need.Pin, serving[0].Version))
		}
	}
	return reasons
}

// serves reports whether a component has the soname that a need asks for.
func serves(c lockfile.Component, need frameworks.Need) bool {
	component, wanted := nvidia.Named(c.Name), need.Pin
	if wanted.IsZero() || need.CUDA == 0 {
		wanted = c.Version
	}
	return need.CUDA == 0 || c.CUDA >= need.CUDA && slotOf(component, c.CUDA, c.Version) == slotOf(component, need.CUDA, wanted)
}

// pinnedByProject reports whether the project's own files chose this version, which outranks a framework's pin.
func pinnedByProject(stack *lockfile.Stack, c lockfile.Component) bool {
	pin := describePin(frameworks.Pin{Component: c.Name, CUDA: c.CUDA, Version: c.Version})
	return slices.Contains(stack.Demands, "pin "+pin) || slices.Contains(stack.Demands, "wheel "+pin)
}

func describeNeed(need frameworks.Need) string {
	text := need.Component
	if !need.Range.IsAny() {
		text += " " + need.Range.String()
	}
	if need.CUDA != 0 {
		text += " for CUDA " + need.CUDA.String()
	}
	return text
}
