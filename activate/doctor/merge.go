package doctor

import (
	"cmp"
	"slices"

	"gpuenv/resolver/lockfile"
)

// fault is one or more observations of the same thing. It becomes one finding.
type fault struct {
	judgement             // that of the gravest observation, with the symbols of all
	observed  observation // the one that describes it
	logLines  []string    // the lines of logs that it accounts for
	inRun     bool        // it was seen in a command that failed
	isPending bool        // the lock mends it, and only its view is not built yet
}

func (f *fault) happened() bool { return f.inRun || len(f.logLines) > 0 }

type faultKey struct {
	kind  Kind
	topic string
}

func (j judgement) key() faultKey { return faultKey{j.kind, cmp.Or(j.topic, j.file)} }

// faults is a list of faults in the order in which they were first seen.
type faults struct {
	all   []*fault
	byKey map[faultKey]*fault
}

// add records an observation. Of two with one key, the graver one describes the fault, else the first.
func (fs *faults) add(o observation) *fault {
	j := o.judged()
	f := fs.byKey[j.key()]
	if f == nil {
		f = &fault{judgement: j, observed: o}
		fs.all, fs.byKey[j.key()] = append(fs.all, f), f
		return f
	}
	unbound, sonames := slices.Concat(f.unbound, j.unbound), appendOnce(slices.Clone(f.sonames), j.sonames...)
	if j.severity.rank() > f.severity.rank() {
		f.judgement, f.observed = j, o
	}
	f.unbound, f.sonames = unbound, sonames
	return f
}

// merge turns observations into faults, and leaves out those that only follow from another.
func merge(p *picture, observations []observation) *faults {
	causes := findCauses(observations)
	fs := &faults{byKey: map[faultKey]*fault{}}
	var missing []missingLibrary
	for _, o := range observations {
		if causes.explain(o) {
			continue
		}
		if m, ok := o.(missingLibrary); ok {
			missing = append(missing, m)
		} else {
			fs.add(o)
		}
	}
	for _, group := range groupByCause(missing) {
		fs.add(p.groupMissing(group))
	}
	return fs
}

// causes are the observations that others can follow from.
type causes struct {
	blamedFiles, mixedFamilies map[string]bool // by an error
	overwritten                map[string]bool // components and modules
	ofOtherCUDA, tooNew        map[*subject]bool
	hasModuleMismatch          bool
	hasUninheritedLibrary      bool
}

func findCauses(observations []observation) causes {
	c := causes{
		blamedFiles: map[string]bool{}, mixedFamilies: map[string]bool{}, overwritten: map[string]bool{},
		ofOtherCUDA: map[*subject]bool{}, tooNew: map[*subject]bool{},
	}
	for _, o := range observations {
		switch o := o.(type) {
		case hiddenCopy:
			continue
		case mixedParts:
			c.mixedFamilies[family(o.main)] = c.mixedFamilies[family(o.main)] || isError(o)
		case overwrite:
			c.overwritten[o.topic] = true
		case otherCUDA:
			c.ofOtherCUDA[o.subject] = true
		case oldDriver:
			c.tooNew[o.subject] = true
		case moduleMismatch:
			c.hasModuleMismatch = true
		case missingLibrary:
			c.hasUninheritedLibrary = c.hasUninheritedLibrary || o.kind == envNotInherited
		}
		if isError(o) {
			c.blamedFiles[o.judged().file] = true
		}
	}
	return c
}

// explain reports whether an observation only follows from one of the causes.
func (c causes) explain(o observation) bool {
	switch o := o.(type) {
	case hiddenCopy:
		return c.blamedFiles[o.file] || c.mixedFamilies[family(o.library)]
	case cpuBuild:
		return c.overwritten[o.subject.profile.module]
	case brokenPin:
		return c.overwritten[o.about]
	case oldDriver:
		return c.ofOtherCUDA[o.subject] || o.subject.role == other && c.tooNew[o.subject.base]
	case missingLibrary:
		return c.ofOtherCUDA[o.subject] && cudaMajorOf(o.name) != 0
	case smiFailure:
		return c.hasModuleMismatch
	case lostFolders:
		return c.hasUninheritedLibrary
	}
	return false
}

// groupByCause gathers what one subject lacks for one reason. Each name is in its group once, and the gravest are first.
func groupByCause(missing []missingLibrary) (groups [][]missingLibrary) {
	type cause struct {
		title    string
		kind     Kind
		isDriver bool
	}
	places := map[cause]int{}
	for _, m := range missing {
		key := cause{m.subject.title, m.kind, isDriver(m.name)}
		if m.cause == noDriver && m.severity == info {
			key.title = "" // one word is enough for all packages
		}
		place, ok := places[key]
		if !ok {
			place, places[key], groups = len(groups), len(groups), append(groups, nil)
		}
		group := groups[place]
		if i := slices.IndexFunc(group, func(other missingLibrary) bool { return other.name == m.name }); i < 0 {
			groups[place] = append(group, m)
		} else if m.severity.rank() > group[i].severity.rank() {
			group[i] = m
		}
	}
	for _, group := range groups {
		slices.SortStableFunc(group, func(a, b missingLibrary) int { return b.severity.rank() - a.severity.rank() })
	}
	return groups
}

// deferToLock softens the errors of the caller's shell that the lock mends, while its view is not built.
func (fs *faults) deferToLock(p *picture) {
	if p.view() != "" || p.stack() == nil || p.project.refusal != nil {
		return
	}
	for _, f := range fs.all {
		if f.severity == failure && !f.happened() && p.lockMends(f) {
			f.severity, f.isPending = warning, true
		}
	}
}

// lockMends reports whether the lock has the very libraries that a fault is about.
func (p *picture) lockMends(f *fault) bool {
	isLocked := func(soname string) bool {
		return slices.ContainsFunc(p.stack().Components, func(c lockfile.Component) bool { return supplies(c, soname) })
	}
	switch o := f.observed.(type) {
	case missingLibraries:
		return !slices.ContainsFunc(f.sonames, func(soname string) bool { return !isLocked(soname) })
	case mixedParts:
		return isLocked(sonameOf(o.main))
	case hiddenCopy:
		return isLocked(sonameOf(o.library))
	case droppedGPU:
		return isLocked(sonameOf(o.library))
	case impostor:
		return isLocked(o.library.Found.Name)
	case unfitLibrary:
		locked, ok := p.lockedFor(sonameOf(o.library))
		return ok && o.need.Range.Contains(locked.Version)
	case brokenPin, noLibdevice, foreignPtxas:
		return slices.ContainsFunc(p.stack().Components, func(c lockfile.Component) bool { return c.Name == f.about })
	}
	return false
}

// rank puts the gravest first and, among equals, those that are known to have happened.
func (fs *faults) rank() {
	weight := func(f *fault) int {
		if len(f.logLines) > 0 {
			return 2*f.severity.rank() + 1
		}
		return 2 * f.severity.rank()
	}
	slices.SortStableFunc(fs.all, func(a, b *fault) int { return weight(b) - weight(a) })
}
