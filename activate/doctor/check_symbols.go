package doctor

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"gpuenv/activate/loader"
	"gpuenv/resolver/version"
)

// unboundSymbol is a symbol, or a whole symbol version, that a file needs and does not get.
type unboundSymbol struct {
	loader.Undefined
	user     *loader.Object
	provider *loader.Object // the library that should have had it; nil if nothing tells
}

// checkSymbols binds the GPU libraries and the subjects' own files, as the loader would.
func checkSymbols(p *picture, proc *process) (all []observation) {
	objects := proc.gpuLibraries()
	for _, s := range proc.subjects {
		objects = appendOnce(objects, proc.own(s)...)
	}
	for _, o := range objects {
		s := proc.importerOf(o)
		isBases := proc.seen == nil && !proc.isPair && s != proc.last() // the base has a process of its own
		if isBases || o.Path == "" || isDriver(o.Name) {
			continue
		}
		if _, err := p.system.Symbols(o.Name); err != nil {
			all = append(all, newUnreadable(o.Path, err, failure))
		}
		for _, u := range p.unboundSymbols(proc, o) {
			if severity := p.stakesOfUnbound(proc, o); severity != harmless {
				all = append(all, p.explainUnbound(proc, s, u, severity))
			}
		}
	}
	return all
}

func (p *picture) stakesOfUnbound(proc *process, o *loader.Object) Severity {
	s := proc.importerOf(o)
	switch {
	case isGPU(o.Name):
		return failure
	case proc.survived && o != proc.Program:
		return info // the program did without this file, or binds lazily
	case s.isScanned && proc.seen == nil:
		return p.stakesOfSymbol(proc, s, tidy(o.Name))
	}
	return failure
}

// unboundSymbols lists, for each library at fault, the first symbol that an object does not get from it.
// It leaves out symbols that point to no library, since a plug-in takes those from its host.
func (p *picture) unboundSymbols(proc *process, o *loader.Object) []unboundSymbol {
	return remember(p.cache.unbound, o, func() (all []unboundSymbol) {
		undefined, _ := proc.Undefined(o) // checkSymbols reports a file whose symbols cannot be read
		for _, u := range undefined {
			if strings.HasPrefix(strings.TrimPrefix(u.Symbol, "_"), "Py") && u.From == nil {
				continue // the interpreter has these, and it is not always in the model
			}
			found := unboundSymbol{u, o, expectedProvider(o, u)}
			if found.provider == nil {
				found.provider = p.providerByRival(proc, found)
			}
			isBlamed := slices.ContainsFunc(all, func(other unboundSymbol) bool {
				return other.provider == found.provider
			})
			if !isBlamed && p.isFault(proc, found) {
				all = append(all, found)
			}
		}
		return all
	})
}

func (p *picture) isFault(proc *process, u unboundSymbol) bool {
	switch {
	case u.provider == nil:
		return u.user == proc.Program
	case isDriver(u.provider.Name):
		return false // libraries name the functions of drivers newer than they need
	case u.Version == "" && proc.importerOf(u.user).isScanned:
		// The package may load the file that has it with RTLD_GLOBAL.
		return !slices.ContainsFunc(proc.Objects, func(loaded *loader.Object) bool { return p.defines(loaded.Name, u) })
	}
	return true
}

// defines reports whether a file has the symbol, or the symbol version.
func (p *picture) defines(path string, u unboundSymbol) bool {
	symbols, err := p.system.Symbols(path)
	switch {
	case err != nil:
		return false
	case u.Symbol == "":
		return slices.Contains(symbols.Versions, u.Version)
	}
	return symbols.Defines(u.Symbol, u.Version)
}

// expectedProvider finds the library that should have had a symbol, by its version or else by its name.
func expectedProvider(o *loader.Object, u loader.Undefined) *loader.Object {
	if u.From != nil {
		return u.From
	}
	closure, _ := o.Closure()
	linked := closure[1:]
	driver := first(linked, func(l *loader.Object) bool { return stemOf(l.Name) == libcudaStem })
	if driver != nil && isDriverFunction(u.Symbol) {
		return driver
	}
	if b := baseOfSymbol(u.Symbol); b != nil {
		return first(linked, func(l *loader.Object) bool { return baseOfLibrary(l.Name) == b })
	}
	// NVIDIA's functions start with their library's name. The longest name counts, as with cublas and cublasLt.
	name := strings.ToLower(strings.TrimLeft(u.Symbol, "_"))
	var best *loader.Object
	for _, l := range filter(linked, func(l *loader.Object) bool { return isGPU(sonameOf(l)) && !isDriver(l.Name) }) {
		prefix := strings.ToLower(strings.TrimSuffix(strings.TrimPrefix(stemOf(sonameOf(l)), "lib"), "rt"))
		if strings.HasPrefix(name, prefix) && (best == nil || len(sonameOf(l)) > len(sonameOf(best))) {
			best = l
		}
	}
	return cmp.Or(best, first(linked, func(l *loader.Object) bool { return family(o) != "" && family(l) == family(o) }))
}

// isDriverFunction reports whether a symbol is named like cuInit.
func isDriverFunction(symbol string) bool {
	rest, ok := strings.CutPrefix(symbol, "cu")
	return ok && rest != "" && unicode.IsUpper(rune(rest[0]))
}

// providerByRival finds a linked library of which another copy has the symbol.
func (p *picture) providerByRival(proc *process, u unboundSymbol) *loader.Object {
	for _, need := range u.user.Needs {
		if need.Winner != nil && p.rivalDefines(proc, need.Winner, u) {
			return need.Winner
		}
	}
	return nil
}

func (p *picture) rivalDefines(proc *process, o *loader.Object, u unboundSymbol) bool {
	return slices.ContainsFunc(p.rivals(proc, o), func(c loader.Candidate) bool { return p.defines(c.Path, u) })
}

// explainUnbound finds the fault behind an unbound symbol.
func (p *picture) explainUnbound(proc *process, s *subject, u unboundSymbol, severity Severity) observation {
	from, symbols := u.provider, []unboundSymbol{u}
	if from == nil {
		return newForeignBuild(s, u, severity)
	}
	overwritten, isOverwritten := p.overwrittenLibrary(from.Path)
	switch {
	case isImpostor(from):
		o := newImpostor(proc, from)
		o.unbound = symbols
		return o
	case family(from) != "" && family(from) == family(u.user):
		main := first(proc.Objects, func(o *loader.Object) bool { return family(o) == family(from) })
		o := newMixedParts(proc, main, p.strayOf(main, u), severity)
		o.unbound = symbols
		return o
	case isOverwritten:
		overwritten.severity, overwritten.unbound = overwritten.severity.atLeast(severity), symbols
		return overwritten
	case baseOfLibrary(from.Name) != nil:
	case isGPU(sonameOf(from)) || p.rivalDefines(proc, from, u):
		o := p.newUnfit(proc, s, from, severity, func(path string) bool { return p.defines(path, u) })
		o.unbound = symbols
		return o
	case runtimeOfVersion(u.Version) != "":
		j := judgement{kind: hostTooOld, severity: severity, file: tidy(u.user.Name), topic: s.title, unbound: symbols}
		return oldHost{j, s, u.Version, from}
	}
	return newForeignBuild(s, u, severity)
}

// strayOf picks, of two parts that do not fit, the one that is not from the release of the library's first file.
func (p *picture) strayOf(main *loader.Object, u unboundSymbol) *loader.Object {
	isApart := filepath.Dir(tidy(main.Name)) != filepath.Dir(tidy(u.user.Name))
	if isApart || p.releaseOf(main.Name).Differs(p.releaseOf(u.user.Name)) {
		return u.user
	}
	return u.provider
}

// message is the line that the loader prints.
func (u unboundSymbol) message() string {
	switch {
	case u.Symbol == "":
		return fmt.Sprintf("%s: version `%s' not found (required by %s)", tidy(u.From.Name), u.Version,
			tidy(u.user.Name))
	case u.Version == "":
		return fmt.Sprintf("%s: undefined symbol: %s", tidy(u.user.Name), u.Symbol)
	}
	return fmt.Sprintf("%s: undefined symbol: %s, version %s", tidy(u.user.Name), u.Symbol, u.Version)
}

func (u unboundSymbol) demand(from *loader.Object) string {
	demand := fmt.Sprintf("%s needs %s of %s", filepath.Base(u.user.Name), cmp.Or(u.Symbol, "version "+u.Version),
		sonameOf(from))
	// nvJitLink's symbols end in the release that brought them.
	if words := strings.Split(u.Symbol, "_"); len(words) > 2 {
		if since := version.Leading(strings.Join(words[len(words)-2:], ".")); since.Len() == 2 {
			demand += ", which came with " + since.String()
		}
	}
	return demand
}

// foreignBuild is a file that was compiled against another release of a library than it finds.
type foreignBuild struct {
	judgement
	subject *subject
}

func newForeignBuild(s *subject, u unboundSymbol, severity Severity) foreignBuild {
	j := judgement{
		kind: builtForOther, severity: severity, file: tidy(u.user.Name), topic: s.title, unbound: []unboundSymbol{u},
	}
	return foreignBuild{j, s}
}

func (o foreignBuild) describe(p *picture) description {
	u, who := o.unbound[0], o.subject.title
	if o.severity == info {
		who = "a part of " + who + " that it may not use"
	}
	d := summarise("%s was built against other libraries than it finds here", who)
	if u.provider == nil {
		return d.fix(advise("build it again on this machine"))
	}
	d.summary = fmt.Sprintf("%s was built against another %s than it finds here", who, sonameOf(u.provider))
	d.say("loads: %s", p.account(u.provider))
	b := baseOfLibrary(u.provider.Name)
	if b == nil {
		return d.fix(advise("build it again on this machine"))
	}
	installed := cmp.Or(p.frameworkNamed(b.name), &subject{title: "this one"})
	d.summary = fmt.Sprintf("%s was built for another %s than %s; changing CUDA will not help", who, b.title,
		installed.title)
	if strings.Contains(u.Symbol, "__cxx11") {
		d.say("the symbol is of the new C++ string ABI (cxx11), whatever the wheel's name says")
	}
	return d.fix(p.matchBase(o.subject, installed))
}
