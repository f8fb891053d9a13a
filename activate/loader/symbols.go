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

// Undefined lists what o cannot bind, missing versions first, as with RTLD_NOW.
// It is empty if a library that o links is missing, since then nothing can be said.
func (p *Process) Undefined(o *Object) ([]Undefined, error) {
	if _, whole := o.Closure(); !whole || !o.linked {
		return nil, nil
	}
	symbols, err := p.system.Symbols(o.Name)
	if err != nil {
		return nil, err
	}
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
	for _, wanted := range symbols.Imports() {
		if wanted.Weak {
			continue
		}
		if bound, err := p.binds(o, wanted); err != nil {
			return nil, err
		} else if !bound {
			all = append(all, Undefined{Symbol: wanted.Name, Version: wanted.Version, From: p.provider(wanted)})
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

// binds asks only whether some object has the symbol, so it tries the likely one first and spares reading the others.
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
