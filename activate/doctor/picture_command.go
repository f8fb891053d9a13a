package doctor

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"gpuenv/activate/doctor/internal/probe"
	"gpuenv/activate/internal/paths"
	"gpuenv/resolver/problem"
)

// run is a command that was watched to its end.
type run struct {
	title       string
	state       *os.ProcessState
	interrupted bool // by the user
	timedOut    bool
	log         logFacts // of its standard error
	images      []*image

	probed *subject // nil unless it is a probe
	steps  []probe.Step
}

func (r *run) failed() bool { return !r.state.Success() && !r.interrupted }

// ending says how the command ended, to follow its title.
func (r *run) ending() string {
	status, _ := r.state.Sys().(syscall.WaitStatus)
	switch {
	case r.timedOut:
		return "did not end within its time limit"
	case status.Signaled():
		return fmt.Sprintf("was killed by signal %d (%v)", int(status.Signal()), status.Signal())
	}
	return fmt.Sprint("exited with status ", r.state.ExitCode())
}

const (
	pollInterval = 20 * time.Millisecond
	traceOutput  = "LD_DEBUG_OUTPUT"
)

// addCommand runs a command, and adds what it and its children loaded.
func (p *picture) addCommand(argv []string, output io.Writer) error {
	program := p.findProgram(argv[0])
	if program == "" {
		return problem.BadInput("%s: command not found", argv[0]).
			Hint("name a program that is on PATH, or give its path")
	}
	cmd := exec.Command(program, argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, output, os.Stderr
	r, err := p.watch(cmd, 0)
	if err != nil {
		return err
	}
	python := p.defaultPython()
	for _, i := range r.images {
		if i.usesGPU {
			python = cmp.Or(p.pythonSeenIn(i), python)
		}
	}
	p.system.Replaced = nil // the command ran on the files as they are
	p.addPython(python)
	p.addDriver()
	p.addRun(r)
	// A failure that left no trace in the loader may still have a cause that the files show.
	tellsOfFault := slices.ContainsFunc(r.log.clues, func(c clue) bool { return c.role != noise })
	if r.failed() && tellsOfFault && !slices.ContainsFunc(observe(p), isError) {
		p.addEnvironment()
	}
	return nil
}

func isError(o observation) bool { return o.judged().severity == failure }

func (p *picture) addRun(r *run) {
	p.runs = append(p.runs, r)
	for _, i := range r.images {
		p.addImage(i, r)
	}
}

// watch runs a command with the loader's own tracing on. That covers its children, and survives a crash.
// With a time limit, the command must lead a process group of its own.
func (p *picture) watch(cmd *exec.Cmd, limit time.Duration) (*run, error) {
	traces, err := os.MkdirTemp("", "gpuenv-doctor-")
	if err != nil {
		return nil, problem.Failed("there is no room for the loader's trace: %w", err).
			Hint("set TMPDIR to a folder that you can write")
	}
	defer os.RemoveAll(traces)
	env := maps.Clone(p.env)
	env["LD_DEBUG"], env[traceOutput] = "files,libs", filepath.Join(traces, "trace")
	var errorLog logReader
	cmd.Env, cmd.Stderr = env.Pairs(), io.MultiWriter(&errorLog, cmd.Stderr)
	cmd.WaitDelay = 2 * time.Second // for a child that outlives the command and keeps its output open

	// Ctrl-C ends only the command, so what had loaded is still reported.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	if !signal.Ignored(os.Interrupt) { // as in a script's background job: the command inherits that
		signal.Notify(signals, os.Interrupt)
	}
	defer signal.Stop(signals)
	if err := cmd.Start(); err != nil {
		return nil, problem.BadInput("%s cannot be started: %w", cmd.Path, err).
			Hint("check that it exists and is executable")
	}
	r := follow(cmd, signals, limit)
	r.title, r.log = filepath.Base(cmd.Path), errorLog.finish()
	for _, name := range paths.NamesIn(traces) {
		r.images = append(r.images, readTrace(filepath.Join(traces, name), p.dir)...)
	}
	return r, nil
}

// follow waits for a command and passes signals on. It watches, through /proc, the descendants that are not traced.
func follow(cmd *exec.Cmd, signals <-chan os.Signal, limit time.Duration) *run {
	done := make(chan struct{})
	go func() {
		_ = cmd.Wait() // ProcessState says how it ended
		close(done)
	}()
	var deadline <-chan time.Time
	if limit > 0 {
		deadline = time.After(limit)
	}
	r, untraced := &run{}, map[int]*image{}
	for ticker := time.NewTicker(pollInterval); ; {
		select {
		case <-done:
			r.state = cmd.ProcessState
			for _, pid := range slices.Sorted(maps.Keys(untraced)) {
				r.images = append(r.images, untraced[pid])
			}
			return r
		case <-deadline:
			r.timedOut = true
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // it may just have ended
		case received := <-signals:
			r.interrupted = true
			gotItFromTerminal := received == os.Interrupt && term.IsTerminal(int(os.Stdin.Fd()))
			if limit > 0 {
				_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
			} else if !gotItFromTerminal {
				_ = cmd.Process.Signal(received)
			}
		case <-ticker.C:
		}
		for _, pid := range filter(descendants(cmd.Process.Pid), isUntraced) {
			if s, err := takeSnapshot(pid); err == nil && s.usesGPU {
				untraced[pid] = &s.image
			}
		}
	}
}

func isUntraced(pid int) bool {
	variables, err := os.ReadFile(procFile(pid, "environ"))
	return err == nil && !strings.Contains(string(variables), traceOutput+"=")
}

func descendants(root int) []int {
	all := []int{root}
	for i := 0; i < len(all); i++ {
		for _, task := range paths.NamesIn(procFile(all[i], "task")) {
			children, _ := os.ReadFile(procFile(all[i], "task/"+task+"/children")) // it may have ended
			for _, word := range strings.Fields(string(children)) {
				pid, _ := strconv.Atoi(word)
				all = appendOnce(all, pid)
			}
		}
	}
	return all
}
