package e2e

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"gpuenv/activate/host"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

func init() {
	// locked wants each GPU library that the last probe listed to be at its locked version, and loaded once.
	addCommand("locked [ENV]", 0, func(ts *testscript.TestScript, args []string) {
		ts.Check(checkLocked(ts.MkAbs(lockfile.Name), append(args, "default")[0], ts.ReadFile("stdout")))
	})
}

func checkLocked(lockPath, env, probed string) error {
	text, err := os.ReadFile(lockPath)
	if err != nil {
		return err
	}
	lock, err := lockfile.Parse(text)
	if err != nil {
		return err
	}
	stack, _ := lock.Stack(env, host.Platform())
	seen := map[string]bool{}
	for _, line := range regexp.MustCompile(`(?m)^loaded (\S+) (\S+) .*$`).FindAllStringSubmatch(probed, -1) {
		soname := line[1]
		component, isNVIDIAs := nvidia.OfLibrary(soname)
		if !isNVIDIAs {
			continue
		}
		loaded := version.MustParse(line[2])
		if !slices.ContainsFunc(stack.Components, func(c lockfile.Component) bool { return c.Name == component.Name && loaded.HasPrefix(c.Version) }) {
			return fmt.Errorf("not the locked version: %s", line[0])
		}
		if seen[soname] {
			return fmt.Errorf("%s is loaded twice", soname)
		}
		seen[soname] = true
	}
	if len(seen) == 0 {
		return fmt.Errorf("no GPU library is loaded in:\n%s", strings.TrimSpace(probed))
	}
	return nil
}
