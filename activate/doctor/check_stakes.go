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
	nothingWorks := !p.anyWorks(proc, s.files)
	switch {
	case p.anyWorks(proc, variants):
		return harmless
	case p.isOptionalBridge(proc, s, path):
		return info
	case slices.ContainsFunc(variants, doesWithout) && !isGPU(soname):
		// Any one of several releases of that library would do.
		if nothingWorks {
			return failureIf(p.python.isChosen(s.dist))
		}
		return info
	case nothingWorks && s.hasOnlyPlugins():
		if p.hasGPU() {
			return warning
		}
		return info
	case nothingWorks:
		return failure
	case isModule(path) && needsGPU:
		return warning
	}
	return info
}

// hasOnlyPlugins reports whether a package has libraries of its own that need no GPU, and imports none that does.
func (s *subject) hasOnlyPlugins() bool {
	isForCPU := func(path string) bool {
		isVendored := strings.HasSuffix(filepath.Dir(path), ".libs") || isGPU(path)
		return !isVendored && !slices.Contains(s.files, path)
	}
	return s.base == nil && !slices.ContainsFunc(s.files, isModule) && slices.ContainsFunc(binariesOf(s.dist), isForCPU)
}

// isOptionalBridge reports whether a file joins the package to a framework that the package can do without.
// Then the package does not require the framework, and has other GPU files that do not link any.
// A module is optional only beside another such module, as the rest may be mere libraries of its own.
func (p *picture) isOptionalBridge(proc *process, s *subject, path string) bool {
	linkedBase := func(path string) *base {
		if o := proc.Loaded(path); o != nil {
			return baseOfLibrary(first(o.Needed, func(name string) bool { return baseOfLibrary(name) != nil }))
		}
		return nil
	}
	b := linkedBase(path)
	if b == nil || slices.Contains(p.python.dependencies(s.dist), b.name) {
		return false
	}
	return slices.ContainsFunc(s.files, func(file string) bool {
		return linkedBase(file) == nil && (isModule(file) || !isModule(path))
	})
}

// stakesOfSymbol is how grave it is that one of a package's files cannot bind a symbol.
func (p *picture) stakesOfSymbol(proc *process, s *subject, path string) Severity {
	variants := s.variantsOf(path)
	switch {
	case p.anyWorks(proc, variants):
		return harmless
	case p.isOptionalBridge(proc, s, path):
		return info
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
