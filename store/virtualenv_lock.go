package store

import (
	"context"

	"gpuenv/resolver/artifact"
)

// LockVirtualenv gives the sole right to change the links in a Python environment, named by its real path.
func (s *Store) LockVirtualenv(ctx context.Context, venv string) (release func(), err error) {
	if err = s.change(ctx, func(*session) error { return nil }); err == nil { // makes the store's folders
		release, err = s.lock(ctx, "venv-"+artifact.Sum([]byte(venv)).String()[:32], venv)
	}
	return release, s.Explain(err)
}
