package isolate

import (
	"os"
	"os/signal"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"gpuenv/activate/internal/process"
)

// supervise starts gpuenv again as a child, forwards signals to it, and ends as it does.
func supervise(args, env []string, attributes *syscall.SysProcAttr) (status int, err error) {
	signals := make(chan os.Signal, 16)
	for _, s := range []syscall.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM,
		unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGABRT, unix.SIGXCPU,
	} {
		if !isIgnored(s) { // as under nohup: the child inherits that
			signal.Notify(signals, s)
		}
	}
	defer signal.Stop(signals)
	files := []*os.File{os.Stdin, os.Stdout, os.Stderr}
	child, err := os.StartProcess("/proc/self/exe", args, &os.ProcAttr{Env: env, Files: files, Sys: attributes})
	if failure, ok := err.(*os.PathError); ok {
		err = failure.Err
	}
	if err != nil {
		return 0, denied(err)
	}
	go func() {
		for s := range signals {
			if !process.TypedAtTerminal(s) {
				_ = child.Signal(s) // it may have ended
			}
		}
	}()
	state, err := child.Wait()
	if err != nil {
		return 0, err
	}
	if ending := state.Sys().(syscall.WaitStatus); ending.Signaled() {
		raise(ending.Signal())
		return 128 + int(ending.Signal()), nil
	}
	return state.ExitCode(), nil
}

// isIgnored asks the kernel whether a signal is ignored.
// signal.Ignored would not do: it forgets once the signal has been caught for a while, as during a sync.
func isIgnored(s syscall.Signal) bool {
	const ignore = 1 // SIG_IGN
	var action [4]uint64
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(s), 0, uintptr(unsafe.Pointer(&action)), 8, 0, 0)
	return action[0] == ignore
}

// raise kills this process with a signal.
// It bypasses Go's handlers, which would ignore some signals and print a trace for others.
func raise(s syscall.Signal) {
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // the child's core file is the one that counts
	var defaultAction [4]uint64
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(s), uintptr(unsafe.Pointer(&defaultAction)), 0, 8, 0, 0)
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), s)
}
