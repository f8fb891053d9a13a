package activate

import (
	"fmt"
	"slices"

	"gpuenv/activate/environ"
	"gpuenv/activate/internal/state"
	"gpuenv/activate/report"
	"gpuenv/activate/view"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/problem"
	"gpuenv/store"
)

// plan is what must be done to activate. It follows from an observation alone: planning reads and writes nothing.
type plan struct {
	observation

	refusal   error                // why the plan may not be carried out, or nil
	downloads []lockfile.Component // the archives that the store lacks
	redirects bool                 // the Python environment is to be edited

	// These are set only if no download is missing. Prepare plans again after the downloads.
	layout          *view.Layout
	hostLayer       state.Layer
	compilerChanges []environ.Change

	pythonWarnings []string // said before the downloads, which the user may then wish to stop
	messages       messages // said once the view is built
}

// messages is what a plan has to tell the user.
type messages struct {
	notes     []string
	warnings  []string
	recurring []string // warnings of failures that are sure to come, which every start repeats
}

func (m messages) and(more messages) messages {
	return messages{
		slices.Concat(m.notes, more.notes), slices.Concat(m.warnings, more.warnings),
		slices.Concat(m.recurring, more.recurring),
	}
}

// report prints the warnings and the notes. The recurring warnings are left out, as the Activation carries them.
func (m messages) report(to *report.Reporter) {
	for _, warning := range m.warnings {
		to.Warn("%s", warning)
	}
	for _, note := range m.notes {
		to.Info("%s", note)
	}
}

func makePlan(o observation) plan {
	p := plan{observation: o, downloads: o.missingArchives(), redirects: o.editsPython()}
	p.pythonWarnings = pythonWarnings(o)
	p.refusal = refusal(o, p.downloads)
	if o.env.Isolate && !o.isolates() {
		p.messages.recurring = []string{"variables alone cannot isolate; use `gpuenv run` or `gpuenv shell` for that"}
	}
	for _, hazard := range o.python.wheels.Hazards() {
		const format = "a redirect is not safe: %s; run `gpuenv lock`, which mends that or says what to change"
		p.messages.recurring = append(p.messages.recurring, fmt.Sprintf(format, hazard))
	}
	if err := o.noExec(); err != nil {
		p.messages.recurring = append(p.messages.recurring, err.Error()+"; "+err.Hints[0])
	}
	if len(p.downloads) == 0 {
		sources := o.sources()
		p.layout = view.Lay(o.stack.Toolkit(), sources)
		p.hostLayer = hostLayer(o.machine, p.layout)
		o.compat.overDriver(p.hostLayer)
		var ofCompiler messages
		p.compilerChanges, ofCompiler = p.chooseCompiler()
		p.messages = p.messages.and(ofCompiler).and(checkStatic(o, sources))
	}
	p.messages = p.messages.and(o.compatMessages()).and(checkMachine(o))
	return p
}

// refusal says why the plan may not be carried out, or returns nil. A Python environment that cannot be made to agree
// with the lock is always refused. At a prompt, so is anything that needs a download or an edit.
func refusal(o observation, downloads []lockfile.Component) error {
	switch survey := o.python.wheels; {
	case o.python.refusal != nil || o.options.Purpose != toPrompt:
		return o.python.refusal
	case len(survey.Mixes) > 0 && !o.isolates():
		return errNeedsSync("%v must be redirected", survey.Mixes[0].Copy)
	case len(survey.Restores) > 0 && o.python.mayEdit:
		return errNeedsSync("the redirect of %v is out of date", survey.Restores[0])
	case len(downloads) > 0:
		return errNeedsSync("%v is not downloaded yet", downloads[0])
	}
	for _, v := range o.perHostViews() {
		if v.lacksRequired() {
			return errNeedsSync("%s is not downloaded yet", v.release)
		}
	}
	return nil
}

// noExec returns an error if the store is on a noexec mount, where its libraries cannot load.
// That is no refusal, as a login node may sync for hosts that mount the home differently.
func (o observation) noExec() *problem.Error {
	if !o.homeIsNoExec || len(o.archives()) == 0 {
		return nil
	}
	return problem.Refused("%s is on a file system that is mounted noexec, so no library of the store can load",
		o.home).
		Hint("set GPUENV_HOME to a folder on another file system, or have this one mounted with exec")
}

// isolates reports whether wheels are covered by mounts and not edited.
// That is also so for a caller that is isolated already, whose wheels' files are mounts that cannot be edited.
func (o observation) isolates() bool {
	asked := o.options.Isolate || o.env.Isolate
	possible := o.options.Purpose == ToRun || o.options.Purpose == ToSync
	return asked && possible || o.caller.jailedView != ""
}

func (o observation) editsPython() bool { return o.python.edits && o.options.Purpose != toPrompt }

// archives lists the components that the view takes from the store.
func (o observation) archives() []lockfile.Component {
	return slices.DeleteFunc(slices.Clone(o.stack.Components), func(c lockfile.Component) bool {
		return !o.needsArchive(c)
	})
}

func (o observation) needsArchive(c lockfile.Component) bool { return o.python.wheels.NeedsStore(c) }

func (o observation) missingArchives() []lockfile.Component {
	var missing []lockfile.Component
	for i, c := range o.archives() {
		if o.listings[i] == nil {
			missing = append(missing, c)
		}
	}
	return missing
}

// sources says where each component's files come from. No archive may be missing.
func (o observation) sources() []view.Source {
	var sources []view.Source
	listings := o.listings
	for _, c := range o.stack.Components {
		use, _ := o.python.wheels.Use(c)
		source := view.Source{Component: c, InPlace: use.Files, Runtime: use.Runtime}
		if o.needsArchive(c) {
			source.Kind, source.Files, listings = listings[0].Source.Kind, listings[0].Files, listings[1:]
		}
		sources = append(sources, source)
	}
	return sources
}

// checkStatic warns, at a sync, of each `static = true` whose archive turns out to have no static library.
func checkStatic(o observation, sources []view.Source) (m messages) {
	const format = "static = true brings nothing for %v: " +
		"its archive has no large static library, as is usual in a recompressed index"
	if o.options.Purpose != ToSync {
		return m
	}
	for _, source := range sources {
		hasStatic := slices.ContainsFunc(source.Files, func(f store.File) bool { return f.Static })
		if source.Static && o.needsArchive(source.Component) && !hasStatic {
			m.warnings = append(m.warnings, fmt.Sprintf(format, source.Component))
		}
	}
	return m
}

// result is the plan as callers see it.
func (p plan) result(a Activation) Result {
	return Result{
		Activation: a, Stack: p.stack, Layout: p.layout, Python: p.python.env,
		Wheels: p.python.wheels, Drift: p.python.drift,
	}
}
