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
	silenceLimit = 1500 * time.Millisecond // after this, a second uv checks that the index is in reach
	probeLimit   = 4 * time.Second
	answerLimit  = 3 * time.Minute // an index with no metadata files makes uv read into every wheel
)

// watch gives a context that ends when uv has taken too long, or when its silence turns out to be an index out of reach.
func (s *Session) watch(ctx context.Context, q Question) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	late := time.AfterFunc(answerLimit, func() { cancel(fmt.Errorf("uv gave no answer within %v", answerLimit)) })
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for !s.isInReach {
			before := s.progress.Load()
			select {
			case <-ctx.Done():
				return
			case <-time.After(silenceLimit):
			}
			if s.progress.Load() == before {
				err := s.checkReach(ctx, q)
				// On a busy machine or a slow line the check may fail while uv gets on.
				if s.isInReach = err == nil; err != nil && s.progress.Load() == before {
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

// checkReach asks for one small page, once, and past uv's cache. To be told that there is no such package will do.
func (s *Session) checkReach(ctx context.Context, q Question) error {
	const small = "six"
	limited, cancel := context.WithTimeoutCause(ctx, probeLimit, errors.New("the package index does not answer"))
	defer cancel()
	probe := Question{Requirements: []pypi.Requirement{{Name: small}}, Pythons: q.Pythons, Platform: q.Platform}
	_, err := s.run(limited, probe, call{options: []string{"--no-deps", "--refresh-package", small}, env: []string{"UV_HTTP_RETRIES=0"}})
	return err
}
