package pydeps

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpuenv/resolver/manifest"
)

// choice is one extra or group, with what a file comes to when it is added.
type choice struct {
	kind, name string
	outcome
}

// chooseSelection reads a file with the extra or group that is named for the GPU, else with one that
// brings a framework where the file has none without, else with none.
func (f *files) chooseSelection(file string) (outcome, error) {
	base, err := f.try(manifest.Python{From: []string{file}})
	if err != nil {
		return base, err
	}
	choices := f.choices(base)
	merit := func(c choice) []int {
		needed := len(c.found.Uses) > 0 && (isForGPU(c.name) || len(base.found.Uses) == 0 && !isForOtherMachines(c.name))
		return []int{boolToInt(needed), boolToInt(isForGPU(c.name)), boolToInt(!isSideFile(c.name)), cudaMerit(c.name), boolToInt(c.kind == "extra"), len(c.found.Uses), -len(c.name)}
	}
	best := choice{outcome: base}
	if len(choices) > 0 {
		if top := slices.MaxFunc(choices, func(a, b choice) int { return slices.Compare(merit(a), merit(b)) }); merit(top)[0] == 1 {
			best = top
		}
	}
	var rivals []string
	for _, c := range choices {
		if summary := c.summary(); summary != best.summary() && (summary != base.summary() || isForOtherMachines(c.name) && best.name != "") {
			rivals = append(rivals, fmt.Sprintf("the %s %q (%s)", c.kind, c.name, summary))
		}
	}
	chosen := "no extra or group"
	if best.name != "" {
		chosen = fmt.Sprintf("the %s %q", best.kind, best.name)
	}
	if len(rivals) > 0 {
		best.notes = []string{fmt.Sprintf("%s: chose %s (%s) over %s; to choose otherwise, set extras or groups under [python]", file, chosen, best.summary(), listOr(rivals, ""))}
	} else if best.name != "" {
		best.notes = []string{fmt.Sprintf("%s: chose %s (%s); to choose otherwise, set %ss under [python]", file, chosen, best.summary(), best.kind)}
	}
	return best.outcome, nil
}

// choices tries a file's extras and groups one at a time, those named for the GPU first.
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
	slices.SortStableFunc(all, func(a, b choice) int { return boolToInt(isForGPU(b.name)) - boolToInt(isForGPU(a.name)) })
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
	const budget, least = 2_000_000, 4
	values := 1
	for _, name := range base.Files {
		if d, ok := f.documents[name]; ok {
			values += d.values
		}
	}
	return max(least, min(maxCandidates, budget/values))
}

// widestCUDA is the major that runs on the most drivers and GPUs in use.
const widestCUDA = 12

// cudaMerit orders names such as gpu, cu118 and cuda12: no number first, then the newest CUDA 12, then the newest.
func cudaMerit(name string) int {
	const unnumbered, preferred = 2000, 1000
	lower := strings.ToLower(name)
	for _, prefix := range []string{"cuda", "cu"} {
		_, rest, _ := strings.Cut(lower, prefix)
		rest = strings.NewReplacer("-", "", "_", "", ".", "").Replace(rest)
		number, err := strconv.Atoi(rest[:min(3, len(rest)-len(strings.TrimLeft(rest, "0123456789")))])
		if err != nil {
			continue
		}
		if number < 20 {
			number *= 10
		}
		return number + preferred*boolToInt(number/10 == widestCUDA)
	}
	return unnumbered
}
