package cli

import (
	"io"
	"os"

	"github.com/urfave/cli/v2"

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
The exit status is 1 only if it finds an error.`,
		examples: []string{
			"gpuenv doctor",
			"gpuenv doctor build/lib/libopencv_dnn.so",
			"gpuenv doctor -- python train.py",
			"gpuenv doctor --pid 4242",
			"python train.py 2>&1 | gpuenv doctor --log -",
		},
		flags: []cli.Flag{
			&cli.StringFlag{Name: "log", Usage: "explain the error log or backtrace in `FILE`, or - for stdin"},
			&cli.IntFlag{Name: "pid", Usage: "examine the running process `N`", DefaultText: "none"},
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
	if c.wantsJSON() {
		err = c.printJSON(result)
	} else {
		err = result.Print(c.out, c.settings.Report.Level)
	}
	if err == nil && result.Failed() {
		return exitStatus(problem.StatusRefused)
	}
	return err
}

func doctorRequest(c *call) (doctor.Request, error) {
	request := doctor.Request{
		Settings: c.settings, Env: environ.Parse(os.Environ()),
		Files: c.args, PID: c.options.Int("pid"), Command: c.rest, Output: c.data,
	}
	if c.wantsJSON() {
		request.Output = os.Stderr
	}
	switch hasPID := c.options.IsSet("pid"); {
	case c.rest != nil && len(c.rest) == 0:
		return request, c.misuse("there is no command after --")
	case hasPID && request.PID <= 0:
		return request, c.misuse("--pid needs a process's number")
	case hasPID && len(c.args)+len(c.rest) > 0 || len(c.args) > 0 && len(c.rest) > 0:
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
