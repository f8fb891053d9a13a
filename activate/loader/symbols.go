package loader

import (
	"slices"

	"gpuenv/activate/elffile"
)

// Undefined is something that an object takes from others and that nothing in its scope has.
type Undefined struct {
	Symbol  string  // "" where a whole symbol version is missing
	Version string  // "" for a symbol without one
	From    *Object // the library that should have it; nil for a symbol without a version
}

// Undefined lists what o cannot bind with RTLD_NOW, in the order in which the loader would find out.
// Where a library that o links is missing, symbols that might be that library's are left out.
func (p *Process) Undefined(o *Object) ([]Undefined, error) {
	if !o.linked {
		return nil, nil
	}
	symbols, err := p.system.Symbols(o.Name)
	if err != nil {
		return nil, err
	}
	all, err := p.missingVersions(symbols)
	if err != nil {
		return nil, err
	}
	_, whole := o.Closure()
	var unbound []elffile.Import
	for _, wanted := range symbols.Imports() {
		if wanted.Weak || !whole && p.provider(wanted) == nil {
			continue
		}
		if bound, err := p.binds(o, wanted); err != nil {
			return nil, err
		} else if !bound {
			unbound = append(unbound, wanted)
		}
	}
	if len(unbound) > 1 {
		err = o.SortAsBound(unbound)
	}
	for _, wanted := range unbound {
		all = append(all, Undefined{Symbol: wanted.Name, Version: wanted.Version, From: p.provider(wanted)})
	}
	return all, err
}

func (p *Process) missingVersions(symbols *elffile.Symbols) ([]Undefined, error) {
	var all []Undefined
	for _, need := range symbols.Needs {
		from := p.Loaded(need.Library)
		if from == nil || need.Weak {
			continue
		}
		offered, err := p.system.Symbols(from.Name)
		if err != nil {
			return nil, err
		}
		if len(offered.Versions) > 0 && !slices.Contains(offered.Versions, need.Version) {
			all = append(all, Undefined{Version: need.Version, From: from})
		}
	}
	return all, nil
}

func (p *Process) provider(wanted elffile.Import) *Object {
	if wanted.From == "" {
		return nil
	}
	return p.Loaded(wanted.From)
}

// binds reports whether any object in o's scope defines the symbol.
// It tries the likeliest object first, so that the others' symbols need not be read.
func (p *Process) binds(o *Object, wanted elffile.Import) (bool, error) {
	if from := p.provider(wanted); from != nil {
		if symbols, err := p.system.Symbols(from.Name); err != nil || symbols.Defines(wanted.Name, wanted.Version) {
			return true, err
		}
	}
	for _, other := range o.scope {
		if symbols, err := p.system.Symbols(other.Name); err != nil || symbols.Defines(wanted.Name, wanted.Version) {
			return true, err
		}
	}
	return false, nil
}
