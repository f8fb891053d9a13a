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

// mismatch is a reason why an option does not run on the target.
type mismatch struct {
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

func (s *solver) targetMismatches(o *option) []mismatch {
	var all []mismatch
	target, sureOfCUDA := s.Env.Target, o.build == nil || !o.build.Unverified
	for _, gpu := range target.GPUs {
		if reason := o.toolkitMismatch(gpu.SM); reason != "" {
			all = append(all, cannotRun(o.subject(), gpu, reason, sureOfCUDA))
		}
		if o.build != nil {
			all = append(all, buildMismatches(*o.build, gpu)...)
		}
	}
	// Drivers are refused by branch only: "535" says nothing of the patch level.
	floor := nvidia.DriverFloor(o.release())
	if o.cuda != 0 && !target.Driver.IsZero() && target.Driver.Major() < floor.Major() {
		all = append(all, mismatch{
			verdict: fmt.Sprintf("%s cannot run on driver %s", o.subject(), target.Driver),
			reason:  fmt.Sprintf("CUDA %s needs driver %s or newer", o.release().Prefix(2), floor),
			target:  line{target.DriverAt, "targets driver " + target.Driver.String()}, verified: sureOfCUDA,
		})
	}
	return all
}

func cannotRun(subject string, gpu manifest.GPU, reason string, verified bool) mismatch {
	return mismatch{subject + " cannot run on " + frameworks.DescribeGPU(gpu), reason, gpuLine(gpu), verified}
}

// buildMismatches says why a build's own code does not run on a GPU, or probably does not.
func buildMismatches(b frameworks.Build, gpu manifest.GPU) []mismatch {
	var all []mismatch
	if library, ok := boundLibrary(b); ok {
		for _, limit := range library.Limits(version.Leading(b.Version)) {
			if !limit.AllowsGPU(gpu.SM) {
				all = append(all, cannotRun(b.String(), gpu, limit.Reason, limit.Verified))
			}
		}
	}
	switch b.SupportOf(gpu.SM) {
	case frameworks.NoCode:
		all = append(all, cannotRun(b.String(), gpu, describeCode(b, gpu.SM), !b.UnverifiedGPU))
	case frameworks.PredatesGPU:
		verdict := b.String() + " may not run on " + frameworks.DescribeGPU(gpu)
		reason := describeAge(b, gpu.SM) + "; gpuenv does not know whether it has PTX"
		all = append(all, mismatch{verdict, reason, gpuLine(gpu), false})
	}
	return all
}

// isKnownToRun reports whether an option may be offered as a fix: nothing speaks against it on the target, and
// for each GPU something speaks for it. PTX alone does not: that of TensorFlow 2.20 fails to compile for sm_120.
func (s *solver) isKnownToRun(o *option) bool {
	isUnknown := func(gpu manifest.GPU) bool {
		support := o.build.SupportOf(gpu.SM)
		return support == frameworks.UnknownCode || support == frameworks.OnlyPTX
	}
	hasFault := len(o.build.FaultsOn(s.targetGPUs())) > 0
	return len(s.targetMismatches(o)) == 0 && !hasFault && !slices.ContainsFunc(s.Env.Target.GPUs, isUnknown)
}

func (r Request) targetGPUs() []nvidia.SM {
	var all []nvidia.SM
	for _, gpu := range r.Env.Target.GPUs {
		all = append(all, gpu.SM)
	}
	return all
}

// unverifiedMismatches lists the mismatches that rest on unverified facts. They warn and never refuse.
func (s *solver) unverifiedMismatches(o *option) []mismatch {
	return filter(s.targetMismatches(o), func(m mismatch) bool { return !m.verified })
}

// drivesGPUs reports whether the option's CUDA can drive every GPU of the target.
func (s *solver) drivesGPUs(o *option) bool {
	return !slices.ContainsFunc(s.Env.Target.GPUs, func(gpu manifest.GPU) bool {
		return o.toolkitMismatch(gpu.SM) != ""
	})
}

// toolkitMismatch says why the option's CUDA major cannot drive a GPU, or "".
func (o *option) toolkitMismatch(sm nvidia.SM) string {
	_, last := sm.Toolkits()
	switch first := sm.FirstToolkitThatRuns(); {
	case o.cuda == 0:
	case !last.IsZero() && int(o.cuda) > last.Major():
		return fmt.Sprintf("CUDA %s has no code for %s; the last that has is CUDA %s", o.cuda, sm, last)
	case len(o.demands) > 0 && int(o.cuda) < first.Major():
		return fmt.Sprintf("the libraries of CUDA %s have no code for %s; the first that have are of CUDA %s",
			o.release().Prefix(2), sm, first)
	}
	return ""
}

func describeAge(b frameworks.Build, gpu nvidia.SM) string {
	const format = "it is built with CUDA %s, and code for %s came with CUDA %s"
	return fmt.Sprintf(format, b.CUDA.Prefix(2), gpu, gpu.FirstToolkitThatRuns())
}

// describeCode says why a build has no code for a GPU.
func describeCode(b frameworks.Build, gpu nvidia.SM) string {
	switch {
	case len(b.SM) == 0 && gpu < b.MinSM:
		return fmt.Sprintf("%s needs %s or newer", b, b.MinSM)
	case len(b.SM) == 0:
		return describeAge(b, gpu) + "; it has no PTX"
	}
	list := strings.ReplaceAll(strings.Trim(fmt.Sprint(b.SM), "[]"), " ", ", ")
	if b.PTX == 0 {
		return fmt.Sprintf("%s has code only for %s, and no PTX", b, list)
	}
	return fmt.Sprintf("%s has code only for %s, and PTX for %s and newer", b, list, b.PTX)
}

func gpuLine(gpu manifest.GPU) line { return line{gpu.At, "targets " + frameworks.DescribeGPU(gpu)} }

func (p *plan) checkTarget() *deadEnd {
	for _, o := range p.selected {
		for _, m := range p.targetMismatches(o) {
			if m.verified {
				return &deadEnd{
					kind: unfitForTarget, verdict: m.verdict, lines: []line{o.line(), m.target, {text: m.reason}},
				}
			}
		}
	}
	return nil
}

func (p *plan) checkCompanions() *deadEnd {
	for i, a := range p.selected {
		for _, b := range p.selected[:i] {
			if a.build != nil && b.build != nil && !frameworks.Compatible(*a.build, *b.build) {
				return &deadEnd{kind: unfitForTarget, verdict: fmt.Sprintf("%s and %s are not built for each other",
					b.build, a.build), lines: []line{b.line(), a.line()}}
			}
		}
	}
	return nil
}

// checkMajors fails if an option that should follow the project's CUDA major would bring another.
func (p *plan) checkMajors() *deadEnd {
	setters := filter(p.selected, (*option).setsMajor)
	if len(setters) == 0 {
		return nil
	}
	for _, c := range p.choices {
		if !slices.ContainsFunc(p.selected, func(o *option) bool { return o.choice == c }) {
			setters = append(setters, filter(c.options, (*option).setsMajor)...)
		}
	}
	for _, o := range p.selected {
		if o.followsMajor && !slices.ContainsFunc(setters, func(setter *option) bool { return setter.sharesCUDA(o) }) {
			verdict := fmt.Sprintf("%s needs CUDA %s, and the project uses CUDA %s",
				o.choice, o.cudaName(), setters[0].cudaName())
			return &deadEnd{kind: otherMajor, verdict: verdict, lines: []line{o.line(), setters[0].line()}}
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
