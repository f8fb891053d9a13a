package loader

import (
	"os"
	"slices"

	"gpuenv/activate/elffile"
)

// Process is the libraries of one imagined process.
type Process struct {
	Program *Object
	Objects []*Object // in the order of loading
	Lookups []*Lookup // in the order of asking

	system *System
	launch Launch
	global []*Object
}

// Object is a loaded file.
type Object struct {
	*elffile.File
	Name  string    // the path that it was opened by, which $ORIGIN is taken from; it may hold ".."
	Found *Lookup   // the look-up that loaded it; nil for the program and its interpreter
	Needs []*Lookup // one for each DT_NEEDED

	info   os.FileInfo
	parent *Object // whose DT_RPATH it inherits
	names  []string
	linked bool
	scope  []*Object // where its symbols were looked up
}

// How is the way in which a name is asked for.
type How int

const (
	Linked How = iota
	Opened     // by dlopen
	Preloaded
)

// Lookup is one request for a library.
type Lookup struct {
	Name   string
	By     *Object
	How    How
	Winner *Object // nil if it failed
	reused bool    // the winner was loaded before
	// Candidates are the files of that name in every place that the loader would search, in its order.
	Candidates []Candidate
	// Decider is the candidate that won or, being unusable, ended the search. It is nil if none did.
	Decider *Candidate
}

// Open models dlopen, called from by, which may be nil for the program. With global, it is RTLD_GLOBAL.
func (p *Process) Open(name string, by *Object, global bool) *Lookup {
	if by == nil {
		by = p.Program
	}
	lookup := p.resolve(name, by, Opened)
	if lookup.Winner != nil {
		if group := p.link([]*Object{lookup.Winner}); global {
			p.global = appendNew(p.global, group...)
		}
	}
	return lookup
}

// Loaded returns the object that answers to a name without any search, or nil.
func (p *Process) Loaded(name string) *Object {
	for _, o := range p.Objects {
		if o.Soname == name || o.Name == name || slices.Contains(o.names, name) {
			return o
		}
	}
	return nil
}

func (p *Process) resolve(name string, by *Object, how How) *Lookup {
	lookup := &Lookup{Name: name, By: by, How: how, Candidates: p.Search(name, by)}
	p.Lookups = append(p.Lookups, lookup)
	if lookup.Winner = p.Loaded(name); lookup.Winner != nil {
		lookup.reused = true
		return lookup
	}
	if lookup.Decider = p.decide(lookup); lookup.Decider == nil || lookup.Decider.Err != nil {
		return lookup
	}
	f := p.system.read(lookup.Decider.Path)
	if i := slices.IndexFunc(p.Objects, func(o *Object) bool { return os.SameFile(o.info, f.info) }); i >= 0 {
		lookup.Winner, lookup.reused = p.Objects[i], true
	} else if lookup.Winner = p.add(lookup.Decider.Path, f, lookup); how != Opened {
		lookup.Winner.parent = by // what dlopen loads inherits only the program's DT_RPATH
	}
	lookup.Winner.names = append(lookup.Winner.names, name)
	return lookup
}

func (p *Process) decide(lookup *Lookup) *Candidate {
	i := slices.IndexFunc(lookup.Candidates, func(c Candidate) bool { return !c.Skipped })
	if path, ok := p.launch.Seen[lookup.Name]; ok && p.system.read(path).err == nil {
		i = slices.IndexFunc(lookup.Candidates, func(c Candidate) bool {
			return c.Err == nil && os.SameFile(p.system.read(c.Path).info, p.system.read(path).info)
		})
		if i < 0 {
			return &Candidate{Path: path, Rule: Observed}
		}
	}
	if i < 0 {
		return nil
	}
	return &lookup.Candidates[i]
}

func (p *Process) add(path string, f *file, found *Lookup) *Object {
	o := &Object{File: f.elf, Name: path, Found: found, info: f.info}
	p.Objects = append(p.Objects, o)
	return o
}

// link loads what the roots need, breadth first, and returns them all in that order.
func (p *Process) link(roots []*Object) []*Object {
	group := appendNew(nil, roots...)
	var fresh []*Object
	for i := 0; i < len(group); i++ {
		o := group[i]
		if !o.linked {
			o.linked, fresh = true, append(fresh, o)
			for _, name := range o.Needed {
				o.Needs = append(o.Needs, p.resolve(name, o, Linked))
			}
		}
		for _, need := range o.Needs {
			if need.Winner != nil {
				group = appendNew(group, need.Winner)
			}
		}
	}
	scope := appendNew(slices.Clone(p.global), group...)
	for _, o := range fresh {
		o.scope = scope
	}
	return group
}

func appendNew(list []*Object, more ...*Object) []*Object {
	for _, o := range more {
		if !slices.Contains(list, o) {
			list = append(list, o)
		}
	}
	return list
}

// Is reports whether the file at path is the one that o was loaded from, by whatever name.
func (p *Process) Is(o *Object, path string) bool {
	f := p.system.read(path)
	return f.info != nil && os.SameFile(o.info, f.info)
}

// Closure lists o and all that it links, and reports whether every one of them was found.
func (o *Object) Closure() (all []*Object, whole bool) {
	all, whole = []*Object{o}, true
	for i := 0; i < len(all); i++ {
		for _, need := range all[i].Needs {
			if need.Winner == nil {
				whole = false
			} else {
				all = appendNew(all, need.Winner)
			}
		}
	}
	return all, whole
}
