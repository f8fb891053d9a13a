package project

import (
	"context"
	"os"
	"slices"
	"strings"

	"gpuenv/activate/internal/compiles"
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
	plain, err := p.tryLock(ctx, nil)
	if err != nil {
		p.Settings.Report.Warn("%v; once the project locks, run `gpuenv add %s`", needs[0], componentsOf(needs, " "))
		return nil
	}
	var taken []compiles.Need
	if p.obstacle(ctx, plain, needs) == "" {
		taken, needs = needs, nil
	}
	for _, need := range needs {
		obstacle := p.obstacle(ctx, plain, append(slices.Clip(taken), need))
		if obstacle == "" {
			taken = append(taken, need)
			continue
		}
		p.Settings.Report.Warn("%v, but %s is left out: %s", need, need.Component, report.Line(obstacle))
		if need.Component == "nvcc" {
			return nil
		}
	}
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
		Files: root.FS(), Packages: python.Packages, Dependencies: python.Files, HasFramework: len(request.Found.Uses) > 0,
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
		entry := manifest.Entry{Name: need.Component, Versions: []string{need.Versions.String()}, Static: need.Static, Comment: report.Line(need.String())}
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

// obstacle says why some entries cannot join a stack, or gives "".
func (p *Project) obstacle(ctx context.Context, plain *lockfile.Stack, needs []compiles.Need) string {
	stack, err := p.tryLock(ctx, needs)
	if err != nil {
		return err.Error()
	}
	for _, f := range plain.Frameworks {
		if !slices.ContainsFunc(stack.Frameworks, func(other lockfile.Framework) bool { return other.String() == f.String() }) {
			return "it does not fit " + f.String()
		}
	}
	for _, old := range plain.Components {
		i := slices.IndexFunc(stack.Components, func(c lockfile.Component) bool { return c.Name == old.Name && c.CUDA == old.CUDA })
		if i < 0 {
			return "it would replace " + old.String()
		}
		now := stack.Components[i]
		if len(now.Overrides) > len(old.Overrides) || old.Adopted && !old.Version.Twin(now.Version) {
			return "it would move " + old.String() + " to " + now.Version.String()
		}
	}
	majors := majorsOf(stack)
	if own := majorsOf(plain); len(majors) > max(1, len(own)) {
		return "it has no release for the project's CUDA"
	}
	return ""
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
