// Package userfile is the one way to change a file that belongs to the user: a manifest, a lock or an export.
//
// A writer first holds a Claim, which is an empty file in the same folder. It then writes a draft, and renames that
// into place. These hold at every instant:
//
//   - A claim is held only if its maker, having made it, saw no other live claim on the same subject.
//     So at most one is held.
//   - No claim's name is used twice, so anybody may remove a dead one without harming its successor.
//   - A draft's name starts with its claim's. The next claim in the folder removes each draft that has no live claim.
//
// This needs only permission to write the folder, so it works across users and homes.
// Nothing stays in the folder between commands.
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

// heartbeatInterval is how often a holder touches its claim, for those who cannot see its process.
const heartbeatInterval = 5 * time.Second

// Claim is the right to change something in a folder.
type Claim struct {
	dir    string
	name   claimName
	file   *os.File
	drafts atomic.Int64

	unwritable error // why the folder takes no claim, and therefore no draft
	done       chan struct{}
	heartbeats sync.WaitGroup
}

// Hold waits until no other gpuenv is changing the subject, which is a name for something in dir.
// It makes dir if need be.
// A folder that cannot be written needs no lock: Hold succeeds there, and only a write fails.
func Hold(ctx context.Context, dir, subject string, to *report.Reporter) (*Claim, error) {
	start, hasReported := time.Now(), false
	for pause := time.Millisecond; ; pause = min(pause*3/2, 50*time.Millisecond) {
		c, conflicting, err := try(dir, fmt.Sprintf("%.4x", sha256.Sum256([]byte(subject))))
		if err != nil {
			return &Claim{dir: dir, unwritable: err}, nil
		}
		if c != nil {
			c.heartbeats.Go(c.keepAlive)
			return c, nil
		}
		if conflicting != nil && !hasReported && time.Since(start) > 300*time.Millisecond {
			to.Info("Waiting for %s to finish with %s in %s", conflicting.describeHolder(), subject, dir)
			hasReported = true
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause/2 + rand.N(pause)): // the jitter keeps two processes from colliding again
		}
	}
}

// Scratch is a claim that excludes nobody, for drafts alone.
func Scratch(ctx context.Context, dir string) (*Claim, error) {
	return Hold(ctx, dir, fmt.Sprint(rand.Uint64()), nil)
}

// try makes one attempt. It returns the claim if that is now held, or else the claim that stands in the way.
// It returns neither if it should simply be called again.
func try(dir, subject string) (_ *Claim, conflicting *claimName, err error) {
	if err := makeFolder(dir); err != nil {
		return nil, nil, err
	}
	// Looking before making a claim keeps the waiting processes from blocking each other.
	live, err := liveClaims(dir)
	if conflicting = conflictingClaim(claimName{subject: subject}, live); conflicting != nil || err != nil {
		return nil, conflicting, err
	}
	c, err := createClaim(dir, subject, true)
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.ENOLCK) {
		c, err = createClaim(dir, subject, false)
	}
	if errors.Is(err, syscall.EWOULDBLOCK) { // another process took the new file for dead before it was locked
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	live, err = liveClaims(dir)
	conflicting = conflictingClaim(c.name, live)
	if _, gone := os.Lstat(c.path()); gone != nil || conflicting != nil || err != nil {
		c.Release()
		return nil, conflicting, err
	}
	return c, nil, nil
}

// createClaim makes a claim's file.
func createClaim(dir, subject string, useFlock bool) (c *Claim, err error) {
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

func (c *Claim) keepAlive() {
	for {
		select {
		case <-c.done:
			return
		case now := <-time.After(heartbeatInterval):
			_ = os.Chtimes(c.path(), now, now)
		}
	}
}

// Draft returns a new path in the claim's folder, for a file or a folder that is to go when the claim does.
func (c *Claim) Draft() (string, error) {
	if pathError, ok := errors.AsType[*fs.PathError](c.unwritable); ok {
		return "", fmt.Errorf("%s: %w", c.dir, pathError.Err) // the claim's file name means nothing to the user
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
	c.heartbeats.Wait()
	for number := range c.drafts.Load() {
		_ = os.RemoveAll(c.draft(number + 1))
	}
	_ = c.file.Close() // first, as NFS keeps a removed file that is open under another name
	_ = os.Remove(c.path())
	c.file = nil
}

// makeFolder is os.MkdirAll, but hands what root makes below a user's folder to that user.
// Otherwise `sudo -E` could leave a ~/.local that the user cannot write.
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
