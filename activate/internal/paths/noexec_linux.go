package paths

import (
	"path/filepath"

	"golang.org/x/sys/unix"
)

// IsNoExec reports whether the file system that holds path, or would hold it, is mounted noexec.
func IsNoExec(path string) bool {
	var stat unix.Statfs_t
	for unix.Statfs(path, &stat) != nil && path != filepath.Dir(path) {
		path = filepath.Dir(path)
	}
	return stat.Flags&unix.ST_NOEXEC != 0
}
