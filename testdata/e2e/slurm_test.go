package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"gpuenv/testdata/standin"
)

// The steps are those of docs/clusters-and-containers.md.
func TestSlurmRunsSixteenTasksFromOneStore(t *testing.T) {
	t.Parallel()
	needTools(t, "srun", "sinfo", "slurmd", "slurmctld", "munged", "ip")
	w := newWorld(t)
	w.write("gpuenv.toml", lockedCuDNN+"[target]\ndriver = \"535\"\ngpus = [\"A100\"]\n")
	w.run("gpuenv", "sync") // on the login node, which has no driver
	w.unsetenv("GPUENV_INDEX")

	node := standin.Host{Driver: "535.104.05", GPUs: []standin.GPU{{Name: "NVIDIA A100", Capability: "8.0"}}}
	node.Write(t, w.root+"/node")
	w.setenv("GPUENV_SYSROOT", w.root+"/node")
	cluster, err := os.ReadFile("../slurm/cluster.sh")
	w.check(err)
	standin.Tree{"cluster.sh": {Data: cluster, Executable: true}}.Write(t, w.root)
	before := snapshot(t, w.getenv("HOME"))

	said := w.succeed(w.asNobody("--net --pid --fork --kill-child --mount-proc", `
		ip link set lo up
		ip address add 127.0.0.2/8 dev lo # with 127.0.0.1 alone, getaddrinfo takes IPv4 as absent
		for folder in "$HOME" "$PWD"; do mount --bind -o ro "$folder" "$folder"; done
		cd "$PWD"`,
		w.root+"/cluster.sh", w.root+"/slurm", "srun", "--ntasks=16", "--label",
		"gpuenv", "run", "--locked", "--offline", "--", "probe", "libcudnn.so", "call:cudnnConvolutionForward", "libcuda.so"))

	for task := range 16 {
		w.match(said, fmt.Sprintf(`^ ?%d: cudnnConvolutionForward = 0$`, task),
			fmt.Sprintf(`^ ?%d: loaded libcudnn.so.8 8.9.7.29 %s/`, task, w.getenv("GPUENV_HOME")),
			fmt.Sprintf(`^ ?%d: loaded libcuda.so.1 535.104.05 `, task))
	}
	if strings.Count(said, "loaded libcudnn.so.8 ") != 16 || snapshot(t, w.getenv("HOME")) != before {
		t.Errorf("want 16 tasks, and the home as it was:\n%s", said)
	}
}
