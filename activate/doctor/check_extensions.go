package doctor

import (
	"cmp"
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

func (s *subject) isCompanion() bool {
	return s.base != nil && slices.Contains(frameworks.Companions(s.base.framework()), s.dist.Name)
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
		return d.fix(advise("upgrade it, or have it take its binary for CUDA "+nearest.String(),
			"export "+variable+"="+digitsOf(nearest)))
	}
	return d.fix(advise("install a release that has one", p.pip("install", "--upgrade", "--no-deps", s.dist.Name)))
}

// wrongCompanion is a compiled package beside another release of a package than it was made for.
type wrongCompanion struct {
	judgement
	companion, partner pyenv.Distribution
}

// checkCompanions goes by metadata: what a package requires, the tables of pairs, and the index that it came from.
func checkCompanions(p *picture) (all []observation) {
	for _, d := range p.examined {
		var names []string
		if known, ok := frameworks.PartnerOf(d.Name); ok {
			names = append(names, known.Name)
		}
		for _, b := range bases() {
			if p.python.requirement(d, b.name).Name != "" {
				names = appendOnce(names, b.name)
			}
		}
		for _, name := range names {
			if partner := p.python.imported[name]; p.python.isMadeForAnother(d, partner) {
				j := judgement{kind: builtForOther, severity: failure, file: d.Info, topic: d.String()}
				all = append(all, wrongCompanion{j, d, partner})
			}
		}
	}
	return all
}

// isMadeForAnother reports whether a package rules out the installed release of its partner.
func (py *pythonEnv) isMadeForAnother(d, partner pyenv.Distribution) bool {
	own, ownErr := pypi.ParseVersion(d.Version)
	installed, err := pypi.ParseVersion(partner.Version)
	if ownErr != nil || err != nil {
		return false
	}
	if known, _ := frameworks.PartnerOf(d.Name); known.IsCore {
		return frameworks.RulesOut(d.Name, own, installed)
	}
	if ours, theirs := indexMajor(d), indexMajor(partner); ours != 0 && theirs != 0 && ours != theirs {
		return linksBase(d)
	}
	if declared := py.requirement(d, partner.Name).Specifier; !declared.IsAny() {
		return !frameworks.Admits(declared, installed) && linksBase(d)
	}
	// The tables are of the makers' wheels. Anybody else's build has a suffix, and may be for another release.
	hasOwnLabel := own.Local() != "" && indexMajor(d) == 0
	isRebuilt := hasOwnLabel || own.IsPrerelease() || own.Post() > 0
	return !isRebuilt && frameworks.RulesOut(d.Name, own, installed) && linksBase(d)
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
	d := summarise("%s is of another release than %s, so it will not be used", o.companion, o.partner)
	d.say("%s", o.file)
	b := first(bases(), func(b *base) bool { return b.name == o.partner.Name })
	if b == nil {
		return d.fix(advise("install the release of "+o.partner.String(),
			p.pip("install", o.companion.Name+"=="+o.partner.Version)))
	}
	d.summary = fmt.Sprintf("%s was built for another %s than %s; changing CUDA will not help", o.companion, b.title,
		o.partner)
	if p.python.requirement(o.companion, b.name).Name != "" {
		d.say("%s requires %s", o.companion, p.python.requirementText(o.companion, b.name))
	}
	installed := cmp.Or(p.frameworkNamed(b.name), &subject{title: o.partner.String(), dist: o.partner})
	return d.fix(p.matchBase(&subject{role: other, dist: o.companion}, installed))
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
			hasGPUBase := s.base != nil && !s.base.cpuOnly
			isForGPU := isCompiled && !how.OnFirstUse && hasGPUBase
			usesGPU := func(o *loader.Object) bool { return o.HasGPUCode() || slices.ContainsFunc(o.Needed, isGPU) }
			if isForGPU && !slices.ContainsFunc(proc.own(s), usesGPU) {
				all = append(all, cpuExtension{judgement{kind: cpuOnlyBuild, severity: warning, file: s.place()}, s})
			}
		}
	}
	return all
}

func (o cpuExtension) describe(p *picture) description {
	d := summarise("%s was compiled without CUDA, so its operators fail on the GPU tensors of %s", o.subject.title,
		o.subject.base.title)
	d.say("%s has no device code, and links no GPU library", filepath.Base(o.file))
	compile := "FORCE_CUDA=1 " + p.compileCommands(o.subject.dist)[0]
	withLock := lockSpecs("compile it again with a locked nvcc", spec{name: "nvcc"})
	withLock.lock.isOnlyLock, withLock.commands = true, []string{"gpuenv run -- env " + compile}
	return d.fix(withLock, advise("install its makers' wheel for this CUDA, or compile it again where nvcc is on PATH",
		compile))
}
