package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// Each shell runs on a terminal, and gets keys as a person would type them.
func TestCompletionInRealShells(t *testing.T) {
	t.Parallel()
	lines := [][2]string{
		{"gpuenv expo\tcyc\t--plat\t", "gpuenv export cyclonedx --platform"},
		{"gpuenv -q store ver\t--rep\t", "gpuenv -q store verify --repair"},
		{"gpuenv add nvjit\t--env=leg\t", "gpuenv add nvjitlink --env=legacy"},
		{"gpuenv rpath trai\t-e leg\t", "gpuenv rpath trainer -e legacy"},
		{"gpuenv -C subf\t", "gpuenv -C subfolder"},
		{"gpuenv run --isol\t-- sha256s\t", "gpuenv run --isolate -- sha256sum"},
	}
	for _, shell := range []struct{ start, setup string }{
		{"bash --norc", `source <(gpuenv completion bash)`},
		{"zsh -f", `autoload compinit; compinit -u -D; source <(gpuenv completion zsh)`},
		{"fish --no-config", `set -g fish_autosuggestion_enabled 0; gpuenv completion fish | source`},
	} {
		name := strings.Fields(shell.start)[0]
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			needTools(t, "tmux", name)
			w := newWorld(t)
			w.write("gpuenv.toml", "[env.legacy.libraries]\ncuda = \"11.8\"\n")
			w.write("trainer", "")
			w.write("subfolder/file", "")
			w.write("subfile", "")
			tmux := func(args ...string) string {
				return w.run("tmux", slices.Concat([]string{"-S", w.root + "/tmux", "-f", "/dev/null"}, args)...)
			}
			typeLine := func(keys, want string) {
				t.Helper()
				tmux("send-keys", "-l", keys)
				for deadline := time.Now().Add(30 * time.Second); !strings.Contains(tmux("capture-pane", "-p"), want); time.Sleep(20 * time.Millisecond) {
					if time.Now().After(deadline) {
						t.Fatalf("%q did not give %q:\n%s", keys, want, tmux("capture-pane", "-p"))
					}
				}
			}
			tmux(append([]string{"new-session", "-d", "-x", "200", "-y", "50"}, strings.Fields(shell.start)...)...)
			defer tmux("kill-server")
			typeLine(shell.setup+"; printf 'set%s\\n' up\n", "setup")
			for i, line := range lines {
				typeLine(line[0], line[1])
				typeLine(fmt.Sprintf("\x15printf 'next%%s\\n' %d\n", i), fmt.Sprint("next", i))
			}
		})
	}
}

func TestManPageRenders(t *testing.T) {
	t.Parallel()
	needTools(t, "man")
	w := newWorld(t)
	page := inCheckout(t, "man", "--warnings", "--local-file", "docs/gpuenv.1")
	got := w.finish(page)
	if got.status != 0 || got.stderr != "" {
		t.Errorf("status %d: %s", got.status, got.stderr)
	}
	w.match(got.stdout, `gpuenv export \[options\] FORMAT`, `^EXIT STATUS`)
}
