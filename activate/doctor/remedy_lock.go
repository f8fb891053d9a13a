package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpuenv/activate/internal/sh"
	"gpuenv/activate/project"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
)

// spec is an argument of `gpuenv add`.
type spec struct {
	name, versions string
	isStatic       bool
}

// parseSpec reads "cudnn", "nvcc@12.4" or "cudnn>=9.1".
func parseSpec(text string) spec {
	if i := strings.IndexAny(text, "@<>=!~"); i >= 0 {
		return spec{name: text[:i], versions: strings.TrimPrefix(text[i:], "@")}
	}
	return spec{name: text}
}

// specOfSoname asks for the releases of a component that have a soname.
func specOfSoname(soname string) spec {
	component, _ := componentOf(soname)
	s, major := spec{name: component.Name}, suffixOf(soname).Prefix(1)
	// A few libraries of the toolkit keep a number that tells nothing of their release, as libcufile.so.0 does.
	if isFixed := component.InToolkit() && major.Major() <= 4; !isFixed {
		s.versions = major.String()
	}
	return s
}

func (s spec) String() string {
	if s.versions != "" && !strings.ContainsAny(s.versions[:1], "<>=!~") {
		return s.name + "@" + s.versions
	}
	return s.name + s.versions
}

func (s spec) entry() manifest.Entry {
	e := manifest.Entry{
		Name: s.name, Static: s.isStatic, Framework: frameworks.Knows(s.name) && !manifest.IsLibrary(s.name),
	}
	if s.versions != "" {
		e.Versions = []string{s.versions}
	}
	return e
}

// lockRequest is a change to this project, or to a new one. With no specs and no from, it locks the project as it is.
type lockRequest struct {
	specs      []spec
	from       string   // a file or a Python environment for `gpuenv add --from`
	sonames    []string // the libraries that the lock must then have
	isOnlyLock bool     // the fault is mended by the lock itself, and not by running under it
}

func lockSpecs(sentence string, specs ...spec) remedy {
	if len(specs) == 0 {
		return remedy{}
	}
	return remedy{sentence: sentence, lock: &lockRequest{specs: specs}}
}

// lockNeedsOf has gpuenv learn what a subject needs, and lock that.
func (p *picture) lockNeedsOf(sentence string, s *subject) remedy {
	request := &lockRequest{}
	switch {
	case s.role == framework && s.profile.framework == "":
		request.from = p.python.Prefix
	case s.role != anyone:
		request.from = s.place()
	}
	return remedy{sentence: sentence, lock: request}
}

// toLock is the subject of a process to give to lockNeedsOf.
// It is one that is not a published package, if there is one, as a new project reads its Python environment by itself.
func (proc *process) toLock() *subject {
	isUnpublished := func(s *subject) bool { return s.role == named || s.profile.framework != "" }
	return cmp.Or(first(proc.subjects, isUnpublished), proc.subjects[0])
}

// supplying makes a remedy count only if the lock then has these libraries.
func (r remedy) supplying(sonames []string) remedy {
	if r.lock != nil {
		r.lock.sonames = filter(sonames, func(name string) bool { return componentName(name) != "" })
	}
	return r
}

// driverLinkRemedies give the name libcuda.so. Any stack does, so a project with nothing to lock gets the smallest.
func driverLinkRemedies() []remedy {
	const sentence = "activation links libcuda.so to the host's driver, with no root rights"
	return []remedy{
		{sentence: sentence, lock: &lockRequest{}}, lockSpecs(sentence, spec{name: "cudart"}),
		advise("install the development package of NVIDIA's driver, which has that name"),
	}
}

// command is what the user types to change the lock.
func (r *lockRequest) command(p *picture) string {
	var commands, plain, static []string
	for _, s := range r.specs {
		if s.isStatic {
			static = append(static, sh.Word(s.String()))
		} else {
			plain = append(plain, sh.Word(s.String()))
		}
	}
	if r.from != "" {
		plain = append(plain, "--from", sh.Word(p.shorten(r.from)))
	}
	if static != nil {
		commands = append(commands, "gpuenv add --static "+strings.Join(static, " "))
	}
	if plain != nil {
		commands = append(commands, "gpuenv add "+strings.Join(plain, " "))
	}
	if commands == nil {
		return "gpuenv lock"
	}
	return strings.Join(commands, " && ")
}

// trial is what a lockRequest would lead to.
type trial struct {
	stack *lockfile.Stack // nil where it was refused, or could not be tried
	err   error
}

// advisor chooses among remedies. It solves each change of the lock once, without the network, and writes nothing.
type advisor struct {
	*picture
	trials map[string]trial // by command
}

func (a advisor) try(r *lockRequest) trial {
	return remember(a.trials, r.command(a.picture), func() (t trial) {
		var entries []manifest.Entry
		for _, s := range r.specs {
			entries = append(entries, s.entry())
		}
		if isFresh := a.stack() != nil && a.project.stale == nil; isFresh && entries == nil && r.from == "" {
			return trial{stack: a.stack()} // another lock would keep every choice
		}
		t.stack, t.err = project.TryAdd(context.Background(), a.settings, entries, r.from)
		return t
	})
}

// choose gives the first remedy that works here, and lines of evidence for the changes of the lock that would fail.
// wasOutside says that the fault was seen in a process that may have run without the project's stack.
func (a advisor) choose(remedies []remedy, wasOutside bool) (chosen remedy, refusals []string) {
	for _, r := range remedies {
		if r.lock == nil {
			return r, refusals
		}
		command, t := r.lock.command(a.picture), a.try(r.lock)
		switch {
		case errors.Is(t.err, project.ErrUntried):
		case t.err != nil:
			refusals = []string{fmt.Sprintf("`%s` would fail here: %v", command, t.err)}
			continue
		case !r.lock.isMetBy(t.stack):
			continue
		case r.lock.isOnlyLock || !a.isLockedAlready(t.stack):
		case a.view() == "":
			return advise("the lock supplies it; build the stack, and run under it",
				append([]string{"gpuenv shell"}, r.commands...)...), nil
		case wasOutside || len(r.commands) > 0:
			return advise("the lock supplies it; run under the lock",
				append([]string{"gpuenv shell"}, r.commands...)...), nil
		default:
			continue // the fault shows under this very stack
		}
		if !r.lock.isOnlyLock {
			command += " && gpuenv shell"
		}
		return advise(r.sentence, append([]string{command}, r.commands...)...), nil
	}
	return advise("see what really loads where it fails", "gpuenv doctor -- COMMAND"), refusals
}

// isMetBy reports whether a stack locks anything at all, and has the libraries that the request is for.
func (r *lockRequest) isMetBy(stack *lockfile.Stack) bool {
	lacks := func(soname string) bool {
		return !slices.ContainsFunc(stack.Components, func(c lockfile.Component) bool { return supplies(c, soname) })
	}
	locksSomething := len(stack.Components) > 0 || r.isOnlyLock
	return locksSomething && !slices.ContainsFunc(r.sonames, lacks)
}

// supplies reports whether a locked component gives a library under that name.
func supplies(c lockfile.Component, name string) bool {
	component, _ := componentOf(name)
	if component.Name != c.Name {
		return false
	}
	// All parts of a component carry the number of its main library, but for a few that add the minor.
	wanted, given := suffixOf(name), suffixOf(component.Soname(c.CUDA, c.Version))
	return wanted.IsZero() || wanted.Major() == given.Major()
}

func (a advisor) isLockedAlready(stack *lockfile.Stack) bool {
	isSame := func(x, y lockfile.Component) bool {
		return x.String() == y.String() && x.Static == y.Static && x.JITOnly == y.JITOnly
	}
	return a.stack() != nil && a.project.stale == nil &&
		slices.EqualFunc(a.stack().Components, stack.Components, isSame)
}
