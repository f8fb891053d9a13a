package child

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// openTerminalLike opens a pseudo-terminal of the same size as model, and fails if that is no terminal.
// It is nobody's controlling terminal, so Ctrl-C and questions for a password still go through the real one.
func openTerminalLike(model *os.File) (reader, writer *os.File, err error) {
	size, err := unix.IoctlGetWinsize(int(model.Fd()), unix.TIOCGWINSZ)
	if err != nil {
		return nil, nil, err
	}
	master, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	reader = os.NewFile(uintptr(master), "/dev/ptmx")
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err == nil {
		err = unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0)
	}
	if err == nil {
		err = unix.IoctlSetWinsize(master, unix.TIOCSWINSZ, size)
	}
	if err == nil {
		writer, err = os.OpenFile("/dev/pts/"+strconv.Itoa(int(number)), os.O_RDWR|unix.O_NOCTTY, 0)
	}
	if err != nil {
		reader.Close()
		return nil, nil, err
	}
	return reader, writer, nil
}
