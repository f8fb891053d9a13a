package store

import (
	"context"
	"os"
	"syscall"

	"gpuenv/resolver/artifact"
	"gpuenv/store/internal/lock"
)

// Claim is the sole right to download one archive.
type Claim struct {
	Part    string // the file for its download, which outlives a failure
	Scratch string // a folder for temporary files

	store   *Store
	session *session
	archive artifact.Digest
	name    string
	release func()
}

// Claim takes an archive's lock, and calls busy first if it must wait.
// The caller should then look for the listing again, as the last holder may have made it.
func (s *Store) Claim(ctx context.Context, archive artifact.Digest, name string, busy func()) (*Claim, error) {
	claim := &Claim{Part: s.own.part(archive), store: s, archive: archive, name: name}
	err := s.change(ctx, func(se *session) error {
		claim.session, claim.Scratch = se, se.folder
		return se.pin(archive.String())
	})
	if err == nil {
		claim.release, err = lock.Try(s.own.folder("locks/" + archive.String()))
	}
	if err == nil && claim.release == nil {
		busy()
		claim.release, err = s.lock(ctx, archive.String(), name)
	}
	if err != nil {
		return nil, s.Explain(err)
	}
	return claim, nil
}

// Release gives the lock up.
func (c *Claim) Release() { c.release() }

// Downloaded is the size of an archive's unfinished download.
func (s *Store) Downloaded(archive artifact.Digest) artifact.Size {
	if info, err := os.Stat(s.own.part(archive)); err == nil {
		return artifact.Size(info.Size())
	}
	return 0
}

// FreeSpace is what can still be written to the store's file system, if the system says.
func (s *Store) FreeSpace() (free artifact.Size, known bool) {
	var stat syscall.Statfs_t
	if syscall.Statfs(nearestExisting(string(s.own)), &stat) != nil || stat.Blocks == 0 {
		return 0, false
	}
	return artifact.Size(stat.Bavail) * artifact.Size(stat.Bsize), true
}
