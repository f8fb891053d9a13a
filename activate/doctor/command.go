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

	"gpuenv/activate/internal/paths"
	"gpuenv/resolver/problem"
)

// outcome is how a watched command ended.
type outcome struct {
	ending              string // in words
	failed, interrupted bool
	clues               []clue
	images              []*image
}

const (
	pollInterval = 20 * time.Millisecond
	traceOutput  = "LD_DEBUG_OUTPUT"
)

// examineCommand runs a command with the loader's own tracing on. That covers its children, and survives a crash.
func (e *exam) examineCommand(argv []string, output io.Writer) (*outcome, error) {
	traces, err := os.MkdirTemp("", "gpuenv-doctor-")
	if err != nil {
		return nil, problem.Failed("there is no room for the loader's trace: %w", err).Hint("set TMPDIR to a folder that you can write")
	}
	defer os.RemoveAll(traces)
	run, err := e.watch(argv, output, filepath.Join(traces, "trace"))
	if err != nil {
		return nil, err
	}
	for _, name := range paths.NamesIn(traces) {
		run.images = append(run.images, readTrace(filepath.Join(traces, name), e.dir)...)
	}
	python := e.defaultPython()
	for _, i := range run.images {
		if i.usesGPU {
			python = cmp.Or(e.pythonSeenIn(i), python)
		}
	}
	e.system.Replaced = nil // the command ran on the files as they are
	e.usePython(python)
	e.checked = append(e.checked, fmt.Sprintf("%s, which %s", filepath.Base(argv[0]), run.ending))
	e.checkDriver()
	for _, i := range run.images {
		e.checkImage(i, run.failed)
	}
	// A failure that left no trace in the loader may still have a cause that the files show.
	if len(run.clues) > 0 && len(e.absences) == 0 && !e.hasError() {
		e.checkEnvironment()
	}
	return run, nil
}

func (e *exam) watch(argv []string, output io.Writer, trace string) (*outcome, error) {
	program := argv[0]
	if !strings.Contains(program, "/") {
		if program = cmp.Or(e.onPath(program)...); program == "" {
			return nil, problem.BadInput("%s: command not found", argv[0]).Hint("name a program that is on PATH, or give its path")
		}
	}
	env := maps.Clone(e.env)
	env["LD_DEBUG"], env[traceOutput] = "files,libs", trace
	var errorLog logReader
	cmd := exec.Command(program, argv[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = env.Pairs(), os.Stdin, output, io.MultiWriter(&errorLog, os.Stderr)
	cmd.WaitDelay = 2 * time.Second // for a child that outlives the command and keeps its output open
	// Ctrl-C reaches the command through the terminal. It ends only that, so what had loaded is still reported.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM)
	if !signal.Ignored(os.Interrupt) { // as in a script's background job: the command inherits that
		signal.Notify(signals, os.Interrupt)
	}
	defer signal.Stop(signals)
	if err := cmd.Start(); err != nil {
		return nil, problem.BadInput("%s cannot be started: %w", argv[0], err).Hint("check that it exists and is executable")
	}
	done := make(chan struct{})
	go func() {
		_ = cmd.Wait() // ProcessState says how it ended
		close(done)
	}()
	run := follow(cmd.Process, signals, done)
	run.failed, run.clues = !cmd.ProcessState.Success() && !run.interrupted, errorLog.finish().clues
	run.ending = fmt.Sprint("exited with status ", cmd.ProcessState.ExitCode())
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		run.ending = fmt.Sprintf("was killed by signal %d (%v)", int(status.Signal()), status.Signal())
	}
	return run, nil
}

// follow passes signals on and watches, through /proc, the descendants that were started with the tracing variables removed.
func follow(root *os.Process, signals <-chan os.Signal, done <-chan struct{}) *outcome {
	run, latest := &outcome{}, map[int]*image{}
	for ticker := time.NewTicker(pollInterval); ; {
		select {
		case <-done:
			for _, pid := range slices.Sorted(maps.Keys(latest)) {
				run.images = append(run.images, latest[pid])
			}
			return run
		case received := <-signals:
			if run.interrupted = true; received != os.Interrupt || !term.IsTerminal(int(os.Stdin.Fd())) {
				_ = root.Signal(received) // it may just have ended
			}
		case <-ticker.C:
		}
		for _, pid := range descendants(root.Pid) {
			if variables, err := os.ReadFile(procFile(pid, "environ")); err != nil || strings.Contains(string(variables), traceOutput+"=") {
				continue
			}
			if s, err := takeSnapshot(pid); err == nil && s.usesGPU {
				latest[pid] = &s.image
			}
		}
	}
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

// explainOutcome explains what the command printed and, where nothing accounts for its failure, says so.
func (e *exam) explainOutcome(run *outcome) {
	explained := e.explain(run.clues, run.failed)
	for _, f := range e.findings {
		f.happened = f.happened || run.failed
	}
	if !run.failed || explained || e.hasError() {
		return
	}
	f := Finding{Kind: notTheStack, Severity: info, Summary: "the command " + run.ending + ", but the GPU libraries that it loaded fit together"}
	if len(e.libraries) == 0 {
		f.Summary = "the command " + run.ending + " before it loaded any GPU library"
	}
	f.Fix = advice("look in the program itself; an error of the GPU shows at its own line with", "export CUDA_LAUNCH_BLOCKING=1")
	e.add(f)
}
