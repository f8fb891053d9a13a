package pydeps

import (
	"fmt"
	"slices"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/pypi"
)

// choice is one extra or group, with what a file comes to when it is added.
type choice struct {
	kind, name string
	outcome
}

// mainFrameworks are the alternatives for writing a model, the most used first. A project seldom needs two.
func mainFrameworks() []string { return []string{"torch", "jax", "tensorflow", "paddlepaddle-gpu"} }

func (o outcome) mains() []string {
	return slices.DeleteFunc(mainFrameworks(), func(name string) bool { return !o.uses(name) })
}

func (o outcome) uses(name string) bool {
	return slices.ContainsFunc(o.found.Uses, func(u frameworks.Use) bool { return u.Package == name })
}

// isNeededBy reports whether the default install, base, is not whole on a GPU without this extra or group.
func (c choice) isNeededBy(base outcome) bool {
	switch {
	case len(c.found.Uses) == 0 || isForOtherMachines(c.name):
		return false
	case len(base.found.Uses) == 0:
		// A package for tests or docs may bring a framework, which does not make it the project's.
		return c.named() > 0 || !isSideFile(c.name)
	case isForGPU(c.name):
		// "tf-cu12" is the GPU variant of an optional framework, where "cu12" is that of the project.
		return isOnlyForGPU(c.name) || len(base.mains()) == 0 || len(c.mains()) == len(base.mains())
	}
	// The extra "torch" tells the version of a framework that another package brings anyway.
	return base.named() == 0 && c.isNamedForFramework() && len(c.found.Uses) == len(base.found.Uses) && c.named() > 0
}

func (c choice) isNamedForFramework() bool {
	name := frameworks.Framework(c.name)
	return c.uses(name) && frameworks.Follows(name) == ""
}

// merit orders the choices; the first difference decides.
func (c choice) merit() []int {
	mains, main := c.mains(), 0
	if len(mains) > 0 {
		main = len(mainFrameworks()) - slices.Index(mainFrameworks(), mains[0])
	}
	return slices.Concat([]int{
		boolToInt(c.suitsTarget(c.name)), boolToInt(isForGPU(c.name)), boolToInt(!isSideFile(c.name)), main, -len(mains),
		boolToInt(c.agreesWithName(c.name)), cudaMerit(c.name, c.knowsDriver()),
		boolToInt(c.kind == "extra"), boolToInt(c.isNamedForFramework()), boolToInt(c.named() > 0),
	}, c.newestMain(), []int{len(c.found.Uses), -len(c.name)})
}

// newestMain is the first three numbers of the main framework's release.
func (o outcome) newestMain() []int {
	numbers := make([]int, 3)
	for _, use := range o.found.Uses {
		if mains := o.mains(); len(mains) > 0 && use.Package == mains[0] {
			if v, err := pypi.ParseVersion(use.Builds[0].Version); err == nil {
				copy(numbers, v.Release())
			}
		}
	}
	return numbers
}

// chooseSelection reads a file with the best extra or group that it needs, or with none.
func (f *files) chooseSelection(file string) (outcome, error) {
	base, err := f.try(manifest.Python{From: []string{file}})
	if err != nil {
		return base, err
	}
	choices := f.choices(base)
	best := choice{outcome: base}
	if needed := slices.DeleteFunc(slices.Clone(choices), func(c choice) bool { return !c.isNeededBy(base) }); len(needed) > 0 {
		best = slices.MaxFunc(needed, func(a, b choice) int { return slices.Compare(a.merit(), b.merit()) })
	}
	var rivals []string
	for _, c := range choices {
		if summary := c.summary(); summary != best.summary() && (summary != base.summary() || isForOtherMachines(c.name) && best.name != "") {
			rivals = append(rivals, fmt.Sprintf("the %s %q", c.kind, c.name))
		}
	}
	chosen := "no extra or group"
	if best.name != "" {
		chosen = fmt.Sprintf("the %s %q", best.kind, best.name)
	}
	if len(rivals) > 0 {
		best.notes = []string{fmt.Sprintf("%s: chose %s (%s) over %s; to choose otherwise, set extras or groups under [python]", file, chosen, best.summary(), listSome(rivals))}
	} else if best.name != "" {
		best.notes = []string{fmt.Sprintf("%s: chose %s (%s); to choose otherwise, set %ss under [python]", file, chosen, best.summary(), best.kind)}
	}
	return best.outcome, nil
}

// choices tries a file's extras and groups one at a time. Where there are too many, the likeliest by name are tried.
func (f *files) choices(base outcome) []choice {
	var all []choice
	for _, name := range slices.Compact(slices.Sorted(slices.Values(base.declared.extras))) {
		all = append(all, choice{"extra", name, outcome{python: manifest.Python{From: base.python.From, Extras: []string{name}}}})
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(base.declared.groups))) {
		if name != "main" {
			all = append(all, choice{"group", name, outcome{python: manifest.Python{From: base.python.From, Groups: []string{name}}}})
		}
	}
	promise := map[string][]int{}
	for _, c := range all {
		promise[c.name] = []int{boolToInt(frameworks.Knows(c.name)), 0, 0, 0}
		if isForGPU(c.name) {
			promise[c.name] = []int{0, 1, boolToInt(f.suitsName(c.name)), cudaMerit(c.name, f.knowsDriver())}
		}
	}
	slices.SortStableFunc(all, func(a, b choice) int { return slices.Compare(promise[b.name], promise[a.name]) })
	var readable []choice
	for _, c := range all[:min(len(all), f.affordableTries(base))] {
		var err error
		if c.outcome, err = f.try(c.python); err == nil {
			readable = append(readable, c)
		}
	}
	return readable
}

// affordableTries bounds the time that a vast lockfile with many extras takes.
func (f *files) affordableTries(base outcome) int {
	const budget, least, bytesPerValue = 2_000_000, 4, 30
	values := 1 + len(base.Packages)
	for _, name := range base.Files {
		if d, ok := f.documents[name]; ok {
			values += d.Values
		} else if KindOf(name) != Requirements {
			values += len(f.texts[name]) / bytesPerValue
		}
	}
	return max(least, min(maxCandidates, budget/values))
}
