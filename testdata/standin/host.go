package standin

import (
	"fmt"
	"path"
	"runtime"
	"strings"

	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// GPU is a card as nvidia-smi names it: {"NVIDIA A100-SXM4-40GB", "8.0"}.
type GPU struct{ Name, Capability string }

// Host is a machine with NVIDIA's driver.
type Host struct {
	Driver string // "550.54.15"
	GPUs   []GPU
	Layout string // "" for Debian's, or "wsl", "nixos", "gke" or "jetson"
	Video  bool   // libnvcuvid.so.1 is there too
}

// DriverDir is the folder of libcuda.so.1, below the root.
func (h Host) DriverDir() string {
	switch h.Layout {
	case "wsl":
		return "usr/lib/wsl/lib"
	case "nixos":
		return "run/opengl-driver/lib"
	case "gke":
		return "usr/local/nvidia/lib64"
	}
	if runtime.GOARCH == "arm64" {
		return "usr/lib/aarch64-linux-gnu"
	}
	return "usr/lib/x86_64-linux-gnu"
}

// Write makes root a tree for GPUENV_SYSROOT. Its usr/bin holds nvidia-smi, and belongs on PATH.
func (h Host) Write(t T, root string) {
	libraries := h.DriverDir() + "/"
	tree := Tree{"etc/ld.so.conf": Text("/" + h.DriverDir() + "\n"), "usr/bin/nvidia-smi": script(h.nvidiaSMI())}
	if h.Layout == "wsl" {
		tree[libraries+"libcuda.so.1"] = driver(h.Driver).File(t)
		tree[libraries+"libcuda.so.1.1"] = driver(h.Driver).File(t)
		tree[libraries+"nvidia-smi"] = tree["usr/bin/nvidia-smi"]
		tree["dev/dxg"] = Text("")
		tree["proc/sys/kernel/osrelease"] = Text("5.15.153.1-microsoft-standard-WSL2\n")
	} else {
		tree[libraries+"libcuda.so."+h.Driver] = driver(h.Driver).File(t)
		tree[libraries+"libcuda.so.1"] = File{Link: "libcuda.so." + h.Driver}
		tree[libraries+"libnvidia-ml.so."+h.Driver] = Object{Soname: "libnvidia-ml.so.1", Version: h.Driver}.File(t)
		tree[libraries+"libnvidia-ml.so.1"] = File{Link: "libnvidia-ml.so." + h.Driver}
		tree["dev/nvidiactl"] = Text("")
		tree["sys/module/nvidia/version"] = Text(h.Driver + "\n")
		tree["proc/driver/nvidia/version"] = Text("NVRM version: NVIDIA UNIX x86_64 Kernel Module  " + h.Driver + "  Tue Mar  5 22:23:56 UTC 2024\nGCC version:  gcc version 12.2.0\n")
		for i, gpu := range h.GPUs {
			tree[path.Join("proc/driver/nvidia/gpus", fmt.Sprintf("0000:%02x:00.0", i+1), "information")] = Text("Model: \t\t " + gpu.Name + "\n")
		}
	}
	if h.Layout == "jetson" {
		tree["etc/nv_tegra_release"] = Text("# R36 (release), REVISION: 4.3, EABI: aarch64\n")
	}
	if h.Video {
		tree[libraries+"libnvcuvid.so.1"] = Object{Soname: "libnvcuvid.so.1", Version: h.Driver}.File(t)
	}
	tree.Write(t, root)
}

// CompatDriver is the folder of a forward-compatibility package. Its libcuda has the note unless that is "":
// {"format":1,"CUDA version":"13.2","driver":[535,570]}.
func CompatDriver(t T, release, note string) Tree {
	libcuda := driver(release)
	if note != "" {
		libcuda.Source += fmt.Sprintf(`__attribute__((section(".note.cuda.fwd_compatibility"), aligned(4), used))
const struct { unsigned name_size, text_size, type; char name[20], text[%d]; } note = {19, %d, 0, "NVIDIA Corporation", %q};
`, (len(note)+4)&^3, len(note)+1, note)
	}
	return Tree{"libcuda.so." + release: libcuda.File(t), "libcuda.so.1": {Link: "libcuda.so." + release}}
}

// nvidiaSMI answers --query-gpu with the fields in the order asked, and anything else with the banner.
func (h Host) nvidiaSMI() string {
	if len(h.GPUs) == 0 {
		return "echo 'No devices were found'\nexit 6\n"
	}
	var rows strings.Builder
	for _, gpu := range h.GPUs {
		fmt.Fprintf(&rows, "row '%s' '%s'\n", gpu.Name, gpu.Capability)
	}
	return fmt.Sprintf(`for word; do case $word in --query-gpu=*) fields=${word#*=} ;; esac; done
[ -n "$fields" ] || { echo '| NVIDIA-SMI %s    Driver Version: %[1]s    CUDA Version: %s |'; exit; }
row() {
	line= IFS=,
	for field in $fields; do
		case $field in name) value=$1 ;; compute_cap) value=$2 ;; driver_version) value=%[1]s ;; *) value='[N/A]' ;; esac
		line=${line:+$line, }$value
	done
	echo "$line"
}
%[3]s`, h.Driver, nvidia.ToolkitOfDriver(version.MustParse(h.Driver)), rows.String())
}
