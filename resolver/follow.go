package resolver

import (
	"cmp"
	"fmt"
	"slices"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
)

// Difference is a way in which the Python environment is not what a fresh lock holds, and that no redirect should mend.
type Difference struct {
	Text string
	// Locked is the framework's entry in the lock, where another build of it is installed. It is nil for a library.
	Locked *lockfile.Framework
}

// Differences lists why a stack that is not stale should be solved again for the request's environment.
// The new stack may still be the same, as where the installed build does not suit the target.
func Differences(r Request, stack *lockfile.Stack) []Difference {
	var all []Difference
	for _, use := range r.Found.Uses {
		locked, ok := frameworkOf(stack, use.Package)
		installed := use.Builds[0]
		if !ok || installed.Basis != frameworks.FromFiles {
			continue
		}
		if !installed.Is(locked.Version, locked.Variant) {
			all = append(all, Difference{fmt.Sprintf("%s is installed, and the lock has %s",
				installed, locked), &locked})
			continue
		}
		newcomers := newlyInstalled(r, stack, locked, installed)
		for _, text := range slices.Concat(Unmet(stack, installed), unneeded(r, stack, installed), newcomers) {
			all = append(all, Difference{Text: text})
		}
	}
	for _, c := range stack.Components {
		if why := whyFollowInstalled(r, stack, c); why != "" {
			all = append(all, Difference{Text: why})
		} else if !ListsNoNeeds(stack) && hasCopyBeside(r.Copies, c) {
			all = append(all, Difference{Text: fmt.Sprintf("another release is installed beside %s", c)})
		}
	}
	return all
}

func hasCopyBeside(copies []Copy, c lockfile.Component) bool {
	rivals := filter(copies, func(other Copy) bool {
		return other.fills(c.Name, slotOf(nvidia.Named(c.Name), c.CUDA, c.Version), c.CUDA)
	})
	locked := filter(rivals, func(other Copy) bool { return other.is(c.Version, c.CUDA) })
	return len(locked) > 0 && slices.ContainsFunc(rivals, func(other Copy) bool {
		return !other.is(c.Version, c.CUDA) && !slices.ContainsFunc(c.Left, other.Version.Twin)
	})
}

// Misfit says why a build cannot be locked for the request's target, or "" if it can.
func Misfit(r Request, b frameworks.Build) string {
	s := &solver{Request: r.overCompat()}
	for _, m := range s.targetMismatches(&option{build: &b, cuda: nvidia.Major(b.CUDA.Major())}) {
		if m.verified {
			return m.verdict + ": " + m.reason
		}
	}
	return ""
}

// newlyInstalled lists the libraries that the lock left to a build's installer, and that are installed now.
func newlyInstalled(r Request, stack *lockfile.Stack, locked lockfile.Framework, b frameworks.Build) []string {
	var all []string
	for _, need := range b.Needs {
		isInstalled := slices.ContainsFunc(r.Copies, func(c Copy) bool {
			return c.Component == need.Component && cmp.Or(c.CUDA, need.CUDA) == need.CUDA
		})
		wasSolvedFromTable := !locked.Adopted && len(locked.Needs) > 0
		wasLeftOpen := wasSolvedFromTable && need.Floating && len(serving(stack, need)) == 0
		if wasLeftOpen && isInstalled {
			all = append(all, fmt.Sprintf("%s is installed, and the lock left it open", need.Component))
		}
	}
	return all
}

// unneeded lists what the lock holds only for one build, now that the installed build turns out neither to have it nor
// to need it.
func unneeded(r Request, stack *lockfile.Stack, b frameworks.Build) []string {
	var all []string
	for _, c := range stack.Components {
		_, isInstalled := copyOf(r.Copies, c)
		isNeeded := slices.ContainsFunc(b.Needs, func(n frameworks.Need) bool {
			wasOnlyGuessed := n.Optional && c.Provisional
			return n.Component == c.Name && !n.Compile && !wasOnlyGuessed
		})
		isWheelOrGuess := c.Provider == lockfile.FromWheel || c.Provisional
		isOnlyForBuild := isWheelOrGuess && slices.Equal(c.NeededBy, []string{b.Package})
		if isOnlyForBuild && !isInstalled && !isNeeded {
			all = append(all, fmt.Sprintf("%s does not need %s", b, c))
		}
	}
	return all
}

// whyFollowInstalled says why a locked component should become the release that is installed, or "" if the lock wins.
func whyFollowInstalled(r Request, stack *lockfile.Stack, c lockfile.Component) string {
	installed, ok := copyOf(r.Copies, c)
	if !ok || c.IsCustom() || installed.is(c.Version, c.CUDA) {
		return ""
	}
	if hazard := hazardOf(r, stack, c); hazard != "" {
		return hazard
	}
	// People install a newer NCCL than their framework pins to mend a hang, and a redirect would undo that.
	isFrameworksWheel := c.Provider == lockfile.FromWheel && !slices.Contains(c.NeededBy, manifest.Name)
	isUsersUpgrade := isFrameworksWheel && nvidia.Named(c.Name).WheelFirst && c.Version.Less(installed.Version)
	if c.Provisional || !c.IsDownloadable() || isUsersUpgrade {
		return fmt.Sprintf("%s %s is installed, and the lock has %s", c.Name, installed.Version, c.Version)
	}
	return ""
}

// Hazards lists why it is not safe to redirect the request's copies to a stack. It needs only the
// request's Copies, Declared, GPUs and target. What the frameworks declare is for Unmet to judge.
func Hazards(r Request, stack *lockfile.Stack) []string {
	var all []string
	for _, c := range stack.Components {
		if hazard := hazardOf(r, stack, c); hazard != "" {
			all = append(all, hazard)
		}
	}
	return all
}

func hazardOf(r Request, stack *lockfile.Stack, c lockfile.Component) string {
	installed, ok := copyOf(r.Copies, c)
	if !ok || c.IsCustom() || installed.is(c.Version, c.CUDA) {
		return ""
	}
	for _, declared := range declaredFor(r.Declared, installed) {
		if !declared.Range.Contains(c.Version) {
			return fmt.Sprintf("%s needs %s %s, and the lock has %s", declared.By, c.Name, declared.Range, c.Version)
		}
	}
	// With no GPU known, as where an image is built, any may come. Who names the library has chosen the release.
	gpus := r.gpus()
	if len(gpus) == 0 && !slices.Contains(c.NeededBy, manifest.Name) {
		gpus = nvidia.Architectures()
	}
	harms := func(release frameworks.Release) []frameworks.Fault {
		return filter(frameworks.Faults(release, frameworks.Around{GPUs: gpus}), func(f frameworks.Fault) bool {
			return f.Harms
		})
	}
	faults := harms(frameworks.Release{Component: c.Name, Version: c.Version, Toolkit: c.Toolkit})
	if len(faults) > 0 && len(harms(frameworks.Release{Component: c.Name, Version: installed.Version})) == 0 {
		return fmt.Sprintf("the locked %s has a known fault that the installed %s has not: %s",
			c, installed.Version, faults[0].Summary)
	}
	return splitCompilers(r, stack, c)
}

// splitCompilers says if moving c would leave the linker older than a compiler whose PTX it can link today.
func splitCompilers(r Request, stack *lockfile.Stack, c lockfile.Component) string {
	after := func(installed Copy) Copy {
		for _, locked := range stack.Components {
			if own, ok := copyOf(r.Copies, locked); ok && own == installed {
				installed.Version = locked.Version
				break
			}
		}
		return installed
	}
	links := func(linker, writer Copy) bool { return !linker.Version.Prefix(2).Less(writer.Version.Prefix(2)) }
	ofMajor := filter(r.Copies, func(other Copy) bool { return other.Version.Major() == int(c.CUDA) })
	for _, linker := range filter(ofMajor, func(other Copy) bool { return nvidia.Named(other.Component).IsLinker() }) {
		writers := filter(ofMajor, func(other Copy) bool { return nvidia.Named(other.Component).WritesPTX() })
		for _, writer := range writers {
			isParty := c.Name == linker.Component || c.Name == writer.Component
			if isParty && links(linker, writer) && !links(after(linker), after(writer)) {
				return fmt.Sprintf("%s %s could not link the PTX of %s %s, so they must move together",
					linker.Component, after(linker).Version, writer.Component, after(writer).Version)
			}
		}
	}
	return ""
}

// gpus lists the GPUs that the stack is known to meet: the target's, and this machine's.
func (r Request) gpus() []nvidia.SM {
	return slices.Concat(r.GPUs, r.targetGPUs())
}

// Concerns lists what today's tables hold against a stack that is not stale, and that it does not warn of itself.
func Concerns(r Request, stack *lockfile.Stack) []string {
	around := frameworks.Around{GPUs: r.gpus()}
	for _, c := range stack.Components {
		if !c.IsCustom() {
			around.Stack = append(around.Stack, frameworks.Release{
				Component: c.Name, Version: c.Version, Toolkit: c.Toolkit,
			})
		}
	}
	var all []string
	for _, release := range around.Stack {
		for _, fault := range frameworks.Faults(release, around) {
			if text := describeFault(fault); fault.Harms && !slices.Contains(stack.Warnings, text) {
				all = append(all, fmt.Sprintf("the lock has %s %s, with a %s",
					release.Component, release.Version, text))
			}
		}
	}
	for _, use := range r.Found.Uses {
		if predatesFramework(stack, use) {
			all = append(all, fmt.Sprintf("%s asks for %s, whose libraries the lock lacks; run `gpuenv lock`",
				use.At, use.Package))
		} else if b := lockedBuild(use, stack); b.Basis == frameworks.FromTable {
			// A library that the lock lacks is no concern where the build's installer brings it.
			b.Needs = filter(b.Needs, func(n frameworks.Need) bool {
				return len(serving(stack, n)) > 0 || n.Pin.IsZero() && !n.Floating
			})
			for _, text := range Unmet(stack, b) {
				all = append(all, text+"; run `gpuenv lock`")
			}
		}
	}
	return all
}
