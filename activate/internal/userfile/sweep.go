package userfile

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"gpuenv/activate/internal/process"
)

const (
	claimPrefix    = ".gpuenv-busy-"
	draftSeparator = "+"

	// staleAfter is how long a claim may go untouched. It is generous, as the clocks of two hosts differ.
	staleAfter = 2 * time.Minute
)

// claimName is all that a claim says. It is in the name, which appears at once and takes no space on a full disk.
type claimName struct {
	subject   string // a digest
	holder    process.ID
	usesFlock bool
	nonce     uint32
}

func (n claimName) String() string {
	return fmt.Sprintf("%s%s-%s-%t-%d", claimPrefix, n.subject, n.holder, n.usesFlock, n.nonce)
}

func parseClaimName(name string) (claimName, bool) {
	fields := strings.Split(strings.TrimPrefix(name, claimPrefix), "-")
	if len(fields) != 4 {
		return claimName{}, false
	}
	holder, _ := process.Parse(fields[1])
	nonce, _ := strconv.ParseUint(fields[3], 10, 32)
	n := claimName{fields[0], holder, fields[2] == "true", uint32(nonce)}
	return n, n.String() == name
}

func (n claimName) describeHolder() string {
	if n.holder.IsOnThisMachine() {
		return fmt.Sprintf("another gpuenv (pid %d)", n.holder.PID)
	}
	return fmt.Sprintf("a gpuenv on another machine (pid %d)", n.holder.PID)
}

func conflictingClaim(own claimName, live []claimName) *claimName {
	if i := slices.IndexFunc(live, func(n claimName) bool { return n.subject == own.subject && n != own }); i >= 0 {
		return &live[i]
	}
	return nil
}

// Sweep removes what killed commands have left in dir. It takes no lock, and leaves running commands alone.
func Sweep(dir string) { _, _ = liveClaims(dir) }

// IsTemporary reports whether a name is that of a claim or a draft.
func IsTemporary(name string) bool {
	return strings.HasPrefix(name, claimPrefix) || isOldDraft(name)
}

// liveClaims lists the claims in dir, and removes the dead ones with their drafts.
func liveClaims(dir string) ([]claimName, error) {
	entries, err := os.ReadDir(dir)
	var live []claimName
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		owner, _, isDraft := strings.Cut(entry.Name(), draftSeparator)
		name, isOurs := parseClaimName(owner)
		switch {
		case isOurs && !isDraft:
			if !removeIfDead(path, name) {
				live = append(live, name)
			}
		case isOurs:
			// The claim's file is looked up by name, since a listing may miss a file that is made while it is read.
			if removeIfDead(filepath.Join(dir, owner), name) {
				_ = os.RemoveAll(path)
			}
		case isOldDraft(entry.Name()):
			_ = os.RemoveAll(path)
		}
	}
	return live, err
}

// removeIfDead reports whether a claim is dead, even if it may not be removed.
func removeIfDead(path string, name claimName) bool {
	info, err := os.Lstat(path)
	if err != nil {
		return os.IsNotExist(err)
	}
	isDead := name.holder.HasEnded() || time.Since(info.ModTime()) > staleAfter
	// flock is more reliable: it works across containers, and tells a stopped process from a dead one.
	// On some cluster file systems it is local to one machine, so it is not believed about the others.
	if name.usesFlock && name.holder.IsOnThisMachine() {
		if file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0); err == nil {
			defer file.Close() // after the removal, so that a maker who has yet to lock it finds out
			err := flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB)
			if err == nil || err == syscall.EWOULDBLOCK {
				isDead = err == nil
			}
		}
	}
	if isDead {
		_ = os.Remove(path)
	}
	return isDead
}

// oldDraft matches the drafts of release 0.1.0, which nothing else would ever remove.
var oldDraft = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\.gpuenv(-export-\d+|-rpath-\d+|\.(toml|lock)\.[A-Z2-7]{26})$`)
})

func isOldDraft(name string) bool {
	return strings.HasPrefix(name, ".gpuenv") && name != ".gpuenv" && oldDraft().MatchString(name)
}
