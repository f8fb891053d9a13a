package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// wheelStack is what PyTorch 2.8 installs of the libraries that have archives too.
var wheelStack = []struct{ name, project, version string }{
	{"cublas", "nvidia-cublas-cu12", "12.8.4.1"},
	{"cudnn", "nvidia-cudnn-cu12", "9.10.2.21"},
	{"cufft", "nvidia-cufft-cu12", "11.3.3.83"},
	{"cusparse", "nvidia-cusparse-cu12", "12.5.8.93"},
	{"cusolver", "nvidia-cusolver-cu12", "11.7.3.90"},
	{"curand", "nvidia-curand-cu12", "10.3.9.90"},
	{"nvrtc", "nvidia-cuda-nvrtc-cu12", "12.8.93"},
	{"nvjitlink", "nvidia-nvjitlink-cu12", "12.8.93"},
	{"cudart", "nvidia-cuda-runtime-cu12", "12.8.90"},
}

// makeWheelIndex has pip download the wheels into a simple index.
func makeWheelIndex(dir string) {
	for _, w := range wheelStack {
		folder := filepath.Join(dir, w.project)
		command("python3", "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:", "--dest", folder, w.project+"=="+w.version).run()
		file := must(os.ReadDir(folder))[0].Name()
		digest, _ := digestOf(filepath.Join(folder, file))
		write(filepath.Join(folder, "index.html"), fmt.Sprintf("<a href='%s#sha256=%s'>%[1]s</a>", file, digest))
	}
}

func (b *bench) againstUV() {
	folder := b.cached("wheels")
	preload(folder)
	index := serve(folder)

	manifest, requirements := "[libraries]\ncuda = \"12.8\"\n", ""
	for _, w := range wheelStack {
		manifest += fmt.Sprintf("%s = %q\n", w.name, w.version)
		requirements += w.project + "==" + w.version + "\n"
	}
	write(b.scratch("wheels/gpuenv.toml"), manifest)
	// With an index of archives that has none, only the wheels can serve.
	check(os.MkdirAll(b.scratch("no-archives/cuda/redist"), 0o777))
	gpuenv := tool{dir: b.scratch("wheels"), argv: []string{b.gpuenv}, env: []string{
		"GPUENV_HOME=" + b.scratch("home"), "GPUENV_INDEX=" + b.scratch("no-archives"), "GPUENV_PYPI=" + index, "no_proxy=127.0.0.1",
	}}
	gpuenv.with("lock").run()

	// gpuenv has every file on the disk before it returns, so uv's must get there too.
	install := command("sh", "-ec", `"$0" pip install --quiet --no-config --no-deps --python python3 "$@"; sync`, b.uv).
		with("--default-index", index, "--cache-dir", b.scratch("uv/cache"), "--target", b.scratch("uv/site")).with(strings.Fields(requirements)...)
	install.env = []string{"no_proxy=127.0.0.1"}
	everything := []string{b.scratch("home"), b.scratch("wheels/.gpuenv"), b.scratch("uv")}
	cold := medians(3,
		func(int) sample { return gpuenv.with("sync", "--locked").cold("gpuenv", everything...) },
		func(int) sample { return install.cold("uv", everything...) })
	b.compare("cold sync, wheels", cold[0], "uv", cold[1], 1)
	b.bound("  memory", cold[0].memory, 200e6)
}
