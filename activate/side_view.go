package activate

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/download"
	"gpuenv/activate/internal/recorder"
	"gpuenv/activate/project"
	"gpuenv/activate/report"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
	"gpuenv/store"
)

// releaseFile says, in a side view, what it holds.
const releaseFile = "RELEASE"

// sideView is the locked compiler or compatibility driver on this host. Each has a view of its own,
// as hosts that differ in their need of it share the libraries' view.
type sideView struct {
	name    string // the project's link to it is .gpuenv/ENV+NAME
	release string // as "gcc 11.4.0"; "" if the lock has none

	wanted   []lockfile.Component // nil where this host has no use for it
	required bool                 // a failure to fetch it stops the command
	listings []*store.Listing

	// These wait until nothing is missing.
	entries []store.Entry
	folder  string
	built   bool
}

func (v sideView) missing() []lockfile.Component {
	var missing []lockfile.Component
	for i, c := range v.wanted {
		if v.listings[i] == nil {
			missing = append(missing, c)
		}
	}
	return missing
}

// want looks for the components in the store, and reports whether all are there.
func (v *sideView) want(s *store.Store, components []lockfile.Component) bool {
	v.wanted, v.listings = components, readListings(s, components)
	return len(v.missing()) == 0
}

// place finds out where the view is or will be.
func (v *sideView) place(s *store.Store, entries []store.Entry) (err error) {
	v.entries = append(entries, store.Entry{Path: releaseFile, Text: v.release + "\n"})
	v.folder, v.built, err = s.FindView(v.entries)
	return err
}

func (o observation) sideViews() []sideView {
	return []sideView{o.lockedGCC.sideView, o.compat.sideView}
}

// sideDownloads lists what the side views lack, less what is not required and has no source.
func (o observation) sideDownloads(v sideView) []lockfile.Component {
	missing := v.missing()
	if len(missing) > 0 && !v.required && missing[0].Provider == lockfile.FromConda && !o.hasChannel {
		return nil
	}
	return missing
}

// withStore adds all that the store decides: the listings, and through them the host compiler and the side views.
func (o observation) withStore(r *recorder.Recorder, s *store.Store) (observation, error) {
	o = o.withListings(r, readListings(s, o.archives()))
	var err error
	if o.lockedGCC, err = observeLockedGCC(r, s, o); err != nil {
		return o, err
	}
	o.compat, err = observeCompat(s, o)
	return o, err
}

// fetchSideViews reports whether it has tried to download anything.
func fetchSideViews(ctx context.Context, p *project.Project, s *store.Store, lock *lockfile.Lock, o observation) (tried bool, _ error) {
	for _, v := range o.sideViews() {
		missing := o.sideDownloads(v)
		if len(missing) == 0 || o.options.Purpose == toPrompt {
			continue
		}
		tried = true
		_, err := download.PlanFor(p, s, lock, missing).Run(ctx)
		if err != nil && (v.required || ctx.Err() != nil) {
			return tried, err
		} else if err != nil {
			p.Settings.Report.Warn("going on without %s: %s", v.release, strings.ReplaceAll(strings.TrimSpace(problem.Explain(err)), "\n\n", "\n"))
		}
	}
	return tried, nil
}

func (p plan) sideName(v sideView) string { return p.env.Name + "+" + v.name }

// applySideViews builds and links those that this host uses. One that it does not use may serve
// another host with the same home, so it is given up only when the lock no longer has that release.
func applySideViews(ctx context.Context, r *recorder.Recorder, s *store.Store, to *report.Reporter, p plan) error {
	path := filepath.Join(p.root, manifest.Name)
	for _, v := range p.sideViews() {
		if v.folder != "" {
			if _, err := s.BuildView(ctx, v.entries); err != nil {
				return err
			}
			if err := linkProject(ctx, r, s, to, p, p.sideName(v), v.folder); err != nil {
				return err
			}
			r.Watch(v.folder, p.linkNamed(p.sideName(v)))
		} else if p.options.once {
			continue // the project's own side views stay
		} else if old, ok := s.ProjectView(path, p.sideName(v), p.stack.Platform); ok && !holdsRelease(old, v.release) {
			s.RemoveProject(path, p.sideName(v), p.stack.Platform)
			if target, _ := os.Readlink(p.linkNamed(p.sideName(v))); target == old {
				os.Remove(p.linkNamed(p.sideName(v))) // in a read-only project it stays, and keeps nothing
			}
		}
	}
	return nil
}

func holdsRelease(view, release string) bool {
	text, _ := os.ReadFile(filepath.Join(view, releaseFile))
	return string(text) == release+"\n"
}

// awaitsSideView reports whether a side view must still be fetched or built.
func (o observation) awaitsSideView() bool {
	return slices.ContainsFunc(o.sideViews(), func(v sideView) bool { return v.required && v.folder == "" || v.folder != "" && !v.built })
}
