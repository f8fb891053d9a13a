package activate

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"gpuenv/activate/internal/atomicfile"
	"gpuenv/activate/internal/recorder"
	"gpuenv/activate/report"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
	"gpuenv/store"
)

// projectLink is the path of the project's symlink to its view. Unlike the view's own path, it outlasts a new lock.
func (p plan) projectLink() string { return p.linkNamed(p.env.Name) }

func (p plan) linkNamed(name string) string {
	if p.options.once {
		// The link is named by the stack, so a program built under --with runs whenever that stack's view exists.
		stack := artifact.Sum(append((&lockfile.Lock{Stacks: []lockfile.Stack{*p.stack}}).Encode(), p.root...))
		return filepath.Join(string(p.home), "once", stack.String()[:16], name)
	}
	return filepath.Join(p.root, ".gpuenv", name)
}

// linkProject makes the view a root for gc, and points .gpuenv/<name> at it.
func linkProject(
	ctx context.Context, r *recorder.Recorder, s *store.Store, to *report.Reporter, p plan, name, view string,
) error {
	link := p.linkNamed(name)
	folder := filepath.Dir(link)
	if p.options.once {
		// Only a run path needs the link, so a home that cannot be written is no reason to stop.
		if err := errors.Join(os.MkdirAll(folder, 0o777), atomicfile.Symlink(view, link)); err != nil {
			to.Debug("Programs built now get a run path that leads nowhere: %v", err)
		}
		return nil
	}
	// A cloned repository can hold a symlink named .gpuenv, which would make gpuenv write wherever that leads.
	if info, err := os.Lstat(folder); err == nil && !info.IsDir() {
		return problem.BadInput("%s is a link or a file, and gpuenv needs it to be a folder of its own", folder).
			Hint("delete it")
	}
	if info, err := os.Lstat(link); err == nil && info.IsDir() {
		return problem.BadInput("%s is a folder, and gpuenv needs that name for its link to the libraries", link).
			Hint("delete or rename it")
	}
	path := filepath.Join(p.root, manifest.Name)
	if err := s.AddProject(ctx, path, name, p.stack.Platform, view); err != nil {
		return err
	}
	record := s.ProjectRecord(path, name, p.stack.Platform)
	r.WatchPresence(record) // once gc has forgotten the project, its next start must make it a root again
	err := errors.Join(ignoreInGit(folder), atomicfile.Symlink(view, link))
	s.Track(ctx, record, link)
	if !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.EROFS) {
		return err
	}
	if target, _ := os.Readlink(link); target != view && p.options.Purpose == ToSync {
		to.Warn("%s cannot be written; `gpuenv run` works without it, "+
			"but programs with an RPATH to it do not follow this lock", link)
	}
	return nil
}

func ignoreInGit(folder string) error {
	if _, err := os.Lstat(filepath.Join(folder, ".gitignore")); err == nil {
		return nil
	}
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	return atomicfile.WriteIn(root, ".gitignore", []byte("*\n"))
}
