package activate

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/host"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/state"
	"gpuenv/resolver/lockfile"
)

const driverSoname = "libcuda.so.1"

// The loader stops at the first file of a name, and fails if that is no library. cuDNN takes such a part as absent.
const maskText = "This file keeps the host's copy of a library from joining a locked release that has no such part. See `gpuenv doctor`.\n"

// hostLayer makes the folder of what depends on this machine: links to its driver, and masks. Either result may be "".
func (j *job) hostLayer() (folder, driver string, err error) {
	libraryPath := j.base["LD_LIBRARY_PATH"]
	searched := slices.Concat(slices.DeleteFunc(filepath.SplitList(libraryPath), func(dir string) bool { return !filepath.IsAbs(dir) }), host.DefaultDirs())
	j.watch(slices.Concat(searched, host.DriverDirs(), []string{host.Path("/etc/ld.so.cache")})...)
	var onHost []string
	cache, _ := host.Cache()
	for _, entry := range cache {
		onHost = append(onHost, entry.Name)
	}
	for _, dir := range searched {
		onHost = append(onHost, paths.NamesIn(dir)...)
	}
	layer := state.Layer{Kind: "host", Texts: map[string]string{}, Links: map[string]string{}}
	for _, name := range j.Layout.Masks(onHost) {
		layer.Texts[name] = maskText
	}
	if driver, _ = host.DriverLibrary(driverSoname, libraryPath); driver != "" {
		j.watch(driver)
		layer.Links[driverSoname], layer.Links["libcuda.so"] = driver, driver
		// On NixOS and in some containers the loader does not search the driver's folder at all.
		for _, name := range paths.NamesIn(filepath.Dir(driver)) {
			if isDriverLibrary(name) && !slices.Contains(onHost, name) {
				layer.Links[name] = filepath.Join(filepath.Dir(driver), name)
			}
		}
	}
	folder, err = j.layer(j.home, layer)
	return folder, driver, err
}

func isDriverLibrary(name string) bool {
	return strings.Contains(name, ".so") && (strings.HasPrefix(name, "libnvidia-") || strings.HasPrefix(name, "libnvcuvid."))
}

// checkMachine only warns: a login node syncs for others, and a test may need no GPU.
func (j *job) checkMachine(ctx context.Context) {
	if j.options.Purpose != ToSync {
		j.Warnings = append(j.Warnings, misfits(j.Stack, host.Quick())...)
		return
	}
	machine := host.Detect(ctx)
	j.Warnings = append(j.Warnings, misfits(j.Stack, machine)...)
	switch driver := machine.Driver; {
	case driver.IsZero() && !machine.Jetson && !machine.WSL:
		j.report.Info("No NVIDIA driver is loaded here: programs build and libraries load, but nothing runs on a GPU")
	case !driver.IsZero() && !machine.WSL && !driver.Less(j.Stack.MinDriver) && driver.Major() < j.Stack.FullDriver.Major():
		j.report.Info("Driver %v runs this stack, but compiling its PTX needs driver %v", driver, j.Stack.FullDriver)
	}
}

func misfits(stack *lockfile.Stack, machine host.Machine) []string {
	var all []string
	tooOld := !machine.Driver.IsZero() && machine.Driver.Less(stack.MinDriver)
	if machine.WSL { // Windows numbers its drivers within a branch differently
		tooOld = tooOld && machine.Driver.Major() < stack.MinDriver.Major()
	}
	if tooOld {
		all = append(all, fmt.Sprintf("this machine's driver is %v, and the locked stack needs %v or newer; upgrade it, or set [target] driver = \"%d\" and run `gpuenv lock`",
			machine.Driver, stack.MinDriver, machine.Driver.Major()))
	}
	for _, sm := range machine.Architectures() {
		name := machine.GPUs[slices.IndexFunc(machine.GPUs, func(gpu host.GPU) bool { return gpu.SM == sm })].Name
		const format = "this machine's %s is %v, and the locked stack supports nothing %s %v; add %q to [target] gpus and run `gpuenv lock`"
		if sm < stack.MinSM {
			all = append(all, fmt.Sprintf(format, name, sm, "before", stack.MinSM, sm))
		} else if stack.MaxSM != 0 && sm > stack.MaxSM {
			all = append(all, fmt.Sprintf(format, name, sm, "after", stack.MaxSM, sm))
		}
	}
	return all
}
