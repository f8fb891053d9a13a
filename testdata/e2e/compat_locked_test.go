package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/testdata/standin"
)

const (
	liftedManifest = "[libraries]\ncuda = \"13.0\"\n[target]\ndriver = \"535\"\ncompat = true\n"
	noteOf595      = `{"format":1,"CUDA version":"13.2","driver":[535,570,580,590,595]}`
)

// withLockedCompat is a project on CUDA 13 for driver 535, with those files as conda-forge's package.
func withLockedCompat(t *testing.T, files standin.Tree) *clinic {
	c := newClinic(t)
	c.write("gpuenv.toml", liftedManifest)
	c.editStack(func(stack *lockfile.Stack) {
		stack.Compat.Artifact = c.inChannel("linux-64/cuda-compat-impl-595.45.04-0.tar.bz2", files.Under("cuda-compat"))
	})
	c.setenv("GPUENV_CONDA", c.serve("../channel"))
	return c
}

func TestLockedCompatDriverServesOnlyAListedHostThatNeedsIt(t *testing.T) {
	for _, test := range []struct {
		module, note string
		gpu          standin.GPU
		fetches      int64
		obstacle     string
		loads        string
	}{
		{module: "535.54.03", note: noteOf595, gpu: a100, fetches: 1, loads: "595.45.04"},
		{module: "570.124.06", note: noteOf595, gpu: a100, fetches: 1, loads: "595.45.04"},
		{module: "580.82.07", note: noteOf595, gpu: a100, loads: "580.82.07"},
		{module: "595.58.03", note: noteOf595, gpu: a100, loads: "595.58.03"},
		{module: "550.54.15", note: noteOf595, gpu: a100, obstacle: "branches 535, 570", loads: "550.54.15"},
		{module: "570.86.10", note: noteOf595, gpu: rtx5090, obstacle: "consumer GPU", loads: "570.86.10"},
		{module: "535.104.05", note: `{"driver":[570,580]}`, gpu: a100, fetches: 1, obstacle: "branches 570, 580", loads: "535.104.05"},
	} {
		t.Run(test.module, func(t *testing.T) {
			t.Parallel()
			c := withLockedCompat(t, standin.CompatDriver(t, "595.45.04", test.note))
			c.machine(standin.Host{Driver: test.module, GPUs: []standin.GPU{test.gpu}})
			c.match(c.run("gpuenv", "sync", "--dry-run"), either(test.fetches > 0, "", "!")+"cuda-compat-impl")
			got := c.exits(0, "gpuenv", "run", "probe", "libcuda.so.1", "libcuda.so")
			c.match(got.stdout, `^loaded libcuda.so.1 `+test.loads)
			if fetched := c.requests.archives.Load(); fetched != test.fetches || strings.Count(got.stdout, "loaded libcuda") != 1 {
				t.Errorf("%d downloads, and loaded:\n%s", fetched, got.stdout)
			}
			if test.obstacle == "" {
				c.match(got.stderr, `!warning`)
				c.healthy(c.diagnose())
				return
			}
			c.match(got.stderr, `warning: .*`+test.module+`.*cuda-compat 595.45.04 cannot help.*`+test.obstacle)
			c.finds(c.diagnose(), "driver-too-old", "error", "gpuenv.lock", test.obstacle)
		})
	}
}

func TestLockedCompatDriverIsNotMixedWithTheHosts(t *testing.T) {
	t.Parallel()
	part := func(soname, release string) standin.File {
		return standin.Object{Soname: soname, Version: release}.File(t)
	}
	files := standin.CompatDriver(t, "595.45.04", noteOf595)
	files["libnvidia-ptxjitcompiler.so.1"] = part("libnvidia-ptxjitcompiler.so.1", "595.45.04")
	c := withLockedCompat(t, files)
	folder := c.driver("535.54.03")
	for _, soname := range []string{"libnvidia-ptxjitcompiler.so.1", "libnvidia-nvvm70.so.4"} {
		standin.Tree{soname: part(soname, "535.54.03")}.Write(t, folder)
	}
	c.search(folder)
	c.match(c.exits(0, "gpuenv", "sync").stderr, `Driver 535.54.03 is too old .* locked cuda-compat 595.45.04`, `warning: .* lacks .*libnvidia-gpucomp`)
	c.match(c.run("gpuenv", "run", "probe", "libnvidia-ptxjitcompiler.so.1", "libnvidia-ml.so.1"), `ptxjitcompiler.so.1 595.45.04`, `libnvidia-ml.so.1 535.54.03`)
	c.match(c.finish(c.command("gpuenv", "run", "probe", "libnvidia-nvvm70.so.4")).stdout, `!535\.54`)
	c.match(c.succeed(c.asNobody("", "", "gpuenv", "run", "--isolate", "env", "-i", binDir+"/probe", "libcuda.so")), `^loaded libcuda.so.1 595.45.04`)
}

func TestALoginNodeFetchesTheCompatDriverForOthers(t *testing.T) {
	t.Parallel()
	c := withLockedCompat(t, standin.CompatDriver(t, "595.45.04", noteOf595))
	c.run("gpuenv", "run", "true")
	if c.requests.archives.Load() != 0 {
		t.Error("a start with no driver fetched it")
	}
	c.run("gpuenv", "sync")
	c.match(c.finish(c.command("gpuenv", "run", "probe", "libcuda.so.1")).stdout, `!595\.45`)
	c.run("gpuenv", "store", "gc")
	c.check(os.Remove(c.path(".gpuenv/default+compat/lib/libcuda.so.1")))
	c.run("gpuenv", "store", "verify", "--repair")
	c.read(".gpuenv/default+compat/licenses/cuda-compat-595.45.04/COPYING")

	c.driver("535.54.03")
	c.match(c.run("gpuenv", "run", "--locked", "--offline", "probe", "libcuda.so.1"), `^loaded libcuda.so.1 595.45.04`)
	shell := c.command("gpuenv", "shell")
	shell.Env, shell.Stdin = append(shell.Env, "SHELL=/bin/sh"), strings.NewReader("probe libcuda.so\n")
	c.match(c.succeed(shell), `^loaded libcuda.so.1 595.45.04`)
}

func TestNVIDIAsCompatArchiveComesFirst(t *testing.T) {
	t.Parallel()
	c := newClinic(t)
	standin.Index(t, c.path("../index"), "cudart@13.0.2")
	const file = "cuda_compat/linux-x86_64/cuda_compat-linux-x86_64-595.58.03_cuda13.2-archive.tar.xz"
	files := standin.CompatDriver(t, "595.58.03", noteOf595).Under("top/compat")
	files["top/LICENSE"] = standin.Text("NVIDIA's licence")
	data := files.Pack(t, file)
	c.write("../index/cuda/redist/"+file, string(data))
	var manifest map[string]any
	c.check(json.Unmarshal([]byte(c.read("../index/cuda/redist/redistrib_13.0.2.json")), &manifest))
	entry := map[string]any{"relative_path": file, "sha256": artifact.Sum(data), "size": len(data)}
	manifest["cuda_compat"] = map[string]any{"version": "595.58.03", "linux-x86_64": map[string]any{"cuda13.2": entry}}
	text, err := json.Marshal(manifest)
	c.check(err)
	c.write("../index/cuda/redist/redistrib_13.0.2.json", string(text))
	c.setenv("GPUENV_INDEX", c.path("../index"))
	c.write("gpuenv.toml", liftedManifest)
	c.driver("535.54.03")
	c.match(c.run("gpuenv", "run", "probe", "libcuda.so"), `^loaded libcuda.so.1 595.58.03`)
	c.match(c.run("gpuenv", "export", "cyclonedx"), `pkg:generic/nvidia/cuda-compat@595.58.03`)

	c.run("gpuenv", "mirror", "--recompress", "../repacked")
	c.setenv("GPUENV_INDEX", c.path("../repacked"))
	c.setenv("GPUENV_HOME", c.path("../other-home"))
	c.run("gpuenv", "lock")
	c.match(c.run("gpuenv", "run", "probe", "libcuda.so"), `^loaded libcuda.so.1 595.58.03`)
}

func TestAnImageChoosesTheCompatDriverWhenItStarts(t *testing.T) {
	t.Parallel()
	needTools(t, "skopeo", "umoci")
	c := withLockedCompat(t, standin.CompatDriver(t, "595.45.04", noteOf595))
	c.run("gpuenv", "export", "oci", "-o", "image")
	c.match(strings.Join(c.inspect("oci:image:latest").Env, "\n"), `^NVIDIA_REQUIRE_CUDA=cuda>=13.0 driver>=535,driver<536 driver>=570,driver<571$`, `!gpuenv-compat`)
	c.run("umoci", "unpack", "--rootless", "--image", "image:latest", "bundle")
	c.read("bundle/rootfs/opt/gpuenv-compat/lib/libcuda.so")
	c.write("run", strings.ReplaceAll(c.read("bundle/rootfs/opt/gpuenv-compat/run"), "/proc/driver/nvidia/", ""))
	for module, isUsed := range map[string]bool{"x86_64 Kernel Module  535.54.03": true, "Open Kernel Module for x86_64  570.86.10": true, "x86_64 Kernel Module  580.82.07": false} {
		c.write("version", "NVRM version: NVIDIA UNIX "+module+"  Tue Mar  5 22:23:56 UTC 2024\nGCC version:  gcc version 12.2.0\n")
		c.match(c.run("sh", "run", "env"), either(isUsed, "", "!")+`^LD_LIBRARY_PATH=/opt/gpuenv-compat/lib$`)
	}
}

const askDriver = `#include <dlfcn.h>
#include <stdio.h>
int main(void) {
	int version = 0;
	int (*ask)(int *) = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuDriverGetVersion");
	if (ask) ask(&version);
	printf("driver API %d\n", version);
	FILE *maps = fopen("/proc/self/maps", "r");
	for (int c; (c = fgetc(maps)) != EOF;) putchar(c);
}
`

func TestRealCompatDriverLoadsOn535AndNotOn595(t *testing.T) {
	for name, setUp := range map[string]func(*testing.T) *clinic{
		"package": func(t *testing.T) *clinic {
			c := newClinic(t)
			c.write("gpuenv.toml", liftedManifest)
			c.serveRealChannel()
			return c
		},
		"library": func(t *testing.T) *clinic {
			libcuda, err := os.ReadFile(filepath.Join(os.Getenv("GPUENV_TEST_COMPAT"), "libcuda.so.595.45.04"))
			if err != nil {
				t.Skip("GPUENV_TEST_COMPAT has no libcuda 595.45.04")
			}
			return withLockedCompat(t, standin.Tree{"libcuda.so.595.45.04": {Data: libcuda}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := setUp(t)
			c.write("ask.c", askDriver)
			c.run("cc", "ask.c", "-ldl", "-o", "ask")
			c.driver("595.58.03")
			c.match(c.run("gpuenv", "run", "./ask"), `libcuda.so.595.58.03$`, `!595\.45\.04`)
			if c.requests.archives.Load() != 0 {
				t.Error("a host on 595 fetched it")
			}
			c.driver("535.54.03")
			c.match(c.run("gpuenv", "run", "./ask"), `^driver API 13020$`, `/views/\w+/lib/libcuda.so.595.45.04$`, `!libcuda.so.535`)
			d := c.diagnose()
			c.healthy(d)
			c.match(d.text, `compatibility driver 595.45.04 .* over the kernel module 535.54.03`)
		})
	}
}
