package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"gpuenv/testdata/standin"
)

func (w *world) lockedVersions() string {
	var listed struct {
		Components []struct{ Name, Version, CUDA, Provider string }
	}
	w.check(json.Unmarshal([]byte(w.run("gpuenv", "list", "--json")), &listed))
	return fmt.Sprint(listed)
}

func TestRecompressedIndexLocksTheSameVersions(t *testing.T) {
	for _, manifest := range []string{
		lockedCuDNN + "nvcc = \"*\"\n[target]\nplatforms = [\"linux-x86_64\", \"linux-sbsa\"]\n",
		"[libraries]\ncudnn = [\"8\", \"9\"]\ncublas = [\"11\", \"12\"]\n",
		"[frameworks]\ntorch = \"2.2.1+cu121\"\n",
	} {
		w := newWorld(t)
		w.write("gpuenv.toml", manifest)
		w.run("gpuenv", "mirror", "../team", "--recompress")
		want, first := w.lockedVersions(), snapshot(t, w.path("../team"))
		w.match(w.exits(0, "gpuenv", "mirror", "../team", "--recompress").stderr, " 0 of them new")
		w.run("gpuenv", "mirror", "../again", "--recompress")
		if snapshot(t, w.path("../team")) != first || snapshot(t, w.path("../again")) != first {
			t.Error("the index differs from run to run")
		}
		w.match(w.exits(2, "gpuenv", "mirror", defaultIndex, "--recompress").stderr, "was not written by")

		w.unsetenv("GPUENV_INDEX")
		w.write("gpuenv.toml", fmt.Sprintf("%s[source]\nindex = %q\n", manifest, w.serve("../team")))
		for range 2 { // from the earlier lock, then from nothing
			w.run("gpuenv", "lock")
			if got := w.lockedVersions(); got != want {
				t.Errorf("locked %s\nwant   %s", got, want)
			}
			w.match(w.read("gpuenv.lock"), `\.tar\.zst`, `!\.tar\.xz`)
			w.run("gpuenv", "run", "probe", "libcudnn.so.8")
			w.check(os.Remove(w.path("gpuenv.lock")))
		}
	}
}

func TestStaticLibrariesComeOnlyWhenAskedFor(t *testing.T) {
	w := newWorld(t)
	standin.Index(t, w.path("../index"), "cudart@12.4.1")
	standin.Publish(t, w.path("../index"), "curand@12.4.1", standin.Tree{
		"lib/libcurand.so.10": standin.Text("shared"), "lib/libcurand.so.10.3": standin.Text("shared"),
		"lib/libcurand_static.a": standin.Text("static"), "lib/libalias.a": {Link: "libcurand_static.a"},
		"lib/liblarge.a": {Data: make([]byte, 2e6)}, "lib/libsmall.a": standin.Text("small"), "lib/libcudadevrt.a": {Data: make([]byte, 2e6)},
	})
	syncs := func(index, curand string) string {
		w.setenv("GPUENV_INDEX", w.path(index))
		w.write("gpuenv.toml", "[libraries]\ncuda = \"12.4\"\ncurand = "+curand+"\n")
		w.run("gpuenv", "lock")
		w.run("gpuenv", "sync")
		found, _ := filepath.Glob(w.path(".gpuenv/default/lib/*"))
		return fmt.Sprint(found)
	}
	const plain, static = `"*"`, `{ version = "*", static = true }`
	lean := []string{"libcudadevrt", "libsmall", `libcurand\.so\.10\.3`, "!libcurand_static", "!libalias", "!liblarge"}
	full := []string{"libcurand_static", "libalias", "liblarge"}
	w.match(syncs("../index", plain), lean...)
	w.run("gpuenv", "mirror", "../lean", "--recompress")
	w.match(syncs("../index", static), full...)
	w.run("gpuenv", "mirror", "../full", "--recompress")
	w.match(syncs("../index", plain), lean...)
	w.match(syncs("../lean", static), lean...)
	w.match(w.exits(0, "gpuenv", "sync").stderr, "warning: static = true brings nothing for curand")
	w.match(syncs("../full", plain), lean...)
	w.match(syncs("../full", static), full...)
	w.match(w.exits(0, "gpuenv", "sync").stderr, "!brings nothing")
}

func TestRealToolkitWorksWithoutHardLinks(t *testing.T) {
	needTools(t, "g++")
	w := worldOnRealIndex(t, "cuda_nvcc-*", "cuda_cccl-*")
	w.write("gpuenv.toml", "[libraries]\ncuda = \"12.4\"\nnvcc = \"*\"\n")
	w.write("k.cu", "__global__ void k() {}\nint main() { int v; cudaRuntimeGetVersion(&v); return v != 12040; }\n")
	w.run(w.useFaults(), "nolink", "0", "gpuenv", "sync")
	w.run("test", "-L", ".gpuenv/default/bin/nvcc")
	w.run("gpuenv", "run", "nvcc", "k.cu", "-cudart", "shared")
	w.run("./a.out")
}
