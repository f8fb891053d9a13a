package store

import (
	"cmp"
	"os"
	"slices"

	"gpuenv/resolver/artifact"
)

// Info describes a store.
type Info struct {
	Home   string        `json:"home"`
	Shared []string      `json:"shared"`
	Size   artifact.Size `json:"size"`
	Files  int           `json:"files"`
	// Saved is how much more the projects would take if each had a copy of its own.
	Saved    artifact.Size `json:"saved"`
	Views    int           `json:"views"`
	Archives []Summary     `json:"archives"`
	Users    []User        `json:"projects"`
}

// Info measures the store, and brings index.db up to date.
func (s *Store) Info() (*Info, error) {
	info := &Info{Home: s.home, Shared: append([]string{}, s.sharedHomes...)}
	objects, err := s.own.objects()
	if err != nil {
		return nil, err
	}
	for _, digest := range objects {
		if stat, err := os.Stat(s.own.object(digest)); err == nil {
			info.Files, info.Size = info.Files+1, info.Size+artifact.Size(stat.Size())
		}
	}
	views, err := namesIn(s.own.folder("views"))
	if err != nil {
		return nil, err
	}
	info.Views = len(views)
	if info.Archives, err = s.summaries(); err != nil {
		return nil, err
	}
	slices.SortFunc(info.Archives, func(a, b Summary) int { return cmp.Compare(a.Name, b.Name) })
	if info.Users, err = s.users(); err != nil {
		return nil, err
	}
	info.Saved = s.measureViews(info.Users)
	return info, nil
}

// measureViews fills in each user's Size, and returns the bytes that projects share with an earlier one.
func (s *Store) measureViews(users []User) (saved artifact.Size) {
	seen := map[artifact.Digest]bool{}
	for i, user := range users {
		r, _ := s.own.readRecipe(user.View)
		own := map[artifact.Digest]bool{}
		for _, it := range r.Items {
			if own[it.Digest] {
				continue
			}
			own[it.Digest], users[i].Size = true, users[i].Size+it.Size
			if user.Env == "" || user.State == Gone {
				continue
			}
			if seen[it.Digest] {
				saved += it.Size
			}
			seen[it.Digest] = true
		}
	}
	return saved
}
