// Package userfile is the one way to change a file that belongs to the user: a manifest, a lock or an export.
//
// A writer first holds a Claim, which is an empty file in the same folder. It then writes a draft, and renames that into place.
//
//   - A claim is held only if its maker, having made it, saw no other live claim on the same subject. So at most one is held.
//   - No claim's name is used twice, so anybody may remove a dead one without harming its successor.
//   - A draft's name starts with its claim's. A draft without a live claim is litter, and the next claim in the folder removes it.
//
// This needs only leave to write the folder, so it works across users and homes, and nothing stays there between commands.
package userfile

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"gpuenv/activate/internal/owner"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/process"
	"gpuenv/activate/report"
)

// heartbeat is how often a holder touches its claim, for those who cannot see its process.
const heartbeat = 5 * time.Second

// Claim is the right to change something in a folder.
type Claim struct {
	dir    string
	name   claimName
	file   *os.File
	drafts atomic.Int64

	unwritable error // why the folder takes no claim, and therefore no draft
	done       chan struct{}
	beating    sync.WaitGroup
}

// Hold waits until no other gpuenv is changing the subject, which is a name for something in dir. It makes dir if need be.
// A folder that cannot be written needs no lock: Hold succeeds there, and only a write fails.
func Hold(ctx context.Context, dir, subject string, to *report.Reporter) (*Claim, error) {
	start, hasSaid := time.Now(), false
	for pause := time.Millisecond; ; pause = min(pause*3/2, 50*time.Millisecond) {
		c, rival, err := try(dir, fmt.Sprintf("%.4x", sha256.Sum256([]byte(subject))))
		if err != nil {
			return &Claim{dir: dir, unwritable: err}, nil
		}
		if c != nil {
			c.beating.Go(c.beat)
			return c, nil
		}
		if rival != nil && !hasSaid && time.Since(start) > 300*time.Millisecond {
			to.Info("Waiting for %s to finish with %s in %s", rival.describeHolder(), subject, dir)
			hasSaid = true
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause/2 + rand.N(pause)): // two that met must not meet again
		}
	}
}

// Scratch is a claim that excludes nobody, for drafts alone.
func Scratch(ctx context.Context, dir string) (*Claim, error) {
	return Hold(ctx, dir, fmt.Sprint(rand.Uint64()), nil)
}

// try returns a held claim, or the rival that stands in the way, or neither if it should simply be called again.
func try(dir, subject string) (_ *Claim, rival *claimName, err error) {
	if err := makeFolder(dir); err != nil {
		return nil, nil, err
	}
	// Looking first keeps those who wait from turning each other away.
	live, err := liveClaims(dir)
	if rival = rivalOf(claimName{subject: subject}, live); rival != nil || err != nil {
		return nil, rival, err
	}
	c, err := stake(dir, subject, true)
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.ENOLCK) {
		c, err = stake(dir, subject, false)
	}
	if errors.Is(err, syscall.EWOULDBLOCK) { // it was taken for dead before it was locked
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	live, err = liveClaims(dir)
	rival = rivalOf(c.name, live)
	if _, gone := os.Lstat(c.path()); gone != nil || rival != nil || err != nil {
		c.Release()
		return nil, rival, err
	}
	return c, nil, nil
}

// stake makes a claim's file.
func stake(dir, subject string, useFlock bool) (c *Claim, err error) {
	c = &Claim{dir: dir, name: claimName{subject, process.Self(), useFlock, rand.Uint32()}, done: make(chan struct{})}
	// NFS gives an exclusive lock only on a file that is open for writing.
	if c.file, err = os.OpenFile(c.path(), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o644); err != nil {
		return nil, err
	}
	_ = c.file.Chmod(0o644) // whatever the umask, other users must be able to try the lock
	if useFlock {
		if err := flock(int(c.file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
			c.Release()
			return nil, err
		}
	}
	return c, nil
}

// flock is replaced by tests.
var flock = syscall.Flock

func (c *Claim) path() string { return filepath.Join(c.dir, c.name.String()) }

func (c *Claim) beat() {
	for {
		select {
		case <-c.done:
			return
		case now := <-time.After(heartbeat):
			_ = os.Chtimes(c.path(), now, now)
		}
	}
}

// Draft returns a new path in the claim's folder, for a file or a folder that is to go when the claim does.
func (c *Claim) Draft() (string, error) {
	if pathError, ok := errors.AsType[*fs.PathError](c.unwritable); ok {
		return "", fmt.Errorf("%s: %w", c.dir, pathError.Err) // the claim's own name would only puzzle
	} else if c.unwritable != nil {
		return "", c.unwritable
	}
	return c.draft(c.drafts.Add(1)), nil
}

func (c *Claim) draft(number int64) string { return fmt.Sprint(c.path(), draftSeparator, number) }

// Release removes the claim, and the drafts that were not renamed.
func (c *Claim) Release() {
	if c.file == nil {
		return
	}
	close(c.done)
	c.beating.Wait()
	for number := range c.drafts.Load() {
		_ = os.RemoveAll(c.draft(number + 1))
	}
	_ = c.file.Close() // first, as NFS keeps a removed file that is open under another name
	_ = os.Remove(c.path())
	c.file = nil
}

// makeFolder is os.MkdirAll. What root makes below a user's folder is that user's, as ~/.local must be under `sudo -E`.
func makeFolder(dir string) error {
	existing, top := dir, ""
	for !paths.Exists(existing) && existing != filepath.Dir(existing) {
		existing, top = filepath.Dir(existing), existing
	}
	err := os.MkdirAll(dir, 0o777)
	if top != "" {
		owner.GiveBack(top, existing)
	}
	return err
}
