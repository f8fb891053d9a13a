package host

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gpuenv/resolver/artifact"
	"gpuenv/testdata/standin"
)

// pretend makes the files the whole machine, with smi as the body of nvidia-smi unless it is "".
func pretend(t *testing.T, files map[string]string, smi string) string {
	root, tree := t.TempDir(), standin.Tree{}
	for name, text := range files {
		tree[name] = standin.Text(text)
	}
	if smi != "" {
		tree["bin/nvidia-smi"] = standin.File{Data: []byte("#!/bin/sh\n" + smi), Executable: true}
	}
	tree.Write(t, root)
	t.Setenv("GPUENV_SYSROOT", root)
	t.Setenv("PATH", root+"/bin")
	return root
}

func TestDetect(t *testing.T) {
	const module, gpu = "proc/driver/nvidia/version", "proc/driver/nvidia/gpus/0000:01:00.0/information"
	proprietary := map[string]string{
		module: "NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.54.03  Tue Mar  5 22:23:56 UTC 2024\nGCC version:  gcc version 12.2.0\n",
		gpu:    "Model: \t\t Tesla T4\nIRQ: 35\n",
	}
	for _, test := range []struct {
		name      string
		files     map[string]string
		smi, want string
	}{
		{"nothing", nil, "", " [] "},
		{"no nvidia-smi", proprietary, "", "535.54.03 [{Tesla T4 sm_75}] "},
		{"the open module", map[string]string{module: "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  565.77  Release Build  (nixbld@)\n"}, "", "565.77 [] "},
		{"only /sys", map[string]string{"sys/module/nvidia/version": "570.26\n"}, "", "570.26 [] "},
		{"WSL2", map[string]string{"dev/dxg": ""}, "echo 'WARNING: infoROM is corrupted, see the log'; echo 'NVIDIA X1, 572.60, 12.0'; echo 'NVIDIA L4, 572.60, [N/A]'", "572.60 [{NVIDIA X1 sm_120} {NVIDIA L4 sm_89}] "},
		{"an old nvidia-smi", nil, `case $1 in *compute_cap*) echo 'Field "compute_cap" is not a valid field to query.'; exit 2; esac; echo 'Tesla V100-SXM2-16GB, 455.32.00'`, "455.32.00 [{Tesla V100-SXM2-16GB sm_70}] "},
		{"a failing one", proprietary, "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18", "535.54.03 [{Tesla T4 sm_75}] Failed to initialize NVML: Driver/library version mismatch"},
		{"a silent one", nil, "exit 9", " [] exit status 9"},
		{"Jetson", map[string]string{"etc/nv_tegra_release": "# R35 (release), REVISION: 4.1", "sys/module/nvidia/version": "35.4.1", "proc/device-tree/model": "NVIDIA Jetson Xavier NX\x00"}, "", " [{NVIDIA Jetson Xavier NX sm_72}] "},
	} {
		pretend(t, test.files, test.smi)
		if m := Detect(t.Context()); fmt.Sprintf("%s %v %s", m.Driver, m.GPUs, m.SMIFailure) != test.want {
			t.Errorf("%s: got %+v, want %s", test.name, m, test.want)
		}
	}
}

func TestAHangingProgramIsLeftBehind(t *testing.T) {
	root := pretend(t, map[string]string{"sys/module/nvidia/version": "570.26\n"}, `: > "$GPUENV_SYSROOT/ran"; /bin/sleep 600`)
	if Quick(); exists("/ran") {
		t.Error("Quick started a program in", root)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if m := Detect(ctx); m.Driver.String() != "570.26" || !strings.Contains(m.SMIFailure, "no answer") {
		t.Errorf("%+v", m)
	}
}

func TestPlatform(t *testing.T) {
	for release, isJetson := range map[string]bool{"": false, "# R36 (release), REVISION: 4.3": true, "# R38 (release), REVISION: 2.0": false} {
		if pretend(t, map[string]string{"etc/nv_tegra_release": release}, ""); (Platform() == artifact.Jetson) != isJetson {
			t.Errorf("%q gives %s", release, Platform())
		}
	}
}

func TestDriverLibrary(t *testing.T) {
	for _, layout := range []string{"", "wsl", "nixos", "gke"} {
		root, machine := pretend(t, map[string]string{"text/libcuda.so.1": "no library"}, ""), standin.Host{Driver: "550.54.15", Layout: layout}
		t.Setenv("PATH", "/usr/bin:/bin")
		standin.Tree{"copied/libcuda.so.1": standin.Files(t, "cudart@12.4.1")["lib/stubs/libcuda.so"]}.Write(t, root)
		decoys := root + "/text::" + root + "/copied"
		if path, ok := DriverLibrary("libcuda.so.1", decoys); ok {
			t.Errorf("with no driver it finds %s", path)
		}
		machine.Write(t, root)
		if path, _ := DriverLibrary("libcuda.so.1", decoys); path != filepath.Join(root, machine.DriverDir(), "libcuda.so.1") {
			t.Errorf("%q: got %q", layout, path)
		}
		standin.Object{Soname: "libcuda.so.1"}.Write(t, root+"/compat/libcuda.so.1")
		if path, _ := DriverLibrary("libcuda.so.1", decoys+":"+root+"/compat"); path != root+"/compat/libcuda.so.1" {
			t.Errorf("%q: the search path does not come first: %q", layout, path)
		}
	}
}

func TestCacheAgreesWithLdconfig(t *testing.T) {
	t.Setenv("GPUENV_SYSROOT", "")
	listing, err := exec.Command("/sbin/ldconfig", "-p").Output()
	if err != nil {
		t.Skip("ldconfig is not installed")
	}
	var want []CacheEntry
	for line := range strings.Lines(string(listing)) {
		if words := strings.Fields(line); len(words) > 3 && strings.Contains(words[1], "64") && !strings.Contains(line, "hwcap") && strings.Contains(line, "=>") {
			want = append(want, CacheEntry{words[0], words[len(words)-1]})
		}
	}
	if got, err := Cache(); err != nil || len(got) == 0 || !slices.Equal(got, want) {
		t.Errorf("got %d entries and %v, want %d", len(got), err, len(want))
	}

	data, _ := os.ReadFile("/etc/ld.so.cache")
	data = data[strings.Index(string(data), cacheMagic):]
	old := oldCacheMagic + "\x00\x01\x00\x00\x00" + strings.Repeat("\x00", oldCacheEntrySize+4)
	if got, ok := parseCache(append([]byte(old), data...)); !ok || !slices.Equal(got, want) {
		t.Error("the format before glibc 2.32 is misread")
	}
	for size := range min(len(data), 2000) {
		if got, ok := parseCache(data[:size]); ok && len(want) > 100 {
			t.Fatalf("cut to %d bytes, it gives %d entries", size, len(got))
		}
	}
}
