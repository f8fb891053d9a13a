package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpuenv/activate/host"
	"gpuenv/activate/loader"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// checkBuilds holds what each subject was built for against this machine.
func checkBuilds(p *picture, proc *process) (all []observation) {
	for _, s := range proc.judgedAlone() {
		if s.cpuOnly {
			all = append(all, p.newCPUBuild(s))
			continue
		}
		name, faults := proc.knownFaults(s, p.machine)
		for _, text := range faults {
			j := judgement{kind: knownFault, severity: warning, file: s.place(), topic: text, about: name}
			all = append(all, documentedFault{j, s.title, text})
		}
		if cuda := proc.cudaOf(s); !p.driverRuns(cuda) {
			j := judgement{kind: driverTooOld, severity: p.stakesOfPackage(s), file: s.place(), topic: s.title}
			all = append(all, oldDriver{j, s, cuda})
		}
		all = append(all, checkNative(proc, s)...)
	}
	return all
}

// stakesOfPackage is how grave it is that a subject cannot use the GPU at all.
// A package with no profile that came as another's dependency is often there for a feature that nobody uses.
func (p *picture) stakesOfPackage(s *subject) Severity {
	return failureIf(s.role != other || p.python.isChosen(s.dist))
}

// knownFaults gives the name of a subject's framework, and the known faults of its release.
func (proc *process) knownFaults(s *subject, machine host.Machine) (name string, faults []string) {
	build, pr := proc.buildInformation(s)
	if build == nil || build.CUDA.IsZero() {
		return s.build.Package, s.build.Faults
	}
	asked := []manifest.Framework{{Package: pr.framework, Spec: build.Version.String()}}
	known, _ := frameworks.Find(nil, asked, machine.Platform) // an unknown release has no known fault
	for _, use := range known.Uses {
		name, faults = use.Package, use.Builds[0].Faults
	}
	return name, faults
}

// cudaOf is the CUDA release that a subject was built with, or failing that the oldest major that its files link.
// It may be zero.
func (proc *process) cudaOf(s *subject) version.Version {
	if build, _ := proc.buildInformation(s); build != nil && !build.CUDA.IsZero() {
		return build.CUDA
	}
	if majors := proc.linkedMajors(s); s.cuda.IsZero() && len(majors) > 0 {
		return version.New(slices.Min(majors))
	}
	return s.cuda
}

// linkedMajors lists the CUDA majors that the sonames in a subject's own files tell.
func (proc *process) linkedMajors(s *subject) (majors []int) {
	for _, o := range proc.own(s) {
		for _, name := range o.Needed {
			if major := cudaMajorOf(name); major != 0 {
				majors = appendOnce(majors, major)
			}
		}
	}
	return majors
}

// driverRuns reports whether the driver can run a CUDA release. It can, where either is unknown.
func (p *picture) driverRuns(cuda version.Version) bool {
	return p.driver().IsZero() || cuda.IsZero() || p.driver().Major() >= nvidia.DriverFloor(cuda).Major()
}

// documentedFault is a known fault of a release. Its text ends in what to do, after the last semicolon.
type documentedFault struct {
	judgement
	title, text string
}

func (o documentedFault) describe(*picture) description {
	d, fix := description{summary: o.text}, "use another release of it"
	if i := strings.LastIndex(o.text, "; "); i >= 0 {
		d.summary, fix = o.text[:i], o.text[i+2:]
	}
	d.say("%s: %s", o.title, o.file)
	return d.fix(advise(fix))
}

type oldDriver struct {
	judgement
	subject *subject
	cuda    version.Version
}

func (o oldDriver) describe(p *picture) description {
	floor := nvidia.DriverFloor(o.cuda).Major()
	d := summarise("%s is built for CUDA %s, which needs driver %d or later; this one is %s", o.subject.title, o.cuda,
		floor, p.driver())
	if level := nvidia.ToolkitOfDriver(p.driver()); !level.IsZero() {
		d.say("driver %s supports CUDA %s, which error messages write as %d, and runs any build for CUDA %d",
			p.driver(), level, level.Major()*1000+level.Minor()*10, level.Major())
	}
	upgrade := advise(fmt.Sprintf("use a build for an older CUDA, or upgrade the driver to %d", floor))
	return d.fix(p.otherBuild(o.subject, nil), p.onThisHost(o.kind, upgrade))
}

// otherNative is a Python package that wraps another release of its library than its own.
type otherNative struct {
	judgement
	subject *subject
	library *loader.Object
}

func checkNative(proc *process, s *subject) (all []observation) {
	own := version.Leading(s.dist.Version).Prefix(3)
	for _, o := range proc.gpuLibraries() {
		if stemOf(o.Name) == s.profile.native && o.Version().Prefix(3).Differs(own) {
			all = append(all, otherNative{judgement{kind: builtForOther, severity: failure, file: tidy(o.Name)}, s, o})
		}
	}
	return all
}

func (o otherNative) describe(p *picture) description {
	release := o.library.Version().Prefix(3)
	d := summarise("%s runs on %s of release %s", o.subject.title, sonameOf(o.library), release)
	d.say("loads: %s", p.account(o.library))
	return d.fix(advise("install one release of both, and build the plan files again with it",
		p.pip("install", fmt.Sprintf("%s==%s.*", o.subject.dist.Name, release))))
}

// cpuBuild is a framework that is built without CUDA.
type cpuBuild struct {
	judgement
	subject *subject
}

func (p *picture) newCPUBuild(s *subject) cpuBuild {
	o := cpuBuild{judgement{kind: cpuOnlyBuild, severity: info, file: s.place(), topic: s.profile.module}, s}
	// It may be there on purpose beside a framework that does use the GPU, or as another package's dependency.
	usesGPU := func(other *subject) bool { return !other.cpuOnly && len(other.profile.files) > 0 }
	if p.hasGPU() && !slices.ContainsFunc(p.frameworks, usesGPU) {
		o.severity = failureIf(s.profile.cpu == "")
	}
	return o
}

func (o cpuBuild) describe(p *picture) description {
	s := o.subject
	d := summarise("%s is built without CUDA, so no library can make it use an NVIDIA GPU", s.title)
	d.say("%s", s.dist.Info)
	if p.machine.Jetson {
		d.say("this is a Jetson: neither generic Arm wheels nor those for Arm servers can use its GPU")
		sentence := "install NVIDIA's build for this JetPack release"
		if companions := frameworks.Companions(s.framework()); len(companions) > 0 {
			sentence += ", and the builds of " + list(companions) + " that are made for it"
		}
		return d.fix(advise(sentence))
	}
	const ask = "if it should use one, have gpuenv name a build that fits this machine"
	return d.fix(remedy{sentence: ask, lock: &lockRequest{specs: []spec{{name: s.framework()}}, isOnlyLock: true}},
		advise("if it should use one, install its build for CUDA"))
}

// checkLibraryLimits holds the releases of NVIDIA's libraries against the GPUs and the known faults.
func checkLibraryLimits(p *picture, proc *process) (all []observation) {
	var stack []frameworks.Release
	var libraries []*loader.Object
	for _, o := range proc.gpuLibraries() {
		if name := componentName(sonameOf(o)); name != "" && isMain(sonameOf(o)) {
			stack = append(stack, frameworks.Release{Component: name, Version: p.releaseOf(o.Name)})
			libraries = append(libraries, o)
		}
	}
	around := frameworks.Around{GPUs: p.machine.Architectures(), Stack: stack}
	for _, s := range proc.subjects {
		around.Builds = append(around.Builds, s.build)
	}
	for i, o := range libraries {
		if !stack[i].Version.IsZero() {
			all = slices.Concat(all, checkGPULimits(p, proc, o, stack[i]), checkReleaseFaults(o, stack[i], around))
		}
	}
	return all
}

func checkReleaseFaults(o *loader.Object, release frameworks.Release, around frameworks.Around) (all []observation) {
	title := nvidia.Named(release.Component).Title + " " + release.Version.String()
	for _, fault := range frameworks.Faults(release, around) {
		// A fault that strikes anywhere, and does not rule the release out, shows in the other checks when it does.
		isGeneral := slices.Contains(frameworks.Faults(release, frameworks.Around{}), fault)
		if fault.Refuses || !isGeneral {
			j := judgement{
				kind: knownFault, severity: warning, file: tidy(o.Name), topic: fault.Summary, about: release.Component,
			}
			all = append(all, documentedFault{j, title, fault.Summary})
		}
	}
	return all
}

// droppedGPU is a release of a library that does not run on a GPU.
type droppedGPU struct {
	judgement
	library *loader.Object
	release version.Version
	gpu     host.GPU
	limit   nvidia.Limit
}

func checkGPULimits(p *picture, proc *process, o *loader.Object, release frameworks.Release) (all []observation) {
	for _, limit := range nvidia.Named(release.Component).Limits(release.Version) {
		runsOnNone := !slices.ContainsFunc(p.machine.Architectures(), limit.AllowsGPU)
		severity := failureIf(limit.Verified && runsOnNone && proc.importerOf(o).role != anyone)
		for _, gpu := range p.machine.GPUs {
			if gpu.SM != 0 && !limit.AllowsGPU(gpu.SM) {
				j := judgement{kind: archUnsupported, severity: severity, file: tidy(o.Name), about: release.Component}
				all = append(all, droppedGPU{j, o, release.Version, gpu, limit})
			}
		}
	}
	return all
}

func (o droppedGPU) describe(p *picture) description {
	title := cmp.Or(nvidia.Named(o.about).Title, o.about)
	d := summarise("%s %s does not run on the %s (%s)", title, o.release, o.gpu.Name, o.gpu.SM)
	d.evidence = []string{o.limit.Reason, "loads: " + p.account(o.library)}
	return d.fix(lockSpecs("lock a release that suits this GPU", spec{name: o.about}),
		advise("use builds that take a release of "+title+" for "+o.gpu.SM.String()))
}
