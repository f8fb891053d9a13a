package resolver

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"gpuenv/resolver/frameworks"
)

// sharedSonames lists the slots that serve two CUDA majors with one build.
func (p *plan) sharedSonames() []*slot {
	return filter(p.slots, func(s *slot) bool { return s.any(func(d demand) bool { return d.CUDA != s.cuda }) })
}

// doubledSlots lists the slots of libraries, such as cuDNN, that are locked in two majors of their own.
func (p *plan) doubledSlots() []*slot {
	return filter(p.slots, func(s *slot) bool {
		all := p.slotsOf(s.component.Name)
		return !s.component.InToolkit() && len(all) > 1 && slices.ContainsFunc(all, func(other *slot) bool {
			return other.any(func(d demand) bool { return d.requester != "" })
		})
	})
}

// adviceOnMajors explains what is locked twice or shared, and names the smallest
// change of a framework that would end it.
func (s *solver) adviceOnMajors(p *plan) []string {
	var advice []string
	for _, slot := range p.slots {
		for _, left := range p.leftBeside(slot) {
			advice = append(advice, fmt.Sprintf("%s %s is installed beside %s, and stays as it is, "+
				"so either may load; `gpuenv add %s` makes it one",
				slot.component.Title, left, slot.chosen.version, slot.component.Name))
		}
	}
	rest := filter(p.sharedSonames(), func(slot *slot) bool { return len(p.leftBeside(slot)) == 0 })
	for len(rest) > 0 {
		shared := filter(rest, func(slot *slot) bool { return slot.cuda == rest[0].cuda })
		rest = filter(rest, func(slot *slot) bool { return slot.cuda != shared[0].cuda })
		var sonames []string
		for _, slot := range shared {
			sonames = append(sonames, slot.name)
		}
		other := filter(shared[0].demands, func(d demand) bool { return d.CUDA != shared[0].cuda })[0]
		advice = append(advice, fmt.Sprintf("CUDA %s and %s share %s, so %s gets the CUDA %s build%s",
			other.CUDA, shared[0].cuda, strings.Join(sonames, ", "), other.name(), shared[0].cuda,
			s.changeThatAvoids(p, (*plan).sharedSonames)))
	}
	if doubledSlots := p.doubledSlots(); len(doubledSlots) > 0 {
		var each []string
		for _, slot := range doubledSlots {
			each = append(each, fmt.Sprintf("%s %d for %s",
				slot.component.Title, slot.chosen.version.Major(), slot.users()))
		}
		advice = append(advice, "two majors are locked side by side: "+strings.Join(each, ", and ")+
			s.changeThatAvoids(p, (*plan).doubledSlots))
	}
	return advice
}

// changeThatAvoids words the smallest change of one framework's build after which trouble finds no slot. It is "" if
// there is none.
func (s *solver) changeThatAvoids(p *plan, trouble func(*plan) []*slot) string {
	// The other frameworks stay as they were chosen, or it would be more than one change.
	settled := s.Request
	// The advice goes into the lock, so it may not depend on what is installed, or was locked.
	settled.Copies, settled.Declared, settled.Previous = nil, nil, nil
	var suspects []*option
	for _, o := range p.selected {
		if o.build == nil {
			continue
		}
		settled = settled.withBuild(o.build.Package, *o.build)
		isBuilds := func(d demand) bool { return d.by == o.build.Package }
		if slices.ContainsFunc(trouble(p), func(slot *slot) bool { return slot.any(isBuilds) }) {
			suspects = append(suspects, o)
		}
	}
	advice, nearest := "", math.MaxInt
	for _, o := range suspects {
		for distance, build := range frameworks.Alternatives(*o.build) {
			// A build so old that it has its libraries linked in avoids everything, and helps nobody.
			if distance >= nearest || len(build.Needs) == 0 {
				continue
			}
			if other := s.solveWith(settled, o.build.Package, build); other != nil && len(trouble(other)) == 0 {
				advice, nearest = fmt.Sprintf("; %s would avoid that", build), distance
			}
		}
	}
	return advice
}

// withBuild returns the request with one build in the place of a framework's.
func (r Request) withBuild(name string, build frameworks.Build) Request {
	r.Found.Uses = slices.Clone(r.Found.Uses)
	for i, use := range r.Found.Uses {
		if use.Package == name {
			r.Found.Uses[i] = frameworks.Use{Package: build.Package, At: use.At, Builds: []frameworks.Build{build}}
		}
	}
	return r
}

// solveWith solves a request with another build of a framework. It returns nil unless that build is known to run on the
// target.
func (s *solver) solveWith(r Request, name string, build frameworks.Build) *plan {
	// Most builds fail on the target alone, which is quick to see.
	alone := frameworkChoice(&frameworks.Use{Builds: []frameworks.Build{build}}, s.Request, s.available)
	if !slices.ContainsFunc(alone.options, s.isKnownToRun) {
		return nil
	}
	return newSolver(r.withBuild(name, build), s.available).search()
}
