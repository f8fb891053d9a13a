// Package process names a process in a file's name, so that another can tell whether the file's maker still runs.
package process

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// ID is a process among those of all the machines and containers that share a folder.
type ID struct {
	PID       int
	kernel    string // a digest that changes from host to host, and at every boot
	namespace string // a digest of the PID namespace
}

// Self is this process.
func Self() ID { return self() }

var self = sync.OnceValue(func() ID {
	kernel, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		host, _ := os.Hostname()
		kernel = []byte(host)
	}
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return ID{os.Getpid(), shortDigest(kernel), shortDigest([]byte(namespace))}
})

func shortDigest(data []byte) string { return fmt.Sprintf("%.4x", sha256.Sum256(data)) }

// String has only digits, letters and dots.
func (id ID) String() string { return fmt.Sprintf("%d.%s.%s", id.PID, id.kernel, id.namespace) }

// Parse reads what String gives.
func Parse(text string) (ID, bool) {
	fields := strings.Split(text, ".")
	pid, err := strconv.Atoi(fields[0])
	if len(fields) != 3 || err != nil || pid <= 0 {
		return ID{}, false
	}
	return ID{pid, fields[1], fields[2]}, true
}

// IsOnThisMachine reports whether the process was started under the running kernel, in any container.
func (id ID) IsOnThisMachine() bool { return id.kernel == Self().kernel }

// HasEnded reports whether the process is known to be gone.
// Of one on another machine or in another container, nothing is known.
func (id ID) HasEnded() bool {
	return id.IsOnThisMachine() && id.namespace == Self().namespace && syscall.Kill(id.PID, 0) == syscall.ESRCH
}
