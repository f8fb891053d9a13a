package cli

import (
	"os"

	"github.com/urfave/cli/v2"

	"gpuenv/activate/doctor"
	"gpuenv/activate/environ"
	"gpuenv/resolver/problem"
)

func whichCommand() command {
	return command{
		name:    "which",
		args:    "SONAME",
		summary: "show the file that a library's name resolves to, and why",
		about: `Prints the winner, the rule that decided and the copies that lost, with the
versions that the files themselves state. It runs nothing and works in any
folder. The exit status is 1 if the name does not resolve.`,
		examples: []string{
			"gpuenv which libcuda.so.1",
			"gpuenv which libcudnn.so.8 --for build/lib/libopencv_dnn.so",
		},
		flags: []cli.Flag{&cli.StringFlag{Name: "for", Usage: "resolve it as the program or library `FILE` would"}},
		json:  true,
		run:   runWhich,
	}
}

func runWhich(c *call) error {
	if len(c.args) != 1 || len(c.rest) > 0 {
		return c.misuse("`gpuenv which` needs one library's name, such as libcudnn.so.9")
	}
	answer, err := doctor.Which(c.settings, environ.Parse(os.Environ()), c.args[0], c.options.String("for"))
	if err != nil {
		return err
	}
	if c.wantsJSON() {
		err = c.printJSON(answer)
	} else {
		err = answer.Print(c.out)
	}
	if err == nil && answer.Winner == nil {
		return exitStatus(problem.StatusRefused)
	}
	return err
}
