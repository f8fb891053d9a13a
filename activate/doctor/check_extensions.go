package doctor

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/elffile"
	"gpuenv/activate/loader"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/version"
)

// checkExtensions holds the CUDA release of each package that is compiled against a base against the base's own.
func checkExtensions(p *picture, proc *process) (all []observation) {
	for _, s := range proc.judgedAlone() {
		switch {
		case s.base == nil || s.base.cuda.IsZero():
		case s.profile.hasFilePerCUDA():
			if wanted := p.chosenCUDA(s); len(s.files) == 0 && len(s.offeredCUDA()) > 0 {
				j := judgement{kind: builtForOther, severity: failureIf(p.hasGPU()), file: s.dist.Info, topic: s.title}
				all = append(all, noFileForCUDA{j, s, wanted})
			}
		default:
			all = append(all, checkExtensionCUDA(p, proc, s)...)
		}
	}
	return all
}

// otherCUDA is an extension that was built with another CUDA major than its base.
type otherCUDA struct {
	judgement
	subject *subject
	major   int
}

func checkExtensionCUDA(p *picture, proc *process, s *subject) []observation {
	majors := proc.linkedMajors(s)
	if len(majors) == 0 || slices.Contains(majors, s.base.cuda.Major()) {
		return nil
	}
	o := otherCUDA{judgement{kind: builtForOther, file: s.place(), topic: s.title}, s, majors[0]}
	for _, l := range proc.Lookups {
		isMissing := l.Winner == nil && l.How == loader.Linked && proc.Loaded(l.Name) == nil
		if isMissing && proc.importers[l] == s && cudaMajorOf(l.Name) != 0 {
			o.sonames, o.severity = appendOnce(o.sonames, l.Name), o.severity.atLeast(p.stakesOfMissing(proc, l))
		}
	}
	// A companion compares the two releases when it is imported. Any other extension may work with both majors loaded.
	if s.isCompanion() {
		o.severity = failure
	}
	if o.severity == harmless {
		return nil
	}
	return []observation{o}
}

func (o otherCUDA) describe(p *picture) description {
	s := o.subject
	d := summarise("%s is built for CUDA %d, and %s for CUDA %s; adding CUDA %[2]d will not make them fit",
		s.title, o.major, s.base.title, s.base.cuda)
	if d.say("%s", o.file); len(o.sonames) > 0 {
		d.say("it links %s, which this machine lacks", list(o.sonames))
	}
	return d.fix(p.matchBase(s, s.base))
}

// noFileForCUDA is a package that has one file for each CUDA release, and none for the one that it will ask for.
type noFileForCUDA struct {
	judgement
	subject *subject
	wanted  version.Version
}

func (o noFileForCUDA) describe(p *picture) description {
	s, offered := o.subject, o.subject.offeredCUDA()
	d := summarise("%s has no binary for CUDA %s, which %s is built for", s.title, o.wanted, s.base.title)
	d.say("it has one for CUDA %s", list(offered))
	variable := s.profile.override
	if value := p.env[variable]; value != "" {
		d.summary = fmt.Sprintf("%s has no binary for %s=%s", s.title, variable, value)
		return d.fix(advise("let it choose by itself", "unset "+variable))
	}
	if nearest := nearestInMajor(offered, o.wanted); !nearest.IsZero() && variable != "" {
		return d.fix(advise("upgrade it, or have it take its binary for CUDA "+nearest.String(), "export "+variable+"="+digitsOf(nearest)))
	}
	return d.fix(advise("install a release that has one", p.pip("install", "--upgrade", "--no-deps", s.dist.Name)))
}

// wrongCompanion is a compiled package beside another release of a package than it was made for.
type wrongCompanion struct {
	judgement
	companion, partner pyenv.Distribution
	needsSameRelease   bool
}

// checkCompanions goes by metadata: what a package requires, the table of pairs, and the index that it came from.
func checkCompanions(p *picture) (all []observation) {
	for _, d := range p.examined {
		j := judgement{kind: builtForOther, severity: failure, file: d.Info, topic: d.String()}
		for _, b := range bases() {
			if partner := p.python.imported[b.name]; partner.Name != "" && p.python.isMadeForAnother(d, partner) {
				all = append(all, wrongCompanion{j, d, partner, false})
			}
		}
		if pr, _ := profileOf(d); pr.sameRelease != nil {
			for _, partner := range p.python.installed {
				if matchesAny(pr.sameRelease, partner.Name) && releaseOfPackage(partner).Compare(releaseOfPackage(d)) != 0 {
					all = append(all, wrongCompanion{j, d, partner, true})
				}
			}
		}
	}
	return all
}

func releaseOfPackage(d pyenv.Distribution) version.Version { return version.Leading(d.Version) }

// isMadeForAnother reports whether a compiled package rules out the installed release of a base.
// The last number of a release does not count, since extensions work across it.
func (py *pythonEnv) isMadeForAnother(d, base pyenv.Distribution) bool {
	declared := py.requirement(d, base.Name)
	isKnownCompanion := frameworks.IsCompiledFor(d.Name, base.Name)
	if declared.Name == "" && !isKnownCompanion {
		return false
	}
	installed, err := pypi.ParseVersion(base.Version)
	if err != nil || len(binariesOf(d)) == 0 {
		return false
	}
	if ours, theirs := indexMajor(d), indexMajor(base); ours != 0 && theirs != 0 && ours != theirs {
		return true
	}
	if pin, isPinned := declared.Specifier.Exact(); isPinned {
		return version.Leading(pin.String()).Prefix(2).Differs(releaseOfPackage(base).Prefix(2))
	}
	if !declared.Specifier.IsAny() {
		return linksBase(d) && !declared.Specifier.Contains(installed.Base())
	}
	paired, isKnown := frameworks.CompanionReleases(d.Name, installed.Base())
	example, hasExample := paired.Example()
	own, err := pypi.ParseVersion(d.Version)
	if !isKnown || !hasExample || err != nil {
		return false
	}
	return !paired.Contains(own.Base()) && version.Leading(example.String()).Prefix(2).Differs(releaseOfPackage(d).Prefix(2))
}

// indexMajor is the CUDA major in a version such as 2.7.0+cu128, or 0.
func indexMajor(d pyenv.Distribution) int {
	_, local, _ := strings.Cut(d.Version, "+cu")
	return cudaOfDigits(version.Leading(local).String()).Major()
}

func linksBase(d pyenv.Distribution) bool {
	return slices.ContainsFunc(binariesOf(d), func(path string) bool {
		f, err := elffile.Read(path)
		return err == nil && slices.ContainsFunc(f.Needed, func(name string) bool { return baseOfLibrary(name) != nil })
	})
}

func (o wrongCompanion) describe(p *picture) description {
	if o.needsSameRelease {
		d := summarise("%s is of another release than %s, so it will not be used", o.companion, o.partner)
		d.say("%s", o.file)
		return d.fix(o.sameReleaseRemedy(p))
	}
	b := first(bases(), func(b *base) bool { return b.name == o.partner.Name })
	d := summarise("%s was built for another %s than %s; changing CUDA will not help", o.companion, b.title, o.partner)
	if d.say("%s", o.file); p.python.requirement(o.companion, b.name).Name != "" {
		d.say("%s requires %s", o.companion, p.python.requirementText(o.companion, b.name))
	}
	installed := p.frameworkNamed(b.name)
	if installed == nil {
		installed = &subject{title: o.partner.String(), dist: o.partner}
	}
	return d.fix(p.matchBase(&subject{role: other, dist: o.companion}, installed))
}

// sameReleaseRemedy moves the whole set to the release of the first partner in the profile, which the rest depends on.
func (o wrongCompanion) sameReleaseRemedy(p *picture) remedy {
	pr, _ := profileOf(o.companion)
	lead := first(p.python.installed, func(d pyenv.Distribution) bool { return matchesAny(pr.sameRelease[:1], d.Name) })
	if lead.Name == "" {
		lead = o.companion
	}
	var pins []string
	for _, d := range p.python.installed {
		if isInSet := d.Name == o.companion.Name || matchesAny(pr.sameRelease, d.Name); isInSet && d.Version != lead.Version {
			pins = append(pins, d.Name+"=="+lead.Version)
		}
	}
	return advise("install the release of "+lead.String(), p.pip("install", pins...))
}

// cpuExtension is a package that is compiled when it is installed, and that found no nvcc then.
type cpuExtension struct {
	judgement
	subject *subject
}

func checkCPUExtensions(p *picture) (all []observation) {
	for _, proc := range p.processes {
		for _, s := range proc.judgedAlone() {
			how, isCompiled := frameworks.Compiles(s.dist.Name)
			isForGPU := isCompiled && !how.OnFirstUse && s.base != nil && !s.base.cpuOnly
			usesGPU := func(o *loader.Object) bool { return o.HasGPUCode() || slices.ContainsFunc(o.Needed, isGPU) }
			if isForGPU && !slices.ContainsFunc(proc.own(s), usesGPU) {
				all = append(all, cpuExtension{judgement{kind: cpuOnlyBuild, severity: warning, file: s.place()}, s})
			}
		}
	}
	return all
}

func (o cpuExtension) describe(p *picture) description {
	d := summarise("%s was compiled without CUDA, so its operators fail on the GPU tensors of %s", o.subject.title, o.subject.base.title)
	d.say("%s has no device code, and links no GPU library", filepath.Base(o.file))
	compile := "FORCE_CUDA=1 " + p.compileCommand(o.subject.dist)
	withLock := lockSpecs("compile it again with a locked nvcc", spec{name: "nvcc"})
	withLock.lock.isOnlyLock, withLock.commands = true, []string{"gpuenv run -- env " + compile}
	return d.fix(withLock, advise("install its makers' wheel for this CUDA, or compile it again where nvcc is on PATH", compile))
}
