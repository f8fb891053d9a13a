package resolver

import (
	"cmp"
	"fmt"
	"slices"

	"gpuenv/resolver/catalog"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// rule is one condition on the release in a slot.
type rule struct {
	admits  func(candidate) bool
	explain func() line // selected only for a message, as most rules never fail
	floor   version.Version
	soft    bool // it rests on an unverified fact, so it steers and warns but never refuses
	isFault bool
}

func admit(offered []candidate, rules []rule) []candidate {
	return filter(offered, func(c candidate) bool {
		return !slices.ContainsFunc(rules, func(r rule) bool { return !r.soft && !r.admits(c) })
	})
}

func (p *plan) rulesFor(s *slot) []rule {
	var rules []rule
	whole := p.wholeToolchain(s)
	for _, d := range s.demands {
		if !d.Range.IsAny() {
			rules = append(rules, rangeRule(s, d))
		}
		// A compiler's wheel is not the compiler: asked for whole, it follows the runtime instead.
		if !d.Pin.IsZero() && !d.isPick && !p.followsRuntime(s) {
			rules = append(rules, pinRule(s, d))
		}
	}
	if p.needsArchive(s) {
		rules = append(rules, rule{
			admits: candidate.hasArchive,
			explain: func() line {
				return line{text: "static libraries, and compilers before CUDA 13, come only from NVIDIA's archives"}
			},
		})
	} else if whole {
		rules = append(rules, rule{
			admits: func(c candidate) bool { return !c.mustBeInstalled },
			explain: func() line {
				return line{text: "a compiler comes from the store, so gpuenv must know a file to download"}
			},
		})
	}
	return slices.Concat(rules, p.earlyRules(s), p.toolkitRules(s), p.gpuRules(s), p.faultRules(s),
		p.declaredRules(s), p.bindingRules(s))
}

// bindingRules hold a library to the release of its own Python package, as TensorRT's loads no other.
func (p *plan) bindingRules(s *slot) []rule {
	var rules []rule
	for _, o := range p.selected {
		if o.build == nil {
			continue
		}
		if library, ok := boundLibrary(*o.build); ok && library.Name == s.component.Name {
			need := frameworks.Need{
				Range: version.Within(version.Leading(o.build.Version).Prefix(3)),
				Why:   "it is the Python package of that release",
			}
			rules = append(rules, rangeRule(s, demand{Need: need, requester: o.build.String(), at: o.choice.at}))
		}
	}
	return rules
}

// boundLibrary gives the library that a framework is the Python binding of.
func boundLibrary(b frameworks.Build) (nvidia.Component, bool) {
	libs, _ := catalog.ProjectNamed(b.Package + "-libs")
	return nvidia.Lookup(cmp.Or(libs.Component, b.Package))
}

// firstCompilerInWheels is the first CUDA major whose wheels hold all of nvcc, and the runtime's static libraries.
const firstCompilerInWheels nvidia.Major = 13

// needsArchive reports whether the slot is wanted with files that no package has.
func (p *plan) needsArchive(s *slot) bool {
	return s.any(func(d demand) bool { return d.static }) || s.cuda < firstCompilerInWheels && p.wholeToolchain(s)
}

// wholeToolchain reports whether the slot is a whole nvcc, or a part of one.
func (p *plan) wholeToolchain(s *slot) bool {
	return s.isCompiler() || slices.ContainsFunc(p.slots, func(nvcc *slot) bool {
		return nvcc.isCompiler() && nvcc.cuda == s.cuda &&
			slices.ContainsFunc(nvcc.component.Dependencies(nvcc.cuda), func(d nvidia.Dependency) bool {
				return d.Name == s.component.Name
			})
	})
}

func rangeRule(s *slot, d demand) rule {
	return rule{
		admits: func(c candidate) bool { return d.Range.Contains(c.version) },
		explain: func() line {
			if d.requester == "" {
				return line{d.at, fmt.Sprintf("asks for %s %s", s.component.Name, d.Range)}
			}
			text := fmt.Sprintf("%s needs %s %s", d.requester, s.component.Name, d.Range)
			if d.Why != "" {
				text += ": " + d.Why
			}
			return line{d.at, text}
		},
		floor: d.Range.Floor(), soft: d.Unverified,
	}
}

func pinRule(s *slot, d demand) rule {
	return rule{
		admits: func(c candidate) bool { return isAtLeast(c.version, d.Pin) },
		explain: func() line {
			if d.requester == "" {
				return line{d.at, fmt.Sprintf("pins %s %s, and nothing older is safe", s.component.Name, d.Pin)}
			}
			return line{d.at, fmt.Sprintf("%s ships with %s %s, and nothing older is safe",
				d.requester, s.component.Name, d.Pin)}
		},
		floor: d.Pin, soft: d.softPin,
	}
}

// toolkitRules holds the toolkit's components to the releases that [libraries] cuda allows.
func (p *plan) toolkitRules(s *slot) []rule {
	if !s.component.InToolkit() {
		return nil
	}
	var rules []rule
	for _, o := range p.selected {
		if !o.choice.isToolkit() || o.cuda != s.cuda {
			continue
		}
		r := rule{explain: o.line, admits: func(c candidate) bool {
			// A framework's pins are not always of one release; only the runtime says which toolkit it is.
			isPinned := s.any(func(d demand) bool { return !d.Pin.IsZero() && c.version.Twin(d.Pin) })
			// While choices are open, a framework may still bring such a pin.
			mayKeepPin := s.component.Name != "cudart" && (isPinned || p.partial)
			isExempt := c.cuda != o.cuda || mayKeepPin
			return isExempt || c.inToolkit(o.choice.wanted) || p.movesToCompiler(o, s, c)
		}}
		if s.component.ToolkitVersion {
			r.floor = o.choice.wanted.Floor()
		}
		rules = append(rules, r)
	}
	return rules
}

func (p *plan) gpuRules(s *slot) []rule {
	// Where an unverified build already does not fit the target, its libraries cannot refuse in its place.
	isUnverified := slices.ContainsFunc(p.selected, func(o *option) bool {
		return o.build != nil && o.build.Unverified && o.cuda == s.cuda
	})
	var rules []rule
	for _, gpu := range p.Env.Target.GPUs {
		because := func(reason string) func() line {
			return func() line {
				return line{gpu.At, fmt.Sprintf("targets %s, and %s", frameworks.DescribeGPU(gpu), reason)}
			}
		}
		if first := gpu.SM.FirstToolkitThatRuns(); s.component.InToolkit() && first.Major() == int(s.cuda) {
			rules = append(rules, rule{
				admits:  func(c candidate) bool { return c.inToolkit(version.AtLeast(first)) },
				explain: because("the first libraries with code for it are of CUDA " + first.String()),
				soft:    isUnverified,
			})
		}
		for _, limit := range s.component.AllLimits() {
			if !limit.AllowsGPU(gpu.SM) {
				rules = append(rules, rule{
					admits:  func(c candidate) bool { return !limit.Covers(c.version) },
					explain: because(limit.Reason), soft: !limit.Verified || isUnverified,
				})
			}
		}
	}
	return rules
}

// faultRules keeps out the releases with known faults, or, where a fault only warns, steers round them.
func (p *plan) faultRules(s *slot) []rule {
	var seen []frameworks.Fault
	var rules []rule
	for _, c := range s.offered {
		for _, fault := range p.faultsOf(s, c) {
			if slices.Contains(seen, fault) {
				continue
			}
			seen = append(seen, fault)
			rules = append(rules, rule{
				admits:  func(c candidate) bool { return !slices.Contains(p.faultsOf(s, c), fault) },
				explain: func() line { return line{text: describeFault(fault)} },
				floor:   fault.Mended, soft: !fault.Refuses && !p.shouldAskIndex(s), isFault: true,
			})
		}
	}
	return rules
}

// faultsOf lists the faults of a release on the target.
// For a slot that is or will be installed, and so may be redirected, no target means every GPU.
func (p *plan) faultsOf(s *slot, c candidate) []frameworks.Fault {
	around := frameworks.Around{GPUs: p.targetGPUs()}
	if len(around.GPUs) == 0 && (s.isInstalled || s.isUnpinnedWheel()) {
		around.GPUs = nvidia.Architectures()
	}
	return frameworks.Faults(s.release(c), around)
}

func describeFault(fault frameworks.Fault) string {
	return "known fault: " + fault.Summary + " (" + fault.Source + ")"
}

// mendedBy gives the wheel that mends the fault of the newest release, if all the releases have a fault on the target.
func (p *plan) mendedBy(s *slot, offered []candidate) (mended version.Version) {
	for _, c := range offered {
		faults := filter(p.faultsOf(s, c), func(f frameworks.Fault) bool { return !f.Mended.IsZero() })
		if len(faults) == 0 {
			return version.Version{}
		}
		mended = faults[0].Mended
	}
	return mended
}

// mendingWheel gives a wheel to offer beside archives that all have a fault, if the slot's release is still open.
func (p *plan) mendingWheel(s *slot, archives []candidate) version.Version {
	awaitsArchive := p.MayAskIndex && !s.isUnpinnedWheel()
	if s.isPinned() || s.copy != nil || awaitsArchive {
		return version.Version{}
	}
	archives = filter(archives, func(c candidate) bool {
		return !s.any(func(d demand) bool { return d.Floating && !d.Range.Contains(c.version) })
	})
	return p.mendedBy(s, archives)
}

// shouldAskIndex reports whether only faulty archives could fill the slot, while the index may have a sound one.
func (p *plan) shouldAskIndex(s *slot) bool {
	if !p.MayAskIndex || p.partial {
		return false
	}
	isDecided := s.isPinned() || s.copy != nil || slices.ContainsFunc(p.kept(), s.held)
	return !isDecided && !p.mendedBy(s, s.offered).IsZero()
}

func (s *slot) release(c candidate) frameworks.Release {
	return frameworks.Release{Component: s.component.Name, Version: c.version, Toolkit: c.builtWith()}
}

// couplingRule keeps the user of a slot to the releases for which the slot has a partner, as
// cuSPARSE needs an nvJitLink no older than itself.
func couplingRule(s *slot, d demand) (r rule, coupled bool) {
	return rule{
		admits: func(user candidate) bool {
			return user.mustBeInstalled && !user.unpinned || slices.ContainsFunc(s.admitted, func(c candidate) bool {
				return d.inOrder(user, c)
			})
		},
		explain: func() line {
			relation := "of its own CUDA minor"
			if d.order.NotOlder {
				relation = "at least as new as itself"
			}
			return line{text: fmt.Sprintf("%s needs %s %s, and the newest that fits the rest is %s",
				d.requester, s.component.Title, relation, s.admitted[len(s.admitted)-1].version)}
		},
	}, d.order.NotOlder || d.order.SameMinor
}

// inOrder reports whether a release suits the release of the component that needs it.
func (d demand) inOrder(user, needed candidate) bool {
	switch built := user.builtWith(); {
	case built.IsZero():
		return true
	case d.order.SameMinor:
		return needed.inToolkit(version.Within(built))
	case d.order.NotOlder:
		return needed.inToolkit(version.AtLeast(built))
	}
	return true
}

// isUnpinnedWheel reports whether an installer will bring the slot's library, at a release of its own choice.
func (s *slot) isUnpinnedWheel() bool {
	return !s.isPinned() && s.floats()
}
