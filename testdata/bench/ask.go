package main

import (
	"fmt"
	"os"
	"time"

	"gpuenv/resolver/lockfile"
)

// askedSets are small and large projects. Each resolves at the first try.
var askedSets = []string{"torch", "ultralytics", "transformers[torch]", "vllm"}

// againstCompile measures what a first lock adds to uv's own answer. uv asks the index that it is set up with.
func (b *bench) againstCompile() {
	const limit = 300 * time.Millisecond
	// gpuenv itself reads only this folder, so the libraries are left to their wheels.
	empty := b.scratch("no-archives")
	check(os.MkdirAll(empty+"/cuda/redist", 0o777))
	for _, requirement := range askedSets {
		dir := b.scratch("ask/" + requirement)
		write(dir+"/requirements.txt", requirement+"\n")
		write(dir+"/.python-version", "3.12\n")
		command("python3", "-m", "venv", "--without-pip", dir+"/.venv").run()
		compile := command(b.uv, "pip", "compile", "-q", "requirements.txt", "--python", "/usr/bin/python3", "--python-version", "3.12",
			"--python-platform", "x86_64-manylinux_2_35", "--no-build").in(dir)
		lock := tool{dir: dir, argv: []string{b.gpuenv, "lock"}, env: []string{
			"PATH=" + b.cached("uv/bin") + ":" + os.Getenv("PATH"), "GPUENV_HOME=" + b.scratch("home"),
			"GPUENV_INDEX=" + empty, "GPUENV_PYPI=" + empty, "GPUENV_CONDA=" + empty,
		}}
		compile.run()
		warm := medians(5, func(int) sample { return compile.run() }, func(int) sample {
			check(os.RemoveAll(dir + "/gpuenv.toml"))
			check(os.RemoveAll(dir + "/gpuenv.lock"))
			first := lock.run()
			if !isAnswered(dir) {
				panic("uv did not answer:\n" + first.output)
			}
			return first
		})
		added := warm[1].wall - warm[0].wall
		fmt.Fprintf(b.table, "first lock, %s\t%v\t%v\tuv pip compile\t%+.2f s (%+.2f s of CPU)\t+%g s\t%s\n", requirement, rounded(warm[1].wall),
			rounded(warm[0].wall), added.Seconds(), (warm[1].cpu - warm[0].cpu).Seconds(), limit.Seconds(), verdict(added <= limit))
	}
}

func isAnswered(dir string) bool {
	lock := must(lockfile.Parse(must(os.ReadFile(dir + "/" + lockfile.Name))))
	return lock.Stacks[0].Answer != nil && len(lock.Stacks[0].Answer.Packages) > 0
}
