package project

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpuenv/activate/internal/installers"
	"gpuenv/activate/internal/uv"
	"gpuenv/activate/pyenv"
	"gpuenv/activate/report"
	"gpuenv/resolver"
	"gpuenv/resolver/catalog"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pydeps"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/version"
	"gpuenv/store"
)

// recordedAnswer returns uv's answer from the last lock, or nil. If the requirements have changed, its picks still
// count until uv is asked again.
func recordedAnswer(python pydeps.Project, r resolver.Request, in installation) *lockfile.Answer {
	if r.Previous == nil || r.Previous.Answer == nil {
		return nil
	}
	q, isOpen := uv.QuestionOf(python, r.Env.Frameworks, r.Platform)
	if !isOpen {
		return nil
	}
	answer := *r.Previous.Answer
	if digest := q.Digest(); answer.Question != digest || in.meets(q) {
		answer.Question, answer.Replaces = digest, nil
	}
	return &answer
}

// meets reports whether the Python environment has every requirement, so that an installer has nothing left to choose.
func (in installation) meets(q uv.Question) bool {
	return in.python != nil && !slices.ContainsFunc(q.Requirements, func(r pypi.Requirement) bool {
		installed, ok := in.versions[r.Name]
		return !ok || !r.Specifier.Contains(installed)
	})
}

// asker puts the questions of one lock to uv.
type asker struct {
	*Project
	upgrade resolver.Upgrade
	stacks  map[stackKey]*inquiry

	store   *store.Store
	session *uv.Session
	failure error // once uv could not be run, or reach its index, it is not tried again
}

// inquiry is the question, and any answer, for one stack that uv may be asked about.
type inquiry struct {
	question uv.Question
	in       installation
	answer   *uv.Answer // nil until uv has answered
	hashes   []pydeps.Hash
}

func (a *asker) close() {
	if a.session != nil {
		a.session.Close()
	}
	if a.store != nil {
		a.store.Close()
	}
}

// askUV brings uv's answers into the requests that need one. Close the asker when they are solved.
func (p *Project) askUV(ctx context.Context, requests []resolver.Request, upgrade resolver.Upgrade) (*asker, error) {
	a := &asker{Project: p, upgrade: upgrade, stacks: map[stackKey]*inquiry{}}
	upgradesBuild := upgrade.All || slices.ContainsFunc(upgrade.Names, frameworks.Knows)
	for i, r := range requests {
		key := keyOf(r)
		q, isOpen := uv.QuestionOf(p.dependencies[key], r.Env.Frameworks, r.Platform)
		mayAsk := p.Settings.AskUV && isOpen
		if !mayAsk || !upgradesBuild && p.isFresh(r) {
			continue
		}
		// Even with no answer the lock notes the question, so that a new requirement
		// makes it stale, and is asked about.
		requests[i].Answer = cmp.Or(r.Answer, &lockfile.Answer{Question: q.Digest()})
		if p.Settings.Offline || !upgradesBuild && p.adopted[key].meets(q) {
			continue
		}
		a.stacks[key] = &inquiry{question: q, in: p.adopted[key]}
		if upgradesBuild || requests[i].Answer.Python == "" || hasNewQuestion(r) {
			if err := a.ask(ctx, &requests[i]); err != nil {
				return a, err
			}
		}
	}
	return a, nil
}

func (p *Project) isFresh(r resolver.Request) bool {
	return r.Previous != nil && (len(resolver.Stale(r, r.Previous)) == 0 || p.isFreshAsNamed(r, r.Previous))
}

// hasNewQuestion reports whether the requirements have changed since the lock's answer.
func hasNewQuestion(r resolver.Request) bool {
	wasAnswered := r.Previous != nil && r.Previous.Answer != nil && r.Previous.Answer.Python != ""
	return wasAnswered && r.Answer != nil && r.Answer.Question != r.Previous.Answer.Question
}

func keyOf(r resolver.Request) stackKey { return stackKey{r.Env.Name, r.Platform} }

// ask puts a stack's first question. If uv cannot answer, the request goes by the tables and by any earlier answer.
func (a *asker) ask(ctx context.Context, r *resolver.Request) error {
	stack := a.stacks[keyOf(*r)]
	held := a.heldReleases(*r, stack.in)
	answer, err := a.firstAnswer(ctx, a.fullQuestion(*r, stack, held), held)
	if err != nil {
		delete(a.stacks, keyOf(*r))
		return a.giveUp(ctx, err)
	}
	record := lockfile.Answer{Question: stack.question.Digest(), Replaces: replaced(held, answer.Picks)}
	return a.take(ctx, r, answer, record, record.Replaces)
}

// giveUp warns that the lock goes by the tables, as uv gave no answer. It returns an error only for an interrupt.
func (a *asker) giveUp(ctx context.Context, cause error) error {
	if ctx.Err() == nil && (a.failure == nil || errors.Is(cause, uv.ErrNoSolution)) {
		a.Settings.Report.Warn("going by gpuenv's own tables, which may not be what pip installs (%v); "+
			"`gpuenv lock --upgrade` asks uv again", cause)
	}
	if !errors.Is(cause, uv.ErrNoSolution) {
		a.failure = cause
	}
	return ctx.Err()
}

// firstAnswer asks uv, and asks again with the held releases pinned if the first answer replaced any. As preferences
// alone, uv would drop them for a newer companion.
func (a *asker) firstAnswer(ctx context.Context, q uv.Question, held []pypi.Pick) (uv.Answer, error) {
	if err := a.start(ctx); err != nil {
		return uv.Answer{}, err
	}
	answer, err := a.session.Ask(ctx, q)
	if err != nil {
		return answer, err
	}
	var bounds []pypi.Requirement
	for _, old := range replaced(held, answer.Picks) {
		bounds = append(bounds, pypi.Requirement{Name: old.Name, Specifier: pypi.Exactly(old.Version)})
	}
	if len(bounds) == 0 {
		return answer, nil
	}
	kept, err := a.session.Narrow(ctx, answer, bounds)
	if errors.Is(err, uv.ErrNoSolution) || kept.Python() != answer.Python() {
		return answer, nil
	}
	return kept.Unbounded(answer), err
}

func (a *asker) start(ctx context.Context) error {
	if a.session != nil || a.failure != nil {
		return a.failure
	}
	a.store = store.Open(a.Settings.Home, a.Settings.Shared)
	program, err := a.FindUV(ctx, a.store)
	if err != nil {
		return err
	}
	settings, err := installers.UVSettings(a.allowedIndexes())
	if err != nil {
		return err
	}
	if a.session, err = uv.Start(program, settings, a.clone(), a.uvReport()); err == nil {
		a.session.Memo = a.answers
	}
	return err
}

func (p *Project) uvReport() *report.Reporter {
	if p.answers != nil {
		return p.answers.Report
	}
	return p.Settings.Report
}

// FindUV gives the path of uv: one on PATH outside the project's repository, else a
// pinned one in s, which stays until s is closed.
func (p *Project) FindUV(ctx context.Context, s *store.Store) (string, error) {
	search := uv.Search{
		Untrusted: p.clone(), Store: s, Mirrors: p.Settings.MirrorAddresses(),
		Offline: p.Settings.Offline, Report: p.uvReport(),
	}
	if named := p.namedPyPI(); named.IsTrusted() && !named.IsZero() {
		search.Indexes = append(search.Indexes, named)
	} else if p.namedSource().address.IsZero() {
		search.Indexes = installers.Indexes(publicPyPI)
	}
	return uv.Find(ctx, search)
}

// clone is the root of the project's repository. No program below it is trusted.
func (p *Project) clone() string {
	root, _ := repositoryOf(p.Root)
	return cmp.Or(root, p.Root)
}

// heldReleases lists the frameworks' releases that should stay: those that are installed, else locked.
func (a *asker) heldReleases(r resolver.Request, in installation) (held []pypi.Pick) {
	hold := func(name, release string) {
		_, isHeld := pypi.FindPick(held, name)
		v, err := pypi.ParseVersion(release)
		isValid := err == nil && pypi.IsName(name)
		if isValid && !isHeld && !a.upgrades(r, name) {
			held = append(held, pypi.Pick{Name: name, Version: v})
		}
	}
	for _, use := range in.found.Uses {
		hold(use.Package, use.Builds[0].Version)
	}
	if r.Previous != nil {
		for _, f := range r.Previous.Frameworks {
			hold(f.Name, f.Version)
		}
	}
	return held
}

// upgrades reports whether a package is to be upgraded, or could hold back one that is.
func (a *asker) upgrades(r resolver.Request, name string) bool {
	isNeeder := slices.Contains(pypi.Needers(r.Answer.Packages, a.upgrade.Names...), name)
	return isNeeder || a.upgrade.Covers(name) || a.upgrade.Covers(frameworks.Follows(name))
}

// replaced lists the held releases in whose place another is picked.
func replaced(held, picks []pypi.Pick) []pypi.Pick {
	return slices.DeleteFunc(slices.Clone(held), func(old pypi.Pick) bool {
		pick, ok := pypi.FindPick(picks, old.Name)
		return !ok || pick.Is(old.Version.String())
	})
}

// fullQuestion adds to the project's question what does not make a lock stale: the earlier choices, the
// virtualenv's Python, and the frameworks that the tables expect of packages which uv may have to leave out.
func (a *asker) fullQuestion(r resolver.Request, stack *inquiry, held []pypi.Pick) uv.Question {
	q := stack.question
	q.Requirements, q.Preferred = slices.Clone(q.Requirements), slices.Clone(held)
	// The request has reported any error.
	tabled, _ := frameworks.Find(a.dependencies[keyOf(r)].Packages, r.Env.Frameworks, r.Platform)
	for _, use := range tabled.Uses {
		isNamed := slices.ContainsFunc(q.Requirements, func(r pypi.Requirement) bool {
			return frameworks.Framework(r.Name) == use.Package
		})
		if !isNamed && frameworks.IsPublished(use.Package) {
			q.Requirements = append(q.Requirements, pypi.Requirement{Name: use.Package})
		}
	}
	var earlier []pypi.Pick
	for name, installed := range stack.in.versions {
		earlier = append(earlier, pypi.Pick{Name: name, Version: installed.Public()})
	}
	for _, pick := range append(earlier, r.Answer.Packages...) {
		if _, isPreferred := pypi.FindPick(q.Preferred, pick.Name); !isPreferred && !a.upgrades(r, pick.Name) {
			q.Preferred = append(q.Preferred, pick)
		}
	}
	if env := stack.in.python; env != nil && env.Kind != pyenv.System && !env.Version.IsZero() {
		if only, ok := withFirst(q.Pythons, env.Version); ok {
			q.Pythons = only[:1]
		}
	} else if r.Answer.Python != "" && !a.upgrade.All {
		q.Pythons, _ = withFirst(q.Pythons, version.Leading(r.Answer.Python))
	}
	return q
}

// withFirst moves a minor release of Python to the front, if it is among the versions.
func withFirst(pythons []string, minor version.Version) (_ []string, ok bool) {
	i := slices.IndexFunc(pythons, func(python string) bool { return version.Leading(python).HasPrefix(minor) })
	if i < 0 {
		return pythons, false
	}
	return slices.Concat(pythons[i:i+1], pythons[:i], pythons[i+1:]), true
}

// take rebuilds a request with an answer of uv's. record is what the lock will hold, and replaces lists the releases
// that this solve may not keep.
func (a *asker) take(
	ctx context.Context, r *resolver.Request, answer uv.Answer, record lockfile.Answer, replaces []pypi.Pick,
) error {
	stack := a.stacks[keyOf(*r)]
	record.Python, record.Packages = answer.Python(), answer.Picks
	forSolving := record
	forSolving.Replaces = replaces
	again, err := a.requestWith(r.Env, r.Platform, r.Previous, stack.in, &forSolving)
	if err != nil {
		return err
	}
	again.Answer, again.Upgrade = &record, r.Upgrade
	*r, stack.answer, stack.hashes = again, &answer, nil
	// Beside an index of the user's own, wheels count only from a package index that gpuenv reads itself.
	if unknown := unknownWheels(answer.Picks); len(unknown) > 0 && a.namedSource().address.IsZero() {
		// Without their digests these wheels are left to the installer, which brings them anyway.
		if stack.hashes, err = a.session.Hashes(ctx, answer, unknown); err != nil {
			a.Settings.Report.Debug("uv gave no digests: %v", err)
		}
	}
	return ctx.Err()
}

// unknownWheels lists the picks of NVIDIA's libraries of which the built-in catalog has no wheel.
func unknownWheels(picks []pypi.Pick) []pypi.Pick {
	builtin := catalog.Builtin()
	return slices.DeleteFunc(slices.Clone(picks), func(pick pypi.Pick) bool {
		component, _, isWheel := nvidia.OfWheel(pick.Name)
		return !isWheel || slices.ContainsFunc(builtin.Builds(component.Name), func(b catalog.Build) bool {
			return b.Version.Twin(version.Leading(pick.Version.String())) && projectOf(b.Archive.Path) == pick.Name
		})
	})
}

// hashesOf lists the digests that uv gave for a request.
func (a *asker) hashesOf(r resolver.Request) (hashes []pydeps.Hash) {
	if stack := a.stacks[keyOf(r)]; stack != nil {
		for _, h := range stack.hashes {
			h.At = problem.Position{File: "uv's index"}
			hashes = append(hashes, h)
		}
	}
	return hashes
}

// notes says in a line, for each request that uv answered, what the user would not guess.
func (a *asker) notes(r resolver.Request) []string {
	stack := a.stacks[keyOf(r)]
	if a.Settings.Offline && a.Settings.AskUV && hasNewQuestion(r) {
		return []string{"the requirements have changed, and offline uv's last answer stands; " +
			"`gpuenv lock --upgrade` asks it again"}
	} else if stack == nil || stack.answer == nil {
		return nil
	}
	var parts []string
	requirements := a.dependencies[keyOf(r)].Packages
	for _, use := range r.Found.Uses {
		isNamed := slices.ContainsFunc(requirements, func(p frameworks.Package) bool {
			return p.Name == use.Package && !p.Constraint
		})
		if by, ok := (frameworks.Answer{Picks: stack.answer.Picks}).Bringer(use.Package, requirements); ok && !isNamed {
			parts = append(parts, by.Name+" brings "+use.Package)
		}
	}
	if leftOut := stack.answer.LeftOut; len(leftOut) > 0 {
		parts = append(parts, "left out, as no wheel was found: "+fewOf(leftOut))
		if len(a.unaskedIndexes()) > 0 {
			parts = append(parts, "the project's own indexes are asked only after `gpuenv allow --sources`")
		}
	}
	if loosened := stack.answer.Loosened; len(loosened) > 0 {
		parts = append(parts, "taken at any version, as the one asked for does not resolve: "+fewOf(loosened))
	}
	if len(parts) == 0 && strings.HasPrefix(stack.question.Pythons[0], stack.answer.Python()+".") {
		return nil
	}
	return []string{strings.Join(append([]string{"asked uv, for Python " + stack.answer.Python()}, parts...), "; ")}
}

func fewOf(names []string) string {
	const most = 4
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
