package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpuenv/testdata/standin"
)

// baseImage makes the layout base:tiny, with this host's C library, the probe and a shell.
func (w *world) baseImage() {
	needTools(w.t, "skopeo", "umoci", "ldd")
	w.run("sh", "-ec", `
		mkdir -p tree/bin tree/proc tree/tmp tree/etc
		for program in probe sh; do
			program=$(command -v $program)
			cp "$program" tree/bin
			for library in $(ldd "$program" | grep -o '/[^ ]*'); do install -D "$library" "tree$library"; done
		done
		umoci init --layout base
		umoci new --image base:tiny
		umoci insert --rootless --image base:tiny tree /
		umoci config --image base:tiny --config.env PATH=/usr/local/bin:/bin --config.env NVIDIA_DRIVER_CAPABILITIES=graphics --config.cmd /bin/probe`)
}

type inspection struct {
	Digest, Architecture string
	Layers, Env          []string
}

func (w *world) inspect(image string) (found inspection) {
	w.check(json.Unmarshal([]byte(w.run("skopeo", "inspect", "--tmpdir", w.getenv("TMPDIR"), image)), &found))
	return found
}

func TestExportImageRunsAProgram(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.baseImage()
	w.write("gpuenv.toml", lockedCuDNN+"nvjpeg = \"*\"\n")
	w.run("gpuenv", "export", "oci", "--base", "base:tiny", "-o", "image")
	image := w.inspect("oci:image:latest")
	w.match(strings.Join(image.Env, "\n"), `^NVIDIA_DRIVER_CAPABILITIES=compute,graphics,utility,video$`, `^NVIDIA_REQUIRE_CUDA=cuda>=12.0$`,
		`^NVIDIA_VISIBLE_DEVICES=all$`, `^PATH=/opt/gpuenv/bin:/usr/local/bin:/bin$`, `^LD_LIBRARY_PATH=/opt/gpuenv/lib:/usr/local/nvidia/lib64$`, "!"+w.root)
	if len(image.Layers) != 7 {
		t.Errorf("%d layers, want the base's, one for each of five components, and the links", len(image.Layers))
	}
	w.run("skopeo", "--insecure-policy", "copy", "oci:image:latest", "dir:copied") // this checks every digest
	w.run("umoci", "unpack", "--rootless", "--image", "image:latest", "bundle")
	w.match(w.read("bundle/config.json"), `"/bin/probe"`)
	w.match(w.run("ls", "bundle/rootfs/opt/gpuenv/licenses"), `^cudnn`)

	inRoot := slices.Concat([]string{"unshare", "--map-root-user", "--root=bundle/rootfs", "/bin/sh", "-c",
		`export "$@"; exec probe libcudnn.so call:cudnnConvolutionForward`, "sh"}, image.Env)
	w.match(w.succeed(w.asNobody("", "mount --rbind /proc bundle/rootfs/proc", inRoot...)),
		`^cudnnConvolutionForward = 0$`, loadsLocked+`/opt/gpuenv/lib/`)
}

func TestExportImageIsReproducibleAndShared(t *testing.T) {
	t.Parallel()
	needTools(t, "skopeo")
	const manifest = lockedCuDNN + "nvcc = \"*\"\n[frameworks]\nnumba = \"*\"\n[target]\nplatforms = [\"linux-x86_64\", \"linux-sbsa\"]\n"
	w, other := newWorld(t), awkwardProject(t)
	for _, each := range []*world{w, other} {
		each.write("gpuenv.toml", manifest)
		each.run("gpuenv", "export", "oci", "-o", w.path(filepath.Base(each.root)+".tar"))
	}
	if w.read(filepath.Base(w.root)+".tar") != w.read(filepath.Base(other.root)+".tar") {
		t.Error("one lock gave two images")
	}
	first := w.inspect("oci-archive:" + filepath.Base(w.root) + ".tar")

	w.write("gpuenv.toml", strings.Replace(manifest, "8.9.7", "8.9.2", 1))
	w.run("gpuenv", "export", "oci", "-o", "image", "--tag", "older")
	w.run("gpuenv", "export", "oci", "-o", "image", "--tag", "arm", "--platform", "linux-sbsa")
	fresh := slices.DeleteFunc(w.inspect("oci:image:older").Layers, func(layer string) bool { return slices.Contains(first.Layers, layer) })
	if len(fresh) != 2 {
		t.Errorf("another cuDNN changed %d layers, want its own and the links", len(fresh))
	}
	if arch := w.inspect("oci:image:arm").Architecture; arch != "arm64" {
		t.Errorf("the Arm image is for %s", arch)
	}
}

func TestExportImageHoldsEqualFilesOnce(t *testing.T) {
	t.Parallel()
	needTools(t, "umoci")
	w := newWorld(t)
	files := standin.Files(t, "cudart@12.4")
	files["lib/libcudart.so.12"] = files["lib/libcudart.so.12.4.127"]
	standin.Publish(t, w.path("index"), "cudart@12.4", files)
	w.setenv("GPUENV_INDEX", w.path("index"))
	w.write("gpuenv.toml", "[libraries]\ncuda = \"12.4\"\n")
	w.run("gpuenv", "export", "oci", "-o", "image")
	w.run("umoci", "unpack", "--rootless", "--image", "image", "bundle")
	w.run("test", "bundle/rootfs/opt/gpuenv/lib/libcudart.so.12", "-ef", "bundle/rootfs/opt/gpuenv/lib/libcudart.so.12.4.127")
}

func TestExportImageRefusesABadBase(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.baseImage()
	w.write("gpuenv.toml", lockedCuDNN)
	w.match(w.exits(2, "gpuenv", "export", "oci", "--base", "base:other", "-o", "image").stderr, `its tags are \["tiny"\]`)
	w.write("base/blobs/sha256/"+strings.TrimPrefix(w.inspect("oci:base:tiny").Layers[0], "sha256:"), "damaged")
	w.match(w.exits(3, "gpuenv", "export", "oci", "--base", "base", "-o", "image").stderr, `does not match its sha256`)
	w.write("base/index.json", `{"manifests": [{"digest": "sha256:../../../gpuenv.toml"}]}`)
	w.match(w.exits(2, "gpuenv", "export", "oci", "--base", "base", "-o", "image").stderr, `is not a sha256`)
	if _, err := os.Stat(w.path("image")); err == nil {
		t.Error("a failed export left its folder")
	}
}

func TestExportDockerfileBuilds(t *testing.T) {
	t.Parallel()
	needTools(t, "buildah")
	if os.Geteuid() != 0 {
		t.Skip("buildah needs root, or ranges of subordinate ids")
	}
	w := newWorld(t)
	w.baseImage()
	w.unsetenv("GPUENV_INDEX")
	standin.Index(t, w.path("index"), "cudart@12.4", "cublas@12.4", "nvrtc@12.4", "cudnn=8.9.7.29@12")
	w.write("gpuenv.toml", lockedCuDNN+"[source]\nindex = \"index\"\n")
	w.run("cp", gpuenvPath, "gpuenv")
	w.run("gpuenv", "export", "dockerfile", "--base", "oci:base:tiny", "-o", "Dockerfile")
	_, line, _ := strings.Cut(w.read("Dockerfile"), "ENTRYPOINT ")
	var entrypoint []string
	w.check(json.NewDecoder(strings.NewReader(line)).Decode(&entrypoint))

	w.setenv("BUILDAH_ISOLATION", "chroot")
	buildah := func(args ...string) string {
		return w.run("buildah", slices.Concat([]string{"--storage-driver=vfs", "--root", w.root + "/storage", "--runroot", w.root + "/run"}, args)...)
	}
	buildah("build", "--tag", "localhost/app", ".")
	container := strings.TrimSpace(buildah("from", "--pull-never", "localhost/app"))
	w.match(buildah(slices.Concat([]string{"run", container, "--"}, entrypoint, []string{"probe", "libcudnn.so"})...), loadsLocked+`/opt/gpuenv/`)
}
