// Package resolver solves one stack of GPU libraries for a project's demands.
// It takes values and returns values: it opens no socket and runs no program.
//
// The unit is the loader's: one provider for each soname, called a slot. A
// search picks a build for each open framework and a CUDA major for each
// library (search.go). Those fix the slots and their rules (slots.go, rules.go),
// and each slot then gets its best release (pick.go), which is first of all the
// one that is locked or installed already (adopt.go, follow.go).
//
// Each entry of the project is a choice, and each way to meet it is an option.
// An option makes demands on slots. A set of options, one for each choice, is a plan.
package resolver

import (
	"cmp"
	"slices"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/catalog"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
)

// Request is everything that one stack depends on, but for the catalog.
type Request struct {
	Env      manifest.Env
	Platform artifact.Platform
	Found    frameworks.Found
	Previous *lockfile.Stack // its choices are kept where they still fit; may be nil
	Upgrade  Upgrade
	Answer   *lockfile.Answer  // what Found rests on besides the files, for the stack to record; may be nil
	GCC      *manifest.Library // the manifest's entry for a host compiler, which is no library to solve for; may be nil

	// These describe the Python environment and the machine, where the stack is for this one.
	Copies   []Copy
	Declared []frameworks.Declared
	GPUs     []nvidia.SM

	// MayAskIndex makes it a conflict that the catalog has only faulty archives of a library.
	// Otherwise the wheel that mends it is locked.
	MayAskIndex bool
}

// NewRequest joins an environment to what its Python packages need.
// A library with wheel = true becomes a pin, in the place of any that the dependency files have.
func NewRequest(env manifest.Env, platform artifact.Platform, found frameworks.Found) Request {
	for _, l := range filter(env.Libraries, func(l manifest.Library) bool { return l.Wheel }) {
		others := filter(found.Pins, func(p frameworks.Pin) bool {
			return p.Component != l.Name || l.CUDA != 0 && p.CUDA != l.CUDA
		})
		found.Pins = append(others, frameworks.Pin{
			Component: l.Name, CUDA: l.CUDA, Version: l.Ranges[0].Floor(), Direct: true, At: l.At,
		})
	}
	env.Libraries = filter(env.Libraries, func(l manifest.Library) bool { return !l.Wheel })
	r := Request{Env: env, Platform: platform, Found: found}
	if i := slices.IndexFunc(env.Libraries, func(l manifest.Library) bool { return l.Name == manifest.GCC }); i >= 0 {
		r.GCC, r.Env.Libraries = &env.Libraries[i], slices.Concat(env.Libraries[:i], env.Libraries[i+1:])
	}
	return r
}

// Upgrade says which earlier choices to forget.
type Upgrade struct {
	All   bool
	Names []string // libraries by their short names, and frameworks; "cuda" is the whole toolkit
}

// Any reports whether anything is to be upgraded.
func (u Upgrade) Any() bool { return u.All || len(u.Names) > 0 }

// Covers reports whether a library or a framework is to be upgraded.
func (u Upgrade) Covers(name string) bool { return u.covers(name) }

func (u Upgrade) covers(name string) bool {
	namesToolkit := slices.Contains(u.Names, manifest.Toolkit) || slices.Contains(u.Names, manifest.WholeToolkit)
	isNamed := slices.Contains(u.Names, name) || namesToolkit && nvidia.Named(name).InToolkit()
	return u.All || isNamed
}

// Solve finds the stack, or returns a *Conflict that says why there is none and what would work.
func Solve(request Request, c *catalog.Catalog) (lockfile.Stack, error) {
	if err := checkNames(request.Env, c); err != nil {
		return lockfile.Stack{}, err
	}
	s := newSolver(request, &platformCatalog{catalog: c, platform: request.Platform})
	if mismatches := request.Found.Mismatches(); len(mismatches) > 0 {
		return lockfile.Stack{}, s.partConflict(mismatches[0])
	}
	solve := s.solve
	if request.Env.Target.Compat {
		solve = s.solveWithCompat
	}
	stack, err := solve()
	if err == nil {
		err = s.lockGCC(&stack)
	}
	return stack, err
}

func (s *solver) solve() (lockfile.Stack, error) {
	found := s.search()
	if found == nil {
		return lockfile.Stack{}, s.explain()
	}
	return s.finish(cmp.Or(s.withOwnCompiler(found), found)), nil
}

// withOwnCompiler repairs a plan whose nvcc is of another CUDA major than its frameworks, because their major has none.
// Such an nvcc cannot build extensions, so an open framework moves to a build whose major has one. It returns nil if
// there is nothing to repair, or no way to.
func (s *solver) withOwnCompiler(found *plan) *plan {
	built := filter(found.selected, func(o *option) bool { return o.build != nil && o.setsMajor() })
	isSettled := func(o *option) bool { return o.build.Basis == frameworks.FromFiles || s.keptBuild(*o.build) }
	i := slices.IndexFunc(s.Env.Libraries, func(l manifest.Library) bool {
		takesAnyVersion := len(l.Ranges) == 1 && l.Ranges[0].IsAny()
		return l.Name == "nvcc" && l.CUDA == 0 && takesAnyVersion
	})
	hasUselessNVCC := i >= 0 && len(built) > 0 && !found.compilesForBuild()
	if !hasUselessNVCC || slices.ContainsFunc(built, isSettled) {
		return nil
	}
	r := s.Request
	r.Env.Libraries = slices.Clone(r.Env.Libraries)
	r.Env.Libraries[i].CUDA = built[0].cuda
	if mended := newSolver(r, s.available).search(); mended != nil && mended.compilesForBuild() {
		mended.Request = s.Request // the stack records the project's own demands
		return mended
	}
	return nil
}

// compilesForBuild reports whether the plan has a whole nvcc of some framework's major.
func (p *plan) compilesForBuild() bool {
	return slices.ContainsFunc(p.selected, func(o *option) bool { return o.build != nil && p.compiles(o.cuda) })
}

func (s *solver) finish(found *plan) lockfile.Stack {
	stack := found.stack()
	stack.Warnings = slices.Concat(stack.Warnings, s.adviceOnMajors(found), s.compilerAdvice(found))
	slices.Sort(stack.Warnings)
	stack.Warnings = slices.Compact(stack.Warnings)
	return stack
}

func checkNames(env manifest.Env, c *catalog.Catalog) error {
	for _, library := range env.Libraries {
		if manifest.IsLibrary(library.Name) || len(c.Builds(library.Name)) > 0 {
			continue
		}
		if reason, ok := catalog.Skipped(library.Name); ok {
			return problem.BadInput("%s: %s cannot be locked: %s", library.At, library.Name, reason).
				Hint("remove that line")
		}
		failure := problem.BadInput("%s: unknown library %q", library.At, library.Name)
		if nearest, ok := problem.Nearest(library.Name, c.Names()); ok {
			return failure.Hint("did you mean %q?", nearest)
		}
		return failure.Hint("`gpuenv search` lists the libraries; a GPU framework goes under [frameworks], " +
			"another download in an [[archive]], and other Python packages are for pip or uv")
	}
	return nil
}

// Components lists every component that a solution of the request could hold.
func (r Request) Components() []string {
	var names []string
	var add func(name string)
	add = func(name string) {
		if slices.Contains(names, name) {
			return
		}
		names = append(names, name)
		for _, d := range nvidia.Named(name).Dependencies(nvidia.NewestMajor()) {
			add(d.Name)
		}
	}
	add("cudart")
	for _, library := range r.Env.Libraries {
		if library.Name != manifest.WholeToolkit {
			add(library.Name)
			continue
		}
		for _, component := range nvidia.BuildComponents() {
			add(component.Name)
		}
	}
	for _, pin := range r.Found.Pins {
		add(pin.Component)
	}
	for _, use := range r.Found.Uses {
		for _, build := range use.Builds {
			for _, need := range build.Needs {
				add(need.Component)
			}
		}
	}
	return names
}
