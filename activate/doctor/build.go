package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpuenv/activate/elffile"
	"gpuenv/activate/loader"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// checkBuild holds what a subject was built for against this machine.
func (e *exam) checkBuild(s *subject, sc *scene) {
	if s.cpuOnly {
		e.reportCPUOnly(s)
		return
	}
	name, faults := s.build.Package, s.build.Faults
	if build := e.openCV(sc, s); build != nil && !build.CUDA.IsZero() {
		s.cuda = build.CUDA
		known, _ := frameworks.Find(nil, []manifest.Framework{{Package: "opencv", Spec: build.Version.String()}}, e.machine.Platform) // an unknown release has no known fault
		for _, use := range known.Uses {
			name, faults = use.Package, use.Builds[0].Faults
		}
	}
	for _, fault := range faults {
		e.add(knownFinding(fault, s.place(), s.title)).library = name
	}
	cuda := cmp.Or(s.cuda, sc.linkedCUDA(s))
	if e.checkDriverAge(s, cuda) {
		e.checkCode(sc, s, cuda)
	}
	e.checkTensorRT(sc, s)
	e.checkJIT(s)
}

func knownFinding(text, file, title string) Finding {
	f := Finding{Kind: knownFault, Severity: warning, File: file, Summary: text, Fix: "use another release of it"}
	if i := strings.LastIndex(text, "; "); i >= 0 {
		f.Summary, f.Fix = text[:i], text[i+2:]
	}
	f.say("%s: %s", title, file)
	return f
}

// linkedCUDA is the oldest CUDA major that a subject's sonames tell, since a package may hold builds for several. It may be zero.
func (sc *scene) linkedCUDA(s *subject) (cuda version.Version) {
	for _, o := range sc.own(s) {
		for _, name := range o.Needed {
			component, _ := componentOf(name)
			if majors := nvidia.MajorsOfSoname(name); len(majors) == 1 && component.InToolkit() && (cuda.IsZero() || int(majors[0]) < cuda.Major()) {
				cuda = version.New(int(majors[0]))
			}
		}
	}
	return cuda
}

// checkDriverAge reports whether the driver can run the subject's CUDA major.
func (e *exam) checkDriverAge(s *subject, cuda version.Version) bool {
	floor := nvidia.DriverFloor(cuda)
	if e.driver.IsZero() || cuda.IsZero() || e.driver.Major() >= floor.Major() {
		return true
	}
	f := Finding{Kind: driverTooOld, Severity: failure, File: s.place()}
	f.Summary = fmt.Sprintf("%s is built for CUDA %s, which needs driver %d or later; this one is %s", s.title, cuda, floor.Major(), e.driver)
	if level := nvidia.ToolkitOfDriver(e.driver); !level.IsZero() {
		f.say("driver %s supports CUDA %s, which error messages write as %d, and runs any build for CUDA %d", e.driver, level, level.Major()*1000+level.Minor()*10, level.Major())
	}
	f.Fix = e.fittingBuild(s, fmt.Sprintf("use a build for an older CUDA, or upgrade the driver to %d", floor.Major()))
	e.add(f)
	return false
}

func (e *exam) fittingBuild(s *subject, otherwise string) string {
	if fix, ok := e.rebuildFix(s, func(frameworks.Build) bool { return true }); ok {
		return fix
	}
	return otherwise
}

// gpuCode gathers the device code in a subject's own files or, where they have none, takes the tables' word.
func (e *exam) gpuCode(sc *scene, s *subject) (code elffile.GPUCode, file string, sure bool) {
	var most int
	for _, o := range sc.own(s) {
		part, _ := o.GPUCode() // the headers before any damage still count
		if count := len(part.SASS) + len(part.PTX); count > most {
			file, most = tidy(o.Name), count
		}
		code.SASS, code.PTX = appendOnce(code.SASS, part.SASS...), appendOnce(code.PTX, part.PTX...)
		if code.ISA.Less(part.ISA) {
			code.ISA = part.ISA
		}
	}
	if most > 0 {
		slices.Sort(code.SASS)
		return code, file, true
	}
	if build := e.openCV(sc, s); build != nil {
		return build.Code, build.Path, true
	}
	if code.SASS = s.build.SM; s.build.PTX != 0 {
		code.PTX = []nvidia.SM{s.build.PTX}
	}
	return code, s.place(), !s.build.UnverifiedGPU && !s.build.Unverified
}

func (e *exam) checkCode(sc *scene, s *subject, cuda version.Version) {
	if len(e.machine.GPUs) == 0 {
		return
	}
	code, file, sure := e.gpuCode(sc, s)
	for _, gpu := range e.machine.GPUs {
		_, last := gpu.SM.Toolkits()
		f := Finding{Kind: archUnsupported, File: file, Summary: fmt.Sprintf("%s has no code for the %s (%s)", s.title, gpu.Name, gpu.SM)}
		switch {
		case gpu.SM == 0 || hasCode(code.SASS, gpu.SM):
			continue
		case slices.ContainsFunc(code.PTX, func(sm nvidia.SM) bool { return sm <= gpu.SM }):
			e.checkPTX(s, gpu.SM, file, cmp.Or(toolkitOfISA(code.ISA), cuda.Prefix(2)))
			continue
		case len(code.SASS)+len(code.PTX) > 0:
			// An extension of PyTorch is often optional, and made for a few GPUs.
			f.Severity = failureIf(sure && !e.servesAnother(code, gpu.SM) && (s.role != other || s.after == nil))
			f.say("%s has machine code for %s, and PTX for %s", file, cmp.Or(list(code.SASS), "none"), cmp.Or(list(code.PTX), "none"))
		case !last.IsZero() && last.Less(cuda.Prefix(2)):
			f.Severity = failure
			f.say("it is built for CUDA %s, and CUDA %s is the last for %s", cuda, last, gpu.SM)
		default:
			continue
		}
		f.Fix = e.fittingBuild(s, fmt.Sprintf("use a build with code for %s, or compile one with -arch=%[1]s", gpu.SM))
		e.add(f)
	}
}

// servesAnother reports whether the code runs on another of this machine's GPUs: the odd one may only drive the display.
func (e *exam) servesAnother(code elffile.GPUCode, odd nvidia.SM) bool {
	return slices.ContainsFunc(e.machine.Architectures(), func(gpu nvidia.SM) bool { return gpu != odd && hasCode(code.SASS, gpu) })
}

// checkPTX is for a GPU that is reached only through PTX, which compatibility within a major does not cover.
func (e *exam) checkPTX(s *subject, gpu nvidia.SM, file string, toolkit version.Version) {
	level := nvidia.ToolkitOfDriver(e.driver)
	if level.IsZero() || !level.Less(toolkit) {
		return
	}
	f := Finding{Kind: ptxTooNew, Severity: failure, File: file}
	f.Summary = fmt.Sprintf("%s reaches %s only through PTX from CUDA %s, and driver %s compiles PTX up to CUDA %s", s.title, gpu, toolkit, e.driver, level)
	f.say("%s has no machine code for %s", file, gpu)
	f.Fix = fmt.Sprintf("upgrade the driver to %s, or build it with CUDA %s, or build it with -arch=%s", nvidia.FullDriver(toolkit), level, gpu)
	e.add(f)
}

// checkLibraryFits holds a release of one of NVIDIA's libraries against the GPUs and the known faults.
func (e *exam) checkLibraryFits(sc *scene, o *loader.Object) {
	component, ok := componentOf(sonameOf(o))
	release := e.releaseOf(o.Name)
	if !ok || release.IsZero() || !isMainPart(o) {
		return
	}
	for _, limit := range component.Limits(release) {
		for _, gpu := range e.machine.GPUs {
			if gpu.SM != 0 && !limit.AllowsGPU(gpu.SM) {
				alone := !slices.ContainsFunc(e.machine.Architectures(), limit.AllowsGPU)
				e.add(Finding{
					Kind: archUnsupported, Severity: failureIf(limit.Verified && alone && sc.askers[o.Found].role != ambient), File: tidy(o.Name), library: component.Name,
					Summary:  fmt.Sprintf("%s %s does not run on the %s (%s)", component.Title, release, gpu.Name, gpu.SM),
					Evidence: []string{limit.Reason, "loads: " + e.account(o)}, Fix: e.lockFix("lock a release that suits this GPU", component.Name),
				})
			}
		}
	}
	e.checkKnownFaults(sc, o, component, release)
}

func (e *exam) checkKnownFaults(sc *scene, o *loader.Object, component nvidia.Component, release version.Version) {
	around := frameworks.Around{GPUs: e.machine.Architectures()}
	for _, s := range sc.subjects {
		around.Builds = append(around.Builds, s.build)
	}
	for _, other := range sc.gpuLibraries() {
		if c, ok := componentOf(sonameOf(other)); ok && isMainPart(other) {
			around.Stack = append(around.Stack, frameworks.Release{Component: c.Name, Version: e.releaseOf(other.Name)})
		}
	}
	this := frameworks.Release{Component: component.Name, Version: release}
	for _, fault := range frameworks.Faults(this, around) {
		f := knownFinding(fault.Summary, tidy(o.Name), component.Title+" "+release.String())
		// A fault that neither rules the release out nor comes from what is around it shows in the other checks if it strikes.
		if f.library = component.Name; fault.Refuses || !slices.Contains(frameworks.Faults(this, frameworks.Around{}), fault) {
			e.add(f)
		}
	}
}

// checkTensorRT wants the Python package and the native library to be one release, as a plan file fits only one.
func (e *exam) checkTensorRT(sc *scene, s *subject) {
	for _, o := range sc.gpuLibraries() {
		native, python := o.Version().Prefix(3), version.Leading(s.dist.Version).Prefix(3)
		if stemOf(o.Name) == "libnvinfer" && matches("tensorrt*", s.dist.Name) && native.Differs(python) {
			e.add(Finding{
				Kind: builtForOther, Severity: failure, File: tidy(o.Name), Evidence: []string{"loads: " + e.account(o)},
				Summary: fmt.Sprintf("%s runs on the native TensorRT %s", s.title, native),
				Fix:     advice("install one release of both, and build the plan files again with it", e.pip("install", s.dist.Name+"=="+native.String()+".*")),
			})
		}
	}
}

func (e *exam) reportCPUOnly(s *subject) {
	f := Finding{Kind: cpuOnlyBuild, Severity: info, File: s.place(), topic: s.habit.module}
	f.Summary = s.title + " is built without CUDA, so no library can make it use an NVIDIA GPU"
	// It may be there on purpose beside a framework that does use the GPU, or as another package's dependency.
	if hasGPU := e.machine.Jetson || len(e.machine.GPUs) > 0; hasGPU {
		alone := !slices.ContainsFunc(e.subjects, func(other *subject) bool { return !other.cpuOnly && len(other.habit.files) > 0 })
		if alone {
			f.Severity = failureIf(s.habit.cpu == "")
		}
	}
	f.say("%s", s.dist.Info)
	f.Fix = e.lockFix("if it should use one, have gpuenv name a build that fits this machine", s.framework())
	if e.machine.Jetson {
		f.say("this is a Jetson: neither generic Arm wheels nor those for Arm servers can use its GPU")
		f.Fix = "install NVIDIA's build for this JetPack release, and the companion packages made for it, such as torchvision"
	}
	e.add(f)
}
