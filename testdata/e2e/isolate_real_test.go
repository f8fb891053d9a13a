package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"gpuenv/testdata/standin"
)

// NVIDIA's own nvJPEG loads with no activation: from a bound program, from an image's files, and under --isolate.
func TestRealLibraryLoadsWithNoActivation(t *testing.T) {
	t.Parallel()
	index := os.Getenv("GPUENV_TEST_INDEX")
	if found, _ := filepath.Glob(index + "/cuda/redist/libnvjpeg/*/*-12.3.1.117-*"); index == "" || found == nil {
		t.Skip("GPUENV_TEST_INDEX has no nvJPEG of CUDA 12.4.1")
	}
	needTools(t, "patchelf", "umoci")
	w := newWorld(t)
	w.setenv("GPUENV_INDEX", index)
	w.write("gpuenv.toml", "[libraries]\ncuda = \"12.4\"\nnvjpeg = \"*\"\n")
	standin.Object{Needs: []string{"libnvjpeg.so.12"}}.Write(t, w.path("app"))
	w.exits(127, "env", "-i", "./app")
	w.run("cp", "app", "bound")
	w.run("gpuenv", "rpath", "bound")
	w.run("gpuenv", "export", "oci", "-o", "image")
	w.run("umoci", "unpack", "--rootless", "--image", "image", "bundle")

	const version, loaded = `^cudaRuntimeGetVersion = 0 -> 12040$`, `/lib/libnvjpeg.so.12`
	calls := []string{"libcudart.so", "out:cudaRuntimeGetVersion"}
	w.match(w.run("env", append([]string{"-i", "./bound"}, calls...)...), version, w.getenv("GPUENV_HOME")+".*"+loaded)
	w.match(w.run("env", append([]string{"-i", "LD_LIBRARY_PATH=bundle/rootfs/opt/gpuenv/lib", "./app"}, calls...)...), version, "/opt/gpuenv"+loaded)
	isolated := w.asNobody("", "", append([]string{"gpuenv", "run", "--isolate", "--", "env", "-i", "./app"}, calls...)...)
	w.match(w.succeed(isolated), version, w.getenv("GPUENV_HOME")+".*"+loaded)
}
