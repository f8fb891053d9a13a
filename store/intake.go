package store

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/problem"
)

const (
	copyBuffer    = 256 << 10 // small enough to stay in the cache between hashing and writing
	writebackStep = 8 << 20
)

// Intake gathers the entries of one archive aside. No name from the archive ever becomes a path on
// disk here, so a hostile one can do no harm before Commit has checked the whole.
type Intake struct {
	claim  *Claim
	layout archiveLayout
	drafts map[artifact.Digest]string
	buffer []byte
}

// Begin starts an intake, which must end in Discard, also after Commit.
func (c *Claim) Begin() *Intake {
	return &Intake{claim: c, layout: archiveLayout{files: map[string]File{}}, drafts: map[artifact.Digest]string{}, buffer: make([]byte, copyBuffer)}
}

// Add takes one entry. Static marks a file that only some projects want, and a nil content leaves it out.
func (in *Intake) Add(header *tar.Header, content io.Reader, static bool) error {
	file, regular, err := in.layout.describe(header)
	if err != nil {
		return in.refuse(err)
	}
	if regular {
		file.Static = static
		if content != nil {
			if file.Digest, err = in.draft(content, header.Size); err != nil {
				return in.claim.store.Explain(err)
			}
		}
	}
	in.layout.add(file)
	return nil
}

func (in *Intake) refuse(cause error) error {
	return problem.BadInput("%s is unsafe to unpack: %v", in.claim.name, cause).
		Hint("nothing of it was kept; check where it comes from, and lock another release or source")
}

func (in *Intake) draft(content io.Reader, size int64) (digest artifact.Digest, err error) {
	hash := sha256.New()
	var file *os.File
	for done, flushed := int64(0), int64(0); ; {
		piece := in.buffer[:min(size-done, copyBuffer)]
		if _, err := io.ReadFull(content, piece); err != nil {
			return digest, err
		}
		hash.Write(piece)
		if done += int64(len(piece)); done == size {
			// A reader may hold back the failure of its own checks until its end.
			if _, err := io.Copy(io.Discard, content); err != nil {
				return digest, err
			}
			if digest = artifact.Digest(hash.Sum(nil)); in.drafts[digest] != "" {
				return digest, nil
			}
		}
		if file == nil {
			if file, err = os.OpenFile(in.claim.session.newName(), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o444); err != nil {
				return digest, err
			}
			defer in.dropUnlessKept(file, &digest)
		}
		if _, err := file.Write(piece); err != nil {
			return digest, err
		}
		if done-flushed >= writebackStep || done == size {
			startWriteback(file, flushed, done-flushed)
			flushed = done
		}
		if done == size {
			in.drafts[digest] = file.Name()
			return digest, file.Close()
		}
	}
}

func (in *Intake) dropUnlessKept(file *os.File, digest *artifact.Digest) {
	if in.drafts[*digest] != file.Name() {
		file.Close()
		os.Remove(file.Name())
	}
}

// Discard removes whatever was not published.
func (in *Intake) Discard() {
	for _, draft := range in.drafts {
		os.Remove(draft)
	}
}

// Commit publishes the objects, then the listing, and removes the download. Call it only once the archive's digest has matched.
func (in *Intake) Commit(ctx context.Context, source Source) error {
	c := in.claim
	files, err := in.layout.finish()
	if err != nil {
		os.Remove(c.Part)
		return in.refuse(err)
	}
	// The slow part comes before the lock.
	if err := syncAll(slices.Collect(maps.Values(in.drafts))); err != nil {
		return c.store.Explain(err)
	}
	listing := Listing{Archive: c.archive, Name: c.name, Source: source, Files: files}
	err = c.store.change(ctx, func(se *session) error {
		if err := in.publishObjects(files); err != nil {
			return err
		}
		return se.publishJSON(c.store.own.listing(c.archive), seal(listing))
	})
	if err != nil {
		return c.store.Explain(err)
	}
	os.Remove(c.Part)
	c.store.remember(c.archive)
	return nil
}

func (in *Intake) publishObjects(files []File) error {
	own := in.claim.store.own
	folders := map[string]bool{own.folder("objects"): true}
	for _, file := range files {
		if !file.stored() {
			continue
		}
		object := own.object(file.Digest)
		// An object that is there stays, as views hold hard links to it.
		if info, err := os.Stat(object); err != nil || info.Size() != int64(file.Size) {
			folders[filepath.Dir(object)] = true
			if err := os.MkdirAll(filepath.Dir(object), 0o777); err != nil {
				return err
			}
			if err := os.Rename(in.drafts[file.Digest], object); err != nil {
				return err
			}
		}
		if file.Executable {
			if err := makeExecutable(object); err != nil {
				return err
			}
		}
	}
	return syncAll(slices.Collect(maps.Keys(folders)))
}

// makeExecutable lets whoever can read an object run it. Equal bytes are one object, so one archive's wish is enough.
func makeExecutable(object string) error {
	info, err := os.Stat(object)
	if err != nil || info.Mode()&0o100 != 0 {
		return err
	}
	if err := os.Chmod(object, info.Mode()|info.Mode()&0o444>>2); err != nil {
		return fmt.Errorf("make a file executable: %w", err)
	}
	return nil
}
