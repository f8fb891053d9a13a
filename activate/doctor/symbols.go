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

// checkSymbols binds the GPU libraries and the subjects' own files, as the loader would.
func (e *exam) checkSymbols(sc *scene) {
	objects := sc.gpuLibraries()
	for _, s := range sc.subjects {
		objects = appendOnce(objects, sc.own(s)...)
	}
	for _, o := range objects {
		s := cmp.Or(sc.askers[o.Found], sc.subjects[0])
		// What a package imports first was checked alone.
		if o.Path == "" || isDriver(o.Name) || !sc.paired && s != sc.subjects[len(sc.subjects)-1] && sc.seen == nil {
			continue
		}
		undefined, err := sc.Undefined(o)
		if err != nil {
			e.reportUnreadable("", err, failure)
		}
		var blamed []*loader.Object
		for _, u := range undefined {
			if from := expectedProvider(o, u); !slices.Contains(blamed, from) && e.reportUndefined(sc, s, o, u, from) {
				blamed = append(blamed, from)
			}
		}
	}
}

// expectedProvider finds the library that should have had a symbol, by its version or else by its name.
func expectedProvider(o *loader.Object, u loader.Undefined) *loader.Object {
	if u.From != nil {
		return u.From
	}
	closure, _ := o.Closure()
	// The driver's functions, and no others, are named like cuInit.
	if rest, ok := strings.CutPrefix(u.Symbol, "cu"); ok && rest != "" && unicode.IsUpper(rune(rest[0])) {
		if i := slices.IndexFunc(closure, func(other *loader.Object) bool { return stemOf(other.Name) == "libcuda" }); i >= 0 {
			return closure[i]
		}
	}
	name := strings.ToLower(strings.TrimLeft(u.Symbol, "_"))
	var best *loader.Object
	for _, other := range closure[1:] {
		prefix := strings.ToLower(strings.TrimSuffix(strings.TrimPrefix(stemOf(sonameOf(other)), "lib"), "rt"))
		byPrefix := isGPU(sonameOf(other)) && !isDriver(other.Name) && strings.HasPrefix(name, prefix) && (best == nil || len(sonameOf(other)) > len(sonameOf(best)))
		if byPrefix || best == nil && isTorch(other.Name) && isTorchSymbol(u.Symbol) {
			best = other
		}
	}
	if i := slices.IndexFunc(closure[1:], func(other *loader.Object) bool { return family(o) != "" && family(other) == family(o) }); best == nil && i >= 0 {
		return closure[1+i]
	}
	return best
}

// isTorchSymbol reports whether a C++ name lies in one of PyTorch's namespaces.
func isTorchSymbol(symbol string) bool {
	name := strings.TrimLeft(strings.TrimPrefix(symbol, "_Z"), "NKTVISH")
	return slices.ContainsFunc([]string{"3c10", "4c10d", "2at", "5torch", "6caffe2", "aoti_torch_"}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// loaderMessage is the line that the loader prints.
func loaderMessage(o *loader.Object, u loader.Undefined) string {
	switch {
	case u.Symbol == "":
		return fmt.Sprintf("%s: version `%s' not found (required by %s)", tidy(u.From.Name), u.Version, tidy(o.Name))
	case u.Version == "":
		return fmt.Sprintf("%s: undefined symbol: %s", tidy(o.Name), u.Symbol)
	}
	return fmt.Sprintf("%s: undefined symbol: %s, version %s", tidy(o.Name), u.Symbol, u.Version)
}

// reportUndefined reports whether the symbol was worth a finding. Many are not: a plug-in takes symbols from its host.
func (e *exam) reportUndefined(sc *scene, s *subject, o *loader.Object, u loader.Undefined, from *loader.Object) bool {
	has := func(path string) bool {
		symbols, err := e.system.Symbols(path)
		return err == nil && (u.Symbol == "" && slices.Contains(symbols.Versions, u.Version) || u.Symbol != "" && symbols.Defines(u.Symbol, u.Version))
	}
	if from == nil {
		from = e.providerByRival(sc, o, has)
	}
	var f *Finding
	switch {
	case from == nil && o != sc.Program, from != nil && isDriver(from.Name):
		return false
	case u.Version == "" && s.role == other && slices.ContainsFunc(sc.Objects, func(loaded *loader.Object) bool { return has(loaded.Name) }):
		return false // the package may load that one with RTLD_GLOBAL
	case from != nil && e.checkImpostor(sc, from) != nil:
		f = e.checkImpostor(sc, from)
	case from != nil && family(o) != "" && family(o) == family(from):
		f = e.reportMixed(sc, sc.firstOfFamily(o), e.strayOf(sc, o, from), failure)
	case from != nil && e.reportOverwritten(from.Path) != nil:
		f = e.reportOverwritten(from.Path)
	case from != nil && !isTorch(from.Name) && (isGPU(sonameOf(from)) || slices.ContainsFunc(e.rivals(sc, from), func(c loader.Candidate) bool { return has(c.Path) })):
		f = e.reportUnfit(sc, s, from, failure, symbolDemand(o, u, from), has)
	default:
		f = e.reportForeignBuild(s, o, u, from)
	}
	const heading, most = "the loader would say:", 6
	if start := slices.Index(f.Evidence, heading); start < 0 {
		f.Evidence = append(f.Evidence, heading, "  "+loaderMessage(o, u))
	} else if len(f.Evidence)-start <= most {
		f.Evidence = appendOnce(f.Evidence, "  "+loaderMessage(o, u))
	}
	return true
}

// providerByRival finds a linked library of which another copy has the symbol.
func (e *exam) providerByRival(sc *scene, o *loader.Object, has func(path string) bool) *loader.Object {
	for _, need := range o.Needs {
		if need.Winner != nil && slices.ContainsFunc(e.rivals(sc, need.Winner), func(c loader.Candidate) bool { return has(c.Path) }) {
			return need.Winner
		}
	}
	return nil
}

func (sc *scene) firstOfFamily(o *loader.Object) *loader.Object {
	return sc.Objects[slices.IndexFunc(sc.Objects, func(other *loader.Object) bool { return family(other) == family(o) })]
}

// strayOf picks, of two parts that do not fit, the one that is not from the release of the library's first file.
func (e *exam) strayOf(sc *scene, user, provider *loader.Object) *loader.Object {
	first := sc.firstOfFamily(user)
	if e.releaseOf(first.Name).Differs(e.releaseOf(user.Name)) || filepath.Dir(tidy(first.Name)) != filepath.Dir(tidy(user.Name)) {
		return user
	}
	return provider
}

func symbolDemand(o *loader.Object, u loader.Undefined, from *loader.Object) string {
	demand := fmt.Sprintf("%s needs %s of %s", filepath.Base(o.Name), cmp.Or(u.Symbol, "version "+u.Version), sonameOf(from))
	// nvJitLink's symbols end in the release that brought them.
	if words := strings.Split(u.Symbol, "_"); len(words) > 2 {
		if first := version.Leading(strings.Join(words[len(words)-2:], ".")); first.Len() == 2 {
			demand += ", which came with " + first.String()
		}
	}
	return demand
}

func (e *exam) reportForeignBuild(s *subject, o *loader.Object, u loader.Undefined, from *loader.Object) *Finding {
	f := Finding{Kind: builtForOther, Severity: failure, File: tidy(o.Name), topic: s.title}
	f.Summary, f.Fix = s.title+" was built against other libraries than it finds here", "build it again on this machine"
	if from != nil {
		f.Summary = fmt.Sprintf("%s was built against another %s than it finds here", s.title, sonameOf(from))
		f.say("loads: %s", e.account(from))
	}
	if s.role == other && hasVariants(s, o) {
		f.Severity = warning
		f.say("the package has this file in several builds, and may not load this one")
	}
	if from == nil || !isTorch(from.Name) {
		return e.add(f)
	}
	pytorch := "this PyTorch"
	if torch := e.torch(); torch != nil {
		pytorch = torch.title
	}
	f.Summary = fmt.Sprintf("%s was built for another PyTorch than %s; changing CUDA will not help", s.title, pytorch)
	if strings.Contains(u.Symbol, "__cxx11") {
		f.say("the symbol is of the new C++ string ABI (cxx11), whatever the wheel's name says")
	}
	f.Fix = "build it again against " + pytorch
	if s.dist.Name != "" {
		f.Fix = advice("install a build made for "+pytorch+", or compile one",
			e.pip("install", "--force-reinstall", "--no-deps", "--no-build-isolation", "--no-binary", s.dist.Name, s.dist.Name))
	}
	return e.add(f)
}

// hasVariants reports whether a package has files that are named like this one but for their numbers, as for each release of PyTorch.
func hasVariants(s *subject, o *loader.Object) bool {
	withoutNumbers := func(path string) string {
		return strings.Join(strings.FieldsFunc(stemOf(path), unicode.IsDigit), "")
	}
	return slices.ContainsFunc(s.files, func(file string) bool {
		return stemOf(file) != stemOf(o.Name) && withoutNumbers(file) == withoutNumbers(o.Name)
	})
}
