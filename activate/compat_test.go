package activate

import (
	"maps"
	"strings"
	"testing"

	"gpuenv/activate/host"
	"gpuenv/activate/internal/compat"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/version"
)

func withDriver(module, gpu string) host.Machine {
	release := version.MustParse(module)
	return host.Machine{Module: release, Driver: release, GPUs: []host.GPU{{Name: gpu, SM: 80}}}
}

// needingDriver580 is a CUDA 13 project whose lock has a compatibility driver for the branches 535 and 570.
func needingDriver580(machine host.Machine) observation {
	o := observed("cudart 13.0.96")
	o.machine.Machine, o.stack.MinDriver = machine, version.MustParse("580.65.06")
	o.stack.Compat = &lockfile.Compat{Version: version.MustParse("580.95.05"), Branches: []int{535, 570}}
	return o
}

func TestWhichHostsNeedTheCompatibilityDriver(t *testing.T) {
	old := withDriver("535.104.05", "A100")
	wsl, jetson := old, old
	wsl.WSL, jetson.Jetson = true, true
	for _, test := range []struct {
		name             string
		machine          host.Machine
		purpose          Purpose
		wanted, required bool
		obstacle         string
	}{
		{name: "an old driver", machine: old, wanted: true, required: true},
		{name: "the oldest driver that will do", machine: withDriver("580.65.06", "A100"), purpose: ToSync},
		{name: "no driver, at a run"},
		{name: "no driver, at a sync", purpose: ToSync, wanted: true},
		{name: "WSL2", machine: wsl, purpose: ToSync},
		{name: "Jetson", machine: jetson, purpose: ToSync},
		{name: "another branch", machine: withDriver("550.54.15", "A100"), obstacle: "branches 535, 570"},
		{name: "a GeForce", machine: withDriver("535.104.05", "GeForce RTX 3090"), obstacle: "consumer GPU"},
	} {
		o := needingDriver580(test.machine)
		o.options.Purpose = test.purpose
		c, wanted := o.neededCompat()
		hasObstacle := (c.obstacle == "") == (test.obstacle == "") && strings.Contains(c.obstacle, test.obstacle)
		if wanted != test.wanted || c.required != test.required || !hasObstacle {
			t.Errorf("%s: wanted %v, required %v, obstacle %q", test.name, wanted, c.required, c.obstacle)
		}
	}
}

func TestCompatibilityDriverReplacesAllOfTheHostsButNVML(t *testing.T) {
	o := needingDriver580(withDriver("535.104.05", "A100"))
	o.machine.driver = "/driver/libcuda.so.1"
	o.machine.besideDriver = []string{"libnvidia-ml.so.1", "libnvidia-nvvm.so.4"}
	o.compat, _ = o.neededCompat()
	o.compat.folder = "/compat"
	o.compat.contents = compat.View{Names: []string{"libcuda.so", "libcuda.so.1"}, Lacks: []string{"libnvidia-nvvm.so.4"}}

	a, layers := activated(o)
	want := map[string]string{
		"libcuda.so": "/compat/lib/libcuda.so", "libcuda.so.1": "/compat/lib/libcuda.so.1",
		"libnvidia-ml.so.1": "/driver/libnvidia-ml.so.1",
	}
	if got := layers["host"]; !maps.Equal(got.Links, want) || got.Texts["libnvidia-nvvm.so.4"] != maskText {
		t.Errorf("links %v, masks %v", got.Links, got.Texts)
	}
	wantMessages(t, a.Warnings)
	wantMessages(t, makePlan(o).messages.notes)
	o.options.Purpose = ToSync
	wantMessages(t, makePlan(o).messages.notes, "Driver 535.104.05 is too old for this stack")
	if got := makePlan(o).messages.warnings; len(got) != 1 || !strings.Contains(got[0], "lacks libnvidia-nvvm.so.4") {
		t.Errorf("the warnings are %q", got)
	}

	o.compat.required = false // it was fetched for other hosts
	if _, layers := activated(o); layers["host"].Links["libcuda.so.1"] != "/driver/libcuda.so.1" {
		t.Errorf("links %v", layers["host"].Links)
	}
}

func TestOldDriverWarningSaysWhyTheCompatibilityDriverCannotHelp(t *testing.T) {
	o := needingDriver580(withDriver("550.54.15", "A100"))
	o.compat, _ = o.neededCompat()
	wantMessages(t, makePlan(o).messages.recurring, "this machine's driver is 550.54.15, and the locked stack needs "+
		"580.65.06 or newer; the locked cuda-compat 580.95.05 cannot help, as this compatibility driver works only over")
}
