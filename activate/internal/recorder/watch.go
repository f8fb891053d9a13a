package recorder

import (
	"fmt"
	"os"
	"syscall"

	"gpuenv/resolver/artifact"
)

// Watch is the state of a path at the time that it was read.
type Watch struct {
	Path        string
	Aspect      Aspect
	Fingerprint string // "" if the path led nowhere
}

// Aspect is how much of a file a reading depends on.
type Aspect string

const (
	presence     Aspect = "presence"     // only whether it is there
	identity     Aspect = "identity"     // which file it is, and its kind and permissions
	modification Aspect = "modification" // also its size and time, which for a folder follows the names in it
	content      Aspect = "content"      // its bytes; a large file is judged by modification
)

const maxHashed = 256 << 10

// Changed reports whether the path looks different now.
func (w Watch) Changed() bool { return fingerprint(w.Path, w.Aspect) != w.Fingerprint }

// Fingerprint is a text that changes when the file at path does.
func Fingerprint(path string) string { return fingerprint(path, modification) }

// fingerprint is a text that changes when that aspect of the file does. It is "" if path leads nowhere.
// It leaves out the device, which differs between NFS clients, and ctime, which every new hard link changes.
func fingerprint(path string, aspect Aspect) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	inode, mode := info.Sys().(*syscall.Stat_t).Ino, uint32(info.Mode())
	switch {
	case aspect == presence:
		return "present"
	case aspect == identity:
		return fmt.Sprint(inode, mode)
	case aspect == content && info.Mode().IsRegular() && info.Size() <= maxHashed:
		data, _ := os.ReadFile(path)
		return artifact.Sum(data).String()
	}
	return fmt.Sprint(inode, mode, info.Size(), info.ModTime().UnixNano())
}
