package doctor

import (
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/loader"
)

// A scanned package does not say which of its files it loads. Many carry plug-ins for libraries that a machine need not
// have, and variants of one file for several versions of a library. These functions judge how much a file matters.

// stakesOfLink is how grave it is that a link fails: the gravest over the package's files that depend on it.
func (p *picture) stakesOfLink(proc *process, s *subject, l *loader.Lookup) Severity {
	gravest := harmless
	for _, path := range s.files {
		if o := proc.Loaded(path); o != nil && lacks(o, l.Name) {
			gravest = gravest.atLeast(p.stakesOfLinkIn(proc, s, path, l.Name))
		}
	}
	return gravest
}

func (p *picture) stakesOfLinkIn(proc *process, s *subject, path, soname string) Severity {
	variants := s.variantsOf(path)
	doesWithout := func(variant string) bool {
		return proc.Loaded(variant) != nil && !lacks(proc.Loaded(variant), soname)
	}
	needsGPU := isGPU(soname) || proc.Loaded(path).HasGPUCode()
	switch {
	case p.anyWorks(proc, variants):
		return harmless
	case slices.ContainsFunc(variants, doesWithout) && !isGPU(soname):
		return info // any one of several releases of that library would do
	case !p.anyWorks(proc, s.files):
		return failure
	case isModule(path) && needsGPU:
		return warning
	}
	return info
}

// stakesOfSymbol is how grave it is that one of a package's files cannot bind a symbol.
func (p *picture) stakesOfSymbol(proc *process, s *subject, path string) Severity {
	variants := s.variantsOf(path)
	switch {
	case p.anyWorks(proc, variants):
		return harmless
	case isModule(path):
		return failure
	case len(variants) > 0 || p.anyWorks(proc, s.files):
		return info
	}
	return failure
}

// isModule reports whether Python imports a file. Any other library is loaded by the package's code, or never.
func isModule(path string) bool {
	return !strings.HasPrefix(filepath.Base(path), "lib") && strings.HasSuffix(path, ".so")
}

// lacks reports whether an object, or anything that it links, needs a name that was not found.
func lacks(o *loader.Object, soname string) bool {
	return slices.ContainsFunc(failedLinks(o), func(l *loader.Lookup) bool { return l.Name == soname })
}

func failedLinks(o *loader.Object) (failed []*loader.Lookup) {
	closure, _ := o.Closure()
	for _, part := range closure {
		failed = append(failed, filter(part.Needs, func(l *loader.Lookup) bool { return l.Winner == nil })...)
	}
	return failed
}

// anyWorks reports whether one of the files would load. The driver is left out, as it is every file's concern alike.
func (p *picture) anyWorks(proc *process, files []string) bool {
	isFatal := func(l *loader.Lookup) bool {
		mayBeLoadedByPath := p.python.ships[l.Name] && !isGPUOrBase(l.Name)
		return !isDriver(l.Name) && !mayBeLoadedByPath && proc.Loaded(l.Name) == nil
	}
	return slices.ContainsFunc(files, func(path string) bool {
		o := proc.Loaded(path)
		if o == nil || slices.ContainsFunc(failedLinks(o), isFatal) {
			return false
		}
		closure, _ := o.Closure()
		return !slices.ContainsFunc(closure, func(part *loader.Object) bool {
			return proc.importerOf(o).holds(part.Name) && len(p.unboundSymbols(proc, part)) > 0
		})
	})
}
