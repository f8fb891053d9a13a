// Package constraints says what pip and uv must be told to install the builds of a lock.
//
// Names and versions come from the lock, and are parsed before they are written out. Addresses come from
// gpuenv's own tables, and never from the lock's text, which may be a clone's.
package constraints

import (
	"slices"
	"strings"

	"gpuenv/activate/project"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/version"
)

// Set is the constraints that make an installer install one stack.
type Set struct {
	Builds []Build
	// Pins are requirements for the builds' companions and NVIDIA wheels, sorted.
	Pins []pypi.Requirement
}

// Needed gives the pins less those of wheels that a build pins itself. An installer that is given
// the build needs none of those, and a wrong one would send pip back through every release of every package.
func (s Set) Needed() []pypi.Requirement {
	return slices.DeleteFunc(slices.Clone(s.Pins), func(pin pypi.Requirement) bool {
		component, _, isWheel := nvidia.OfWheel(pin.Name)
		isOwnPin := func(need lockfile.Need) bool { return need.Component == component.Name && !need.Pin.IsZero() }
		pinsIt := func(b Build) bool { return slices.ContainsFunc(b.Locked.Needs, isOwnPin) }
		return isWheel && slices.ContainsFunc(s.Builds, pinsIt)
	})
}

// Build is a locked build. Its Index is empty where the project's own files say where it comes from.
type Build struct {
	frameworks.Requirement
	Locked   lockfile.Framework
	Mentions []frameworks.Package // in the project's files, under its own name
}

// Pin gives the build as a line of a constraints file, which may name no extras.
func (b Build) Pin() string { return b.Name + "==" + b.Version.String() }

// Of gives the constraints of a stack. packages are what the project's files name.
func Of(p *project.Project, stack *lockfile.Stack, packages []frameworks.Package) (Set, error) {
	request, err := p.Request(p.Env, stack.Platform)
	if err != nil {
		return Set{}, err
	}
	set := Set{Pins: wheelPins(stack)}
	for _, locked := range stack.Frameworks {
		build := buildOf(locked, request.Found.Uses)
		requirement, ok := build.Requirement()
		if !ok || !frameworks.Knows(locked.Name) {
			continue
		}
		b := Build{Requirement: requirement, Locked: locked, Mentions: mentionsOf(locked.Name, packages)}
		if slices.ContainsFunc(b.Mentions, isBuiltFromSource) {
			continue
		}
		suppliesBuild := func(mention frameworks.Package) bool { return supplies(mention, build) }
		if slices.ContainsFunc(b.Mentions, suppliesBuild) {
			b.IndexOption, b.Index = "", ""
		}
		set.Builds = append(set.Builds, b)
		set.Pins = slices.Concat(set.Pins, companionPins(b, packages), answerPins(b, stack.Answer, packages))
	}
	slices.SortFunc(set.Pins, func(a, b pypi.Requirement) int { return strings.Compare(a.Name, b.Name) })
	return set, nil
}

// buildOf finds what the tables know of a locked build. One that they lack gets only the lock's name and version.
func buildOf(locked lockfile.Framework, uses []frameworks.Use) frameworks.Build {
	for _, use := range uses {
		for _, b := range use.Builds {
			if b.Package == locked.Name && b.Is(locked.Version, locked.Variant) {
				return b
			}
		}
	}
	return frameworks.Build{Package: locked.Name, Version: locked.Version, Variant: locked.Variant}
}

func mentionsOf(name string, packages []frameworks.Package) []frameworks.Package {
	return slices.DeleteFunc(slices.Clone(packages), func(p frameworks.Package) bool { return p.Name != name })
}

func isBuiltFromSource(p frameworks.Package) bool { return p.Foreign == frameworks.Source }

// supplies reports whether a mention names a source for the build: one whose address tells
// the variant, or any source beside a version that tells it.
func supplies(mention frameworks.Package, build frameworks.Build) bool {
	sources := slices.DeleteFunc(append(slices.Clone(mention.Offers), mention.Index), func(source string) bool {
		return source == ""
	})
	v, isExact := mention.Specifier.Exact()
	tellsVariant := isExact && strings.HasPrefix(v.Local(), build.Variant) && v.Local() != ""
	return slices.ContainsFunc(sources, build.IsServedBy) || tellsVariant && len(sources) > 0
}

// companionPins limit a build's companions, such as torchvision, to the releases that match it.
// Without them pip tries every later release in turn.
func companionPins(b Build, packages []frameworks.Package) []pypi.Requirement {
	var pins []pypi.Requirement
	for _, name := range frameworks.Companions(b.Name) {
		isChosen := slices.ContainsFunc(mentionsOf(name, packages), func(mention frameworks.Package) bool {
			_, isExact := mention.Specifier.Exact()
			return isExact || isBuiltFromSource(mention)
		})
		if releases, ok := frameworks.CompanionReleases(name, b.Version); ok && !isChosen {
			pins = append(pins, pypi.Requirement{Name: name, Specifier: releases})
		}
	}
	return pins
}

// answerPins cap each extension that is compiled for the build, such as xformers, at the release that uv chose.
// Without them pip downloads each later release only to learn that it does not fit.
func answerPins(b Build, answer *lockfile.Answer, packages []frameworks.Package) []pypi.Requirement {
	if answer == nil {
		return nil
	}
	if own, ok := pypi.FindPick(answer.Packages, b.Name); !ok || !own.Is(b.Locked.Version) {
		return nil
	}
	var pins []pypi.Requirement
	for _, pick := range answer.Packages {
		release := pick.Version.Public()
		// Offline, an answer outlasts a change of the requirements.
		isOutdated := slices.ContainsFunc(mentionsOf(pick.Name, packages), func(mention frameworks.Package) bool {
			return isBuiltFromSource(mention) || !mention.Specifier.Public().Contains(release)
		})
		upTo, err := pypi.ParseSpecifier("<=" + release.String())
		if err == nil && !isOutdated && frameworks.IsCompiledFor(pick.Name, b.Name) {
			pins = append(pins, pypi.Requirement{Name: pick.Name, Specifier: upTo})
		}
	}
	return pins
}

// wheelPins pins the frameworks' NVIDIA wheels to the locked releases, so that sync can use them in place.
// A wheel that the installer must take at another release is left out, and sync redirects it.
func wheelPins(stack *lockfile.Stack) []pypi.Requirement {
	var pins []pypi.Requirement
	for _, c := range stack.Components {
		name := nvidia.Named(c.Name).Wheel(c.CUDA)
		isOfFramework := slices.ContainsFunc(stack.Frameworks, func(f lockfile.Framework) bool {
			return slices.Contains(c.NeededBy, f.Name)
		})
		mayDifferFromWheel := c.IsCustom() || len(c.Overrides) > 0
		if name == "" || !isOfFramework || mayDifferFromWheel {
			continue
		}
		// The star admits a post-release, which holds the same library: PyTorch 2.16 pins cuSPARSELt 0.8.1.post1.
		if release := version.Leading(wheelVersion(stack, c)); !release.IsZero() {
			series, _ := pypi.ParseSpecifier("==" + release.String() + ".*")
			pins = append(pins, pypi.Requirement{Name: name, Specifier: series})
		}
	}
	return pins
}

// wheelVersion is the version of a component's wheel, or "" if no wheel is known to have that release.
func wheelVersion(stack *lockfile.Stack, c lockfile.Component) string {
	for _, f := range stack.Frameworks {
		for _, need := range f.Needs {
			if need.Component == c.Name && need.Pin.Twin(c.Version) {
				return need.Pin.String()
			}
		}
	}
	// Two cuDNN majors have one wheel's name between them, and only a pin tells which is installed.
	sharesWheel := slices.ContainsFunc(stack.Components, func(other lockfile.Component) bool {
		return other.Name == c.Name && other.CUDA == c.CUDA && other.Version.Compare(c.Version) != 0
	})
	if sharesWheel {
		return ""
	}
	for _, a := range c.Packages {
		wheel, err := artifact.ParseWheelName(a.File())
		if err == nil && wheel.Project == nvidia.Named(c.Name).Wheel(c.CUDA) {
			return wheel.Version
		}
	}
	if c.Provider == lockfile.FromWheel {
		return c.Version.String()
	}
	return ""
}

// Lines gives the builds and the pins as lines of a constraints file.
func (s Set) Lines() []string {
	var lines []string
	for _, b := range s.Builds {
		lines = append(lines, b.Pin())
	}
	for _, pin := range s.Pins {
		lines = append(lines, pin.Name+pin.Specifier.String())
	}
	return lines
}
