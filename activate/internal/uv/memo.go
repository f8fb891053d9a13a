package uv

import (
	"context"
	"fmt"
	"sync"

	"gpuenv/activate/report"
)

// Memo caches the answers of one command. A first lock solves several times while it tries a compiler,
// and uv can take a minute. A nil Memo caches nothing.
type Memo struct {
	Report   *report.Reporter // says that uv is at work, also where the solve that asks is silent
	answers  map[string]memoEntry
	announce sync.Once
}

type memoEntry struct {
	answer Answer
	err    error
}

// resolve is resolveUncached, unless the session's memo has the outcome.
func (s *Session) resolve(ctx context.Context, a Answer, isStrict bool) (Answer, error) {
	m := s.Memo
	if m == nil {
		return s.resolveUncached(ctx, a, isStrict)
	}
	key := fmt.Sprint(a.question.files(), a.question.Pythons, a.question.Platform, a.LeftOut, a.Loosened, isStrict)
	known, ok := m.answers[key]
	if !ok {
		if known.answer, known.err = s.resolveUncached(ctx, a, isStrict); m.answers == nil {
			m.answers = map[string]memoEntry{}
		}
		m.answers[key] = known
	}
	return known.answer, known.err
}

// announced guards the message that gpuenv is waiting for uv, so that one command prints it once.
func (s *Session) announced() *sync.Once {
	if s.Memo != nil {
		return &s.Memo.announce
	}
	return &s.announce
}
