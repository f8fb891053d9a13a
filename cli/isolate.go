package cli

import (
	"cmp"
	"os"

	"gpuenv/activate/isolate"
	"gpuenv/activate/report"
	"gpuenv/resolver/problem"
)

// --isolate starts gpuenv a second time. That process must stay on its first
// thread, which alone has the parent's death signal, and only init is sure to run there.
func init() {
	if isolate.Resuming(os.Args) {
		status, err := isolate.Resume(os.Args)
		report.Failure(os.Stderr, err)
		os.Exit(cmp.Or(status, int(problem.StatusOf(err))))
	}
}
