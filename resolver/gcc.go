package resolver

import (
	"fmt"
	"slices"
	"strings"

	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/perhost"
	"gpuenv/resolver/version"
)

// usualGCC is the major to lock where there is a choice. What a GCC builds needs a libstdc++ as new as its own, and a
// Python process keeps the host's. RHEL 9 and Ubuntu 22.04 have this one's, and it is new enough for C++20.
const usualGCC = 11

// lockGCC gives a stack the compiler that the manifest names, or else one for hosts on which its nvcc has none.
func (s *solver) lockGCC(stack *lockfile.Stack) error {
	if _, compiles := stack.Compiler(); !compiles && s.GCC == nil {
		return nil
	}
	stack.GCC = s.pickGCC(s.wantedGCC(), stack)
	if stack.GCC == nil && s.GCC != nil {
		return s.gccConflict(stack)
	}
	return nil
}

func (r Request) wantedGCC() version.Range {
	if r.GCC == nil {
		return version.Range{}
	}
	return r.GCC.Ranges[0]
}

// pickGCC returns nil if no release is both wanted and accepted by the stack's nvcc.
func (s *solver) pickGCC(wanted version.Range, stack *lockfile.Stack) *lockfile.GCC {
	isForced := s.GCC != nil
	fits := func(g lockfile.GCC) bool { return wanted.Contains(g.Version) && accepts(stack, g.Version) }
	if s.Previous != nil && s.Previous.GCC != nil && !s.Upgrade.covers(manifest.GCC) {
		if old := s.Previous.GCC; old.Forced == isForced && fits(*old) && isIntactGCC(old, s.Platform) {
			return old
		}
	}
	fitting := filter(perhost.Compilers(s.Platform), fits)
	if len(fitting) == 0 {
		return nil
	}
	chosen := fitting[len(fitting)-1]
	if i := slices.IndexFunc(fitting, func(g lockfile.GCC) bool { return g.Version.Major() >= usualGCC }); i >= 0 {
		chosen = fitting[i]
	}
	chosen.Forced = isForced
	return &chosen
}

func accepts(stack *lockfile.Stack, gcc version.Version) bool {
	nvcc, compiles := stack.Compiler()
	return !compiles || gcc.Major() <= perhost.LimitsOf(nvcc.Version).GCC
}

func (s *solver) gccConflict(stack *lockfile.Stack) error {
	wanted, known := s.wantedGCC(), perhost.Compilers(s.Platform)
	var failure *Conflict
	asked := line{s.GCC.At, "asks for gcc " + wanted.String()}
	if slices.ContainsFunc(known, func(g lockfile.GCC) bool { return wanted.Contains(g.Version) }) {
		nvcc, _ := stack.Compiler()
		failure = s.newConflict(fmt.Sprintf("nvcc %v does not accept gcc %v", nvcc.Version.Prefix(2), wanted), asked)
		failure.Detail("%s", gccLimit(nvcc))
		failure.fixes = s.nvccFix(nvcc)
	} else {
		var releases []string
		for _, g := range known {
			releases = append(releases, g.Version.String())
		}
		failure = s.newConflict(fmt.Sprintf("no release of gcc is in the range %v", wanted), asked)
		failure.Detail("those for %s are %s", s.Platform, strings.Join(releases, ", "))
	}
	for _, g := range slices.Backward(known) {
		if accepts(stack, g.Version) {
			failure.fixes = append([]fix{changeLibrary{manifest.GCC, g.Version.Prefix(1)}}, failure.fixes...)
			break
		}
	}
	failure.fixes = append(failure.fixes, removeLibrary{manifest.GCC})
	return failure
}

func gccLimit(nvcc lockfile.Component) string {
	return fmt.Sprintf("%s supports none after GCC %d", nvcc, perhost.LimitsOf(nvcc.Version).GCC)
}

// nvccFix offers the nearest later CUDA release whose nvcc accepts the GCC.
// A framework's nvcc must stay that of its build.
func (s *solver) nvccFix(now lockfile.Component) []fix {
	if len(s.Found.Uses) > 0 {
		return nil
	}
	for cuda := now.CUDA; cuda <= nvidia.NewestMajor(); cuda++ {
		for _, release := range s.available.releases(nvidia.Named("nvcc"), cuda) {
			minor := release.version.Prefix(2)
			if perhost.LimitsOf(release.version).GCC < s.wantedGCC().Floor().Major() {
				continue
			}
			r := s.Request
			r.Env.Libraries = filter(r.Env.Libraries, func(l manifest.Library) bool {
				return l.Name != manifest.Toolkit && l.Name != "nvcc"
			})
			for _, name := range []string{manifest.Toolkit, "nvcc"} {
				r.Env.Libraries = append(r.Env.Libraries, manifest.Library{
					Name: name, Ranges: []version.Range{version.Within(minor)},
				})
			}
			if stack, ok := s.solves(r); ok && s.pickGCC(s.wantedGCC(), &stack) != nil {
				return []fix{changeCompiler{minor}}
			}
		}
	}
	return nil
}

// unmetGCC finds a lock whose compiler was edited away. An unforced one may be absent, as release 0.1.0 locked none.
func unmetGCC(r Request, stack *lockfile.Stack) []string {
	isForced := stack.GCC != nil && stack.GCC.Forced
	switch {
	case r.GCC != nil && !(isForced && r.wantedGCC().Contains(stack.GCC.Version)):
		return []string{fmt.Sprintf("%s asks for gcc %s, which the lock lacks", r.GCC.At, r.wantedGCC())}
	case r.GCC == nil && isForced:
		return []string{fmt.Sprintf("the lock forces %v, which %s does not name", stack.GCC, manifest.Name)}
	}
	return nil
}

// GCCBounds is Bounds for the stack's host compiler.
func GCCBounds(r Request, stack *lockfile.Stack) []string {
	var bounds []string
	if r.GCC != nil {
		bounds = append(bounds, line{r.GCC.At, "asks for gcc " + r.wantedGCC().String()}.String())
	}
	if nvcc, ok := stack.Compiler(); ok {
		bounds = append(bounds, gccLimit(nvcc))
	}
	return bounds
}
