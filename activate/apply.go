package activate

import (
	"context"
	"path/filepath"

	"gpuenv/activate/internal/recorder"
	"gpuenv/activate/report"
	"gpuenv/activate/wheels"
	"gpuenv/store"
)

// lockPython takes the lock of an environment that is to be edited, and undoes the redirects that a kill, pip or uv
// has left incomplete. It then surveys again, as another process may have edited the environment before the lock.
// Call release even after an error.
func lockPython(ctx context.Context, s *store.Store, python pythonFacts) (_ pythonFacts, release func(), err error) {
	release, err = s.LockVirtualenv(ctx, python.wheels.Prefix())
	if err != nil {
		// A read-only home gives no lock, and redirects that are right already need none.
		if python.agreesWithLock() {
			python.edits, err = false, ctx.Err()
		}
		return python, func() {}, err
	}
	if err := python.wheels.Tidy(); err != nil {
		return python, release, err
	}
	python, err = python.withSurvey()
	return python, release, err
}

// apply carries out a plan whose downloads are done.
// It records what it has made in r, so that the stamp is out of date once any of that is deleted.
func apply(ctx context.Context, r *recorder.Recorder, s *store.Store, to *report.Reporter, p plan) (Activation, error) {
	if err := p.python.wheels.Anchor(); err != nil {
		return Activation{}, s.Explain(err)
	}
	view, err := s.BuildView(ctx, p.layout.Entries())
	if err != nil {
		return Activation{}, err
	}
	if err := applyPerHostViews(ctx, r, s, to, p); err != nil {
		return Activation{}, err
	}
	made, err := p.makeLayers(view)
	if err != nil {
		return Activation{}, err
	}
	if !p.options.isForeignPython {
		if err := linkProject(ctx, r, s, to, p, p.env.Name, view); err != nil {
			return Activation{}, err
		}
	}
	if p.redirects {
		if err := redirect(to, p, view); err != nil {
			return Activation{}, err
		}
	}
	made.copied = p.python.wheels.CopiedFolders(view)
	r.Watch(made.all()...)
	r.Watch(p.projectLink(), filepath.Join(view, "lib"), filepath.Join(view, "bin"))
	r.Watch(p.python.wheels.Watched()...)
	return p.activation(made), nil
}

// redirect edits the Python environment's wheels as the survey planned, and reports each change.
func redirect(to *report.Reporter, p plan, view string) error {
	survey := p.python.wheels
	switch err := survey.Apply(view, p.layout, nil); {
	case err != nil && stillAgrees(p.python):
		to.Warn("%v; its redirects work as they are", err)
	case err != nil:
		return err
	}
	defer warnOfSetAside(to, survey.Prefix())
	for _, c := range survey.Restores {
		to.Info("Restored %v", c)
	}
	for _, mix := range survey.Mixes {
		note := ""
		if mix.NeedsActivation() {
			note = "; outside gpuenv run and shell its parts may not load"
		}
		to.Info("Redirected %v to the locked %v (`gpuenv restore` undoes it)%s", mix.Copy, mix.Locked.Version, note)
	}
	return nil
}

// stillAgrees reports whether the environment loaded the locked releases before an edit that failed, and still does.
// Such an edit only refreshes the files behind existing redirects, and a full disk must not stop a project that works.
func stillAgrees(before pythonFacts) bool {
	after, err := before.withSurvey()
	return err == nil && before.agreesWithLock() && after.agreesWithLock()
}

// agreesWithLock reports whether there is nothing to redirect and nothing to restore.
func (f pythonFacts) agreesWithLock() bool { return len(f.wheels.Mixes)+len(f.wheels.Restores) == 0 }

func warnOfSetAside(to *report.Reporter, prefix string) {
	if folder, ok := wheels.SetAside(prefix); ok {
		to.Warn("some of the wheels' own files could not go back to their places, and are kept in %s; "+
			"delete that folder if you do not need them", folder)
	}
}
