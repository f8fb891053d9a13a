package project

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"gpuenv/resolver"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
)

// Add writes entries into the manifest, and those that it reads from the binaries and virtualenvs in from, then locks.
// An entry with no versions keeps those that the project asks for already.
// It starts a project, or a named environment, where there is none. If the lock fails, no file changes.
func Add(ctx context.Context, s Settings, entries []manifest.Entry, from []string) error {
	base := s
	base.Env = manifest.DefaultEnv
	p, err := openOrPlace(base)
	if err != nil {
		return err
	}
	base = p.Settings
	return p.exclusively(ctx, func() error {
		// The environment may be new, so another attempt starts from the default one.
		defer func() { p.Settings = base }()
		if p.awaitsEntries = p.Manifest == nil; p.awaitsEntries {
			if err := p.draft(ctx); err != nil {
				return err
			}
		}
		return p.add(ctx, s, slices.Clone(entries), from)
	})
}

func (p *Project) add(ctx context.Context, s Settings, entries []manifest.Entry, from []string) error {
	if err := p.editFor(s.Env, p.text); err != nil {
		return err
	}
	for _, path := range from {
		found, err := p.entriesOf(path)
		if err != nil {
			return err
		}
		entries = append(entries, found...)
	}
	written, kept, err := p.setEntries(s.Env, entries)
	if err != nil {
		return err
	}
	for _, e := range kept {
		s.Report.Info("Keeping %s as the project asks for it; `gpuenv add '%[1]s@*'` allows any version", e.Name)
	}
	text, err := manifest.StartEnv(p.text, s.Env)
	if err != nil {
		return err
	}
	p.Settings = s
	if p.awaitsEntries && p.setText(text) == nil { // rewrite reports a text that does not parse
		if err := p.draftCompiler(ctx); err != nil {
			return err
		}
		text = p.text
	}
	return p.rewrite(ctx, text, written)
}

// setEntries puts entries in the manifest's text. One with no version is kept as it is, if env has it already.
func (p *Project) setEntries(env string, entries []manifest.Entry) (written, kept []manifest.Entry, err error) {
	for _, asked := range entries {
		asked.Framework = asked.Framework && !p.hasLibrary(asked.Name)
		e, isChange, err := p.complete(env, asked)
		if err != nil {
			return nil, nil, err
		}
		if !isChange {
			kept = append(kept, e)
			continue
		}
		if p.text, err = manifest.Set(p.text, env, e); err != nil {
			return nil, nil, err
		}
		written = append(written, e)
	}
	return written, kept, nil
}

// editFor takes a text of the manifest and selects env in it. One that is not there yet has what the default one has.
func (p *Project) editFor(env string, text []byte) error {
	if err := p.setText(text); err != nil {
		return err
	}
	if named, err := p.Manifest.Env(env); err == nil {
		p.Env = named
	}
	return nil
}

// complete fills in what an entry leaves open from what env has, and reports whether the entry must be written.
func (p *Project) complete(env string, e manifest.Entry) (_ manifest.Entry, isChange bool, err error) {
	if len(e.Versions) > 0 {
		return e, true, nil
	}
	if !p.gets(e) {
		// An entry set to false may hide a pin of the top level, or of a dependency file.
		text, _, err := manifest.Remove(p.text, env, e)
		if err == nil {
			err = p.editFor(env, text)
		}
		if err != nil {
			return e, false, err
		}
	}
	if !p.gets(e) {
		e.Versions = []string{"*"}
		return e, true, nil
	}
	library, isLibrary := p.library(e.Name)
	if !isLibrary {
		return p.completeFramework(e)
	}
	for _, wanted := range library.Ranges {
		e.Versions = append(e.Versions, wanted.String())
	}
	_, namedCUDA, _ := nvidia.OfWheel(e.Name)
	e.CUDA, e.Static = cmp.Or(namedCUDA, library.CUDA), e.Static || library.Static
	return e, e.CUDA != library.CUDA || e.Static != library.Static, nil
}

// completeFramework writes an entry only in the place of a CPU build: to name a framework is to ask for it on the GPU.
func (p *Project) completeFramework(e manifest.Entry) (_ manifest.Entry, isChange bool, err error) {
	request, err := p.Request(p.Env, p.Env.Target.Platforms[0])
	for _, use := range request.Found.Uses {
		if use.Package == manifest.Canonical(e.Name) && use.Builds[0].IsCPU() {
			e.Versions = []string{cmp.Or(use.Stated().String(), "*")}
		}
	}
	return e, len(e.Versions) > 0, err
}

func (p *Project) library(name string) (manifest.Library, bool) {
	i := slices.IndexFunc(p.Env.Libraries, func(l manifest.Library) bool { return l.Name == manifest.Canonical(name) })
	if i < 0 {
		return manifest.Library{}, false
	}
	return p.Env.Libraries[i], true
}

// hasLibrary tells what is meant by tensorrt, the name of both a library and a framework.
func (p *Project) hasLibrary(name string) bool {
	_, found := p.library(name)
	return found && manifest.IsLibrary(name)
}

// Remove takes libraries and frameworks out of the selected environment, then locks.
// One that it only inherits, or that a dependency file names, is set to false.
func (p *Project) Remove(ctx context.Context, names []string) error {
	return p.edit(ctx, func() error { return p.remove(ctx, names) })
}

func (p *Project) remove(ctx context.Context, names []string) error {
	text := p.text
	var disabled []manifest.Entry
	for _, name := range names {
		e := manifest.Entry{Name: name, Framework: frameworks.Knows(name) && !p.hasLibrary(name)}
		next, removed, err := manifest.Remove(text, p.Env.Name, e)
		if err != nil {
			return err
		}
		if !removed {
			if !p.gets(e) {
				return p.notNamed(name)
			}
			e.Disabled = true
			if next, err = manifest.Set(text, p.Env.Name, e); err != nil {
				return err
			}
			disabled = append(disabled, e)
		}
		text = next
	}
	return p.rewrite(ctx, text, disabled)
}

// gets reports whether the selected environment has an entry: its own, the top level's or a dependency file's.
func (p *Project) gets(e manifest.Entry) bool {
	if !e.Framework {
		_, found := p.library(e.Name)
		return found
	}
	isEntry := func(f manifest.Framework) bool { return f.Package == manifest.Canonical(e.Name) }
	if i := slices.IndexFunc(p.Env.Frameworks, isEntry); i >= 0 {
		return !p.Env.Frameworks[i].Disabled
	}
	request, err := p.Request(p.Env, p.Env.Target.Platforms[0])
	return err == nil && slices.ContainsFunc(request.Found.Uses, func(use frameworks.Use) bool {
		return use.Package == manifest.Canonical(e.Name)
	})
}

func (p *Project) notNamed(name string) error {
	var names []string
	for _, l := range p.Env.Libraries {
		names = append(names, l.Name)
	}
	for _, f := range p.Env.Frameworks {
		names = append(names, f.Package)
	}
	failure := problem.BadInput("%s does not name %s", manifest.Name, name)
	if nearest, ok := problem.Nearest(name, names); ok {
		return failure.Hint("did you mean %s?", nearest)
	}
	return failure.Hint("if it is locked, `gpuenv why %s` says who needs it; the manifest names: %s",
		name, strings.Join(names, ", "))
}

// rewrite solves a text of the manifest that has new entries, and only then writes both files.
func (p *Project) rewrite(ctx context.Context, text []byte, entries []manifest.Entry) error {
	change, err := p.try(ctx, text, resolver.Upgrade{}, true)
	if err != nil {
		return withoutRemovals(err, entries)
	}
	var edits []string
	for _, e := range entries {
		edits = append(edits, e.String())
	}
	return p.commit(ctx, change, edits)
}

// try solves a new text of the manifest, and writes nothing.
func (p *Project) try(
	ctx context.Context, text []byte, upgrade resolver.Upgrade, keepIndex bool,
) (change lockChange, err error) {
	if err = p.setText(text); err == nil {
		change, err = p.solve(ctx, upgrade, keepIndex)
	}
	const unchanged = manifest.Name + " and the lock are unchanged; " +
		"any line numbers are those of the edit that was tried"
	if conflict, ok := errors.AsType[*resolver.Conflict](err); ok {
		err = conflict.Detail(unchanged)
	} else if failure, ok := problem.Editable(err); ok {
		err = failure.Detail(unchanged)
	}
	return change, err
}

// withoutRemovals drops the hints to remove an entry that was never written.
func withoutRemovals(err error, entries []manifest.Entry) error {
	if conflict, ok := errors.AsType[*resolver.Conflict](err); ok {
		for _, e := range entries {
			conflict.DropRemovalOf(manifest.Canonical(e.Name))
		}
		if !conflict.HasHints() {
			conflict.Hint("`gpuenv search NAME` lists the releases that exist")
		}
	}
	return err
}

// commit writes the manifest that try has solved, and its lock: both or neither.
func (p *Project) commit(ctx context.Context, change lockChange, edits []string) error {
	old := p.onDisk[manifest.Name]
	if err := p.write(ctx, manifest.Name, p.text); err != nil {
		return err
	}
	changed, err := p.writeLock(ctx, change.after)
	if err != nil {
		return errors.Join(err, p.restoreManifest(ctx, old))
	}
	for _, edit := range edits {
		p.Settings.Report.Info("Set %s in %s", edit, manifest.Name)
	}
	change.report(p.Settings.Report, changed)
	return nil
}
