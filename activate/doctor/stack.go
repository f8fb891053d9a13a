package doctor

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"gpuenv/activate"
	"gpuenv/activate/environ"
	"gpuenv/activate/host"
	"gpuenv/activate/project"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
)

// Stack is what a process runs on, for an experiment's log.
type Stack struct {
	Project    string            `json:"project"`
	Env        string            `json:"env"`
	Platform   artifact.Platform `json:"platform"`
	LockSHA256 string            `json:"lock_sha256"`
	Active     bool              `json:"active"` // the process has the view of this lock
	Components []stackComponent  `json:"components"`
	Frameworks []stackFramework  `json:"frameworks"`
	Driver     version.Version   `json:"driver"`
	GPUs       []stackGPU        `json:"gpus"`
	Loaded     []Library         `json:"loaded"`
}

type stackComponent struct {
	Name    string          `json:"name"`
	Version version.Version `json:"version"`
}

type stackFramework struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Variant string `json:"variant"`
}

type stackGPU struct {
	Name string `json:"name"`
	SM   string `json:"sm"`
}

// DescribeStack sets the project's lock, fresh or not, beside what a process has loaded.
func DescribeStack(settings project.Settings, env environ.Env, pid int) (*Stack, error) {
	p, err := project.Open(settings)
	if err != nil {
		return nil, err
	}
	if _, err := p.ReadLock(); err != nil {
		return nil, err
	}
	text, err := os.ReadFile(filepath.Join(p.Root, lockfile.Name))
	if err != nil {
		return nil, err
	}
	seen, err := newPicture(settings, env, nil)
	if err != nil {
		return nil, err
	}
	locked := seen.stack()
	if locked == nil {
		return nil, problem.Refused("%s has no stack for %s in the environment %q", lockfile.Name, host.Platform(),
			p.Env.Name).
			Hint("run `gpuenv lock`")
	}
	seen.machine = host.Detect(context.Background())
	if err := seen.addRunning(pid); err != nil {
		return nil, err
	}
	s := &Stack{
		Project: p.Root, Env: locked.Env, Platform: locked.Platform, LockSHA256: artifact.Sum(text).String(),
		Active: seen.view() != "" && seen.env[activate.ViewVariable] == seen.view(), Driver: seen.machine.Driver,
		Components: []stackComponent{}, Frameworks: []stackFramework{}, GPUs: []stackGPU{},
		Loaded: slices.DeleteFunc(seen.libraries(), func(l Library) bool { return !l.Loaded }),
	}
	for _, c := range locked.Components {
		s.Components = append(s.Components, stackComponent{c.Name, c.Version})
	}
	for _, f := range locked.Frameworks {
		s.Frameworks = append(s.Frameworks, stackFramework{f.Name, f.Version, f.Variant})
	}
	for _, gpu := range seen.machine.GPUs {
		one := stackGPU{Name: gpu.Name}
		if gpu.SM != 0 {
			one.SM = gpu.SM.String()
		}
		s.GPUs = append(s.GPUs, one)
	}
	return s, nil
}
