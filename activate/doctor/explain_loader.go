package doctor

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/loader"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// observeMissingInLog looks on this machine for a library that a log says was not found.
func observeMissingInLog(p *picture, c clue, ranHere bool) observation {
	name := filepath.Base(c.groups["lib"])
	open := func(name string) *loader.Object { return p.start("", p.env, nil).Open(name, nil, false).Winner }
	found := open(name)
	// A container gets these parts of the driver only on request.
	capability := capabilities()[stemOf(name)]
	isOptionalPart := capability != "" && capability != "compute" && capability != "utility"
	if found != nil && isGPU(name) {
		isByVariable := found.Found.Decider.Rule == loader.LibraryPath
		if isByVariable || !isOptionalPart {
			j := judgement{kind: envNotInherited, severity: failureIf(ranHere && isByVariable), file: tidy(found.Name)}
			return foundHere{j, name, found}
		}
	}
	// Programs try the bare name of a driver's library last, and report that one.
	isDriverPart := isDriver(name) && stemOf(name) != libcudaStem
	if isDriverPart && suffixOf(name).IsZero() && open(name+".1") == nil {
		name += ".1"
	}
	m := missingLibrary{name: name, subject: p.likelyAsker(name), isLinked: true}
	m = p.classify(m, p.caller)
	m.severity, m.isLinked = c.severity, m.subject.role != framework
	switch {
	case isOptionalPart && found != nil:
		m.kind, m.file, m.cause = containerCapability, "", presentHere
	case isOptionalPart && m.kind == missingSoname, capability == "utility" && !p.hasDriver():
		// A log does not tell where it was written, and a container is the commonest place to lack these.
		m.kind, m.cause = containerCapability, mayBeElsewhere
	case m.cause == noDriver && ranHere: // that is all there is to say
	case m.kind == missingSoname && isGPU(name) && suffixOf(name).IsZero():
		m.kind = unversionedMissing
	case m.kind == missingSystemLib && found != nil:
		m.cause = presentHere
	case m.kind == missingSoname || m.kind == twoMajors:
		major := version.New(cudaMajorOf(name))
		isKnown := cudaMajorOf(name) != 0 && !nvidia.ToolkitOfDriver(p.driver()).IsZero()
		if isKnown && !p.driverRuns(major) {
			return newerCUDAInLog{judgement{kind: builtForOther, severity: c.severity, topic: major.String()}, name,
				major}
		}
	}
	return p.groupMissing([]missingLibrary{m})
}

// likelyAsker is the installed framework that opens a library by name, or else nobody in particular.
func (p *picture) likelyAsker(name string) *subject {
	opensIt := func(s *subject) bool {
		own := s.sonameFor(componentName(name))
		return s.profile.opensByName && own != "" && suffixOf(own).Major() == suffixOf(name).Major()
	}
	return cmp.Or(first(p.frameworks, opensIt), &subject{role: anyone, title: "the program"})
}

// foundHere is a library that a log misses, and that this shell finds.
type foundHere struct {
	judgement
	name    string
	library *loader.Object
}

func (o foundHere) describe(p *picture) description {
	d := summarise("%s loads from this shell, so the process that failed had another environment, or ran before it was installed", o.name)
	d.say("here: %s", p.account(o.library))
	d.say("`gpuenv doctor --pid N` examines a process that is still running")
	return d.fix(p.launcherRemedy())
}

// newerCUDAInLog is a missing library of a CUDA major that this driver cannot run, so that supplying it would not help.
type newerCUDAInLog struct {
	judgement
	name string
	cuda version.Version
}

func (o newerCUDAInLog) describe(p *picture) description {
	level := nvidia.ToolkitOfDriver(p.driver())
	d := summarise("something that was built for CUDA %s asked for %s, and driver %s runs only CUDA %d", o.cuda, o.name,
		p.driver(), level.Major())
	d.say("an installer takes the newest build of a package that is not pinned, whatever CUDA the others are for")
	return d.fix(advise(fmt.Sprintf("install the CUDA %d build of the package that failed, from the index and of the release "+
		"that go with its framework; adding CUDA %s would need driver %d", level.Major(), o.cuda,
		nvidia.DriverFloor(o.cuda).Major())))
}

// extensionInLog is a file that lacks a symbol of a base.
type extensionInLog struct {
	judgement
	base *base
}

func (o extensionInLog) describe(p *picture) description {
	d := summarise("%s was built for another %s; changing CUDA will not help", cmp.Or(o.file, "an extension"),
		o.base.title)
	title := "the installed " + o.base.title
	if s := p.frameworkNamed(o.base.name); s != nil {
		title = s.title
	}
	return d.fix(advise("install a build of it made for " + title +
		" and its C++ ABI, or compile it with --no-build-isolation"))
}

// oldRuntimeInLog is a glibc or a library of GCC that lacks a symbol version.
type oldRuntimeInLog struct {
	judgement
	wanted, library string
}

func observeOldRuntime(c clue, j judgement) observation {
	o := oldRuntimeInLog{j, c.groups["wanted"], c.groups["file"]}
	o.kind, o.severity, o.topic = hostTooOld, failure, string(runtimeOfVersion(o.wanted))
	// A copy outside the system's folders, as conda has one, has won over the system's own.
	isSystems := !filepath.IsAbs(o.library) || slices.ContainsFunc([]string{"/lib", "/usr/lib"}, func(dir string) bool {
		return strings.HasPrefix(filepath.Clean(o.library), dir)
	})
	if !isSystems && runtimeOfVersion(o.wanted) == gccOwnLib {
		o.kind = shadowed
	} else if user := c.groups["user"]; user != "" {
		o.file = tidy(user)
	}
	return o
}

func (o oldRuntimeInLog) describe(p *picture) description {
	if o.kind == shadowed {
		d := summarise("%s lacks %s: it is older than the program needs, and it won over the system's copy", o.library,
			o.wanted)
		return d.fix(advise("take its folder off LD_LIBRARY_PATH or, in a conda environment, upgrade it",
			"conda install -c conda-forge libstdcxx libgomp"))
	}
	d := summarise("%s was built on a newer system: it needs %s, which %s lacks",
		cmp.Or(o.file, "a library"), o.wanted, cmp.Or(o.library, string(runtimeOfVersion(o.wanted))))
	return d.fix(p.oldHostRemedy(o.wanted, &subject{}))
}
