// Command bench measures gpuenv beside pixi, uv, micromamba and `curl | tar`, on real NVIDIA
// libraries served on loopback, and prints the ratios. docs/performance.md has the method.
//
//	go run ./testdata/bench [-rows warm,python,second,ask,wheels,zstd,xz] [-setup]
//
// GPUENV_TEST_INDEX names an index of real libraries; without it one is built. GPUENV_BENCH_CACHE
// names the folder that keeps the set-up between runs, about 8 GB.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
)

// bench is one run's folders and programs.
type bench struct {
	cache, work string
	index       string // blocks of 24 MiB
	gpuenv      string
	pixi, uv    string // "" where no wanted row needs it
	table       *tabwriter.Writer
}

func main() {
	rows := flag.String("rows", "warm,python,second,ask,wheels,zstd,xz", "what to measure")
	setupOnly := flag.Bool("setup", false, "fill the cache and stop")
	builder := flag.String("index-builder", "../shared/tools/real-mirror", "the `program` that builds an index when GPUENV_TEST_INDEX is not set")
	flag.Parse()
	log.SetFlags(0)
	defer func() {
		if failure := recover(); failure != nil {
			log.Fatal("bench: ", failure)
		}
	}()

	b := &bench{cache: must(filepath.Abs(cmp.Or(os.Getenv("GPUENV_BENCH_CACHE"), filepath.Join(must(os.UserCacheDir()), "gpuenv-bench"))))}
	b.work = filepath.Join(b.cache, "work")
	check(os.RemoveAll(b.work))
	check(os.MkdirAll(b.work, 0o777))
	defer os.RemoveAll(b.work)
	wanted := func(names ...string) bool {
		return slices.ContainsFunc(strings.Split(*rows, ","), func(row string) bool { return slices.Contains(names, row) })
	}
	b.setUp(*builder, wanted)
	if *setupOnly {
		return
	}

	b.table = tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(b.table, "measure\tgpuenv\tpeer\t\tratio\ttarget\t")
	load := strings.Fields(string(must(os.ReadFile("/proc/loadavg"))))[0]
	if wanted("warm", "second", "zstd") {
		b.againstConda(wanted)
	}
	if wanted("ask") {
		b.againstCompile()
	}
	if wanted("python") {
		b.attachedPython()
	}
	if wanted("wheels") {
		b.againstUV()
	}
	if wanted("xz") {
		b.againstTar("24 MiB blocks", b.index)
		b.againstTar("one block", b.cached("one-block"))
	}
	fmt.Printf("%d cores, load %s at the start\n", runtime.NumCPU(), load)
	for _, peer := range []string{b.pixi, b.uv, "micromamba", "xz"} {
		if peer != "" {
			fmt.Println(filepath.Base(peer), versionOf(peer))
		}
	}
	fmt.Println()
	check(b.table.Flush())
}

func (b *bench) cached(name string) string { return filepath.Join(b.cache, name) }

// serve puts a folder on loopback until the program ends.
func serve(folder string) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go http.Serve(listener, http.FileServer(http.Dir(folder)))
	return "http://" + listener.Addr().String()
}

// A benchmark has no use for half its results, so any error ends it.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func write(path, text string) {
	check(os.MkdirAll(filepath.Dir(path), 0o777))
	check(os.WriteFile(path, []byte(text), 0o666))
}
