// Package owner gives a user back what root has made in the user's folders, as under `sudo -E` or in a container.
// Otherwise one command as root would leave folders that the user's next command cannot write.
package owner

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// GiveBack hands all that root owns in and below folder to the owner of like, which is folder or one above it.
// It does nothing unless root runs it and like is another user's.
func GiveBack(folder, like string) {
	if os.Geteuid() != 0 {
		return
	}
	info, err := os.Stat(like)
	if err != nil || statOf(info).Uid == 0 {
		return
	}
	// The user may have put any link in the folder's place or inside it, and none may lead root elsewhere.
	above, err := os.OpenRoot(like)
	if err != nil {
		return
	}
	defer above.Close()
	start, _ := filepath.Rel(like, folder)
	if found, err := above.Lstat(start); err != nil || !found.IsDir() {
		return
	}
	user := statOf(info)
	_ = fs.WalkDir(above.FS(), start, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		if found, err := above.Lstat(name); err == nil && statOf(found).Uid == 0 && !mayBeAnothers(name, found) {
			_ = above.Lchown(name, int(user.Uid), int(user.Gid))
		}
		return nil
	})
}

// mayBeAnothers reports whether a file has another hard link that may lie outside the folder, as in a shared store.
// The store's own objects do not count: their other links are in its views.
func mayBeAnothers(name string, info fs.FileInfo) bool {
	return info.Mode().IsRegular() && statOf(info).Nlink > 1 && !strings.Contains("/"+name, "/store/v1/objects/")
}

func statOf(info fs.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }
