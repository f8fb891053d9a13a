package store

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/problem"
)

const (
	copyBuffer    = 256 << 10 // small enough to stay in the cache between hashing and writing
	writebackStep = 8 << 20
	maxHeld       = 8 << 20
)

// Intake gathers the entries of one archive under temporary names. No name from the archive becomes a path on
// disk here, so a hostile one can do no harm before Commit has checked them all.
type Intake struct {
	claim  *Claim
	layout archiveLayout
	drafts map[artifact.Digest]string
	buffer []byte

	held     map[artifact.Digest][]byte
	heldSize int64
}

// Begin starts an intake, which must end in Discard, also after Commit.
func (c *Claim) Begin() *Intake {
	return &Intake{
		claim: c, layout: archiveLayout{files: map[string]File{}}, buffer: make([]byte, copyBuffer),
		drafts: map[artifact.Digest]string{}, held: map[artifact.Digest][]byte{},
	}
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
			if file.Digest, err = in.take(content, header.Size); err != nil {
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

// take hashes and keeps a file's content. Small files stay in memory while there is room,
// so that an archive with too many of them is refused before it costs any disk.
func (in *Intake) take(content io.Reader, size int64) (artifact.Digest, error) {
	if size > copyBuffer || in.heldSize+size > maxHeld {
		return in.draft(content, size)
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(content, data); err != nil {
		return artifact.Digest{}, err
	}
	digest := artifact.Sum(data)
	if _, isHeld := in.held[digest]; !isHeld {
		in.held[digest], in.heldSize = data, in.heldSize+size
	}
	// A reader may report a bad checksum only when it is read to its end.
	_, err := io.Copy(io.Discard, content)
	return digest, err
}

// draft writes a file's content under a temporary name, unless the archive had the same bytes before.
func (in *Intake) draft(content io.Reader, size int64) (artifact.Digest, error) {
	file, err := os.OpenFile(in.claim.session.newName(), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o444)
	if err != nil {
		return artifact.Digest{}, err
	}
	hash := sha256.New()
	_, err = io.CopyBuffer(io.MultiWriter(hash, &eagerFile{file: file}), content, in.buffer)
	digest := artifact.Digest(hash.Sum(nil))
	if size <= copyBuffer {
		startWriteback(file)
	}
	if err = cmp.Or(err, file.Close()); err != nil || in.drafts[digest] != "" {
		os.Remove(file.Name())
		return digest, err
	}
	in.drafts[digest] = file.Name()
	return digest, nil
}

// eagerFile sends a large file to the disk while it is written, without waiting for the disk.
type eagerFile struct {
	file    *os.File
	unsent  int
	sending atomic.Bool
}

func (f *eagerFile) Write(data []byte) (int, error) {
	if f.unsent += len(data); f.unsent >= writebackStep && f.sending.CompareAndSwap(false, true) {
		f.unsent = 0
		go func() {
			defer f.sending.Store(false)
			startWriteback(f.file)
		}()
	}
	return f.file.Write(data)
}

// Discard removes whatever was not published.
func (in *Intake) Discard() {
	for _, draft := range in.drafts {
		os.Remove(draft)
	}
}

// Commit publishes the objects, then the listing, and removes the download.
// Call it only once the archive's digest has matched.
func (in *Intake) Commit(ctx context.Context, source Source) error {
	c := in.claim
	files, err := in.layout.finish()
	if err != nil {
		os.Remove(c.Part)
		return in.refuse(err)
	}
	// Writing and syncing are slow, so they happen before the store's lock is taken.
	for _, data := range in.held {
		if _, err := in.draft(bytes.NewReader(data), int64(len(data))); err != nil {
			return c.store.Explain(err)
		}
	}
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
	c.store.addToIndex(c.archive)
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

// makeExecutable lets whoever can read an object run it.
// Equal bytes are one object, so it is executable for all archives if it is in any.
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
