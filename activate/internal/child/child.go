// Package child runs a program whose output the user watches, and keeps the end of that output.
package child

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"syscall"
	"time"

	"gpuenv/activate/internal/process"
)

const (
	maxLog = 1 << 20
	// A compiler's cache server may inherit the output and live on, so the output is not read to its end.
	drainTime = time.Second
)

// Result is how a program ended.
type Result struct {
	Status int    // as a shell gives it: 128 and the number of a signal
	Log    string // the end of its output, without escape sequences
}

// Run runs cmd to its end, and copies all that it prints to out. If out is a terminal, the program
// gets one too, so that it draws its progress. Signals that ask gpuenv to stop are passed on to it.
// The error is for a program that could not start, or context.Canceled after such a signal.
func Run(ctx context.Context, cmd *exec.Cmd, out io.Writer) (Result, error) {
	signals := make(chan os.Signal, 16)
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM} {
		if !signal.Ignored(s) { // as under nohup: the child inherits that
			signal.Notify(signals, s)
		}
	}
	defer signal.Stop(signals)
	if err := ctx.Err(); err != nil {
		return Result{}, err
	}
	reader, writer, err := openOutput(out)
	if err != nil {
		return Result{}, err
	}
	defer reader.Close()
	cmd.Stdout, cmd.Stderr = writer, writer
	err = cmd.Start()
	if writer.Close(); err != nil {
		return Result{}, err
	}
	logged := make(chan []byte, 1)
	go func() { logged <- relay(reader, out) }()
	signalled := wait(cmd, signals)
	_ = reader.SetReadDeadline(time.Now().Add(drainTime))

	result := Result{Status: cmd.ProcessState.ExitCode(), Log: withoutEscapes(<-logged)}
	if ending := cmd.ProcessState.Sys().(syscall.WaitStatus); ending.Signaled() {
		result.Status = 128 + int(ending.Signal())
	}
	if signalled {
		return result, context.Canceled
	}
	return result, ctx.Err()
}

func wait(cmd *exec.Cmd, signals <-chan os.Signal) (signalled bool) {
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case s := <-signals:
			if signalled = true; !process.TypedAtTerminal(s) {
				_ = cmd.Process.Signal(s) // it may have ended
			}
		case <-ended:
			return signalled
		}
	}
}

func openOutput(out io.Writer) (reader, writer *os.File, err error) {
	if file, ok := out.(*os.File); ok {
		if reader, writer, err = openTerminalLike(file); err == nil {
			return reader, writer, nil
		}
	}
	return os.Pipe()
}

// relay copies the program's output to out, and returns the end of it.
// It goes on reading even if out fails, as the program would block otherwise.
func relay(from *os.File, out io.Writer) (log []byte) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			n = readWaiting(from, buffer) // a slow reader of out must not cost the program's last lines
		}
		_, _ = out.Write(buffer[:n])
		if log = append(log, buffer[:n]...); len(log) > 2*maxLog {
			log = append(log[:0], log[len(log)-maxLog:]...)
		}
		if err != nil {
			return log
		}
	}
}

// readWaiting reads what a non-blocking file holds now, whatever its deadline.
func readWaiting(from *os.File, buffer []byte) (n int) {
	if raw, err := from.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), buffer) })
	}
	return max(n, 0)
}

func withoutEscapes(log []byte) string {
	return string(regexp.MustCompile(`\x1b\[[0-9;?]*[ -/]*[@-~]`).ReplaceAll(log, nil))
}
