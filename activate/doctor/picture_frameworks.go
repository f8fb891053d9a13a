package doctor

import (
	"cmp"
	"slices"
	"strings"

	"gpuenv/activate/host"
	"gpuenv/activate/loader"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/version"
)

// findFrameworks makes a subject of each installed package that has a profile, unless it has no use for a GPU here.
func (p *picture) findFrameworks() []*subject {
	var all []*subject
	for _, d := range p.python.installed {
		if profile, ok := profileOf(d); ok && p.python.isImported(d) {
			all = append(all, &subject{title: d.String(), dist: d, binaries: binariesOf(d), profile: profile})
		}
	}
	all = append(all, p.findBareModules(all)...)
	identify(all, p.python.Installed())
	for _, s := range all {
		if len(s.profile.files) > 0 {
			follows := frameworks.Follows(s.dist.Name)
			s.base = first(all, func(b *subject) bool { return b.dist.Name == follows })
		}
		s.files, s.global = p.filesByProfile(s)
		if len(s.files) == 0 && len(s.profile.files) > 0 && !s.profile.hasFilePerCUDA() {
			s.files, s.isScanned = scanPackage(s.dist).files, true
		}
	}
	return slices.DeleteFunc(all, p.isIdle)
}

// findBareModules finds the frameworks that are built from source, and that CMake installs with no metadata.
func (p *picture) findBareModules(known []*subject) []*subject {
	var all []*subject
	for _, profile := range profiles() {
		isKnown := slices.ContainsFunc(known, func(s *subject) bool { return s.profile.module == profile.module })
		if profile.framework == "" || isKnown {
			continue
		}
		site := first(p.python.Sites, func(site string) bool { return len(glob(site, profile.module+"*")) > 0 })
		if site != "" {
			d := pyenv.Distribution{Name: profile.framework, Site: site}
			all = append(all, &subject{title: d.Name, dist: d, profile: profile})
		}
	}
	return all
}

// identify gives each framework its build, as `gpuenv lock` would see it.
func identify(subjects []*subject, installed []frameworks.Installed) {
	found := frameworks.Identify(installed, host.Platform())
	for _, s := range subjects {
		own := first(installed, func(i frameworks.Installed) bool { return i.Name == s.dist.Name })
		isCPUBuild := frameworks.IsCPUTwin(s.dist.Name) ||
			own.CUDA.IsZero() && slices.Contains(found.CPUOnly, s.framework())
		s.cuda, s.cpuOnly = own.CUDA, own.CPUOnly || isCPUBuild && s.profile.cpu != cpuUsual
		use := first(found.Uses, func(use frameworks.Use) bool { return use.Package == s.framework() })
		if use.Package == "" || s.cpuOnly {
			continue
		}
		s.build = use.Builds[0]
		s.build.Needs = slices.Concat(s.build.Needs, needsOfWheel(s))
		if !s.build.Unverified {
			s.cuda = cmp.Or(s.cuda, s.build.CUDA)
		}
	}
}

// needsOfWheel gives a repackaged build the ranges of the same release's wheel, since its own files state none.
// They may only warn.
func needsOfWheel(s *subject) []frameworks.Need {
	release, _, isRepackaged := strings.Cut(s.dist.Version, ".post")
	if !isRepackaged || !s.profile.isLikeWheel {
		return nil
	}
	wheel := frameworks.Installed{Name: s.dist.Name, Version: release, CUDA: s.cuda}
	var needs []frameworks.Need
	for _, use := range frameworks.Identify([]frameworks.Installed{wheel}, host.Platform()).Uses {
		for _, need := range use.Builds[0].Needs {
			need.Unverified, need.Why = true, "the wheel of this release does, and this is another build of it"
			needs = append(needs, need)
		}
	}
	return needs
}

// filesByProfile finds the files that a framework's profile names.
func (p *picture) filesByProfile(s *subject) (files, global []string) {
	sites := []string{s.dist.Site}
	if s.profile.module == "" { // its files come from several distributions
		sites = p.python.Sites
	}
	for _, entry := range s.profile.files {
		pattern, isGlobal := strings.CutPrefix(entry, "+")
		if strings.Contains(pattern, cudaDigits) {
			pattern = strings.ReplaceAll(pattern, cudaDigits, digitsOf(p.chosenCUDA(s)))
		}
		for _, site := range sites {
			if pattern == everyLibrary {
				continue
			}
			found := glob(site, pattern)
			if files = append(files, found...); isGlobal {
				global = append(global, found...)
			}
		}
	}
	return files, global
}

// hasFilePerCUDA reports whether the package has one file for each CUDA release, and picks that of its base.
func (pr profile) hasFilePerCUDA() bool {
	return len(pr.files) > 0 && strings.Contains(pr.files[0], cudaDigits)
}

// offeredCUDA lists the CUDA releases that such a package has a file for, oldest first.
func (s *subject) offeredCUDA() []version.Version {
	before, after, _ := strings.Cut(s.profile.files[0], cudaDigits)
	var all []version.Version
	for _, path := range glob(s.dist.Site, before+"*"+after) {
		digits := strings.TrimSuffix(path[strings.LastIndex(path, before)+len(before):], after)
		if cuda := cudaOfDigits(digits); !cuda.IsZero() {
			all = append(all, cuda)
		}
	}
	slices.SortFunc(all, version.Version.Compare)
	return all
}

// chosenCUDA is the CUDA release whose file such a package will look for. It is zero if that is unknown.
func (p *picture) chosenCUDA(s *subject) version.Version {
	if override := p.env[s.profile.override]; override != "" {
		return cudaOfDigits(override)
	}
	if s.base == nil {
		return version.Version{}
	}
	wanted := s.base.cuda.Prefix(2)
	if s.profile.takesNearest {
		return cmp.Or(nearestInMajor(s.offeredCUDA(), wanted), wanted)
	}
	return wanted
}

// nearestInMajor picks the newest release of wanted's major that is no newer than wanted, else the oldest of that major.
func nearestInMajor(sorted []version.Version, wanted version.Version) (nearest version.Version) {
	for _, v := range sorted {
		if v.Major() == wanted.Major() && (nearest.IsZero() || !wanted.Less(v)) {
			nearest = v
		}
	}
	return nearest
}

// digitsOf writes CUDA 12.8 as 128, and cudaOfDigits reads that.
func digitsOf(cuda version.Version) string { return strings.ReplaceAll(cuda.String(), ".", "") }

func cudaOfDigits(digits string) version.Version {
	if len(digits) < 2 {
		return version.Version{}
	}
	cuda, _ := version.Parse(digits[:len(digits)-1] + "." + digits[len(digits)-1:]) // any other text is no release
	return cuda
}

// isIdle reports whether a framework leaves the GPU to a plug-in, or is one of the usual builds without CUDA.
func (p *picture) isIdle(s *subject) bool {
	takesOver := func(d pyenv.Distribution) bool { return matchesAny(s.profile.yieldsTo, d.Name) }
	if s.profile.yieldsTo != nil {
		return slices.ContainsFunc(p.python.installed, takesOver)
	}
	onlyMetadataTells := len(s.files) == 0 && !s.cuda.IsZero()
	if s.profile.cpu != cpuUsual || onlyMetadataTells {
		return false
	}
	linksGPU := func(l *loader.Lookup) bool { return l.How == loader.Linked && isGPU(l.Name) }
	return !slices.ContainsFunc(p.simulate(s).Lookups, linksGPU)
}
