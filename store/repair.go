package store

import (
	"context"
	"slices"
)

// Purge removes all that Verify found damaged, which leaves a sound store. The recipes stay, for Rebuild.
func (s *Store) Purge(ctx context.Context, verdict *Verdict) error {
	return s.Explain(s.locked(ctx, func() error {
		for _, name := range verdict.badViews {
			if err := s.removeView(name); err != nil {
				return err
			}
		}
		if err := removeAll(verdict.badRecords); err != nil {
			return err
		}
		return removeAll(verdict.badObjects)
	}))
}

// Rebuild puts the views that Purge removed back under their names, and counts those that still lack a file.
func (s *Store) Rebuild(ctx context.Context, verdict *Verdict) (missing int, err error) {
	objects := &verifier{Store: s, sound: map[string]bool{}}
	isLost := func(it item) bool { return !it.Digest.IsZero() && objects.soundObject(it.Digest, it.Size) == nil }
	for _, name := range verdict.badViews {
		r, err := s.own.readRecipe(name)
		if err != nil || slices.ContainsFunc(r.Items, isLost) {
			missing++
			continue
		}
		if _, err := s.buildView(ctx, r); err != nil {
			return missing, err
		}
	}
	return missing, nil
}
