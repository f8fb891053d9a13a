package store

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"gpuenv/resolver/artifact"
)

// Damage is one thing that is not as it was written.
type Damage struct {
	Path  string `json:"path"`
	Fault string `json:"fault"`
}

// Verdict is the outcome of Verify.
type Verdict struct {
	Files    int           `json:"files"`
	Size     artifact.Size `json:"size"`
	Archives int           `json:"archives"`
	Views    int           `json:"views"`
	Damage   []Damage      `json:"damage"`

	// Lost lists the archives that must be downloaded again to mend the damage.
	Lost []*Listing `json:"-"`

	badViews, badRecords, badObjects []string
}

type verifier struct {
	*Store
	Verdict
	mu    sync.Mutex
	sound map[string]bool // by an object's path
}

// Verify hashes every object, and compares every listing and view with them. It takes no lock and changes nothing.
func (s *Store) Verify(ctx context.Context) (*Verdict, error) {
	v := &verifier{Store: s, Verdict: Verdict{Damage: []Damage{}}, sound: map[string]bool{}}
	for _, step := range []func(context.Context) error{v.checkObjects, v.checkListings, v.checkViews, v.checkRoots} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(v.Damage, func(a, b Damage) int { return strings.Compare(a.Path, b.Path) })
	return &v.Verdict, ctx.Err()
}

// report records damage at path, and returns true. If a gc has removed subject meanwhile, it records nothing.
func (v *verifier) report(subject, path, format string, args ...any) (recorded bool) {
	if _, err := os.Lstat(subject); isAbsent(err) {
		return false
	}
	v.Damage = append(v.Damage, Damage{path, fmt.Sprintf(format, args...)})
	return true
}

func (v *verifier) checkObjects(ctx context.Context) error {
	objects, err := v.own.objects()
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, digest := range objects {
		group.Go(func() error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			path := v.own.object(digest)
			size, fault := checkContent(path, digest)
			v.mu.Lock()
			defer v.mu.Unlock()
			v.Files, v.Size, v.sound[path] = v.Files+1, v.Size+size, fault == ""
			if fault != "" && v.report(path, path, "%s", fault) {
				v.badObjects = append(v.badObjects, path)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return err
}

func checkContent(path string, want artifact.Digest) (size artifact.Size, fault string) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return 0, "missing, or not a regular file"
	}
	file, err := os.Open(path)
	if err != nil {
		return 0, err.Error()
	}
	defer file.Close()
	hash := sha256.New()
	n, err := io.Copy(hash, file)
	if err != nil {
		return 0, err.Error()
	}
	if artifact.Digest(hash.Sum(nil)) != want {
		fault = "corrupt: its content does not match its sha256"
	}
	return artifact.Size(n), fault
}

// soundObject is findObject for an object whose bytes are right. Those of shared stores are hashed when first met.
func (v *verifier) soundObject(digest artifact.Digest, size artifact.Size) fs.FileInfo {
	path, info := v.findObject(digest, size)
	if _, known := v.sound[path]; !known && info != nil {
		_, fault := checkContent(path, digest)
		v.sound[path] = fault == ""
	}
	if !v.sound[path] {
		return nil
	}
	return info
}

func (v *verifier) checkListings(context.Context) error {
	archives, err := v.own.archives()
	for _, archive := range archives {
		v.Archives++
		path := v.own.listing(archive)
		listing, err := v.own.readListing(archive)
		if err != nil {
			if v.report(path, path, "corrupt: %v", err) {
				v.badRecords = append(v.badRecords, path)
			}
			continue
		}
		if lost := v.firstLost(listing); lost != "" && v.report(path, path, "%s has lost %s", listing.Name, lost) {
			v.badRecords, v.Lost = append(v.badRecords, path), append(v.Lost, listing)
		}
	}
	return err
}

func (v *verifier) firstLost(listing *Listing) string {
	for _, file := range listing.Files {
		if file.stored() && v.soundObject(file.Digest, file.Size) == nil {
			return file.Path
		}
	}
	return ""
}

func (v *verifier) checkViews(context.Context) error {
	names, err := v.own.viewNames()
	for _, name := range names {
		view := v.own.view(name)
		r, err := v.own.readRecipe(name)
		if err != nil {
			// A recipe may be missing only if its view is too.
			path := v.own.recipe(name)
			if v.report(view, path, "missing or corrupt: %v", err) || v.report(path, path, "corrupt: %v", err) {
				v.badViews, v.badRecords = append(v.badViews, name), append(v.badRecords, path)
			}
			continue
		}
		if _, err := os.Lstat(view); isAbsent(err) {
			continue
		}
		v.Views++
		if v.checkView(r, view) {
			v.badViews = append(v.badViews, name)
			v.findLostInShared(r)
		}
	}
	return err
}

// checkView compares a view with its recipe, and reports whether it found damage.
func (v *verifier) checkView(r recipe, view string) (isDamaged bool) {
	before := len(v.Damage)
	expected := make(map[string]bool, len(r.Items))
	for _, it := range r.Items {
		path := view + "/" + it.Path
		expected[path] = true
		if fault := v.checkItem(it, path, view); fault != "" {
			v.report(view, path, "%s", fault)
		}
	}
	filepath.WalkDir(view, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return nil
		}
		// NFS renames a deleted file that is still open to .nfsXXXX.
		if !expected[path] && !strings.HasPrefix(entry.Name(), ".nfs") {
			v.report(view, path, "does not belong in the view")
		}
		return nil
	})
	return len(v.Damage) > before
}

func (v *verifier) checkItem(it item, path, view string) (fault string) {
	if it.Link != "" {
		if target, _ := os.Readlink(path); rawPath(target) != it.Link {
			return "should be a link to " + string(it.Link)
		}
		return ""
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return "missing"
	case it.Executable && info.Mode()&0o100 == 0:
		return "no longer executable"
	case it.Digest.IsZero():
		_, fault = checkContent(path, artifact.Sum([]byte(it.textIn(view))))
	case !os.SameFile(info, v.soundObject(it.Digest, it.Size)):
		_, fault = checkContent(path, it.Digest)
	}
	return fault
}

// findLostInShared adds to Lost the archives that are damaged in a shared store.
// That store cannot be mended from here, so this one needs its own copy of them.
func (v *verifier) findLostInShared(r recipe) {
	for _, archive := range r.Archives {
		for _, t := range v.shared {
			listing, err := t.readListing(archive)
			isListed := slices.ContainsFunc(v.Lost, func(l *Listing) bool { return l.Archive == archive })
			if err == nil && v.firstLost(listing) != "" && !isListed {
				v.Lost = append(v.Lost, listing)
			}
		}
	}
}

func (v *verifier) checkRoots(context.Context) error {
	names, err := namesIn(v.own.folder("roots"))
	for _, name := range names {
		path := v.own.folder("roots/" + name)
		err := readSealed(path, &root{})
		if err != nil && strings.HasSuffix(name, ".json") && v.report(path, path, "corrupt: %v", err) {
			v.badRecords = append(v.badRecords, path)
		}
	}
	return err
}
