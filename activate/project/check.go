package project

import (
	"fmt"
	"os"
	"slices"

	"gpuenv/resolver"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pydeps"
)

// Request gathers the demands of one environment on one platform.
func (p *Project) Request(env manifest.Env, platform artifact.Platform) (resolver.Request, error) {
	python, err := pydeps.Read(os.DirFS(p.Root), env.Python, platform)
	if err != nil {
		return resolver.Request{}, err
	}
	p.inputs = slices.Concat(p.inputs, python.Files, python.Absent)
	found, err := frameworks.Find(python.Packages, env.Frameworks, platform)
	found.Notes = slices.Concat(python.Notes, found.Notes)
	return resolver.NewRequest(env, platform, found), err
}

func (p *Project) requests() ([]resolver.Request, error) {
	var all []resolver.Request
	for _, env := range p.Manifest.Envs {
		for _, platform := range env.Target.Platforms {
			request, err := p.Request(env, platform)
			if err != nil {
				return nil, err
			}
			all = append(all, request)
		}
	}
	return all, nil
}

// staleness lists how a lock differs from what the project asks for.
func (p *Project) staleness(lock *lockfile.Lock, requests []resolver.Request) []string {
	var reasons []string
	for _, r := range requests {
		stack, ok := lock.Stack(r.Env.Name, r.Platform)
		if !ok {
			reasons = append(reasons, fmt.Sprintf("new: environment %s on %s", r.Env.Name, r.Platform))
			continue
		}
		for _, reason := range resolver.Stale(r, stack) {
			if len(requests) > 1 {
				reason += fmt.Sprintf(" (%s on %s)", r.Env.Name, r.Platform)
			}
			reasons = append(reasons, reason)
		}
	}
	for _, stack := range lock.Stacks {
		if !slices.ContainsFunc(requests, func(r resolver.Request) bool { return r.Env.Name == stack.Env && r.Platform == stack.Platform }) {
			reasons = append(reasons, fmt.Sprintf("gone: environment %s on %s", stack.Env, stack.Platform))
		}
	}
	if written := p.recorded(source{location: p.locate(p.Manifest.Index)}); !lock.IndexFromVariable && written != lock.Index {
		reasons = append(reasons, "changed: [source] index")
	}
	return reasons
}

// Check returns the lock if it meets the project's demands. It solves nothing, writes nothing and uses no network.
func (p *Project) Check() (*lockfile.Lock, error) {
	requests, err := p.requests()
	if err != nil {
		return nil, err
	}
	lock, err := p.ReadLock()
	if err != nil {
		return nil, err
	}
	if reasons := p.staleness(lock, requests); len(reasons) > 0 {
		failure := problem.Refused("%s is out of date", lockfile.Name).Hint("run `gpuenv lock`, and commit the result")
		failure.Details = reasons
		return nil, failure
	}
	return lock, nil
}
