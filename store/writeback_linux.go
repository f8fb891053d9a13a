package store

import (
	"os"

	"golang.org/x/sys/unix"
)

// startWriteback has the disk work while unpacking goes on, so that the final sync finds little to do.
func startWriteback(file *os.File, offset, length int64) {
	_ = unix.SyncFileRange(int(file.Fd()), offset, length, unix.SYNC_FILE_RANGE_WRITE)
}
