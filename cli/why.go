package cli

import (
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"gpuenv/resolver"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
)

func whyCommand() command {
	return command{
		name:    "why",
		args:    "NAME",
		summary: "say who needs a library, and what bounds its version",
		about: "NAME is a locked library, one of its sonames, or a framework, " +
			"for which all that it needs is explained.",
		examples: []string{"gpuenv why cudnn", "gpuenv why libnvrtc.so.12", "gpuenv why torch"},
		flags:    []cli.Flag{platformFlag()},
		json:     true,
		run:      runWhy,
	}
}

type explanation struct {
	listedComponent
	Bounds []string `json:"bounds"`
}

func runWhy(c *call) error {
	if len(c.args) != 1 {
		return c.misuse("`gpuenv why` takes one name")
	}
	p, lock, stack, err := c.lockedStack()
	if err != nil {
		return err
	}
	request, err := p.Request(p.Env, stack.Platform)
	if err != nil {
		return err
	}
	name, explanations := manifest.Canonical(c.args[0]), []explanation{}
	if component, ok := nvidia.OfLibrary(c.args[0]); ok {
		name = component.Name
	} else if name == manifest.Toolkit {
		name = "cudart"
	} else if name == manifest.WholeToolkit {
		name = "nvcc"
	}
	framework := slices.IndexFunc(stack.Frameworks, func(f lockfile.Framework) bool { return f.Name == name })
	for _, component := range stack.Components {
		if component.Name == name || framework >= 0 && slices.Contains(component.NeededBy, name) {
			bounds := append([]string{}, resolver.Bounds(request, stack, component)...) // never null in JSON
			explanations = append(explanations, explanation{listed(lock, component), bounds})
		}
	}
	explanations = append(explanations, explainPerHostPackage(name, request, lock, stack)...)
	if len(explanations) == 0 && framework < 0 {
		return notLocked(name, stack)
	}
	if c.wantsJSON() {
		return c.printJSON(map[string][]explanation{"components": explanations})
	}
	for _, use := range request.Found.Uses {
		if framework >= 0 && use.Package == name {
			demand := fmt.Sprintf("  %s: asks for %s %s", use.At, name, use.Asked)
			c.printLines(stack.Frameworks[framework].String(), demand)
		}
	}
	for _, e := range explanations {
		c.printLines(e.lines(stack)...)
	}
	return nil
}

func (e explanation) lines(stack *lockfile.Stack) []string {
	head := e.Name + " " + e.Version.String()
	if e.CUDA != "" {
		head += " for CUDA " + e.CUDA
	}
	switch {
	case e.Hosts != "":
		head += ", for " + e.Hosts
	case e.Provider == lockfile.FromWheel:
		head += ", from its wheel, as no archive has this version"
	case e.Provider == lockfile.FromConda:
		head += ", from conda-forge's " + e.Artifacts[0].File + ", as NVIDIA has no archive of it"
	}
	lines := []string{head}
	for _, user := range e.NeededBy {
		lines = append(lines, "  needed by "+chainOf(stack, user, e.CUDA, nil))
	}
	for _, bound := range e.Bounds {
		lines = append(lines, "  "+bound)
	}
	for _, override := range e.Overrides {
		lines = append(lines, "  overridden: "+override)
	}
	if len(e.Bounds) == 0 {
		lines = append(lines, "  nothing bounds its version; `gpuenv lock --upgrade "+e.Name+"` chooses it anew")
	}
	return lines
}

// chainOf describes who needs a library: user, then who needs that, up to a framework or a file.
func chainOf(stack *lockfile.Stack, user, cuda string, seen []string) string {
	for _, f := range stack.Frameworks {
		if f.Name == user {
			return f.String()
		}
	}
	for _, c := range stack.Components {
		isUser := c.Name == user && majorText(c.CUDA) == cuda
		if isUser && len(c.NeededBy) > 0 && !slices.Contains(seen, user) {
			return c.String() + ", for " + chainOf(stack, c.NeededBy[len(c.NeededBy)-1], cuda, append(seen, user))
		}
	}
	return user
}

func notLocked(name string, stack *lockfile.Stack) error {
	var names []string
	for _, c := range stack.Components {
		names = append(names, c.Name)
	}
	for _, f := range stack.Frameworks {
		names = append(names, f.Name)
	}
	if nearest, ok := problem.Nearest(name, names); ok && !manifest.IsLibrary(name) {
		return problem.BadInput("%s has nothing named %q", lockfile.Name, name).Hint("did you mean %q?", nearest)
	}
	return problem.Refused("%s is not locked: nothing needs it", name).
		Hint("`gpuenv list` shows what is, and `gpuenv add %s` adds it", name)
}
