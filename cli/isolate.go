package cli

import (
	"cmp"
	"os"

	"gpuenv/activate/isolate"
	"gpuenv/activate/report"
	"gpuenv/resolver/problem"
)

// --isolate starts gpuenv a second time. That process must do its work on its first thread, as only that thread has
// the parent-death signal. Go guarantees the first thread only to init functions.
func init() {
	if isolate.Resuming(os.Args) {
		status, err := isolate.Resume(os.Args)
		report.Failure(os.Stderr, err)
		os.Exit(cmp.Or(status, int(problem.StatusOf(err))))
	}
}
