package doctor

import (
	"cmp"
	"fmt"
	"slices"

	"gpuenv/activate/elffile"
	"gpuenv/activate/host"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// deviceCode is what a subject, or one of its files, can run on.
type deviceCode struct {
	elffile.GPUCode
	file   string
	isSure bool // it was read from the files, or the tables have verified it
}

func (c deviceCode) hasMachineCode(gpu nvidia.SM) bool { return runsOn(c.SASS, gpu) }

func (c deviceCode) hasPTX(gpu nvidia.SM) bool {
	return slices.ContainsFunc(c.PTX, func(sm nvidia.SM) bool { return sm <= gpu })
}

func (c deviceCode) size() int { return len(c.SASS) + len(c.PTX) }

func runsOn(built []nvidia.SM, gpu nvidia.SM) bool {
	return slices.ContainsFunc(built, func(sm nvidia.SM) bool { return sm.RunsOn(gpu) })
}

// checkDeviceCode wants machine code for each GPU, or PTX that the driver can compile, from every subject.
func checkDeviceCode(p *picture, proc *process) (all []observation) {
	gpus := filter(p.machine.GPUs, func(gpu host.GPU) bool { return gpu.SM != 0 })
	gpus = slices.CompactFunc(gpus, func(a, b host.GPU) bool { return a.SM == b.SM })
	for _, s := range proc.judgedAlone() {
		if s.cpuOnly || !p.driverRuns(proc.cudaOf(s)) {
			continue
		}
		for _, gpu := range gpus {
			all = append(all, checkGPU(p, proc, s, gpu)...)
		}
	}
	return all
}

// codeOf gathers the device code in a subject's own files. Where they have none, it takes the tables' word.
func (p *picture) codeOf(proc *process, s *subject) (whole deviceCode, files []deviceCode) {
	var widest deviceCode
	for _, o := range proc.own(s) {
		part := deviceCode{p.deviceCode(o), tidy(o.Name), true}
		if part.size() == 0 {
			continue
		}
		if files = append(files, part); part.size() > widest.size() {
			widest = part
		}
		whole.SASS, whole.PTX = appendOnce(whole.SASS, part.SASS...), appendOnce(whole.PTX, part.PTX...)
		if whole.ISA.Less(part.ISA) {
			whole.ISA = part.ISA
		}
	}
	if len(files) > 0 {
		slices.Sort(whole.SASS)
		return deviceCode{whole.GPUCode, widest.file, true}, files
	}
	if build, _ := proc.buildInformation(s); build != nil {
		return deviceCode{build.Code, build.Path, true}, nil
	}
	if whole.SASS = s.build.SM; s.build.PTX != 0 {
		whole.PTX = []nvidia.SM{s.build.PTX}
	}
	return deviceCode{whole.GPUCode, s.place(), !s.build.UnverifiedGPU && !s.build.Unverified}, nil
}

func checkGPU(p *picture, proc *process, s *subject, gpu host.GPU) []observation {
	cuda := proc.cudaOf(s)
	whole, files := p.codeOf(proc, s)
	j := judgement{kind: archUnsupported, file: whole.file, topic: s.title + gpu.SM.String()}
	o := noDeviceCode{j, s, gpu, whole, cuda}
	_, lastCUDA := gpu.SM.Toolkits()
	switch {
	case whole.hasMachineCode(gpu.SM):
		// A file with no code at all for this GPU is meant for others. One with PTX is meant for this one too.
		viaPTX := first(files, func(c deviceCode) bool { return !c.hasMachineCode(gpu.SM) && c.hasPTX(gpu.SM) })
		return checkPTX(p, s, cuda, gpu.SM, viaPTX, warning)
	case whole.hasPTX(gpu.SM):
		return checkPTX(p, s, cuda, gpu.SM, whole, p.stakesOfPackage(s))
	case whole.size() > 0:
		// The odd GPU may only drive the display. An extension is often optional, and made for a few GPUs.
		servesAnother := slices.ContainsFunc(p.machine.Architectures(), whole.hasMachineCode)
		isExtension := s.role == other && s.base != nil
		o.severity = failureIf(whole.isSure && !servesAnother && !isExtension).atMost(p.stakesOfPackage(s))
		if s.role == other && !isExtension && !p.python.isChosen(s.dist) {
			o.severity = info
		}
	case !lastCUDA.IsZero() && lastCUDA.Less(cuda.Prefix(2)):
		o.severity = p.stakesOfPackage(s)
	default:
		return nil
	}
	return []observation{o}
}

// noDeviceCode is a build that has nothing to run on a GPU.
type noDeviceCode struct {
	judgement
	subject *subject
	gpu     host.GPU
	code    deviceCode
	cuda    version.Version
}

func (o noDeviceCode) describe(p *picture) description {
	sm := o.gpu.SM
	d := summarise("%s has no code for the %s (%s)", o.subject.title, o.gpu.Name, sm)
	firstCUDA, lastCUDA := sm.Toolkits()
	if o.code.size() == 0 {
		d.say("it is built for CUDA %s, and CUDA %s is the last for %s", o.cuda, lastCUDA, sm)
	} else {
		d.say("%s has machine code for %s, and PTX for %s", o.file, cmp.Or(list(o.code.SASS), "none"),
			cmp.Or(list(o.code.PTX), "none"))
	}
	// Kernels for later GPUs often use instructions that an earlier one lacks, so compiling them for it is no sure fix.
	isTooOld := len(o.code.SASS) > 0 && sm < o.code.SASS[0]
	otherwise := fmt.Sprintf("use a build with code for %s, or compile one with -arch=%[1]s and CUDA %s or later", sm,
		firstCUDA)
	if isTooOld || firstCUDA.IsZero() {
		otherwise = fmt.Sprintf("use a release of it that supports %s, or turn off the feature that uses it", sm)
	}
	return d.fix(p.otherBuild(o.subject, nil), advise(otherwise))
}

// newPTX is a GPU that is reached only through PTX which the driver cannot compile.
// Compatibility within a CUDA major does not cover that.
type newPTX struct {
	judgement
	subject *subject
	gpu     nvidia.SM
	toolkit version.Version
}

func checkPTX(p *picture, s *subject, cuda version.Version, gpu nvidia.SM, code deviceCode, severity Severity) []observation {
	toolkit := cmp.Or(toolkitOfISA(code.ISA), cuda.Prefix(2))
	if code.size() == 0 || p.driverCompiles(toolkit) {
		return nil
	}
	return []observation{
		newPTX{judgement{kind: ptxTooNew, severity: severity, file: code.file, topic: s.title}, s, gpu, toolkit},
	}
}

// driverCompiles reports whether the driver takes the PTX of a toolkit. It does, where the driver is unknown.
func (p *picture) driverCompiles(toolkit version.Version) bool {
	level := nvidia.ToolkitOfDriver(p.driver())
	return level.IsZero() || !level.Less(toolkit.Prefix(2))
}

func (o newPTX) describe(p *picture) description {
	level, who := nvidia.ToolkitOfDriver(p.driver()), o.subject.title
	if o.severity != failure {
		who = "a part of " + who
	}
	d := summarise("%s reaches %s only through PTX from CUDA %s, and driver %s compiles PTX up to CUDA %s",
		who, o.gpu, o.toolkit, p.driver(), level)
	d.say("%s has no machine code for %s", o.file, o.gpu)
	return d.fix(p.onThisHost(o.kind, advise(fmt.Sprintf("upgrade the driver to %s, or build it with CUDA %s, or build it with -arch=%s",
		nvidia.FullDriverOn(p.machine.Platform, o.toolkit), level, o.gpu))))
}
