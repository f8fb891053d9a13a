//go:build linux

package e2e

import (
	"os"
	"strings"
	"testing"
)

const (
	showSignals = ` grep -E '^Sig(Ign|Blk)' /proc/self/status`
	// These are the signals of which Go's runtime keeps the caller's choice.
	keptSignals = `env --ignore-signal=HUP,INT,TSTP,TTIN,TTOU --block-signal=USR1,USR2,PIPE,ALRM,WINCH `
	// The manual gives this for the others.
	otherSignals = ` env --ignore-signal=USR1,PIPE,QUIT --block-signal=TERM`
)

func TestRunKeepsTheCallersSignals(t *testing.T) {
	t.Parallel()
	for _, run := range []string{"gpuenv run -q", "gpuenv run -q --isolate"} {
		t.Run(run, func(t *testing.T) {
			w := newWorld(t)
			if w.finish(w.command("sh", "-c", keptSignals+"true")).status != 0 {
				t.Skip("this env cannot set signals")
			}
			w.write("gpuenv.toml", lockedCuDNN)
			shell := func(code string) string { return w.run("sh", "-c", code) }
			if strings.Contains(run, "--isolate") {
				if _, err := os.Stat("/etc/ld.so.cache"); err != nil {
					t.Skip("this host has no loader cache")
				}
				shell = func(code string) string { return w.succeed(w.asNobody("", "", "sh", "-c", code)) }
			}
			want := shell(keptSignals + showSignals)
			for _, start := range []string{"cold", "warm"} {
				if got := shell(keptSignals + run + showSignals); got != want {
					t.Errorf("a %s start gave\n%swant\n%s", start, got, want)
				}
			}
			if got, want := shell(run+otherSignals+showSignals), shell(otherSignals+showSignals); got != want {
				t.Errorf("with env inside:\n%swant\n%s", got, want)
			}
		})
	}
}
