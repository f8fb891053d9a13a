package main

import (
	"fmt"
	"time"
)

// attachedPython measures what attaching adds to the start of a Python that uses no GPU library.
// Such a start opens none of the stack's files, so the stack is empty and the row needs no index.
func (b *bench) attachedPython() {
	const target = 3 * time.Millisecond
	in := tool{dir: b.scratch("python"), env: []string{"GPUENV_HOME=" + b.scratch("python-home"), "GPUENV_OFFLINE=1", "PYTHONDONTWRITEBYTECODE="}}
	write(b.scratch("python/gpuenv.toml"), "")
	for _, venv := range []string{".venv", "plain"} {
		in.with("python3", "-m", "venv", "--without-pip", venv).run()
	}
	in.with(b.gpuenv, "attach").run()
	start := func(venv string, before ...string) func(int) sample {
		return func(int) sample {
			return in.with(before...).with(b.scratch("python/"+venv+"/bin/python"), "-c", "pass").run()
		}
	}
	times := medians(101, start(".venv"), start("plain"), start(".venv", b.gpuenv, "run"), start("plain", b.gpuenv, "run"))
	row := func(measure string, attached, plain sample) {
		added := attached.wall - plain.wall
		fmt.Fprintf(b.table, "%s\t%v\t%v\tunattached\t+%v (CPU +%v)\t+%v\t%s\n", measure, rounded(attached.wall), rounded(plain.wall),
			rounded(added), rounded(attached.cpu-plain.cpu), target, verdict(added <= target))
	}
	row("attached python -c pass", times[0], times[1])
	row("  under gpuenv run", times[2], times[3])
}
