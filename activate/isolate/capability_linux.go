package isolate

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// boundingSet has a bit for each capability that this process could ever gain.
func boundingSet() (set uint64) {
	for capability := range uintptr(64) {
		if held, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, capability, 0, 0, 0); held == 1 {
			set |= 1 << capability
		}
	}
	return set
}

// dropCapabilities leaves this thread with none. A new user namespace also widens
// the bounding set to everything, so that goes back to what it was outside.
func dropCapabilities(outerBounds uint64) error {
	gained := boundingSet() &^ outerBounds
	for capability := range uintptr(64) {
		if gained&(1<<capability) == 0 {
			continue
		}
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil {
			return err
		}
	}
	var none [2]unix.CapUserData // clearing these clears the ambient set too
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
}

func deathSignal() unix.Signal {
	var signal int32
	_, _, _ = unix.Syscall(unix.SYS_PRCTL, unix.PR_GET_PDEATHSIG, uintptr(unsafe.Pointer(&signal)), 0)
	return unix.Signal(signal)
}
