package host

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gpuenv/activate/elffile"
	"gpuenv/activate/environ"
	"gpuenv/activate/internal/paths"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/perhost"
	"gpuenv/resolver/version"
)

// Compat is a libcuda that was installed apart from the kernel module's driver, as NVIDIA's
// forward-compatibility packages are. Where it works, it runs a newer CUDA than the module's own libcuda does.
type Compat struct {
	Version  version.Version
	Obstacle string // why it cannot work on this machine, or "" if it can
}

// WithLibcuda returns the machine as a program sees it that loads the libcuda at path, which may be "".
// It is the one place that decides which driver counts.
func (m Machine) WithLibcuda(path string) Machine {
	if m.Module.IsZero() || m.WSL || m.Jetson { // on these two, libcuda's version is not the module's
		return m
	}
	m.Driver, m.Compat = m.Module, m.compatAt(path)
	if m.Compat != nil && m.Compat.Obstacle == "" {
		m.Driver = m.Compat.Version
	}
	return m
}

// callersLibcuda is the libcuda that `gpuenv run` would give a program, or "". An earlier activation does not count.
func callersLibcuda() string {
	path, _ := DriverLibrary("libcuda.so.1", environ.Parse(os.Environ()).Undone()["LD_LIBRARY_PATH"])
	return path
}

// compatAt judges the libcuda at path. It returns nil for one that belongs to an installed driver, or tells no version.
func (m Machine) compatAt(path string) *Compat {
	file, err := elffile.Read(path)
	if err != nil {
		return nil
	}
	release := file.Version()
	note, _ := file.CompatNote()
	if release.IsZero() && nvidia.ToolkitOfDriver(m.Module).Less(note.CUDA) {
		// A copy named libcuda.so.1 has lost its version, but each CUDA release has one driver.
		release = nvidia.FullDriver(note.CUDA)
	}
	if release.IsZero() || release.Compare(m.Module) == 0 || isWholeDriver(path, release) {
		return nil
	}
	return &Compat{Version: release, Obstacle: m.CompatObstacle(release, note.Branches)}
}

// isWholeDriver reports whether NVML of the same release lies beside a libcuda. No compatibility package has NVML,
// so this is a driver that was upgraded under a running kernel.
func isWholeDriver(libcuda string, release version.Version) bool {
	_, err := os.Stat(filepath.Join(filepath.Dir(paths.Real(libcuda)), "libnvidia-ml.so."+release.String()))
	return err == nil
}

// CompatObstacle says why a libcuda cannot run on this machine.
// One that lists no branches is taken to run over any older module.
func (m Machine) CompatObstacle(release version.Version, branches []int) string {
	if release.Less(m.Module) {
		return "a compatibility driver works only over an older kernel module"
	}
	if len(branches) > 0 && !slices.Contains(branches, m.Module.Major()) {
		var listed []string
		for _, branch := range branches {
			listed = append(listed, strconv.Itoa(branch))
		}
		const format = "this compatibility driver works only over kernel modules of the branches %s"
		return fmt.Sprintf(format, strings.Join(listed, ", "))
	}
	for _, gpu := range m.GPUs {
		if perhost.IsConsumerGPU(gpu.Name) {
			return fmt.Sprintf("a compatibility driver does not work on a consumer GPU such as the %s", gpu.Name)
		}
		if perhost.HasDropped(release, gpu.SM) {
			return fmt.Sprintf("driver %d no longer supports the %s", release.Major(), gpu.Name)
		}
	}
	return ""
}
