package child

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func TestRunShowsAndKeepsBothStreams(t *testing.T) {
	var shown strings.Builder
	got, err := Run(t.Context(), exec.Command("sh", "-c", `echo out; printf '\033[31merr\033[0m\n' >&2; exit 7`), &shown)
	if want := (Result{7, "out\nerr\n"}); err != nil || got != want || !strings.Contains(shown.String(), "\x1b[31merr") {
		t.Errorf("got %+v and %v, and %q was shown", got, err, shown.String())
	}
}

func TestRunKeepsOnlyTheEndOfALongLog(t *testing.T) {
	got, err := Run(t.Context(), exec.Command("sh", "-c", "head -c 9000000 /dev/zero; echo end"), io.Discard)
	if err != nil || len(got.Log) > 2*maxLog || !strings.HasSuffix(got.Log, "end\n") {
		t.Errorf("got %d bytes and %v", len(got.Log), err)
	}
}

func TestRunDoesNotWaitForWhatTheProgramLeavesRunning(t *testing.T) {
	reader, writer, _ := os.Pipe()
	defer reader.Close()
	defer writer.Close() // which ends the cat
	cmd := exec.Command("sh", "-c", "cat <&3 & echo done")
	cmd.ExtraFiles = []*os.File{reader}
	if got, err := Run(t.Context(), cmd, io.Discard); err != nil || got.Log != "done\n" {
		t.Errorf("got %+v and %v", got, err)
	}
}

// terminator sends this process SIGTERM once the program has printed "ready".
type terminator struct{}

func (terminator) Write(text []byte) (int, error) {
	if strings.Contains(string(text), "ready") {
		return len(text), syscall.Kill(os.Getpid(), syscall.SIGTERM)
	}
	return len(text), nil
}

func TestRunPassesOnASignalAndWaits(t *testing.T) {
	cmd := exec.Command("sh", "-c", "trap 'echo tidied; exit 9' TERM; echo ready; while :; do sleep 0.05; done")
	got, err := Run(t.Context(), cmd, terminator{})
	if !errors.Is(err, context.Canceled) || got != (Result{9, "ready\ntidied\n"}) {
		t.Errorf("got %+v and %v", got, err)
	}
}

func TestRunGivesATerminalOnlyForATerminal(t *testing.T) {
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skip(err)
	}
	defer terminal.Close()
	if _, _, err := openTerminalLike(terminal); errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	}
	for out, want := range map[io.Writer]int{terminal: 0, io.Discard: 1} {
		got, err := Run(t.Context(), exec.Command("sh", "-c", "echo text; test -t 1 && test -t 2"), out)
		if err != nil || got.Status != want || !strings.HasPrefix(got.Log, "text") {
			t.Errorf("got %+v and %v, want status %d", got, err, want)
		}
	}
}
