package resolver

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// Stale lists how a locked stack falls short of a request. It does not solve, and needs no catalog.
func Stale(r Request, stack *lockfile.Stack) []string {
	var reasons []string
	r.Found.Uses = filter(r.Found.Uses, func(use frameworks.Use) bool { return !predatesFramework(stack, use) })
	demands := r.demandsAsIn(stack)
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
	if stack.Answer != nil && (r.Answer == nil || r.Answer.Question != stack.Answer.Question) {
		reasons = append(reasons, "changed: the Python requirements")
	}
	if len(reasons) > 0 {
		return reasons
	}
	// The demands are the same, so what follows finds only a lock that was edited or badly merged.
	return slices.Concat(
		unmetLibraries(r, stack), unmetPins(r, stack), unmetFrameworks(r, stack), unmetDependencies(stack),
		unrequestedArchives(r, stack), contradictions(stack), foreignPackages(stack),
		unmetGCC(r, stack), unrequestedCompat(r, stack))
}

// predatesFramework reports whether a stack may come from release 0.1.0 and lacks a framework which that release did
// not know. Such a stack is not stale. Concerns warns of it instead.
func predatesFramework(stack *lockfile.Stack, use frameworks.Use) bool {
	listsNeeds := len(stack.Frameworks) > 0 && !ListsNoNeeds(stack)
	hasLaterFields := func(c lockfile.Component) bool { return len(c.Packages) > 0 || c.Adopted }
	if stack.GCC != nil || listsNeeds || slices.ContainsFunc(stack.Components, hasLaterFields) {
		return false // a later release wrote it
	}
	isInDependencyFile := use.At.File != manifest.Name
	return isInDependencyFile && len(askedOf(stack, use.Package)) == 0 && use.IsLaterAddition()
}

// ListsNoNeeds reports whether a stack has frameworks and says nothing of what they need, as those of release 0.1.0 do.
func ListsNoNeeds(stack *lockfile.Stack) bool {
	return len(stack.Frameworks) > 0 && !slices.ContainsFunc(stack.Frameworks, func(f lockfile.Framework) bool {
		return f.Adopted || len(f.Needs) > 0
	})
}

// AllowsBuilds reports whether the project's files leave room for each build that a stack holds.
func AllowsBuilds(r Request, stack *lockfile.Stack) bool {
	return !slices.ContainsFunc(r.Found.Uses, func(use frameworks.Use) bool {
		locked, ok := frameworkOf(stack, use.Package)
		return ok && !use.Allows(locked.Version, locked.Variant)
	})
}

// demandsAsIn lists the request's demands for comparison with a stack's. If only newer tables have changed how a demand
// is written, it keeps the stack's text.
func (r Request) demandsAsIn(stack *lockfile.Stack) []string {
	demands := r.demands()
	reword := func(now, then string) {
		if i := slices.Index(demands, now); i >= 0 && slices.Contains(stack.Demands, then) {
			demands[i] = then
		}
	}
	for _, use := range r.Found.Uses {
		locked, _ := frameworkOf(stack, use.Package)
		for _, asked := range askedOf(stack, use.Package) {
			if use.WasAsked(asked, locked.Version) {
				reword(frameworkDemand(use.Package)+use.Asked, frameworkDemand(use.Package)+asked)
			}
		}
	}
	for _, pin := range filter(r.Found.Pins, func(pin frameworks.Pin) bool { return pin.Tabled }) {
		unversioned := pin
		unversioned.Version = version.Version{}
		reword(pinDemandText(pin), pinDemandText(unversioned))
	}
	return demands
}

func frameworkOf(stack *lockfile.Stack, name string) (lockfile.Framework, bool) {
	i := slices.IndexFunc(stack.Frameworks, func(f lockfile.Framework) bool { return f.Name == name })
	if i < 0 {
		return lockfile.Framework{}, false
	}
	return stack.Frameworks[i], true
}

func holds(stack *lockfile.Stack, name string, test func(lockfile.Component) bool) bool {
	return slices.ContainsFunc(stack.Components, func(c lockfile.Component) bool { return c.Name == name && test(c) })
}

func unmetLibraries(r Request, stack *lockfile.Stack) []string {
	var reasons []string
	for _, library := range r.Env.Libraries {
		for _, wanted := range library.Ranges {
			met := holds(stack, library.Name, func(c lockfile.Component) bool { return wanted.Contains(c.Version) })
			if library.Name == manifest.Toolkit || library.Name == manifest.WholeToolkit {
				met = holds(stack, "cudart", func(c lockfile.Component) bool {
					return mayBeInToolkit(c.Version, wanted) || hasMovedToCompiler(stack, c.Version, wanted)
				})
			}
			if _, compiles := stack.Compiler(); library.Name == manifest.WholeToolkit && !compiles {
				met = false
			}
			if !met {
				reasons = append(reasons, fmt.Sprintf("%s asks for %s %s, which the lock lacks",
					library.At, library.Name, wanted))
			}
		}
	}
	for _, a := range r.archives() {
		isArchive := func(c lockfile.Component) bool { return c.URL == a.URL && c.Archive.Digest == a.Digest }
		if !holds(stack, a.Name, isArchive) {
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

// unmetPins looks at the NVIDIA wheels that the project itself asks for.
func unmetPins(r Request, stack *lockfile.Stack) []string {
	var reasons []string
	for _, pin := range r.Found.Pins {
		// Without an exact version, a library that has few archives is left to pip.
		isLeftToPip := pin.Version.IsZero() && nvidia.Named(pin.Component).WheelFirst
		if !pin.Direct || pin.Tabled || isLeftToPip {
			continue
		}
		if !holds(stack, pin.Component, func(c lockfile.Component) bool {
			return pin.Range.Contains(c.Version) && meetsPin(stack, c, pin.Version)
		}) {
			reasons = append(reasons, fmt.Sprintf("%s asks for %s, which the lock lacks", pin.At, describePin(pin)))
		}
	}
	return reasons
}

func unmetFrameworks(r Request, stack *lockfile.Stack) []string {
	var reasons []string
	for _, use := range r.Found.Uses {
		locked, ok := frameworkOf(stack, use.Package)
		listed := lockedBuild(use, stack)
		switch {
		case !ok:
			reasons = append(reasons, fmt.Sprintf("%s asks for %s, which the lock lacks", use.At, use.Package))
		case listed.Package == "" && !use.Allows(locked.Version, locked.Variant):
			reasons = append(reasons, fmt.Sprintf("%s asks for %s %s, and the lock has %s",
				use.At, use.Package, use.Asked, locked))
		case len(locked.Needs) > 0 || locked.Adopted:
			for _, need := range recordedBuild(locked).Needs {
				reasons = append(reasons, shortfall(stack, locked.String(), need)...)
			}
			if len(reasons) > 0 || locked.Adopted {
				break
			}
			fallthrough
		default:
			for _, need := range coreNeeds(listed) {
				reasons = append(reasons, shortfall(stack, locked.String(), need)...)
			}
		}
	}
	return reasons
}

// coreNeeds lists a build's main libraries, each in its major. A lock that records no needs is checked against only
// these, since the tables may have learnt of the others later. Concerns warns of those.
func coreNeeds(b frameworks.Build) []frameworks.Need {
	var all []frameworks.Need
	required, _ := b.Opens()
	for _, need := range b.Needs {
		component := nvidia.Named(need.Component)
		isRequired := slices.Contains(required, need.Component) && !need.Compile && !need.Optional
		if !isRequired || !isCoreLibrary(component) || component.IsLinker() {
			continue
		}
		core := frameworks.Need{Component: need.Component, CUDA: need.CUDA}
		if !component.InToolkit() && !need.Unverified {
			core.Range = version.Within(cmp.Or(need.Pin, need.Range.Floor()).Prefix(1))
		}
		all = append(all, core)
	}
	return all
}

// unrequestedArchives finds a download whose address is in the lock and not in the manifest.
func unrequestedArchives(r Request, stack *lockfile.Stack) []string {
	var reasons []string
	for _, c := range stack.Components {
		isNamed := slices.ContainsFunc(r.archives(), func(a manifest.Archive) bool {
			return a.Name == c.Name && a.URL == c.URL && a.Digest == c.Archive.Digest
		})
		if c.IsCustom() && !isNamed {
			reasons = append(reasons, fmt.Sprintf("the lock takes %s from an address of its own, "+
				"which no [[archive]] of %s names", c, manifest.Name))
		}
	}
	return reasons
}

// contradictions finds a component that a bad merge took from another lock. It needs a newer driver than the stack
// says, or it has the archive of another release.
func contradictions(stack *lockfile.Stack) []string {
	var reasons []string
	for _, c := range filter(stack.Components, func(c lockfile.Component) bool { return !c.IsCustom() }) {
		floor := nvidia.DriverFloor(version.New(int(c.CUDA)))
		if !stack.MinDriver.IsZero() && stack.MinDriver.Major() < floor.Major() {
			reasons = append(reasons, fmt.Sprintf("%s needs driver %d or newer, and the lock is for %s",
				c, floor.Major(), stack.MinDriver))
		}
		_, rest, _ := strings.Cut(path.Base(c.Archive.Path), string(stack.Platform)+"-")
		if named := version.Leading(rest); named.Len() >= 3 && !named.HasPrefix(c.Version.Prefix(2)) {
			reasons = append(reasons, fmt.Sprintf("the lock has %s, with the archive of %s", c, named))
		}
	}
	return reasons
}

func unmetDependencies(stack *lockfile.Stack) []string {
	var reasons []string
	for _, c := range stack.Components {
		if c.IsCustom() || c.Provider == lockfile.FromWheel {
			continue
		}
		for _, d := range nvidia.Named(c.Name).Dependencies(c.CUDA) {
			// nvJitLink, and a library with few archives, can be left to the wheels.
			mayComeAsWheel := d.NotOlder || nvidia.Named(d.Name).WheelFirst
			isUnused := d.How == nvidia.Compile && c.JITOnly || d.How == nvidia.InConda
			optional := mayComeAsWheel || isUnused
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
		need.CUDA = cmp.Or(need.CUDA, nvidia.Major(b.CUDA.Major()))
		// Where the lock has no such library, the wheel's own copy serves.
		comesAsWheel := component.WheelFirst || component.IsLinker()
		isInstallersChoice := need.Floating && !isCoreLibrary(component)
		mayBeLeft := need.Optional || comesAsWheel || isInstallersChoice
		if need.Compile || mayBeLeft && len(serving(stack, need)) == 0 {
			continue
		}
		if need.Unverified {
			need.Range = version.Range{}
		}
		if b.Unverified {
			need.Pin = version.Version{}
		}
		reasons = append(reasons, shortfall(stack, cmp.Or(need.Extension, b.String()), need)...)
	}
	return reasons
}

// isCoreLibrary reports whether a component is cuDNN or one of the toolkit's libraries, which frameworks cannot do
// without.
func isCoreLibrary(c nvidia.Component) bool {
	return c.HasLibraries() && (c.InToolkit() || c.Name == "cudnn")
}

// shortfall says how the stack fails a need, if it does.
func shortfall(stack *lockfile.Stack, requester string, need frameworks.Need) []string {
	serving := serving(stack, need)
	inRange := filter(serving, func(c lockfile.Component) bool { return need.Range.Contains(c.Version) })
	switch {
	case len(serving) == 0:
		return []string{fmt.Sprintf("%s needs %s, which the lock lacks", requester, describeNeed(need))}
	case len(inRange) == 0:
		return []string{fmt.Sprintf("%s needs %s, and the lock has %s",
			requester, describeNeed(need), serving[0].Version)}
	case !slices.ContainsFunc(inRange, func(c lockfile.Component) bool {
		return meetsPin(stack, c, need.Pin) || pinnedByProject(stack, c)
	}):
		return []string{fmt.Sprintf("%s ships with %s %s, and the lock has the older %s",
			requester, need.Component, need.Pin, serving[0].Version)}
	}
	return nil
}

func serving(stack *lockfile.Stack, need frameworks.Need) []lockfile.Component {
	return filter(stack.Components, func(c lockfile.Component) bool {
		return c.Name == need.Component && serves(c, need) || standsInForNVCC(c, need)
	})
}

// meetsPin reports whether a component is at a pin or above it. The parts of a whole nvcc follow the runtime instead.
func meetsPin(stack *lockfile.Stack, c lockfile.Component, pin version.Version) bool {
	isCompilerPart := c.Name != "cudart" && slices.ContainsFunc(stack.Components, func(nvcc lockfile.Component) bool {
		isWhole := nvcc.Name == "nvcc" && !nvcc.JITOnly && nvcc.CUDA == c.CUDA
		return isWhole && (c.Name == nvcc.Name || slices.Contains(c.NeededBy, nvcc.Name))
	})
	return isAtLeast(c.Version, pin) || isCompilerPart
}

// serves reports whether a component has the soname that a need asks for.
func serves(c lockfile.Component, need frameworks.Need) bool {
	component, wanted := nvidia.Named(c.Name), need.Pin
	if wanted.IsZero() || need.CUDA == 0 {
		wanted = c.Version
	}
	// An older major's build serves only where it was found to be the one that is installed.
	isNewEnough := c.CUDA >= need.CUDA || c.Adopted
	return need.CUDA == 0 || isNewEnough && slotOf(component, c.CUDA, c.Version) == slotOf(component, need.CUDA, wanted)
}

// pinnedByProject reports whether the project's own files pin this version or an
// older one, which outranks a framework's pin.
func pinnedByProject(stack *lockfile.Stack, c lockfile.Component) bool {
	name, _, _ := strings.Cut(describePin(frameworks.Pin{Component: c.Name, CUDA: c.CUDA}), " ")
	return slices.ContainsFunc(stack.Demands, func(demand string) bool {
		words := strings.Fields(demand)
		isPin := len(words) == 3 && (words[0] == "pin" || words[0] == "wheel")
		if !isPin || words[1] != name && words[1] != c.Name {
			return false
		}
		pin, err := version.Parse(words[2])
		return err == nil && pin.Len() >= 3 && isAtLeast(c.Version, pin)
	})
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

// isAtLeast reports whether v is the pinned release or a later one.
func isAtLeast(v, pin version.Version) bool { return !v.Less(pin) || v.Twin(pin) }
