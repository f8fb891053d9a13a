package doctor

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/paths"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/version"
)

// checkInstalled judges the metadata of some of the environment's distributions.
func (e *exam) checkInstalled(distributions []pyenv.Distribution) {
	claimed := map[string][]string{} // the libraries of each .dist-info
	for _, library := range e.held {
		for _, claim := range library.Claims {
			claimed[claim.By.Info] = append(claimed[claim.By.Info], library.Path)
		}
	}
	for _, d := range distributions {
		e.checkSharedModule(d)
		for _, path := range claimed[d.Info] {
			e.reportOverwritten(path)
		}
	}
	for _, d := range distributions {
		e.checkPins(d)
	}
	// A CPU build that overwrote a GPU build is one fault.
	e.findings = slices.DeleteFunc(e.findings, func(f *Finding) bool { return f.Kind == cpuOnlyBuild && e.finding(wheelsOverwrite, f.topic) != nil })
}

// requirements lists what a distribution needs on this machine without extras.
func (e *exam) requirements(d pyenv.Distribution) []pypi.Requirement {
	here := pypi.Environment{Machine: frameworks.Machine(e.machine.Platform), Python: cmp.Or(e.python.Version.String(), "3.12") + ".0"}
	var all []pypi.Requirement
	for _, line := range d.Requires {
		if !strings.HasPrefix(line, "nvidia") && !strings.HasPrefix(line, "torch") && !strings.HasPrefix(line, "cuda") {
			continue
		}
		if r, err := pypi.ParseRequirement(line); err == nil && r.Marker.Holds(here) {
			all = append(all, r)
		}
	}
	return all
}

// requirers lists the packages, other than NVIDIA's wheels, that ask for a distribution.
func (e *exam) requirers(name string) []pyenv.Distribution {
	return slices.DeleteFunc(slices.Clone(e.installed), func(d pyenv.Distribution) bool {
		_, _, isWheel := nvidia.OfWheel(d.Name)
		return isWheel || e.requirementText(d, name) == ""
	})
}

func (e *exam) requirementText(d pyenv.Distribution, name string) string {
	for _, r := range e.requirements(d) {
		if r.Name == name && r.Specifier.IsAny() {
			return name
		} else if r.Name == name {
			return name + r.Specifier.String()
		}
	}
	return ""
}

// reportOverwritten returns the finding for a library that two wheels installed with different content, or nil.
func (e *exam) reportOverwritten(path string) *Finding {
	library, _ := e.heldAt(path)
	claims := library.Claims
	if len(claims) < 2 || !slices.ContainsFunc(claims, func(c pyenv.Claim) bool { return c.Digest != claims[0].Digest || c.Digest.IsZero() }) {
		return nil
	}
	if f := e.finding(wheelsOverwrite, library.Component.Name); f != nil {
		return f
	}
	f := e.overwriteFinding(claims, library.Component.Name)
	// Where the file on disk is the one that everything asks for, the clash has done no harm yet.
	if owner, ok := pyenv.Owner(claims); ok && len(e.requirers(owner.By.Name)) > 0 &&
		!slices.ContainsFunc(claims, func(c pyenv.Claim) bool { return c.By.Name != owner.By.Name && len(e.requirers(c.By.Name)) > 0 }) || e.isRedirected(library.Path) {
		f.Severity = warning
	}
	// Nor has it where the view uses that very file, since the lock found that it meets every demand.
	if e.project != nil && e.project.view != "" && paths.Real(filepath.Join(e.project.view, "lib", filepath.Base(library.Path))) == paths.Real(library.Path) {
		f.Severity = warning
	}
	return e.add(f)
}

func (e *exam) overwriteFinding(claims []pyenv.Claim, topic string) Finding {
	f := Finding{Kind: wheelsOverwrite, Severity: failure, File: claims[0].Path, topic: topic}
	owner, known := pyenv.Owner(claims)
	var names, titles []string
	keep := claims[0].By
	f.say("%s", f.File)
	for _, c := range claims {
		names, titles = appendOnce(names, c.By.Name), append(titles, c.By.String())
		if known && c.By.Info == owner.By.Info {
			f.say("  %s: its file is the one on disk", c.By)
		} else {
			f.say("  %s: listed as installed, but its file is gone", c.By)
		}
		if e.preference(c.By) > e.preference(keep) {
			keep = c.By
		}
	}
	f.Summary = list(titles) + " overwrite each other's files"
	f.Fix = advice("remove all of them, since removing one deletes the shared files, and then install one",
		e.pip("uninstall", names...), e.pip("install", keep.Name+"=="+keep.Version))
	return f
}

// preference ranks the distributions that share files: a GPU build, then one that something needs, then the newer CUDA.
func (e *exam) preference(d pyenv.Distribution) int {
	_, major, _ := nvidia.OfWheel(d.Name)
	if h, _ := habitOf(d); frameworks.IsCPUTwin(d.Name) && h.cpu != "usual" {
		return -1
	}
	return 100*len(e.requirers(d.Name)) + int(major) + version.Leading(strings.TrimPrefix(d.Name, "cupy-cuda")).Major()
}

// checkSharedModule finds two builds of one framework in one folder.
func (e *exam) checkSharedModule(d pyenv.Distribution) {
	h, _ := habitOf(d)
	if h.module == "" { // as for nearly every package, so only a few are held against all the others
		return
	}
	twins := slices.DeleteFunc(slices.Clone(e.installed), func(other pyenv.Distribution) bool {
		otherHabit, _ := habitOf(other)
		return other.Site != d.Site || otherHabit.module != h.module
	})
	if len(twins) < 2 || e.finding(wheelsOverwrite, h.module) != nil {
		return
	}
	claims := contested(twins, filepath.Join(d.Site, h.module))
	if claims == nil {
		return
	}
	f := e.overwriteFinding(claims, h.module)
	if h.cpu == "usual" && !slices.ContainsFunc(e.subjects, func(s *subject) bool { return s.habit.module == h.module }) {
		return // neither uses a GPU
	}
	e.add(f)
}

// contested returns the claims to one path that the distributions disagree on, a library if there is one.
func contested(twins []pyenv.Distribution, module string) []pyenv.Claim {
	byPath := map[string][]pyenv.Claim{}
	var best, bare []pyenv.Claim
	for _, d := range twins {
		claims, _ := d.Record() // one that cannot be read was reported
		claims = slices.DeleteFunc(claims, func(c pyenv.Claim) bool { return !strings.HasPrefix(c.Path, module+"/") })
		bare = append(bare, pyenv.Claim{Path: module, By: d})
		for _, c := range claims {
			rivals := append(byPath[c.Path], c)
			if byPath[c.Path] = rivals; c.Digest != rivals[0].Digest && (best == nil || nvidia.Soname(filepath.Base(c.Path)).IsLibrary()) {
				best = rivals
			}
		}
	}
	if best == nil && twins[0].Name != twins[1].Name && !slices.ContainsFunc(twins, isPlaceholder) {
		return bare
	}
	return best
}

// isPlaceholder reports whether a distribution only pulls in another, as tensorflow-gpu did in the end.
func isPlaceholder(d pyenv.Distribution) bool {
	return d.Name == "tensorflow-gpu" && version.Leading(d.Version).Minor() >= 12
}

// checkPins compares a package's exact pins of NVIDIA's wheels and of PyTorch with what is there.
func (e *exam) checkPins(d pyenv.Distribution) {
	for _, r := range e.requirements(d) {
		exact, pinned := r.Specifier.Exact()
		have := e.distribution(r.Name)
		if !pinned || have.Name == "" {
			continue
		}
		pin := version.Leading(exact.String())
		if component, _, ok := nvidia.OfWheel(r.Name); ok {
			e.checkWheelPin(d, have, component, pin)
		} else if r.Name == "torch" {
			e.checkCompanion(d, have, pin)
		}
	}
}

func (e *exam) checkWheelPin(d, wheel pyenv.Distribution, component nvidia.Component, pin version.Version) {
	release, file := version.Leading(wheel.Version), wheel.Info
	for _, library := range e.held {
		if isMain(library.Path) && slices.ContainsFunc(library.Claims, func(c pyenv.Claim) bool { return c.By.Info == wheel.Info }) {
			release, file = cmp.Or(e.releaseOf(library.Path), release), library.Path
		}
	}
	// A newer release serves: the pin is a matter of packaging.
	if !release.Differs(pin) || pin.Less(release) || e.finding(wheelsOverwrite, component.Name) != nil {
		return
	}
	f := Finding{Kind: versionConflict, Severity: failureIf(olderMinor(release, pin)), File: file, topic: file, library: component.Name}
	f.Summary = fmt.Sprintf("%s pins %s %s, and gets the older %s", d, component.Title, pin, release)
	var overridden []pyenv.Distribution
	for _, other := range e.requirers(wheel.Name) {
		f.say("%s requires %s", other, e.requirementText(other, wheel.Name))
		if other.Name != d.Name {
			overridden = append(overridden, other)
		}
	}
	f.say("installed: %s", e.label(file))
	sentence := "install the pinned release"
	if len(overridden) > 0 {
		sentence = "take the newer release, which overrides the pin of " + list(overridden) + "; `gpuenv lock` does so and records it"
	}
	f.Fix = advice(sentence, e.pip("install", "--no-deps", wheel.Name+"=="+pin.String()))
	e.add(f)
}

// checkCompanion is for a package with compiled code that pins another PyTorch, or comes from another CUDA major's index.
func (e *exam) checkCompanion(d, torch pyenv.Distribution, pin version.Version) {
	_, ours, _ := strings.Cut(d.Version, "+cu")
	_, theirs, _ := strings.Cut(torch.Version, "+cu")
	otherCUDA := len(ours) == 3 && len(theirs) == 3 && ours[:2] != theirs[:2]
	if binaries, _ := d.Binaries(); len(binaries) == 0 || !otherCUDA && !pin.Prefix(2).Differs(version.Leading(torch.Version).Prefix(2)) {
		return
	}
	e.add(Finding{
		Kind: builtForOther, Severity: failure, File: d.Info, topic: d.String(),
		Summary:  fmt.Sprintf("%s was built for another PyTorch than %s; changing CUDA will not help", d, torch),
		Evidence: []string{fmt.Sprintf("%s requires %s", d, e.requirementText(d, "torch"))},
		Fix:      advice("install the two together, from one index", e.pip("install", "--upgrade", "torch=="+torch.Version, d.Name)),
	})
}
