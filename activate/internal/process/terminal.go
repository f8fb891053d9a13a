package process

import (
	"os"

	"golang.org/x/sys/unix"
)

// TypedAtTerminal reports whether a signal may be a Ctrl-C or Ctrl-\ at this process's terminal.
// The terminal sends those to a child too, so they must not be forwarded.
func TypedAtTerminal(s os.Signal) bool {
	if s != unix.SIGINT && s != unix.SIGQUIT {
		return false
	}
	terminal, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(terminal)
	foreground, err := unix.IoctlGetInt(terminal, unix.TIOCGPGRP)
	return err == nil && foreground == unix.Getpgrp()
}
