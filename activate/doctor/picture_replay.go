package doctor

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"

	"gpuenv/activate/loader"
	"gpuenv/activate/pyenv"
)

// addImage replays a real process in the model, with each name bound to the file that it really got.
// The run is nil for a process that is still running.
func (p *picture) addImage(i *image, r *run) {
	if !i.usesGPU {
		return
	}
	env := maps.Clone(p.env)
	env["LD_LIBRARY_PATH"] = i.libraryPath
	program := cmp.Or(p.findProgram(i.program), i.program)
	proc := p.start(program, env, i.seen)
	whole := &subject{role: named, title: filepath.Base(program), program: program}
	proc.subjects = []*subject{whole}
	proc.survived, proc.isProbe = r == nil || !r.failed(), r != nil && r.probed != nil
	proc.credit(whole)
	for _, c := range i.opens {
		if path := i.seen[c.name]; path != "" || isGPU(c.name) {
			p.replay(proc, c, path)
		}
	}
	p.openByName(proc, whole)
	proc.credit(whole)
	p.openLate(proc)
	p.processes = append(p.processes, proc)
	for _, s := range filter(proc.subjects, (*subject).isPackage) {
		if !slices.ContainsFunc(p.examined, func(d pyenv.Distribution) bool { return d.Info == s.dist.Info }) {
			p.examined = append(p.examined, s.dist)
		}
	}
}

// replay repeats one dlopen. The path is "" for one that failed.
func (p *picture) replay(proc *process, c call, path string) {
	importer := proc.subjects[0]
	caller := proc.Loaded(c.by)
	if caller != nil {
		importer = proc.importerOf(caller)
	}
	if owner := first(p.frameworks, func(s *subject) bool { return path != "" && s.holds(path) }); owner != nil {
		importer, proc.subjects = owner, appendOnce(proc.subjects, owner)
	}
	// The trace does not tell RTLD_GLOBAL, and assuming it never invents an undefined symbol.
	l := proc.Open(c.name, caller, true)
	proc.credit(importer)
	// Programs try several names for one library. What a library misses of its own parts is left to openLate.
	isOwnPart := caller != nil && componentName(c.name) != "" &&
		componentName(c.name) == componentName(sonameOf(caller))
	if l.Winner == nil && !proc.sawAny(stemOf(c.name)) && !isOwnPart {
		proc.dlopens = append(proc.dlopens,
			dlopen{[]*loader.Lookup{l}, filepath.Base(c.name), failureIf(!proc.survived)})
	}
}

// sawAny reports whether the real process loaded a library under any of its names.
func (proc *process) sawAny(stem string) bool {
	for name := range proc.seen {
		if stemOf(name) == stem {
			return true
		}
	}
	return false
}
