package activate

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"gpuenv/activate/internal/atomicfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
)

// projectLink is the name of the view that stays the same from lock to lock.
func (j *job) projectLink() string {
	return filepath.Join(j.project.Root, ".gpuenv", j.project.Env.Name)
}

// linkProject makes the view a root for gc, and points .gpuenv/<env> at it.
func (j *job) linkProject(ctx context.Context) error {
	link := j.projectLink()
	folder := filepath.Dir(link)
	// A clone can bring a link of that name, which would have gpuenv write where it leads.
	if info, err := os.Lstat(folder); err == nil && !info.IsDir() {
		return problem.BadInput("%s is a link or a file, and gpuenv needs it to be a folder of its own", folder).Hint("delete it")
	}
	if info, err := os.Lstat(link); err == nil && info.IsDir() {
		return problem.BadInput("%s is a folder, and gpuenv needs that name for its link to the libraries", link).Hint("delete or rename it")
	}
	if err := j.store.AddProject(ctx, filepath.Join(j.project.Root, manifest.Name), j.Stack.Env, j.Stack.Platform, j.View); err != nil {
		return err
	}
	err := errors.Join(ignoreInGit(folder), atomicfile.Symlink(j.View, link))
	j.watch(link, j.View, filepath.Join(j.View, "lib"), filepath.Join(j.View, "bin"))
	if !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.EROFS) {
		return err
	}
	if target, _ := os.Readlink(link); target != j.View && j.options.Purpose == ToSync {
		j.report.Warn("%s cannot be written; `gpuenv run` works without it, but programs with an RPATH to it do not follow this lock", link)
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
