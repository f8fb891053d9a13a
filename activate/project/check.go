package project

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"slices"

	"gpuenv/activate/host"
	"gpuenv/resolver"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pydeps"
)

// Request gathers the demands of one environment on one platform. It does not look at the machine.
func (p *Project) Request(env manifest.Env, platform artifact.Platform) (resolver.Request, error) {
	var stack *lockfile.Stack
	if lock, err := p.ReadLock(); err == nil {
		stack, _ = lock.Stack(env.Name, platform)
	}
	return p.request(env, platform, stack, installation{})
}

// request is Request with the builds of a locked stack, which may be nil, and of a Python environment.
func (p *Project) request(
	env manifest.Env, platform artifact.Platform, stack *lockfile.Stack, in installation,
) (resolver.Request, error) {
	return p.requestWith(env, platform, stack, in, nil)
}

// requestWith is request with a new answer of uv's, or with nil for the stack's own.
func (p *Project) requestWith(
	env manifest.Env, platform artifact.Platform, stack *lockfile.Stack, in installation, answer *lockfile.Answer,
) (resolver.Request, error) {
	python, err := p.readDependencies(env, platform)
	if err != nil {
		return resolver.Request{}, err
	}
	if answer == nil {
		answer = recordedAnswer(python, resolver.Request{Env: env, Platform: platform, Previous: stack}, in)
	}
	var picks frameworks.Answer
	if answer != nil {
		picks = frameworks.Answer{Picks: answer.Packages, Replaces: answer.Replaces}
	}
	var recalled []frameworks.Build
	if stack != nil {
		recalled = resolver.Recall(stack)
	}
	in, kept := in.besideGPUBuilds(env, stack)
	found, err := frameworks.AdoptAnswer(python.Packages, env.Frameworks, platform, in.found, recalled, picks)
	found.Notes = slices.Concat(python.Notes, found.Notes, kept)
	request := resolver.NewRequest(env, platform, found)
	request.Previous, request.Copies, request.Declared, request.Answer = stack, in.copies, in.declared, answer
	if in.python != nil {
		request.GPUs = host.Quick().Architectures()
	}
	return request, err
}

func (p *Project) readDependencies(env manifest.Env, platform artifact.Platform) (pydeps.Project, error) {
	key := stackKey{env.Name, platform}
	if known, ok := p.dependencies[key]; ok {
		return known, nil
	}
	python, err := pydeps.Read(os.DirFS(p.Root), env.Python, platform)
	if err != nil {
		return python, err
	}
	if p.dependencies == nil {
		p.dependencies = map[stackKey]pydeps.Project{}
	}
	p.dependencies[key], p.inputs = python, slices.Concat(p.inputs, python.Files, python.Absent)
	return python, nil
}

// requests gives one for each stack. With adopt, those for this machine's platform get what is installed.
func (p *Project) requests(lock *lockfile.Lock, adopt bool) ([]resolver.Request, error) {
	var all []resolver.Request
	p.adopted = map[stackKey]installation{}
	for _, env := range p.Manifest.Envs {
		for _, platform := range env.Target.Platforms {
			var in installation
			isThisMachine := runtime.GOOS == "linux" && platform == host.Platform()
			if adopt && isThisMachine && p.mayAdopt(env) {
				in = p.installationOf(env, true)
				p.adopted[stackKey{env.Name, platform}] = in
			}
			stack, _ := lock.Stack(env.Name, platform)
			request, err := p.request(env, platform, stack, in)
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
		for _, reason := range p.stalenessOf(r, stack) {
			if len(requests) > 1 {
				reason += fmt.Sprintf(" (%s on %s)", r.Env.Name, r.Platform)
			}
			reasons = append(reasons, reason)
		}
	}
	for _, stack := range lock.Stacks {
		isForStack := func(r resolver.Request) bool { return r.Env.Name == stack.Env && r.Platform == stack.Platform }
		if !slices.ContainsFunc(requests, isForStack) {
			reasons = append(reasons, fmt.Sprintf("gone: environment %s on %s", stack.Env, stack.Platform))
		}
	}
	if written := p.recorded(p.ownSource(p.Manifest.Index)); !lock.IndexFromVariable && written != lock.Index {
		reasons = append(reasons, "changed: [source] index")
	}
	return reasons
}

// stalenessOf lists how one stack differs from its request.
func (p *Project) stalenessOf(r resolver.Request, stack *lockfile.Stack) []string {
	stale := resolver.Stale(r, stack)
	if len(stale) > 0 && p.isFreshAsNamed(r, stack) {
		return nil
	}
	return stale
}

// isFreshAsNamed reports whether a stack is fresh by the rules of release 0.1.0. That release read fewer kinds of file,
// and knew no package that brings a framework. It also ignored the lockfile beside a pyproject.toml, so that file
// counts only if it has another build.
func (p *Project) isFreshAsNamed(r resolver.Request, stack *lockfile.Stack) bool {
	listsNoFiles := len(stack.Frameworks) == 0 && len(stack.Read) == 0 && !r.Env.Python.Discover
	if !resolver.ListsNoNeeds(stack) && !listsNoFiles {
		return false
	}
	read, named, err := pydeps.ReadAsFirstRelease(os.DirFS(p.Root), r.Env.Python, r.Platform)
	if err != nil {
		return false
	}
	request := func(packages []frameworks.Package) resolver.Request {
		for i := range packages {
			packages[i].FirstOfferWins = false // it took uv's indexes in pip's order
		}
		found, _ := frameworks.Find(packages, r.Env.Frameworks, r.Platform) // the entries were checked for r
		return resolver.NewRequest(r.Env, r.Platform, found)
	}
	asRead := request(read)
	if len(resolver.Stale(asRead, stack)) == 0 {
		return true
	}
	return resolver.ListsNoNeeds(stack) && resolver.AllowsBuilds(asRead, stack) &&
		len(resolver.Stale(request(named), stack)) == 0
}

// Check returns the lock if it meets the project's demands. It solves nothing, writes nothing and uses no network.
func (p *Project) Check() (*lockfile.Lock, error) {
	lock, unread := p.ReadLock()
	requests, err := p.requests(cmp.Or(lock, &lockfile.Lock{}), false)
	if err = cmp.Or(err, unread); err != nil {
		return nil, err
	}
	if reasons := p.staleness(lock, requests); len(reasons) > 0 {
		failure := problem.Refused("%s is out of date", lockfile.Name).Hint("run `gpuenv lock`, and commit the result")
		failure.Details = reasons
		return nil, failure
	}
	p.warnOfGPUNames()
	return lock, nil
}
