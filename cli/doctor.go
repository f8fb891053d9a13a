package cli

import (
	"io"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"gpuenv/activate"
	"gpuenv/activate/doctor"
	"gpuenv/activate/environ"
	"gpuenv/resolver/problem"
)

func doctorCommand() command {
	return command{
		name:    "doctor",
		args:    "[FILE...] [-- CMD...]",
		summary: "name the GPU library that is wrong, or say that the stack is fine",
		about: `Works in any folder and changes nothing. Alone, it examines the driver and the
Python environment without running them: in a project as ` + "`gpuenv run`" + ` would
activate it, and elsewhere as this shell has it. A FILE is a program, a library
or a virtualenv. With a command, it runs it and judges what really loaded.
With --probe, it imports each framework and, where there is a GPU, computes on it.
The exit status is 1 only if it finds an error.`,
		examples: []string{
			"gpuenv doctor",
			"gpuenv doctor build/lib/libopencv_dnn.so",
			"gpuenv doctor -- python train.py",
			"gpuenv doctor --pid 4242",
			"gpuenv doctor --probe --report > report.md",
			"python train.py 2>&1 | gpuenv doctor --log -",
		},
		flags: []cli.Flag{
			&cli.StringFlag{Name: "log", Usage: "explain the error log or backtrace in `FILE`, or - for stdin"},
			&cli.IntFlag{Name: "pid", Usage: "examine the running process `N`", DefaultText: "none"},
			toggle("probe", "try each framework for real, in a process of its own"),
			&cli.IntFlag{
				Name: "timeout", Usage: "give each probe `SECONDS`", Value: int(doctor.DefaultProbeLimit / time.Second),
			},
			toggle("report", "write Markdown for a bug report, without user names, host names and secrets"),
		},
		json: true,
		run:  runDoctor,
	}
}

func runDoctor(c *call) error {
	request, err := doctorRequest(c)
	if err != nil {
		return err
	}
	if activation := doctor.Isolation(request); activation != nil {
		return c.runAgainIn(activation)
	}
	if c.options.IsSet("log") {
		log, err := openLog(c.options.String("log"))
		if err != nil {
			return err
		}
		defer log.Close()
		request.Log = log
	}
	result, err := doctor.Examine(request)
	if err != nil {
		return err
	}
	switch {
	case c.wantsJSON():
		err = c.printJSON(result)
	case c.options.Bool("report"):
		err = result.WriteMarkdown(c.out, release)
		c.settings.Report.Info("Names and secrets of the usual forms are removed; read the report before you post it")
	default:
		err = result.Print(c.out, c.settings.Report.Level)
	}
	if err == nil && result.Failed() {
		return exitStatus(problem.StatusRefused)
	}
	return err
}

// runAgainIn repeats the whole command line in an activation.
func (c *call) runAgainIn(a *activate.Activation) error {
	self, err := os.Executable()
	if err == nil && c.startedIn != "" {
		err = os.Chdir(c.startedIn) // -C will be applied again
	}
	if err != nil {
		return problem.Failed("gpuenv cannot start itself again: %w", err).Hint("use `gpuenv run -- gpuenv doctor ...`")
	}
	return passOnStatus(a.Exec(append([]string{self}, os.Args[1:]...)))
}

func doctorRequest(c *call) (doctor.Request, error) {
	request := doctor.Request{
		Settings: c.settings, Env: environ.Parse(os.Environ()),
		Files: c.args, PID: c.options.Int("pid"), Command: c.rest, Output: c.data,
		Probe: c.options.Bool("probe"), ProbeLimit: time.Duration(c.options.Int("timeout")) * time.Second,
	}
	if c.wantsJSON() || c.options.Bool("report") {
		request.Output = os.Stderr
	}
	hasPID := c.options.IsSet("pid")
	isRunning := hasPID || len(c.rest) > 0
	switch {
	case c.wantsJSON() && c.options.Bool("report"):
		return request, c.misuse("choose --json or --report")
	case request.Probe && isRunning:
		return request, c.misuse("--probe starts its own processes, so it takes no command and no --pid")
	case c.options.IsSet("timeout") && (!request.Probe || request.ProbeLimit <= 0):
		return request, c.misuse("--timeout needs --probe, and a number of seconds above 0")
	case c.rest != nil && len(c.rest) == 0:
		return request, c.misuse("there is no command after --")
	case hasPID && request.PID <= 0:
		return request, c.misuse("--pid needs a process's number")
	case hasPID && len(c.rest) > 0, isRunning && len(c.args) > 0:
		return request, c.misuse("name files, a process or a command, but only one of them")
	}
	return request, nil
}

func openLog(name string) (io.ReadCloser, error) {
	if name == "-" {
		return io.NopCloser(os.Stdin), nil
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, problem.BadInput("--log: %w", err).Hint("name a text file, or - for the standard input")
	}
	return file, nil
}
