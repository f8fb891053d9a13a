//go:build !linux

package isolate

import "gpuenv/resolver/problem"

// Run needs Linux.
func Run(Jail, string, []string, []string) (status int, err error) { return Resume(nil) }

// Resume needs Linux.
func Resume([]string) (status int, err error) {
	return 0, problem.BadInput("--isolate needs Linux's mount namespaces").Hint("run this on Linux")
}
