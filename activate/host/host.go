// Package host describes this machine: its platform, NVIDIA driver, GPUs and library folders.
//
// GPUENV_SYSROOT names a folder that stands for / wherever this package reads /proc, /sys, /etc,
// /dev or a system library folder, so that a test can rebuild another machine.
package host

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// Machine is what is known of the driver and the GPUs. Without either, its versions are zero and it has no GPUs.
type Machine struct {
	Platform artifact.Platform
	// Driver is the version to hold against CUDA's driver floors: that of Compat where it works, and else the
	// module's. It is zero on Jetson, whose driver has its own numbering, and on WSL2 unless nvidia-smi was asked.
	Driver version.Version
	Module version.Version // of the loaded kernel module, if it can be seen
	Compat *Compat         // nil unless programs load a forward-compatibility driver
	GPUs   []GPU

	Jetson, WSL, Container bool

	SMIFailure string // why nvidia-smi, though present, gave no answer
}

// GPU is one device. SM is 0 if neither nvidia-smi nor the name tells it.
type GPU struct {
	Name string
	SM   nvidia.SM
}

// Path returns where an absolute system path is read from.
func Path(path string) string {
	if root := sysroot(); root != "" {
		return filepath.Join(root, path)
	}
	return path
}

func sysroot() string {
	root := os.Getenv("GPUENV_SYSROOT")
	if root == "" {
		return ""
	}
	root, _ = filepath.Abs(root)
	return strings.TrimSuffix(root, "/")
}

// read returns a system file's text, or "" if it cannot be read: each is only one clue of several.
func read(path string) string {
	data, _ := os.ReadFile(Path(path))
	return string(data)
}

func exists(path string) bool {
	_, err := os.Stat(Path(path))
	return err == nil
}

// firstSBSAJetson is the Jetson Linux release (JetPack 7) from which Jetson takes the Arm servers' CUDA.
const firstSBSAJetson = 38

// Platform is the kind of NVIDIA archive that runs here. On macOS it is only the processor's.
func Platform() artifact.Platform {
	if release, ok := jetsonRelease(); ok && release < firstSBSAJetson {
		return artifact.Jetson
	}
	if runtime.GOARCH == "arm64" {
		return artifact.SBSA
	}
	return artifact.X86_64
}

// jetsonRelease reads "# R35 (release), REVISION: 4.1, ...". A container may have only the device tree.
func jetsonRelease() (release int, isJetson bool) {
	if text := read("/etc/nv_tegra_release"); text != "" {
		number, _, _ := strings.Cut(strings.TrimPrefix(text, "# R"), " ")
		release, _ = strconv.Atoi(number)
		return release, true
	}
	return 0, runtime.GOARCH == "arm64" && strings.Contains(read("/proc/device-tree/compatible"), "nvidia,tegra")
}

// Quick describes the machine from a few small files. It starts no program.
func Quick() Machine { return fromKernel().WithLibcuda(callersLibcuda()) }

// fromKernel is what /proc and /sys tell.
func fromKernel() Machine {
	m := Machine{
		Platform: Platform(), Module: moduleVersion(), GPUs: listedGPUs(),
		WSL: exists("/dev/dxg"), Container: inContainer(),
	}
	if _, m.Jetson = jetsonRelease(); !m.Jetson {
		m.Driver = m.Module
	} else if model := strings.Trim(read("/proc/device-tree/model"), "\x00\n"); model != "" && len(m.GPUs) == 0 {
		m.GPUs = []GPU{named(model)}
	}
	return m
}

// moduleVersion takes the first dotted number after "Kernel Module".
// The proprietary and the open module word the rest of that line differently.
func moduleVersion() version.Version {
	line, _, _ := strings.Cut(read("/proc/driver/nvidia/version"), "\n")
	_, rest, _ := strings.Cut(line, "Kernel Module")
	for _, word := range strings.Fields(rest) {
		if v, err := version.Parse(word); err == nil && v.Len() > 1 {
			return v
		}
	}
	v, _ := version.Parse(strings.TrimSpace(read("/sys/module/nvidia/version")))
	return v
}

func listedGPUs() []GPU {
	const folder = "/proc/driver/nvidia/gpus"
	entries, _ := os.ReadDir(Path(folder))
	var gpus []GPU
	for _, entry := range entries {
		for line := range strings.Lines(read(folder + "/" + entry.Name() + "/information")) {
			if name, ok := strings.CutPrefix(line, "Model:"); ok {
				gpus = append(gpus, named(strings.TrimSpace(name)))
			}
		}
	}
	return gpus
}

func named(name string) GPU {
	sm, _ := nvidia.ParseGPU(name)
	return GPU{name, sm}
}

func inContainer() bool {
	markers := []string{"/.dockerenv", "/run/.containerenv", "/.singularity.d", "/var/run/secrets/kubernetes.io"}
	return slices.ContainsFunc(markers, exists)
}

// Architectures lists the GPUs' known architectures, each once, oldest first.
func (m Machine) Architectures() []nvidia.SM {
	var all []nvidia.SM
	for _, gpu := range m.GPUs {
		if gpu.SM != 0 {
			all = append(all, gpu.SM)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}
