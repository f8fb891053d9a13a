package project

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"gpuenv/activate/internal/compiles"
	"gpuenv/activate/internal/uv"
	"gpuenv/activate/report"
	"gpuenv/resolver"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
)

// draftCompiler adds nvcc and the libraries that the project builds with to a new manifest.
// They are a guess, so each is tried first, and one that would fail the lock or change its choices is left out.
func (p *Project) draftCompiler(ctx context.Context) error {
	needs := slices.DeleteFunc(p.buildNeeds(), func(n compiles.Need) bool {
		_, isNamed := p.library(n.Component)
		_, hasToolkit := p.library(manifest.WholeToolkit)
		return isNamed || hasToolkit && comesWithToolkit(n.Component)
	})
	if len(needs) == 0 {
		return nil
	}
	p.answers = &uv.Memo{Report: p.Settings.Report}
	taken := p.fitting(ctx, needs)
	if len(taken) == 0 {
		return nil
	}
	text, err := withNeeds(p.text, p.Env.Name, taken)
	if err != nil {
		return err
	}
	p.Settings.Report.Info("Adding %s, as %v", componentsOf(taken, ", "), taken[0])
	return p.setText(text)
}

// fitting gives the needs that the lock can take, and warns of the others.
func (p *Project) fitting(ctx context.Context, needs []compiles.Need) (taken []compiles.Need) {
	before, err := p.tryLock(ctx, nil)
	if err != nil {
		p.Settings.Report.Warn("%v; once the project locks, run `gpuenv add %s`", needs[0], componentsOf(needs, " "))
		return nil
	}
	// take adds some needs, or says what stands against them.
	take := func(more ...compiles.Need) error {
		after, err := p.tryLock(ctx, slices.Concat(taken, more))
		if err == nil && !(more[0].Component == "nvcc" && p.givesWay(before, after)) {
			err = checkUnmoved(before, after)
		}
		if err != nil {
			return err
		}
		// Without a framework, a library may still choose the CUDA release.
		if taken = append(taken, more...); len(after.Frameworks) > 0 {
			before = after
		}
		return nil
	}
	takeOrWarn := func(need compiles.Need) bool {
		err := take(need)
		if err != nil {
			p.Settings.Report.Warn("%v, but %s is left out: %v", need, need.Component, err)
		}
		return err == nil
	}
	if needs[0].Component == "nvcc" {
		if !takeOrWarn(needs[0]) {
			return nil
		}
		needs = needs[1:]
	}
	if len(needs) < 2 || take(needs...) != nil {
		for _, need := range needs {
			takeOrWarn(need)
		}
	}
	return taken
}

// buildNeeds scans the project. It gives nothing where the dependency files cannot be read, which the lock will report.
func (p *Project) buildNeeds() []compiles.Need {
	platform := p.Env.Target.Platforms[0]
	request, err := p.Request(p.Env, platform)
	if err != nil {
		return nil
	}
	python, _ := p.readDependencies(p.Env, platform)
	root, err := os.OpenRoot(p.Root)
	if err != nil {
		return nil
	}
	defer root.Close()
	return compiles.Scan(compiles.Project{
		Files: root.FS(), Packages: python.Packages, Dependencies: python.Files, Frameworks: request.Found.Uses,
	})
}

func comesWithToolkit(name string) bool {
	return slices.ContainsFunc(nvidia.BuildComponents(), func(c nvidia.Component) bool { return c.Name == name })
}

func componentsOf(needs []compiles.Need, separator string) string {
	var names []string
	for _, need := range needs {
		names = append(names, need.Component)
	}
	return strings.Join(names, separator)
}

func withNeeds(text []byte, env string, needs []compiles.Need) (_ []byte, err error) {
	for _, need := range needs {
		entry := manifest.Entry{
			Name: need.Component, Versions: []string{need.Versions.String()},
			Static: need.Static, Comment: report.Line(need.String()),
		}
		if text, err = manifest.Set(text, env, entry); err != nil {
			return nil, err
		}
	}
	return text, nil
}

// tryLock solves the selected environment with more entries. It says nothing and writes nothing.
func (p *Project) tryLock(ctx context.Context, needs []compiles.Need) (*lockfile.Stack, error) {
	trial := *p
	trial.Settings.Report = nil
	text, err := withNeeds(p.text, p.Env.Name, needs)
	if err == nil {
		err = trial.setText(text)
	}
	if err != nil {
		return nil, err
	}
	change, err := trial.solve(ctx, resolver.Upgrade{}, true)
	if err != nil {
		return nil, err
	}
	stack, _ := change.after.Stack(p.Env.Name, p.Env.Target.Platforms[0])
	return stack, nil
}

// givesWay reports whether adding nvcc moved only frameworks that the project leaves open, and prints a note if so.
func (p *Project) givesWay(before, after *lockfile.Stack) bool {
	if len(majorsOf(after)) > 1 || len(before.Frameworks) != len(after.Frameworks) {
		return false
	}
	var old, now []string
	for i, f := range before.Frameworks {
		if f.String() == after.Frameworks[i].String() {
			continue
		}
		if !f.Chosen || f.Adopted {
			return false
		}
		old, now = append(old, f.String()), append(now, after.Frameworks[i].String())
	}
	if len(old) > 0 {
		p.Settings.Report.Info("note: the sources have no nvcc for %s, so the lock takes %s",
			strings.Join(old, " and "), strings.Join(now, " and "))
	}
	return len(old) > 0
}

// checkUnmoved fails if the added entries have changed the stack's frameworks, majors, installed releases or pins.
func checkUnmoved(before, after *lockfile.Stack) error {
	for _, f := range before.Frameworks {
		isSame := func(other lockfile.Framework) bool { return other.String() == f.String() }
		if !slices.ContainsFunc(after.Frameworks, isSame) {
			return fmt.Errorf("it does not fit %v", f)
		}
	}
	if len(majorsOf(after)) > max(1, len(majorsOf(before))) {
		return errors.New("it has no release for the project's CUDA")
	}
	for _, old := range before.Components {
		i := slices.IndexFunc(after.Components, func(c lockfile.Component) bool {
			return c.Name == old.Name && c.CUDA == old.CUDA
		})
		if i < 0 {
			return fmt.Errorf("it would replace %v", old)
		}
		now := after.Components[i]
		mustStay := old.Adopted || old.Name == "nvcc" && !old.JITOnly
		if mustStay && !old.Version.Twin(now.Version) {
			return fmt.Errorf("it would move %v to %v", old, now.Version)
		}
	}
	for _, c := range after.Components {
		for _, pin := range c.Overrides {
			wasOverridden := func(old lockfile.Component) bool {
				return old.Name == c.Name && slices.Contains(old.Overrides, pin)
			}
			if !slices.ContainsFunc(before.Components, wasOverridden) {
				return fmt.Errorf("it would bring %v, and %s", c, pin)
			}
		}
	}
	return nil
}

func majorsOf(stack *lockfile.Stack) map[nvidia.Major]bool {
	majors := map[nvidia.Major]bool{}
	for _, c := range stack.Components {
		majors[c.CUDA] = true
	}
	for _, f := range stack.Frameworks {
		majors[f.CUDA] = true
	}
	delete(majors, 0)
	return majors
}
