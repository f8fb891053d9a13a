package resolver

// This file finds the packages of a lock that are not what it says. NVIDIA alone publishes archives, but anybody
// may publish a wheel or a conda package, so an edited lock could have a stranger's code loaded as a library.

import (
	"fmt"
	"slices"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/catalog"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/perhost"
	"gpuenv/resolver/version"
)

func foreignPackages(stack *lockfile.Stack) []string {
	var reasons []string
	add := func(release fmt.Stringer, a artifact.Artifact) {
		reasons = append(reasons, fmt.Sprintf("the lock takes %s from %s, which is not a file of that release",
			release, a.File()))
	}
	for _, c := range stack.Components {
		for _, a := range c.Packages {
			if !CanSupply(a, c, stack.Platform) {
				add(c, a)
			}
		}
	}
	if stack.GCC != nil {
		for _, a := range foreignToGCC(stack.GCC, stack.Platform) {
			add(stack.GCC, a)
		}
	}
	if stack.Compat != nil && !hasOwnFile(stack.Compat) {
		add(stack.Compat, stack.Compat.Artifact)
	}
	return reasons
}

// CanSupply reports whether a wheel or a conda package is named as a file of a locked release would be. Any archive is.
func CanSupply(a artifact.Artifact, c lockfile.Component, platform artifact.Platform) bool {
	switch a.Kind {
	case artifact.KindWheel:
		return slices.ContainsFunc(catalog.WheelBuilds(a.Path), func(b catalog.Build) bool {
			isForMajor := b.CUDA == 0 || b.CUDA == c.CUDA
			isSameRelease := b.Name == c.Name && b.Version.Twin(c.Version)
			return isSameRelease && isForMajor && b.Platform == platform
		})
	case artifact.KindConda:
		name, _ := artifact.ParseCondaName(a.File())
		if nvidia.Named(c.Name).InToolkit() {
			return name.Name == "cudatoolkit" && version.Leading(name.Version) == c.Toolkit
		}
		return name.Name == c.Name && version.Leading(name.Version).HasPrefix(c.Version)
	}
	return true
}

// foreignToGCC goes by the packages' names, so that a table with later builds makes no lock stale.
func foreignToGCC(g *lockfile.GCC, platform artifact.Platform) []artifact.Artifact {
	isPart := map[string]bool{}
	for _, known := range perhost.Compilers(platform) {
		for _, c := range known.Components() {
			isPart[c.Name] = true
		}
	}
	return filter(g.Packages, func(a artifact.Artifact) bool {
		name, _ := artifact.ParseCondaName(a.File())
		isCompiler := strings.HasPrefix(name.Name, "gcc_") || strings.HasPrefix(name.Name, "gxx_")
		return !isPart[name.Name] || isCompiler && version.Leading(name.Version) != g.Version
	})
}

// differsFromTable reports whether the tables give another digest or size for a locked file.
func differsFromTable(locked artifact.Artifact, platform artifact.Platform) bool {
	var known []artifact.Artifact
	for _, g := range perhost.Compilers(platform) {
		known = append(known, g.Packages...)
	}
	for _, driver := range perhost.Drivers(platform) {
		known = append(known, driver.Artifact)
	}
	return slices.ContainsFunc(known, func(a artifact.Artifact) bool { return a.Path == locked.Path && a != locked })
}

// isIntactGCC reports whether a locked compiler may be kept as it stands.
func isIntactGCC(g *lockfile.GCC, platform artifact.Platform) bool {
	isEdited := func(a artifact.Artifact) bool { return differsFromTable(a, platform) }
	return len(foreignToGCC(g, platform)) == 0 && !slices.ContainsFunc(g.Packages, isEdited)
}

func hasOwnFile(c *lockfile.Compat) bool {
	name, _ := artifact.ParseCondaName(c.Artifact.File())
	return c.Artifact.Kind == artifact.KindArchive ||
		name.Name == "cuda-compat-impl" && version.Leading(name.Version) == c.Version
}
