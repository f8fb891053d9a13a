// Package e2e tests the real gpuenv binary on stand-in libraries, through the
// scripts in ../script and through Go tests. ../README.md lists the scripts' commands.
package e2e

import (
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	_ "gpuenv/cli" // a change to the program must void cached results
	"gpuenv/testdata/standin"
)

// What TestMain makes. Every user can read it, and no test may change it.
var (
	binDir       string // holds gpuenv and probe
	gpuenvPath   string
	defaultIndex string
)

const moduleRoot = "../.."

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "gpuenv-e2e-")
	if err != nil {
		log.Fatal(err)
	}
	defer removeTree(dir)
	binDir, defaultIndex = filepath.Join(dir, "bin"), filepath.Join(dir, "index")
	gpuenvPath = filepath.Join(binDir, "gpuenv")
	built := make(chan error)
	go func() { built <- buildGpuenv() }()
	standin.Index(log.Default(), defaultIndex, standin.DefaultSpecs()...)
	standin.Object{}.Write(log.Default(), filepath.Join(binDir, "probe"))
	if err := <-built; err != nil {
		removeTree(dir)
		log.Fatal(err)
	}
	if err := os.Chmod(dir, 0o755); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func buildGpuenv() error {
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-tags", "urfave_cli_no_docs", "-o", gpuenvPath, ".")
	build.Dir, build.Env = moduleRoot, append(os.Environ(), "CGO_ENABLED=0")
	if said, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building gpuenv: %w\n%s", err, said)
	}
	return nil
}

// removeTree removes read-only folders too.
func removeTree(dir string) {
	_ = filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(name, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(dir)
}
