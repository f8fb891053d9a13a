// Package mirror copies the archives of a lock to a folder, for machines with no network or for a team's own index.
package mirror

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"gpuenv/activate/internal/transfer"
	"gpuenv/activate/project"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/problem"
)

// Options says where the mirror goes, and in which form.
type Options struct {
	Folder string
	// Recompress makes an index of zstd archives, without the static libraries that the lock does not ask for.
	Recompress bool
}

// Result counts the lock's archives in the folder.
type Result struct {
	Archives, Added int
	Size            artifact.Size
	// Wheels and CondaPackages count those of them that lie in the folders wheels and conda.
	Wheels, CondaPackages int
}

type writer struct {
	Options
	index *index

	mu     sync.Mutex
	copies map[artifact.Archive]entry // by the archive in the lock
}

// Write adds the archives of every environment and platform of the lock to the folder, and keeps what is there.
func Write(ctx context.Context, p *project.Project, lock *lockfile.Lock, options Options) (Result, error) {
	result, err := write(ctx, p, lock, options)
	if _, known := errors.AsType[*problem.Error](err); err != nil && !known && ctx.Err() == nil {
		err = problem.Failed("cannot write the mirror: %w", err).
			Hint("check the free space and the permissions of %s, then run the command again", options.Folder)
	}
	return result, err
}

func write(ctx context.Context, p *project.Project, lock *lockfile.Lock, options Options) (Result, error) {
	folder, err := lockFolder(options.Folder)
	if err != nil {
		return Result{}, err
	}
	defer folder.Close()
	w := &writer{Options: options, copies: map[artifact.Archive]entry{}}
	if w.index, err = openIndex(ctx, p.Settings, lock, options); err != nil {
		return Result{}, err
	}
	required, optional := withoutOptionalCompilers(lock)
	missing := slices.DeleteFunc(archivesOf(required), w.findCopy)
	if len(missing) > 0 {
		err = w.fetch(ctx, p.Settings, p.Addresses(lock), missing)
	}
	added := len(missing)
	if err == nil {
		added, err = added+w.addOptional(ctx, p, lock, optional), ctx.Err()
	}
	// What did arrive is listed even after a failure, so that the next run keeps it.
	err = cmp.Or(err, w.index.save(w.copies), w.listWheels())
	result := Result{Archives: len(w.copies), Added: added}
	for _, copied := range w.copies {
		result.Size += copied.Size
		switch folder, _, _ := strings.Cut(copied.path, "/"); folder {
		case "wheels":
			result.Wheels++
		case "conda":
			result.CondaPackages++
		}
	}
	return result, err
}

// lockFolder keeps a second gpuenv out of the folder, where its file system can.
func lockFolder(path string) (*os.File, error) {
	if err := os.MkdirAll(path, 0o777); errors.Is(err, syscall.ENOTDIR) {
		return nil, problem.BadInput("%s is not a folder", path).Hint("name a folder, new or existing")
	} else if err != nil {
		return nil, err
	}
	folder, err := os.Open(path)
	if err == nil && syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == syscall.EWOULDBLOCK {
		folder.Close()
		return nil, problem.Failed("another `gpuenv mirror` is writing to %s", path).
			Hint("run the command again when it has finished")
	}
	return folder, err
}

// archivesOf lists what the lock can download, each file once.
func archivesOf(lock *lockfile.Lock) []lockfile.Component {
	var all []lockfile.Component
	for _, stack := range lock.Stacks {
		for _, c := range stack.Downloads() {
			isSameFile := func(other lockfile.Component) bool {
				return preferred(other).Archive == preferred(c).Archive
			}
			if duplicate := slices.IndexFunc(all, isSameFile); duplicate >= 0 {
				all[duplicate].Static = all[duplicate].Static || c.Static
				// One copy must serve both, and a stack that compiles may accept no wheel.
				isRejected := func(a artifact.Artifact) bool { return !slices.Contains(c.Packages, a) }
				all[duplicate].Packages = slices.DeleteFunc(slices.Clone(all[duplicate].Packages), isRejected)
			} else {
				all = append(all, c)
			}
		}
	}
	return all
}

// preferred is the artifact that a mirror takes if it can. That is the archive, if there is one,
// since an archive also serves `static`, an index, and older releases of gpuenv.
func preferred(c lockfile.Component) artifact.Artifact {
	return asPreferred([]lockfile.Component{c})[0].Artifacts()[0]
}

// repacks reports whether an artifact is recompressed. Only NVIDIA's archives can be, since that changes the digest.
// The manifest fixes the digest of an [[archive]], and a wheel or a conda package is found by its digest.
func (w *writer) repacks(a artifact.Artifact) bool {
	return w.Recompress && a.Kind == artifact.KindArchive && a.URL == ""
}

func (w *writer) path(relative string) string {
	return filepath.Join(w.Folder, filepath.FromSlash(relative))
}

// findCopy reports whether the folder has one of the component's artifacts already, and whole.
func (w *writer) findCopy(c lockfile.Component) bool {
	return w.has(c, preferred(c)) || slices.ContainsFunc(c.Packages, func(a artifact.Artifact) bool {
		return w.has(c, a)
	})
}

func (w *writer) has(c lockfile.Component, a artifact.Artifact) bool {
	copied, ok := entry{path: a.MirrorPath(), Digest: a.Digest}, true
	if w.repacks(a) {
		copied, ok = w.index.repacked(c)
	}
	file, err := os.Open(w.path(copied.path))
	if err != nil {
		return false
	}
	defer file.Close()
	var sum digester
	if !ok || sum.copy(io.Discard, file) != nil || sum.digest != copied.Digest {
		return false
	}
	copied.Size = sum.size
	w.copies[a.Archive] = copied
	return true
}

func (w *writer) fetch(
	ctx context.Context, settings project.Settings, from project.Addresses, missing []lockfile.Component,
) error {
	batch, err := transfer.NewBatch(settings, from, missing)
	if err != nil {
		return err
	}
	if err := w.checkSpace(missing); err != nil {
		return err
	}
	batch.ArchivesFirst = true
	batch.Info("Downloading %s", transfer.Describe(asPreferred(missing)))
	return batch.Run(ctx, func(job *transfer.Job) error {
		return job.Try(ctx, func(attempt *transfer.Attempt) error {
			copied, err := w.add(ctx, job.Component, attempt)
			if err != nil {
				return err
			}
			batch.Info("  + %s (%v)", filepath.Base(copied.path), copied.Size)
			w.mu.Lock()
			defer w.mu.Unlock()
			w.copies[attempt.Archive] = copied
			return nil
		})
	})
}

// asPreferred leaves each component only its preferred artifact.
func asPreferred(components []lockfile.Component) []lockfile.Component {
	all := slices.Clone(components)
	for i, c := range all {
		if c.Provider == lockfile.FromArchive {
			all[i].Packages = nil
		}
	}
	return all
}

func (w *writer) checkSpace(missing []lockfile.Component) error {
	var least artifact.Size
	for _, c := range missing {
		least += preferred(c).Size
	}
	if w.Recompress {
		least /= 2 // static libraries can be half
	}
	var stat syscall.Statfs_t
	if syscall.Statfs(w.Folder, &stat) != nil || stat.Blocks == 0 {
		return nil
	}
	if free := artifact.Size(stat.Bavail) * artifact.Size(stat.Bsize); free < least {
		return problem.Failed("there is not enough disk space in %s: %v is free, and at least %v is needed",
			w.Folder, free, least).
			Hint("name a folder on a larger disk")
	}
	return nil
}

// add gives the copy its name only after the download's digest has matched.
func (w *writer) add(ctx context.Context, c lockfile.Component, attempt *transfer.Attempt) (entry, error) {
	copied := entry{path: attempt.MirrorPath()}
	if w.repacks(attempt.Artifact) {
		copied = entry{path: repackedPath(c), Source: c.Archive.Digest, Static: c.Static}
	}
	target := w.path(copied.path)
	part, draft := target+".part", target+".draft"
	if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil {
		return copied, err
	}
	defer os.Remove(draft)
	err := attempt.Fetch(ctx, part, func(stream io.Reader) error {
		file, err := os.Create(draft)
		if err != nil {
			return err
		}
		defer file.Close()
		var sum digester
		if w.repacks(attempt.Artifact) {
			err = sum.of(file, func(out io.Writer) error { return repack(out, stream, c, filepath.Dir(target)) })
		} else {
			err = sum.copy(file, stream)
		}
		if err != nil {
			return err
		}
		copied.Digest, copied.Size = sum.digest, sum.size
		return file.Sync()
	})
	if err != nil {
		return copied, err
	}
	defer os.Remove(part)
	return copied, os.Rename(draft, target)
}

// digester takes the digest and the size of what is written.
type digester struct {
	digest artifact.Digest
	size   artifact.Size
}

func (s *digester) Write(data []byte) (int, error) {
	s.size += artifact.Size(len(data))
	return len(data), nil
}

func (s *digester) of(out io.Writer, write func(io.Writer) error) error {
	hash := sha256.New()
	err := write(io.MultiWriter(out, hash, s))
	s.digest = artifact.Digest(hash.Sum(nil))
	return err
}

func (s *digester) copy(out io.Writer, in io.Reader) error {
	return s.of(out, func(out io.Writer) error {
		_, err := io.Copy(out, in)
		return err
	})
}
