package activate

import (
	"testing"

	"gpuenv/activate/host"
	"gpuenv/resolver/version"
)

func TestMachineIsHeldAgainstTheStack(t *testing.T) {
	driver := func(text string) host.Machine { return host.Machine{Driver: version.MustParse(text)} }
	onWSL := func(text string) host.Machine { return host.Machine{Driver: version.MustParse(text), WSL: true} }
	gpus := func(gpus ...host.GPU) host.Machine { return host.Machine{Driver: version.New(550, 54), GPUs: gpus} }
	brokenCompat := driver("550.54")
	brokenCompat.Compat = &host.Compat{Version: version.New(530, 30), Obstacle: "it is older"}
	for name, test := range map[string]struct {
		machine         host.Machine
		warnings, notes []string
	}{
		"a full driver":            {machine: driver("550.54")},
		"the oldest driver":        {machine: driver("525.60.13"), notes: []string{"Driver 525.60.13 runs this stack, but"}},
		"just too old":             {machine: driver("525.60.11"), warnings: []string{"this machine's driver is 525.60.11"}},
		"WSL2, in the same branch": {machine: onWSL("525.1")},
		"WSL2, in an older branch": {machine: onWSL("522.25"), warnings: []string{"this machine's driver is 522.25"}},
		"Jetson has no number":     {machine: host.Machine{Jetson: true}},
		"GPUs at both bounds":      {machine: gpus(host.GPU{Name: "M40", SM: 50}, host.GPU{Name: "H100", SM: 90})},
		"an unknown GPU":           {machine: gpus(host.GPU{Name: "Z1"})},
		"two of a too new GPU": {
			machine:  gpus(host.GPU{Name: "B200", SM: 100}, host.GPU{Name: "B200", SM: 100}),
			warnings: []string{"this machine's B200 is sm_100, and the locked stack supports nothing after sm_90"},
		},
		"the host's own compatibility driver is broken": {
			machine: brokenCompat, warnings: []string{"programs here load the compatibility driver 530.30"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := observed("cudart 12.4.127")
			o.stack.MinDriver, o.stack.FullDriver = version.MustParse("525.60.13"), version.MustParse("550.54.14")
			o.stack.MinSM, o.stack.MaxSM = 50, 90
			o.options.Purpose, o.machine.Machine = ToSync, test.machine
			m := makePlan(o).messages
			wantMessages(t, m.recurring, test.warnings...)
			wantMessages(t, m.notes, test.notes...)
		})
	}
}
