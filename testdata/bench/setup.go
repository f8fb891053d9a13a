package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
)

// library is one part of the stack, under its three names.
type library struct{ name, key, version, conda string }

var stack = []library{
	{"cublas", "libcublas", "12.4.5.8", "libcublas=12.4.5.8"},
	{"cudnn", "cudnn", "8.9.7.29", "cudnn=8.9.7.29=h092f7fd_3"},
	{"cufft", "libcufft", "11.2.1.3", "libcufft=11.2.1.3"},
	{"cusparse", "libcusparse", "12.3.1.170", "libcusparse=12.3.1.170"},
	{"cusolver", "libcusolver", "11.6.1.9", "libcusolver=11.6.1.9"},
	{"curand", "libcurand", "10.3.5.147", "libcurand=10.3.5.147"},
	{"nvrtc", "cuda_nvrtc", "12.4.127", "cuda-nvrtc=12.4.127"},
	{"nvjitlink", "libnvjitlink", "12.4.127", "libnvjitlink=12.4.127"},
	{"nvjpeg", "libnvjpeg", "12.3.1.117", "libnvjpeg=12.3.1.117"},
	{"cudart", "cuda_cudart", "12.4.127", "cuda-cudart_linux-64=12.4.127"},
}

var manifests = []string{"cuda/redist/redistrib_12.4.1.json", "cudnn/redist/redistrib_8.9.7.json"}

func (l library) path() string {
	product, variant := "cuda", ""
	if l.name == "cudnn" {
		product, variant = "cudnn", "_cuda12"
	}
	return fmt.Sprintf("%s/redist/%s/linux-x86_64/%[2]s-linux-x86_64-%s%s-archive.tar.xz", product, l.key, l.version, variant)
}

// setUp prepares only what the wanted rows need.
func (b *bench) setUp(builder string, wanted func(rows ...string) bool) {
	b.gpuenv = filepath.Join(b.work, "gpuenv")
	tool{env: []string{"CGO_ENABLED=0"}, argv: []string{"go", "build", "-trimpath", "-tags", "urfave_cli_no_docs", "-o", b.gpuenv, "gpuenv"}}.run()
	if wanted("wheels") {
		b.step("wheels", makeWheelIndex)
	}
	if wanted("wheels", "ask") {
		b.uv = b.step("uv", func(dir string) { condaCreate(dir, "uv").run() }) + "/bin/uv"
	}
	if wanted("warm", "second", "zstd", "xz") {
		b.findIndex(builder)
	}
	if wanted("warm", "second", "zstd") {
		b.pixi = b.step("tools", func(dir string) { condaCreate(dir, "pixi").run() }) + "/bin/pixi"
		b.step("channel", b.makeChannel)
		b.step("recompressed", func(dir string) { b.project("recompress", b.index).with("mirror", dir, "--recompress").run() })
	}
	if wanted("xz") {
		b.step("one-block", b.makeOneBlockIndex)
	}
}

func (b *bench) findIndex(builder string) {
	if b.index = os.Getenv("GPUENV_TEST_INDEX"); b.index == "" {
		b.index = b.step("index", func(dir string) { command(builder, dir, "12.4.1", "8.9.7.29_cuda12").run() })
	}
	b.index = must(filepath.Abs(b.index))
	for _, l := range stack {
		if _, err := os.Stat(filepath.Join(b.index, l.path())); err != nil {
			panic(fmt.Errorf("%w; unset GPUENV_TEST_INDEX to have a whole index built", err))
		}
	}
}

// step makes a folder of the cache, unless an earlier run finished it.
func (b *bench) step(name string, build func(dir string)) string {
	dir := b.cached(name)
	if _, err := os.Stat(dir + ".done"); err != nil {
		log.Print("setting up ", dir)
		check(os.RemoveAll(dir))
		build(dir)
		write(dir+".done", "")
	}
	return dir
}

func condaCreate(prefix string, args ...string) tool {
	return command("micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge").with(args...)
}

// makeChannel copies conda-forge's packages of the stack. Their dependencies are dropped, so that every tool installs the same ten.
func (b *bench) makeChannel(dir string) {
	downloads := filepath.Join(b.work, "downloads")
	defer os.RemoveAll(downloads)
	create := condaCreate(filepath.Join(downloads, "prefix"), "--no-deps", "--download-only")
	create.env = []string{"CONDA_PKGS_DIRS=" + downloads}
	for _, l := range stack {
		create = create.with(l.conda)
	}
	create.run()
	packages := map[string]map[string]any{}
	write(dir+"/noarch/repodata.json", `{"info": {"subdir": "noarch"}, "packages": {}, "packages.conda": {}}`)
	check(os.Mkdir(dir+"/linux-64", 0o777))
	for _, file := range strings.Fields(command("find", downloads, "-name", "*.conda", "-type", "f").run().output) {
		var record map[string]any
		check(json.Unmarshal(must(os.ReadFile(strings.TrimSuffix(file, ".conda")+"/info/index.json")), &record))
		record["sha256"], record["size"] = digestOf(file)
		record["depends"], record["constrains"], record["subdir"] = []string{}, []string{}, "linux-64"
		packages[filepath.Base(file)] = record
		check(os.Rename(file, dir+"/linux-64/"+filepath.Base(file)))
	}
	if len(packages) != len(stack) {
		panic(fmt.Errorf("micromamba left %d .conda files, not %d", len(packages), len(stack)))
	}
	repodata := map[string]any{"info": map[string]string{"subdir": "linux-64"}, "packages": struct{}{}, "packages.conda": packages}
	write(dir+"/linux-64/repodata.json", string(must(json.Marshal(repodata))))
}

// makeOneBlockIndex packs the same tars again as xz does without threads.
func (b *bench) makeOneBlockIndex(dir string) {
	var group errgroup.Group
	group.SetLimit(runtime.NumCPU())
	for _, l := range stack {
		check(os.MkdirAll(filepath.Join(dir, path.Dir(l.path())), 0o777))
		group.Go(func() error {
			command("bash", "-o", "pipefail", "-c", `xz -dc "$0" | xz -1 -T1 > "$1"`, filepath.Join(b.index, l.path()), filepath.Join(dir, l.path())).run()
			return nil
		})
	}
	check(group.Wait())
	for _, name := range manifests {
		var manifest map[string]any
		check(json.Unmarshal(must(os.ReadFile(filepath.Join(b.index, name))), &manifest))
		redescribe(manifest, filepath.Join(dir, path.Dir(name)))
		write(filepath.Join(dir, name), string(must(json.Marshal(manifest))))
		write(filepath.Join(dir, path.Dir(name), "index.html"), "<a href='"+path.Base(name)+"'></a>")
	}
}

func redescribe(object map[string]any, folder string) {
	if relative, ok := object["relative_path"].(string); ok {
		if _, err := os.Stat(filepath.Join(folder, relative)); err == nil {
			digest, size := digestOf(filepath.Join(folder, relative))
			object["sha256"], object["size"] = digest, strconv.FormatInt(size, 10)
		}
	}
	for _, value := range object {
		if inner, ok := value.(map[string]any); ok {
			redescribe(inner, folder)
		}
	}
}

func digestOf(name string) (digest string, size int64) {
	file, hash := must(os.Open(name)), sha256.New()
	defer file.Close()
	size = must(io.Copy(hash, file))
	return fmt.Sprintf("%x", hash.Sum(nil)), size
}
