package activate

import (
	"strings"
	"testing"

	"gpuenv/activate/wheels"
	"gpuenv/resolver/lockfile"
)

func TestWarningAboutWheelsThatAreNotInstalledYet(t *testing.T) {
	const override, open = "nvidia-cudnn-cu12 is not installed yet", "torch 2.4.0 is not installed yet"
	overriding := func(o *observation) { o.stack.Components[0].Overrides = []string{"torch 2.4.0 pins 9.1.0.70"} }
	installed := func(o *observation) { o.python.packages = []string{"torch"} }
	redirected := func(o *observation) { o.python.wheels.Redirected = []wheels.Mix{{Locked: o.stack.Components[0]}} }
	chosen := func(o *observation) { o.stack.Frameworks[0].Chosen = true }
	provisional := func(o *observation) { o.stack.Components[0].Provisional = true }
	type changes = []func(*observation)
	for name, test := range map[string]struct {
		changes             changes
		always, ifInstalled string
	}{
		"the lock has the pins":         {},
		"an override":                   {changes: changes{overriding}, always: override},
		"the framework is installed":    {changes: changes{overriding, installed}, ifInstalled: override},
		"the wheel is redirected":       {changes: changes{overriding, installed, redirected}},
		"gpuenv chose the build":        {changes: changes{chosen}, ifInstalled: open},
		"gpuenv guessed at a wheel":     {changes: changes{provisional}, ifInstalled: open},
		"the chosen build is installed": {changes: changes{chosen, installed}},
	} {
		o := observed("cudnn 9.5.1.17")
		o.stack.Frameworks = []lockfile.Framework{{Name: "torch", Version: "2.4.0"}}
		o.stack.Components[0].NeededBy = []string{"torch"}
		for _, change := range test.changes {
			change(&o)
		}
		a, _ := activated(o)
		always, _, _ := strings.Cut(strings.Join(a.Warnings, "\n"), ",")
		ifInstalled, _, _ := strings.Cut(a.IfInstalled, ",")
		if always != test.always || ifInstalled != test.ifInstalled {
			t.Errorf("%s: warnings %q, and if installed %q", name, a.Warnings, a.IfInstalled)
		}
	}
}

func TestOnlyACommandThatInstallsAndRunsIsWarned(t *testing.T) {
	a := Activation{IfInstalled: "a warning"}
	for command, want := range map[string]bool{
		"uv run train.py": true, "/bin/pixi -q run test": true,
		"uv run --no-sync train.py": false, "uv sync": false, "python run": false, "uv": false,
	} {
		if got := a.WarningFor(strings.Fields(command)); (got != "") != want {
			t.Errorf("%s: got %q", command, got)
		}
	}
}
