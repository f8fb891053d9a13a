// Command demo sets the stage for run.sh in a folder: an index, a host's own cuDNN, and a project. All are stand-ins.
package main

import (
	_ "embed"
	"log"
	"os"
	"path/filepath"

	"gpuenv/testdata/standin"
)

//go:embed project/train.c
var program string

//go:embed project/gpuenv.toml
var manifest string

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: demo DIR")
	}
	dir, t := os.Args[1], log.Default()
	standin.Index(t, filepath.Join(dir, "index"), "cudart@11.8", "cublas@11.8", "nvrtc@11.8", "nvjpeg@11.8", "cudnn=8.7.0.84@11", "cudnn=8.9.7.29@11")
	standin.Files(t, "cudnn=8.7.0.84@11").Write(t, filepath.Join(dir, "host"))
	standin.Tree{
		"gpuenv.toml": standin.Text(manifest),
		"train":       standin.Object{Source: program, Links: []string{filepath.Join(dir, "host/lib/libcudnn.so")}}.File(t),
	}.Write(t, filepath.Join(dir, "project"))
}
