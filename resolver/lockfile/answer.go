package lockfile

import (
	"fmt"

	"gpuenv/resolver/pypi"
)

// Answer is what uv would install for a project that has no lockfile of its own.
// The lock keeps it, so that gpuenv can check the lock and solve again with no network.
type Answer struct {
	Question string      // a digest of the requirements that uv was given; the lock is stale when it changes
	Python   string      // the version that they were resolved for: "3.12"
	Packages []pypi.Pick // the frameworks, NVIDIA's wheels, and the packages that bring those
	Replaces []pypi.Pick // releases that were locked or installed, and that the requirements no longer leave room for
}

type storedAnswer struct {
	Question, Python   string
	Packages, Replaces []string
}

// maxPicks is many times what the largest projects have, and keeps the reading of a hostile lock quick.
const maxPicks = 2000

func (stored *storedAnswer) check() (_ *Answer, err error) {
	if stored == nil {
		return nil, nil
	}
	a := &Answer{Question: stored.Question, Python: stored.Python}
	if _, err := pypi.ParseVersion(a.Python); err != nil && a.Python != "" {
		return nil, fmt.Errorf("answer: python: %w", err)
	}
	if a.Packages, err = parsePicks(stored.Packages); err != nil {
		return nil, err
	}
	a.Replaces, err = parsePicks(stored.Replaces)
	return a, err
}

func parsePicks(texts []string) (picks []pypi.Pick, _ error) {
	if len(texts) > maxPicks {
		return nil, fmt.Errorf("answer: it has more than %d packages", maxPicks)
	}
	for _, text := range texts {
		pick, err := pypi.ParsePick(text)
		if err != nil {
			return nil, fmt.Errorf("answer: %w", err)
		}
		picks = append(picks, pick)
	}
	return picks, nil
}

func (w *writer) answer(a *Answer) {
	if a == nil {
		return
	}
	w.WriteString("\n[stack.answer]\n")
	w.text("question", a.Question)
	w.text("python", a.Python)
	w.picks("packages", a.Packages)
	w.picks("replaces", a.Replaces)
}

func (w *writer) picks(key string, picks []pypi.Pick) {
	var texts []string
	for _, pick := range picks {
		texts = append(texts, pick.String())
	}
	w.list(key, texts)
}

// restsOnAnswer reports whether a stack may hold builds that only uv's answer names.
// Release 0.1.0 would not find those builds, and would drop them from the lock.
func (s Stack) restsOnAnswer() bool { return s.Answer != nil && len(s.Answer.Packages) > 0 }
