package store

import (
	"os"

	"golang.org/x/sys/unix"
)

// startWriteback has the disk work while unpacking goes on, so that the final sync finds little to do.
// It blocks while the disk's queue is full, and does nothing once the file is closed.
func startWriteback(file *os.File) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SyncFileRange(int(fd), 0, 0, unix.SYNC_FILE_RANGE_WRITE) })
	}
}
