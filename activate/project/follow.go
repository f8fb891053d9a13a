package project

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"gpuenv/activate/host"
	"gpuenv/activate/report"
	"gpuenv/resolver"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
)

// following is a lock that was solved again to match the Python environment, and is not written yet.
type following struct {
	lockChange
	differences []resolver.Difference
}

// comparison is a fresh lock held against the Python environment.
type comparison struct {
	stack       *lockfile.Stack
	request     resolver.Request
	differences []resolver.Difference
	notes       []string
}

// compare finds how the Python environment differs from a fresh lock. It neither solves nor prints.
func (p *Project) compare(lock *lockfile.Lock) (comparison, error) {
	stack, ok := lock.Stack(p.Env.Name, host.Platform())
	if !ok || len(stack.Frameworks)+len(stack.Components) == 0 {
		return comparison{}, nil
	}
	in, notes := p.installationOf(p.Env, false).besideGPUBuilds(p.Env, stack)
	request, err := p.request(p.Env, stack.Platform, stack, in)
	if err != nil {
		return comparison{}, err
	}
	differences := resolver.Differences(request, stack)
	p.differs = len(differences) > 0
	return comparison{stack, request, differences, notes}, nil
}

// follow solves again for the differences. It returns nil if the lock stays as it is.
// With locked it solves nothing, and refuses another build of a framework, which no redirect can mend.
func (p *Project) follow(ctx context.Context, installed comparison, locked bool) (*following, error) {
	for _, note := range installed.notes {
		p.Settings.Report.Warn("%s", note)
	}
	stack, request, differences := installed.stack, installed.request, installed.differences
	if locked || len(differences) == 0 {
		return nil, refuseOtherBuilds(request, differences)
	}
	// Only this stack follows. The others are fresh, and nothing was said of them.
	change, err := p.solveSome(ctx, resolver.Upgrade{}, true, func(r resolver.Request) bool {
		return r.Env.Name == stack.Env && r.Platform == stack.Platform
	})
	if err != nil {
		// The lock is still fresh, and the sync says what is left of the differences.
		p.Settings.Report.Warn("the lock could not follow what is installed (%v); `gpuenv lock` says more", err)
		return nil, ctx.Err()
	}
	now, _ := change.after.Stack(stack.Env, stack.Platform)
	leavesTheSame := func(a, b lockfile.Component) bool { return slices.Equal(a.Left, b.Left) }
	if len(stackChanges(*stack, *now, "")) == 0 && slices.EqualFunc(stack.Components, now.Components, leavesTheSame) {
		if err := refuseOtherBuilds(request, differences); err != nil {
			p.Settings.Report.Warn("%s", strings.TrimSpace(problem.Explain(err)))
		}
		return nil, nil
	}
	return &following{change, differences}, nil
}

// Differs reports whether Current found that the Python environment is not what the
// lock holds, and left the lock as it was.
func (p *Project) Differs() bool { return p.differs }

func refuseOtherBuilds(request resolver.Request, differences []resolver.Difference) error {
	i := slices.IndexFunc(differences, func(d resolver.Difference) bool { return d.Locked != nil })
	if i < 0 {
		return nil
	}
	locked := differences[i].Locked
	refusal := problem.Refused("%s", differences[i].Text)
	for _, use := range request.Found.Uses {
		for _, b := range use.Builds {
			isLocked := b.Package == locked.Name && b.Is(locked.Version, locked.Variant)
			if commands := b.InstallOver(use.Installed); isLocked && len(commands) > 0 && len(refusal.Hints) == 0 {
				refusal.Hint("to install the locked build, run `gpuenv install`, or by hand `%s`", commands[0])
			}
		}
	}
	for _, use := range request.Found.Uses {
		if use.Package != locked.Name {
			continue
		}
		if misfit := resolver.Misfit(request, use.Builds[0]); misfit != "" {
			return refusal.Detail("%s", misfit).
				Hint("to lock the installed build, change [target] in %s", manifest.Name)
		}
	}
	return refusal.Hint("to lock the installed build, run `gpuenv lock`")
}

// commitFollowing writes the lock, and says so in one line.
func (p *Project) commitFollowing(ctx context.Context, f *following) error {
	if err := p.write(ctx, lockfile.Name, f.after.Encode()); err != nil {
		return err
	}
	p.differs = false
	reason := f.differences[0].Text
	if more := len(f.differences) - 1; more > 0 {
		reason += fmt.Sprintf(" (and %d more)", more)
	}
	say := p.Settings.Report
	say.Info("Locked again to follow the Python environment: %s", reason)
	before, _ := f.before.Stack(p.Env.Name, host.Platform())
	after, _ := f.after.Stack(p.Env.Name, host.Platform())
	for _, line := range stackChanges(*before, *after, "") {
		say.Debug(" %s", line)
	}
	for _, warning := range after.Warnings {
		if !slices.Contains(before.Warnings, warning) {
			say.Warn("%s", report.Line(warning))
		}
	}
	return nil
}

// WarnOfFaults says what gpuenv has learnt against a fresh lock since it was made. It does not look at the machine.
func (p *Project) WarnOfFaults(lock *lockfile.Lock) {
	p.warnOfLockedSecret()
	for _, env := range p.Manifest.Envs {
		for _, platform := range env.Target.Platforms {
			if stack, ok := lock.Stack(env.Name, platform); ok {
				p.warnOfConcerns(env, stack, nil)
			}
		}
	}
}

// warnOfConcerns counts gpus beside the target's.
func (p *Project) warnOfConcerns(env manifest.Env, stack *lockfile.Stack, gpus []nvidia.SM) {
	request, err := p.request(env, stack.Platform, stack, installation{})
	if err != nil { // the check for staleness has reported it
		return
	}
	request.GPUs = gpus
	for _, concern := range resolver.Concerns(request, stack) {
		p.Settings.Report.Warn("%s", concern)
	}
}
