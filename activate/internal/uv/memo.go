package uv

import (
	"context"
	"fmt"
	"sync"

	"gpuenv/activate/report"
)

// Memo keeps the answers of one command. A first lock solves several times while it tries a compiler, and uv can take a minute.
// A nil Memo keeps nothing.
type Memo struct {
	Report   *report.Reporter // says that uv is at work, also where the solve that asks is silent
	answers  map[string]remembered
	announce sync.Once
}

type remembered struct {
	answer Answer
	err    error
}

// resolve is resolveAnew, unless the session's memo has the outcome.
func (s *Session) resolve(ctx context.Context, a Answer, isStrict bool) (Answer, error) {
	m := s.Memo
	if m == nil {
		return s.resolveAnew(ctx, a, isStrict)
	}
	key := fmt.Sprint(a.question.files(), a.question.Pythons, a.question.Platform, a.LeftOut, a.Loosened, isStrict)
	known, ok := m.answers[key]
	if !ok {
		if known.answer, known.err = s.resolveAnew(ctx, a, isStrict); m.answers == nil {
			m.answers = map[string]remembered{}
		}
		m.answers[key] = known
	}
	return known.answer, known.err
}

// announced makes sure that one command says only once that it waits for uv.
func (s *Session) announced() *sync.Once {
	if s.Memo != nil {
		return &s.Memo.announce
	}
	return &s.announce
}
