package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"gpuenv/resolver/artifact"
)

type scriptCommand = func(ts *testscript.TestScript, negated bool, args []string)

// scriptCommands may be added to from any file's init.
var scriptCommands = map[string]scriptCommand{}

// addCommand registers a command that cannot be negated. The usage line starts with its name.
func addCommand(usage string, fewestArgs int, run func(ts *testscript.TestScript, args []string)) {
	scriptCommands[strings.Fields(usage)[0]] = func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < fewestArgs {
			ts.Fatalf("usage: %s", usage)
		}
		run(ts, args)
	}
}

type counterKey struct{}

func TestScript(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:           "../script",
		Cmds:          scriptCommands,
		UpdateScripts: os.Getenv("UPDATE") != "",
		Condition: func(name string) (bool, error) {
			if name != "root" {
				return false, fmt.Errorf("unknown condition %q", name)
			}
			return os.Geteuid() == 0, nil
		},
		Setup: func(e *testscript.Env) error {
			env, stop := baseEnv(e.WorkDir, func(request string) { t.Errorf("%s: a request left loopback: %s", e.WorkDir, request) })
			e.Defer(stop)
			requests := new(counter)
			server := requests.serve(defaultIndex)
			e.Defer(server.Close)
			e.Values[counterKey{}] = requests
			e.Vars = append(append(e.Vars, env...), "SERVER="+server.URL)
			return nil
		},
	})
}

func init() {
	addCommand("status N PROGRAM ARG...", 2, func(ts *testscript.TestScript, args []string) {
		status, err := 0, ts.Exec(args[1], args[2:]...)
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			status, err = exit.ExitCode(), nil
		}
		ts.Check(err)
		if strconv.Itoa(status) != args[0] {
			ts.Fatalf("exit status %d, want %s", status, args[0])
		}
	})
	addCommand("serve VARIABLE DIR", 2, func(ts *testscript.TestScript, args []string) {
		server := ts.Value(counterKey{}).(*counter).serve(ts.MkAbs(args[1]))
		ts.Defer(server.Close)
		ts.Setenv(args[0], server.URL)
	})
	addCommand("requests [N]", 0, func(ts *testscript.TestScript, args []string) {
		wantCount(ts, "requests", ts.Value(counterKey{}).(*counter).all.Swap(0), args)
	})
	addCommand("downloads [N]", 0, func(ts *testscript.TestScript, args []string) {
		wantCount(ts, "downloads", ts.Value(counterKey{}).(*counter).archives.Swap(0), args)
	})
	addCommand("snapshot DIR FILE", 2, func(ts *testscript.TestScript, args []string) {
		ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(snapshot(ts, ts.MkAbs(args[0]))), 0o644))
	})
	addCommand("sha256 VARIABLE FILE", 2, func(ts *testscript.TestScript, args []string) {
		ts.Setenv(args[0], artifact.Sum([]byte(ts.ReadFile(args[1]))).String())
	})
	addCommand("capture VARIABLE", 1, func(ts *testscript.TestScript, args []string) {
		ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
	})
	addCommand("expand FILE...", 1, func(ts *testscript.TestScript, args []string) {
		for _, name := range args {
			ts.Check(os.WriteFile(ts.MkAbs(name), []byte(os.Expand(ts.ReadFile(name), ts.Getenv)), 0o644))
		}
	})
}

func wantCount(ts *testscript.TestScript, what string, got int64, args []string) {
	if len(args) > 0 && strconv.FormatInt(got, 10) != args[0] {
		ts.Fatalf("%d %s, want %s", got, what, args[0])
	}
}
