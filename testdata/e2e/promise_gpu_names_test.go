package e2e

import (
	"fmt"
	"regexp"
	"testing"
)

// Release 0.1.0 locked each of these names, and ParseGPU now refuses it or reads it otherwise.
func TestPromiseGuessedGPUStaysLocked(t *testing.T) {
	guesses := map[string]string{
		"RTX 2000": "sm_75", "RTX 3000": "sm_86", "NVIDIA RTX 4000": "sm_89", "RTX 5000": "sm_120",
		"RTX 5000 Blackwell": "sm_120", "Quadro RTX 5000 Ada": "sm_75", "A100/H100": "sm_80",
		"RTX 2000 SFF Ada": "sm_75",
	}
	eachRelease(t, func(t *testing.T, release pastRelease) {
		for name, sm := range guesses {
			t.Run(name, func(t *testing.T) {
				w := newWorld(t)
				w.write("gpuenv.toml", fmt.Sprintf("[libraries]\ncudart = \"13\"\n[target]\ngpus = [%q]\n", name))
				w.run(release.binary, "lock")
				files := w.read("gpuenv.toml") + w.read("gpuenv.lock")
				cause := `gpuenv.toml:\d: gpus: "` + regexp.QuoteMeta(name) + `" .*write .*its architecture`

				for _, args := range [][]string{{"lock", "--check"}, {"sync"}, {"list"}, {"lock"}} {
					said := w.exits(0, "gpuenv", args...).stderr
					w.match(said, `^warning: `+cause+`.*; the lock is for `+sm+`,`, `!(?s)gpus: .*gpus: `)
				}
				w.match(w.run("gpuenv", "run", "--locked", "probe", "libcudart.so.13"), `^loaded libcudart.so.13 `)
				w.run("gpuenv", "doctor")
				w.run("gpuenv", "why", "cudart")

				for _, args := range [][]string{{"lock", "--upgrade"}, {"add", "cublas"}} {
					w.match(w.exits(2, "gpuenv", args...).stderr, `^gpuenv: `+cause, `^hint: `)
				}
				w.exits(2, "gpuenv", "lock", "--gpus", name, "--driver", "580")
				if now := w.read("gpuenv.toml") + w.read("gpuenv.lock"); now != files {
					t.Errorf("the manifest or the lock was rewritten, and gained\n%s", linesMissing(now, files))
				}
				w.match(w.exits(0, "gpuenv", "lock", "--gpus", sm).stderr, `!gpus: `)
			})
		}
	})
}
