package pydeps

import (
	"fmt"
	"slices"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/pypi"
)

// choice is one extra or group, with the outcome of reading the file with it.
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

// isNeededBy reports whether the default install, base, needs this extra or group to run on a GPU.
func (c choice) isNeededBy(base outcome) bool {
	switch {
	case len(c.found.Uses) == 0 || isForOtherMachines(c.name):
		return false
	case len(base.found.Uses) == 0:
		// A package for tests or docs may bring a framework, which does not make it the project's.
		return c.namedFrameworks() > 0 || !isAuxiliary(c.name)
	case isForGPU(c.name):
		// "tf-cu12" is the GPU variant of an optional framework, where "cu12" is that of the project.
		return isOnlyForGPU(c.name) || len(base.mains()) == 0 || len(c.mains()) == len(base.mains())
	}
	// The extra "torch" tells the version of a framework that another package brings anyway.
	addsNoFramework := len(c.found.Uses) == len(base.found.Uses)
	namesFirstFramework := base.namedFrameworks() == 0 && c.namedFrameworks() > 0
	return c.isNamedForFramework() && addsNoFramework && namesFirstFramework
}

func (c choice) isNamedForFramework() bool {
	name := frameworks.Framework(c.name)
	return c.uses(name) && frameworks.Follows(name) == ""
}

// score gives the criteria by which extras and groups are ranked, the weightiest first. Higher is better.
func (c choice) score() []int {
	mains, main := c.mains(), 0
	if len(mains) > 0 {
		main = len(mainFrameworks()) - slices.Index(mainFrameworks(), mains[0])
	}
	return slices.Concat([]int{
		boolToInt(c.suitsTarget(c.name)),
		boolToInt(isForGPU(c.name)),
		boolToInt(!isAuxiliary(c.name)),
		main,
		-len(mains),
		boolToInt(c.agreesWithName(c.name)),
		cudaScore(c.name, c.knowsDriver()),
		boolToInt(c.kind == "extra"),
		boolToInt(c.isNamedForFramework()),
		boolToInt(c.namedFrameworks() > 0),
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
	needed := slices.DeleteFunc(slices.Clone(choices), func(c choice) bool { return !c.isNeededBy(base) })
	if len(needed) > 0 {
		best = slices.MaxFunc(needed, func(a, b choice) int { return slices.Compare(a.score(), b.score()) })
	}
	var alternatives []string
	for _, c := range choices {
		summary := c.summary()
		// An extra such as "cpu" adds no GPU framework, but is an alternative once another has been chosen.
		isForCPUInstead := isForOtherMachines(c.name) && best.name != ""
		if summary != best.summary() && (summary != base.summary() || isForCPUInstead) {
			alternatives = append(alternatives, fmt.Sprintf("the %s %q", c.kind, c.name))
		}
	}
	chosen := "no extra or group"
	if best.name != "" {
		chosen = fmt.Sprintf("the %s %q", best.kind, best.name)
	}
	if len(alternatives) > 0 {
		best.notes = []string{fmt.Sprintf(
			"%s: chose %s (%s) over %s; to choose otherwise, set extras or groups under [python]",
			file, chosen, best.summary(), listSome(alternatives))}
	} else if best.name != "" {
		best.notes = []string{fmt.Sprintf("%s: chose %s (%s); to choose otherwise, set %ss under [python]",
			file, chosen, best.summary(), best.kind)}
	}
	return best.outcome, nil
}

// choices tries a file's extras and groups one at a time. Where there are too many, the likeliest by name are tried.
func (f *files) choices(base outcome) []choice {
	var all []choice
	for _, name := range sortedSet(base.declared.extras) {
		python := manifest.Python{From: base.python.From, Extras: []string{name}}
		all = append(all, choice{"extra", name, outcome{python: python}})
	}
	for _, name := range sortedSet(base.declared.groups) {
		if name != "main" {
			python := manifest.Python{From: base.python.From, Groups: []string{name}}
			all = append(all, choice{"group", name, outcome{python: python}})
		}
	}
	nameScores := map[string][]int{}
	for _, c := range all {
		nameScores[c.name] = []int{boolToInt(frameworks.Knows(c.name)), 0, 0, 0}
		if isForGPU(c.name) {
			nameScores[c.name] = []int{0, 1, boolToInt(f.suitsName(c.name)), cudaScore(c.name, f.knowsDriver())}
		}
	}
	slices.SortStableFunc(all, func(a, b choice) int { return slices.Compare(nameScores[b.name], nameScores[a.name]) })
	var readable []choice
	for _, c := range all[:min(len(all), f.affordableTries(base))] {
		var err error
		if c.outcome, err = f.try(c.python); err == nil {
			readable = append(readable, c)
		}
	}
	return readable
}

// affordableTries is how many extras and groups may be tried. Each try walks the files again, so larger ones get fewer.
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
