package doctor

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/environ"
	"gpuenv/activate/loader"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/frameworks"
)

// missingLibrary is a name that the loader does not find. Those of one subject and kind are worded together.
type missingLibrary struct {
	judgement  // its file is the copy that would serve, or the one that is in its place
	name       string
	subject    *subject
	by         string // the file that asks, or ""
	isLinked   bool
	stopsStart bool

	cause      missingCause
	foreign    string             // a file of that name that is for another processor
	otherMajor pyenv.Distribution // the package that brought another major of it
}

// missingCause adds to the kind.
type missingCause int

const (
	noKnownCause     missingCause = iota
	needsImportFirst              // it is found only after another package has loaded it
	runsOnCPU                     // the machine has no driver, and the subject does without
	noDriver
	partialDriver
	capabilityDenied
	containerHasNoGPU
	mayBeElsewhere // the name comes from a log, which may be a container's
	presentHere    // the name comes from a log, and this machine has the library
)

// checkMissing finds every name that a process links or opens and does not get.
func checkMissing(p *picture, proc *process) (all []observation) {
	var failed []dlopen
	for _, l := range proc.Lookups {
		if l.How == loader.Linked && l.Winner == nil {
			failed = append(failed, dlopen{[]*loader.Lookup{l}, l.Name, failure})
		}
	}
	failed = append(failed, filter(proc.dlopens, func(d dlopen) bool { return d.loaded() == nil })...)
	for _, d := range failed {
		if d.severity != harmless && proc.Loaded(d.name) == nil {
			all = append(all, explainMissing(p, proc, d)...)
		}
	}
	return all
}

func explainMissing(p *picture, proc *process, d dlopen) []observation {
	lookup := d.tries[0]
	s := proc.importers[lookup]
	m := missingLibrary{name: d.name, subject: s, by: lookup.By.Name, isLinked: lookup.How == loader.Linked}
	if m.severity = d.severity.atMost(p.stakesOfMissing(proc, lookup)); m.severity == harmless {
		return nil
	}
	if ended := first(d.tries, func(l *loader.Lookup) bool { return l.Decider != nil }); ended != nil {
		o := newUnreadable(ended.Decider.Path, ended.Decider.Err, m.severity)
		o.search, o.importer = ended, s
		return []observation{o}
	}
	if !isGPUOrBase(m.name) && s.role != named && p.python.ships[m.name] {
		return nil // the package's Python code may load that copy by its path
	}
	if p.baseThatLoads(s, m.name) != nil {
		m.severity, m.cause = m.severity.atMost(warning), needsImportFirst
	}
	m.stopsStart = proc.stopsStart(s, m.name)
	m.foreign = first(lookup.Candidates, func(c loader.Candidate) bool { return c.Err == loader.ErrForeign }).Path
	if m = p.classify(m, proc.env); m.severity == harmless {
		return nil
	}
	return []observation{m}
}

// stakesOfMissing is the gravest that a failed look-up can be, given who asks.
func (p *picture) stakesOfMissing(proc *process, l *loader.Lookup) Severity {
	s, isLinked := proc.importers[l], l.How == loader.Linked
	isByPackage := !isGPU(l.By.Name) // and not by one of NVIDIA's libraries
	switch {
	case s.role == anyone:
		return warning
	case proc.isPair && isLinked && isByPackage:
		return harmless // it was reported for the subject alone
	case proc.seen == nil && !proc.isPair && s != proc.last():
		return harmless // and so it was for the base
	case proc.survived && isLinked && isDriver(l.Name):
		if p.hasDriver() {
			return warning
		}
		return info
	case proc.seen != nil && isByPackage && !isDriver(l.Name):
		return proc.stakesOfRealMiss(l)
	case s.isScanned && isLinked && proc.seen == nil:
		return p.stakesOfLink(proc, s, l)
	}
	return failure
}

// stakesOfRealMiss is for a library that a real process tried to load.
// Frameworks try many that they can do without, so only a line of the log makes one of those an error.
func (proc *process) stakesOfRealMiss(l *loader.Lookup) Severity {
	loaded := filter(proc.subjects, (*subject).isPackage)
	isRequired := slices.ContainsFunc(loaded, func(s *subject) bool {
		required, _ := s.build.Opens()
		isMainFile := !s.isScanned && slices.Contains(s.files, tidy(l.By.Name))
		return isMainFile || slices.Contains(required, componentName(l.Name))
	})
	switch {
	case proc.survived && proc.isProbe && !isGPU(l.Name):
		return harmless // the package's files were judged already, and it did without
	case proc.survived && !isGPU(l.Name):
		return info
	case isRequired || len(loaded) == 0 && !proc.isProbe:
		return failureIf(!proc.survived)
	case l.How == loader.Linked && !proc.survived:
		return warning
	}
	return info
}

// baseThatLoads is the base whose import would load a library, where the subject may be used after it. It may be nil.
func (p *picture) baseThatLoads(s *subject, name string) *subject {
	if s.base != nil || s.role != other && s.profile.importFirst == "" {
		return nil
	}
	for _, proc := range p.processes {
		base := proc.last()
		isWanted := s.role == other && baseNamed(base) != nil || base.dist.Name == s.profile.importFirst
		if isWanted && !proc.isPair && proc.Loaded(name) != nil {
			return base
		}
	}
	return nil
}

// stopsStart reports whether a file that the user named cannot be loaded without a library.
func (proc *process) stopsStart(s *subject, name string) bool {
	return s.role == named && slices.ContainsFunc(append([]string{s.program}, s.files...), func(path string) bool {
		return path != "" && proc.Loaded(path) != nil && lacks(proc.Loaded(path), name)
	})
}

// baseNamed returns the row of a subject that is a base, or nil.
func baseNamed(s *subject) *base {
	return first(bases(), func(b *base) bool { return b.name == s.framework() })
}

// classify finds out why a name is missing from a process with those variables.
func (p *picture) classify(m missingLibrary, env environ.Env) missingLibrary {
	exact := p.copiesNamed(m.name)
	versioned := p.copiesOnDisk(func(name string) bool {
		return stemOf(name) == stemOf(m.name) && !suffixOf(name).IsZero() && m.subject.canUse(name)
	})
	lacksBareName := suffixOf(m.name).IsZero() && len(versioned) > 0
	m.about, m.sonames = componentName(m.name), []string{m.name}
	switch inherited := p.reachableByCaller(m.name, env); {
	case inherited != "":
		m.kind, m.file = envNotInherited, inherited
	case lacksBareName && (len(exact) == 0 || isDriver(m.name)):
		m.kind, m.file = unversionedMissing, versioned[0]
	case len(exact) > 0:
		m.kind, m.file = notOnPath, exact[0]
	case isDriver(m.name):
		return p.classifyDriver(m)
	case m.subject.base != nil && baseOfLibrary(m.name) != nil && baseOfLibrary(m.name) == baseNamed(m.subject.base):
		m.kind = builtForOther
	case !isGPUOrBase(m.name):
		m.kind = missingSystemLib
	default:
		m.kind = missingSoname
		if wheel, user := p.otherMajor(m); user.Name != "" {
			m.kind, m.file, m.otherMajor = twoMajors, wheel.Path, user
		} else if m.subject.profile.cpu == cpuFallback && p.isCPUMachine() {
			m.severity, m.cause = m.severity.atMost(warning), runsOnCPU
		}
	}
	return m
}

// canUse reports whether a versioned name is of the major that the subject was built for, where that is known.
func (s *subject) canUse(name string) bool {
	component, ok := componentOf(name)
	if !ok {
		return true
	}
	need := first(s.build.Needs, func(n frameworks.Need) bool {
		return n.Component == component.Name && !n.Range.Floor().IsZero()
	})
	if need.Component != "" && !component.InToolkit() {
		return need.Range.Floor().Major() == suffixOf(name).Major()
	}
	isSoname := suffixOf(name).Len() <= 2
	return s.cuda.IsZero() || isSoname && s.acceptsMajorOf(name)
}

// reachableByCaller returns the file that the caller's LD_LIBRARY_PATH would give a process that has another.
func (p *picture) reachableByCaller(name string, env environ.Env) string {
	if env["LD_LIBRARY_PATH"] == p.caller["LD_LIBRARY_PATH"] {
		return ""
	}
	for _, dir := range filter(searchFolders(p.caller), filepath.IsAbs) {
		if f, err := p.system.Read(filepath.Join(dir, name)); err == nil && f.Native() {
			return filepath.Join(dir, name)
		}
	}
	return ""
}

// grantedCapabilities are the parts of the driver that a container was given.
func (p *picture) grantedCapabilities() []string {
	return strings.Split(cmp.Or(p.env["NVIDIA_DRIVER_CAPABILITIES"], "compute,utility"), ",")
}

func (p *picture) classifyDriver(m missingLibrary) missingLibrary {
	granted := p.grantedCapabilities()
	isLibcuda := stemOf(m.name) == libcudaStem
	isGranted := slices.Contains(granted, "all") || slices.Contains(granted, capabilities()[stemOf(m.name)])
	expectsNoDriver := isLibcuda || p.env["NVIDIA_DRIVER_CAPABILITIES"] == ""
	m.kind = missingSoname
	switch {
	case !p.hasDriver() && expectsNoDriver:
		// A machine without a GPU is healthy. Only what cannot even start is worth a word.
		// A part that one of NVIDIA's libraries opens later is not needed before there is a GPU.
		isForLatePart := isGPU(m.by) && !m.stopsStart
		if m.cause = noDriver; !m.isLinked || isForLatePart {
			m.severity = harmless
		} else if m.subject.role != named {
			m.severity = m.severity.atMost(info)
		}
	case p.inContainer() && !isGranted:
		m.kind, m.cause = containerCapability, capabilityDenied
	case p.inContainer() && isLibcuda:
		if m.kind, m.cause = containerCapability, containerHasNoGPU; !m.isLinked {
			m.severity = m.severity.atMost(warning)
		}
	default:
		onlySMISpeaks := isLibcuda && p.machine.Module.IsZero()
		if m.cause = partialDriver; onlySMISpeaks && !m.isLinked {
			m.severity = m.severity.atMost(warning)
		}
	}
	return m
}

// otherMajor finds the wheel that holds another major of a missing library, and another package that needs it.
func (p *picture) otherMajor(m missingLibrary) (pyenv.Library, pyenv.Distribution) {
	isOther := func(d pyenv.Distribution) bool { return d.Name != m.subject.dist.Name }
	for _, library := range p.python.libraries {
		isShared := library.Component.Name == m.about && library.Place != pyenv.Private
		if !isShared || !isMain(library.Path) || suffixOf(library.Path).Major() == suffixOf(m.name).Major() {
			continue
		}
		for _, claim := range library.Claims {
			if user := first(p.python.requiredBy[claim.By.Name], isOther); user.Name != "" {
				return library, user
			}
		}
	}
	return pyenv.Library{}, pyenv.Distribution{}
}
