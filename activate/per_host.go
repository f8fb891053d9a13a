package activate

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"gpuenv/activate/download"
	"gpuenv/activate/internal/recorder"
	"gpuenv/activate/project"
	"gpuenv/activate/report"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/store"
)

// releaseFile says, in a per-host view, what it holds.
const releaseFile = "RELEASE"

// perHostView is the view of a per-host package on this host: the locked GCC or the compatibility driver.
// Each has a view of its own, so that hosts which differ in their need of it still share the libraries' view.
type perHostView struct {
	name    string // the project's link to it is .gpuenv/ENV+NAME
	release string // as "gcc 11.4.0"; "" if the lock has none

	wanted   []lockfile.Component // nil where this host has no use for it
	required bool                 // a failure to fetch it stops the command
	listings []*store.Listing

	// These are set only if the store has all that is wanted.
	entries []store.Entry
	folder  string
	built   bool
}

func (v perHostView) missing() []lockfile.Component {
	var missing []lockfile.Component
	for i, c := range v.wanted {
		if v.listings[i] == nil {
			missing = append(missing, c)
		}
	}
	return missing
}

// lookUp marks the components as wanted, reads their listings, and reports whether the store has them all.
func (v *perHostView) lookUp(s *store.Store, components []lockfile.Component) bool {
	v.wanted, v.listings = components, readListings(s, components)
	return len(v.missing()) == 0
}

// lacksRequired reports whether the host depends on the package, and the store does not have it.
func (v perHostView) lacksRequired() bool { return v.required && v.folder == "" }

// place finds out where the view is or will be.
func (v *perHostView) place(s *store.Store, entries []store.Entry) (err error) {
	v.entries = append(entries, store.Entry{Path: releaseFile, Text: v.release + "\n"})
	v.folder, v.built, err = s.FindView(v.entries)
	return err
}

func (o observation) perHostViews() []perHostView {
	return []perHostView{o.lockedGCC.perHostView, o.compat.perHostView}
}

// perHostDownloads lists what must be downloaded for v. An optional conda package is skipped if there is no channel.
func (o observation) perHostDownloads(v perHostView) []lockfile.Component {
	missing := v.missing()
	hasNoSource := len(missing) > 0 && missing[0].Provider == lockfile.FromConda && !o.hasChannel
	if hasNoSource && !v.required {
		return nil
	}
	return missing
}

// withStore adds the facts that depend on the store: the listings, the host compiler and the per-host views.
func (o observation) withStore(r *recorder.Recorder, s *store.Store) (observation, error) {
	o = o.withListings(r, readListings(s, o.archives()))
	var err error
	if o.lockedGCC, err = observeLockedGCC(r, s, o); err != nil {
		return o, err
	}
	o.compat, err = observeCompat(s, o)
	return o, err
}

// fetchPerHostPackages downloads those that this host wants. The failure of an optional one is only a warning.
// It reports whether it has tried to download anything.
func fetchPerHostPackages(
	ctx context.Context, p *project.Project, s *store.Store, lock *lockfile.Lock, o observation,
) (tried bool, _ error) {
	for _, v := range o.perHostViews() {
		missing := o.perHostDownloads(v)
		if len(missing) == 0 || o.options.Purpose == toPrompt {
			continue
		}
		tried = true
		_, err := download.PlanFor(p, s, lock, missing).Run(ctx)
		if err != nil && (v.required || ctx.Err() != nil) {
			return tried, err
		} else if err != nil {
			p.Settings.Report.Warn("going on without %s: %s", v.release, explainCompactly(err))
		}
	}
	return tried, nil
}

func (p plan) perHostLinkName(v perHostView) string { return p.env.Name + "+" + v.name }

// applyPerHostViews builds and links the per-host views that this host uses.
func applyPerHostViews(ctx context.Context, r *recorder.Recorder, s *store.Store, to *report.Reporter, p plan) error {
	for _, v := range p.perHostViews() {
		if v.folder == "" {
			if !p.options.once { // the lock of --with is not the project's, so the project's views stay
				dropOutdatedView(s, p, v)
			}
			continue
		}
		if _, err := s.BuildView(ctx, v.entries); err != nil {
			return err
		}
		name := p.perHostLinkName(v)
		if err := linkProject(ctx, r, s, to, p, name, v.folder); err != nil {
			return err
		}
		r.Watch(v.folder, p.linkNamed(name))
	}
	return nil
}

// dropOutdatedView removes the gc root and the link of a per-host view whose release the lock no longer has.
// A view of the locked release stays even if this host does not use it, as another host with the same home may.
func dropOutdatedView(s *store.Store, p plan, v perHostView) {
	path, name := filepath.Join(p.root, manifest.Name), p.perHostLinkName(v)
	old, ok := s.ProjectView(path, name, p.stack.Platform)
	if !ok || holdsRelease(old, v.release) {
		return
	}
	s.RemoveProject(path, name, p.stack.Platform)
	if target, _ := os.Readlink(p.linkNamed(name)); target == old {
		os.Remove(p.linkNamed(name)) // in a read-only project the link stays, which does not keep the view from gc
	}
}

func holdsRelease(view, release string) bool {
	text, _ := os.ReadFile(filepath.Join(view, releaseFile))
	return string(text) == release+"\n"
}

// awaitsPerHostView reports whether a per-host view must still be fetched or built.
func (o observation) awaitsPerHostView() bool {
	return slices.ContainsFunc(o.perHostViews(), func(v perHostView) bool {
		isUnbuilt := v.folder != "" && !v.built
		return v.lacksRequired() || isUnbuilt
	})
}
