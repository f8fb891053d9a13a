package resolver

import (
	"fmt"
	"slices"
	"strings"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// misfit is a reason why an option does not run on the target.
type misfit struct {
	verdict  string
	reason   string
	target   line // the entry of [target] that it fails
	verified bool
}

func (o *option) subject() string {
	if o.build != nil {
		return o.build.String()
	}
	return "CUDA " + o.cudaName()
}

// release is the option's CUDA version, as precisely as is known.
func (o *option) release() version.Version {
	if !o.minor.IsZero() {
		return o.minor
	}
	if o.build != nil && !o.build.CUDA.IsZero() {
		return o.build.CUDA
	}
	return version.New(int(o.cuda))
}

func (s *solver) misfits(o *option) []misfit {
	var all []misfit
	target, sureOfCUDA := s.Env.Target, o.build == nil || !o.build.Unverified
	for _, gpu := range target.GPUs {
		add := func(reason string, verified bool) {
			all = append(all, misfit{o.subject() + " cannot run on " + describeGPU(gpu), reason, gpuLine(gpu), verified})
		}
		if reason := o.toolkitMisfit(gpu.SM); reason != "" {
			add(reason, sureOfCUDA)
		}
		if o.build != nil && codeFor(*o.build, gpu.SM) == noCode {
			add(describeCode(*o.build), !o.build.UnverifiedGPU)
		}
	}
	// Drivers are refused by branch only: "535" says nothing of the patch level.
	if floor := nvidia.DriverFloor(o.release()); o.cuda != 0 && !target.Driver.IsZero() && target.Driver.Major() < floor.Major() {
		all = append(all, misfit{
			verdict: fmt.Sprintf("%s cannot run on driver %s", o.subject(), target.Driver),
			reason:  fmt.Sprintf("CUDA %s needs driver %s or newer", o.release().Prefix(2), floor),
			target:  line{target.DriverAt, "targets driver " + target.Driver.String()}, verified: sureOfCUDA,
		})
	}
	return all
}

// doubts lists the misfits that rest on unverified facts, which warn and never refuse.
func (s *solver) doubts(o *option) []misfit {
	return filter(s.misfits(o), func(m misfit) bool { return !m.verified })
}

// drivesGPUs reports whether the option's CUDA can drive every GPU of the target.
func (s *solver) drivesGPUs(o *option) bool {
	return !slices.ContainsFunc(s.Env.Target.GPUs, func(gpu manifest.GPU) bool { return o.toolkitMisfit(gpu.SM) != "" })
}

// toolkitMisfit says why the option's CUDA major cannot drive a GPU, or "".
func (o *option) toolkitMisfit(sm nvidia.SM) string {
	_, last := sm.Toolkits()
	switch first := firstLibraries(sm); {
	case o.cuda == 0:
	case !last.IsZero() && int(o.cuda) > last.Major():
		return fmt.Sprintf("CUDA %s has no code for %s; the last that has is CUDA %s", o.cuda, sm, last)
	case len(o.demands) > 0 && int(o.cuda) < first.Major():
		return fmt.Sprintf("the libraries of CUDA %s have no code for %s; the first that have are of CUDA %s", o.release().Prefix(2), sm, first)
	}
	return ""
}

// firstLibraries is the first toolkit whose libraries run on a GPU. Code for sm_80 runs on sm_89, so that is 11.0 and not 11.8.
func firstLibraries(gpu nvidia.SM) version.Version {
	for _, sm := range nvidia.Architectures() {
		if sm.RunsOn(gpu) {
			first, _ := sm.Toolkits()
			return first
		}
	}
	return version.Version{}
}

type code int

const (
	noCode code = iota
	onlyPTX
	machineCode // or nothing is known against it
)

func codeFor(b frameworks.Build, gpu nvidia.SM) code {
	switch {
	case gpu < b.MinSM:
		return noCode
	case len(b.SM) == 0 || slices.ContainsFunc(b.SM, func(sm nvidia.SM) bool { return sm.RunsOn(gpu) }):
		return machineCode
	case b.PTX != 0 && b.PTX <= gpu:
		return onlyPTX
	}
	return noCode
}

func describeCode(b frameworks.Build) string {
	if len(b.SM) == 0 {
		return fmt.Sprintf("%s needs %s or newer", b, b.MinSM)
	}
	list := strings.ReplaceAll(strings.Trim(fmt.Sprint(b.SM), "[]"), " ", ", ")
	if b.PTX == 0 {
		return fmt.Sprintf("%s has code only for %s, and no PTX", b, list)
	}
	return fmt.Sprintf("%s has code only for %s, and PTX for %s and newer", b, list, b.PTX)
}

func describeGPU(gpu manifest.GPU) string {
	if strings.EqualFold(gpu.Name, gpu.SM.String()) {
		return gpu.SM.String()
	}
	return fmt.Sprintf("%s (%s)", gpu.Name, gpu.SM)
}

func gpuLine(gpu manifest.GPU) line { return line{gpu.At, "targets " + describeGPU(gpu)} }

func (p *plan) checkTarget() *deadEnd {
	for _, o := range p.made {
		for _, m := range p.misfits(o) {
			if m.verified {
				return &deadEnd{kind: unfitForTarget, verdict: m.verdict, lines: []line{o.line(), m.target, {text: m.reason}}}
			}
		}
	}
	return nil
}

func (p *plan) checkCompanions() *deadEnd {
	for i, a := range p.made {
		for _, b := range p.made[:i] {
			if a.build != nil && b.build != nil && !frameworks.Compatible(*a.build, *b.build) {
				return &deadEnd{kind: unfitForTarget, verdict: fmt.Sprintf("%s and %s are not built for each other", b.build, a.build), lines: []line{b.line(), a.line()}}
			}
		}
	}
	return nil
}

// checkMajors keeps a follower from bringing in a CUDA major of its own.
func (p *plan) checkMajors() *deadEnd {
	leaders := filter(p.made, (*option).leads)
	if len(leaders) == 0 {
		return nil
	}
	for _, c := range p.choices {
		if !slices.ContainsFunc(p.made, func(o *option) bool { return o.choice == c }) {
			leaders = append(leaders, filter(c.options, (*option).leads)...)
		}
	}
	for _, o := range p.made {
		if o.follows && !slices.ContainsFunc(leaders, func(leader *option) bool { return leader.sharesCUDA(o) }) {
			verdict := fmt.Sprintf("%s needs CUDA %s, and the project uses CUDA %s", o.choice, o.cudaName(), leaders[0].cudaName())
			return &deadEnd{kind: otherMajor, verdict: verdict, lines: []line{o.line(), leaders[0].line()}}
		}
	}
	return nil
}

// line says who made the option necessary.
func (o *option) line() line {
	if o.build == nil {
		return line{o.choice.at, "asks for " + o.choice.String()}
	}
	text := o.build.String()
	if o.choice.use.Open {
		text = o.choice.String() + ", such as " + text
	}
	if !o.build.CUDA.IsZero() {
		text += ", built for CUDA " + o.build.CUDA.Prefix(2).String()
	}
	return line{o.choice.at, "asks for " + text}
}
