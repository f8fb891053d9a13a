package activate

import (
	"fmt"
	"path/filepath"
	"slices"

	"gpuenv/activate/host"
	"gpuenv/activate/internal/state"
	"gpuenv/activate/view"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
)

const (
	driverSoname  = "libcuda.so.1"
	hostLayerKind = "host"
)

// maskText is the content of a mask. The loader stops at the first file of a name, and fails if that is no library.
// cuDNN then takes that part as absent.
const maskText = "This file keeps the host's copy of a library from joining a locked release that has no such part. " +
	"See `gpuenv doctor`.\n"

// hostLayer holds what depends on this machine: links to its driver, and masks.
func hostLayer(machine machineFacts, layout *view.Layout) state.Layer {
	layer := state.Layer{Kind: hostLayerKind, Texts: map[string]string{}, Links: map[string]string{}}
	for _, name := range layout.Masks(machine.libraries) {
		layer.Texts[name] = maskText
	}
	if machine.driver == "" {
		return layer
	}
	layer.Links[driverSoname], layer.Links["libcuda.so"] = machine.driver, machine.driver
	// On NixOS and in some containers the loader does not search the driver's folder at all.
	for _, name := range machine.besideDriver {
		if nvidia.Soname(name).IsDriverPart() && !slices.Contains(machine.libraries, name) {
			layer.Links[name] = filepath.Join(filepath.Dir(machine.driver), name)
		}
	}
	return layer
}

// checkMachine compares the driver and the GPUs with the stack.
// It warns and never refuses, as a login node syncs for other hosts, and a test may need no GPU.
func checkMachine(o observation) messages {
	stack, machine := o.stack, o.machineAsSeen()
	m := messages{recurring: machineWarnings(stack, machine, o.compat.obstacle)}
	if o.options.Purpose != ToSync || machine.WSL {
		return m
	}
	driver := machine.Driver
	runsStack := !driver.IsZero() && !driver.Less(stack.MinDriver)
	switch {
	case driver.IsZero() && !machine.Jetson:
		m.notes = []string{
			"No NVIDIA driver is loaded here: programs build and libraries load, but nothing runs on a GPU",
		}
	case runsStack && driver.Major() < stack.FullDriver.Major():
		const format = "Driver %v runs this stack, but compiling its PTX needs driver %v"
		m.notes = []string{fmt.Sprintf(format, driver, stack.FullDriver)}
	}
	return m
}

// machineWarnings lists why the stack cannot run on the machine.
// obstacle is why the locked compatibility driver cannot be used there, or "".
func machineWarnings(stack *lockfile.Stack, machine host.Machine, obstacle string) []string {
	var all []string
	if compat := machine.Compat; compat != nil && compat.Obstacle != "" {
		const format = "programs here load the compatibility driver %v, which cannot work: %s; see `gpuenv doctor`"
		all = append(all, fmt.Sprintf(format, compat.Version, compat.Obstacle))
	}
	tooOld := !machine.Driver.IsZero() && machine.Driver.Less(stack.MinDriver)
	if machine.WSL { // Windows numbers its drivers within a branch differently
		tooOld = tooOld && machine.Driver.Major() < stack.MinDriver.Major()
	}
	if obstacle != "" {
		obstacle = fmt.Sprintf("; the locked %v cannot help, as %s", stack.Compat, obstacle)
	}
	if tooOld {
		const format = "this machine's driver is %v, and the locked stack needs %v or newer%s; " +
			"upgrade the driver, or set [target] driver = \"%d\" and run `gpuenv lock`"
		all = append(all, fmt.Sprintf(format, machine.Driver, stack.MinDriver, obstacle, machine.Driver.Major()))
	}
	for _, sm := range machine.Architectures() {
		name := machine.GPUs[slices.IndexFunc(machine.GPUs, func(gpu host.GPU) bool { return gpu.SM == sm })].Name
		const format = "this machine's %s is %v, and the locked stack supports nothing %s %v; " +
			"add %q to [target] gpus and run `gpuenv lock`"
		if sm < stack.MinSM {
			all = append(all, fmt.Sprintf(format, name, sm, "before", stack.MinSM, sm))
		} else if stack.MaxSM != 0 && sm > stack.MaxSM {
			all = append(all, fmt.Sprintf(format, name, sm, "after", stack.MaxSM, sm))
		}
	}
	return all
}
