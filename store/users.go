package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/problem"
)

// State is what became of a project or virtualenv.
type State string

const (
	Present     State = "present"
	Gone        State = "gone"        // deleted, or it no longer uses the view
	Unreachable State = "unreachable" // it may still exist, so its view is kept
)

// User is a project's environment, or a redirected virtualenv, that was given a view.
type User struct {
	Folder string        `json:"folder"`
	Env    string        `json:"env,omitempty"` // "" for a virtualenv
	View   string        `json:"view"`
	Size   artifact.Size `json:"size,omitempty"` // of the view; only Info gives it
	State  State         `json:"state"`
	Reason string        `json:"reason,omitempty"` // why it is not present

	record   string   // the file in roots/
	views    []string // those that it holds now
	hasMoved bool     // its link still exists, in a folder that is not known
}

func (u User) String() string {
	if u.Env == "" {
		return "virtualenv " + u.Folder
	}
	return fmt.Sprintf("project %s (%s)", u.Folder, u.Env)
}

const reachTimeout = 5 * time.Second

func (s *Store) users() ([]User, error) {
	names, err := namesIn(s.own.folder("roots"))
	if err != nil {
		return nil, err
	}
	users := []User{}
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, ".json") }) {
		record := s.own.folder("roots/" + name)
		var r root
		if err := readSealed(record, &r); errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, damagedRecord(record, err)
		}
		// A dead network mount hangs whoever touches it.
		answer := make(chan User, 1)
		go func() { answer <- s.inspectUser(r, record) }()
		user := r.user(Unreachable, "its file system does not answer")
		select {
		case user = <-answer:
		case <-time.After(reachTimeout):
		}
		user.record = record
		users = append(users, user)
	}
	for i, user := range users {
		if user.hasMoved {
			users[i] = s.followMove(user, users)
		}
	}
	slices.SortFunc(users, func(a, b User) int {
		return cmp.Or(cmp.Compare(a.Folder, b.Folder), cmp.Compare(a.Env, b.Env))
	})
	return users, nil
}

// followMove looks for a moved environment's link in the projects that are known.
// The project's new folder is known once any of its environments has been synced there.
func (s *Store) followMove(moved User, users []User) User {
	tracker, _ := os.Lstat(trackerOf(moved.record))
	for _, other := range users {
		if other.State != Present { // its file system may hang
			continue
		}
		link, err := os.Lstat(filepath.Join(other.Folder, ".gpuenv", moved.Env))
		if err != nil || !os.SameFile(link, tracker) {
			continue
		}
		var r root
		if readSealed(other.record, &r) != nil || r.Manifest == "" {
			continue
		}
		r.Env, r.View = moved.Env, moved.View
		found := s.inspectUser(r, moved.record)
		found.record = moved.record
		return found
	}
	return moved
}

func damagedRecord(path string, cause error) error {
	return problem.Failed("%s cannot be read, so what is in use is unknown: %v", path, cause).
		Hint("run `gpuenv store verify --repair`")
}

func (r root) user(state State, reason string) User {
	user := User{Folder: string(r.Folder), Env: r.Env, View: r.View, State: state, Reason: reason}
	if state != Gone {
		user.views = []string{r.View}
	}
	return user
}

func (r root) movedUser() User {
	user := r.user(Unreachable, "it has moved, and gpuenv has not run in its new place")
	user.hasMoved = true
	return user
}

// inspectUser finds out what has become of the user that a record names.
func (s *Store) inspectUser(r root, record string) User {
	user, links := r.user(Gone, ""), r.Links
	if manifest := string(r.Manifest); manifest != "" {
		// Programs find their libraries through this link, even on a branch that has no manifest.
		links = []string{user.link()}
		switch _, err := os.Stat(manifest); {
		case err != nil && !isAbsent(err):
			return r.user(Unreachable, err.Error())
		case err == nil && s.HasDropped != nil && s.HasDropped(manifest, r.Env):
			if isElsewhere(record, user.link()) { // the manifest is that of another project, which has taken this place
				return r.movedUser()
			}
			return r.user(Gone, filepath.Base(manifest)+" no longer has this environment")
		case err == nil:
			user = r.user(Present, "")
		}
	}
	for _, link := range links {
		target, err := os.Readlink(link)
		if err != nil && !isAbsent(err) && !errors.Is(err, syscall.EINVAL) {
			return r.user(Unreachable, err.Error())
		}
		if view, ok := viewOf(target); ok && (r.Manifest != "" || view == r.View) {
			user.State, user.views = Present, append(user.views, view)
		}
	}
	if user.State == Present {
		return user
	}
	if r.Env != "" && isElsewhere(record, user.link()) {
		return r.movedUser()
	}
	return r.user(r.explainAbsence())
}

// isElsewhere reports whether the link that a record tracks still exists, but not at this path.
func isElsewhere(record, link string) bool {
	tracker, err := os.Lstat(trackerOf(record))
	here, _ := os.Lstat(link)
	return err == nil && linkCount(tracker) > 1 && !os.SameFile(tracker, here)
}

// link is a project's .gpuenv/<env>.
func (u User) link() string { return filepath.Join(u.Folder, ".gpuenv", u.Env) }

func (r root) explainAbsence() (State, string) {
	folder := string(r.Folder)
	_, err := os.Stat(folder)
	host, _ := os.Hostname()
	dangling := danglingAncestor(folder)
	switch {
	case mountOf(folder) != string(r.Mount) && (err != nil || r.Folder == r.Mount):
		return Unreachable, fmt.Sprintf("its file system, at %s, is not mounted as it was", r.Mount)
	case dangling != "":
		return Unreachable, "the link " + dangling + " leads nowhere"
	case err != nil && host != r.Host:
		return Unreachable, "it is not on this machine, and was last seen on " + r.Host
	case err != nil && strings.Contains(folder, "\ufffd"):
		return Unreachable, "its path is not UTF-8, and an older gpuenv recorded it inexactly"
	case err != nil:
		return Gone, "the folder was deleted or moved"
	case r.Manifest != "":
		return Gone, "it has no " + filepath.Base(string(r.Manifest))
	}
	return Gone, "it no longer links to this view"
}

// danglingAncestor finds a link above the folder whose target is missing, as that of an unplugged disk is.
func danglingAncestor(folder string) string {
	existing := nearestExisting(folder)
	for path := filepath.Dir(folder); len(path) > len(existing); path = filepath.Dir(path) {
		if _, err := os.Readlink(path); err == nil {
			return path
		}
	}
	return ""
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}
