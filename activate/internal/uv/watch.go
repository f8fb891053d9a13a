package uv

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"gpuenv/resolver/pypi"
)

const (
	idleTimeout   = 1500 * time.Millisecond // after this, a second uv checks that the index is in reach
	probeTimeout  = 4 * time.Second
	answerTimeout = 3 * time.Minute // an index with no metadata files makes uv read into every wheel
)

// watch gives a context that ends when uv has taken too long, or when uv is idle and the index turns out unreachable.
func (s *Session) watch(ctx context.Context, q Question) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	late := time.AfterFunc(answerTimeout, func() { cancel(fmt.Errorf("uv gave no answer within %v", answerTimeout)) })
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for !s.isReachable {
			before := s.progress.Load()
			select {
			case <-ctx.Done():
				return
			case <-time.After(idleTimeout):
			}
			if s.progress.Load() == before {
				err := s.checkReachable(ctx, q)
				// On a busy machine or a slow line the check may fail while uv makes progress.
				if s.isReachable = err == nil; err != nil && s.progress.Load() == before {
					cancel(err)
				}
			}
			if ctx.Err() == nil {
				s.announced().Do(func() { s.report.Info("Asking uv what it would install") })
			}
		}
	})
	return ctx, func() {
		late.Stop()
		cancel(nil)
		watcher.Wait()
	}
}

// checkReachable asks the index for one small page, with no retry and bypassing uv's cache.
// An answer that there is no such package counts as reachable.
func (s *Session) checkReachable(ctx context.Context, q Question) error {
	const small = "six"
	limited, cancel := context.WithTimeoutCause(ctx, probeTimeout, errors.New("the package index does not answer"))
	defer cancel()
	probe := Question{Requirements: []pypi.Requirement{{Name: small}}, Pythons: q.Pythons, Platform: q.Platform}
	options := []string{"--no-deps", "--refresh-package", small}
	_, err := s.run(limited, probe, call{options: options, env: []string{"UV_HTTP_RETRIES=0"}})
	return err
}
