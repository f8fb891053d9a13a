// Command dist builds the release files: for each target a tarball and a wheel, for Linux
// a .deb too, and SHA256SUMS. The same source and Go release give the same bytes.
//
// Run it in the module's root: go run ./.ci/dist [-o DIR] [-version V] [OS/ARCH...]
package main

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

const summary = "A locked stack of NVIDIA GPU libraries for each project"

// target is a system to build for, with its name in Python's packaging.
type target struct{ os, arch, wheelTag string }

func (t target) String() string { return t.os + "/" + t.arch }

var targets = []target{
	{"linux", "amd64", "manylinux_2_17_x86_64.manylinux2014_x86_64"},
	{"linux", "arm64", "manylinux_2_17_aarch64.manylinux2014_aarch64"},
	{"darwin", "amd64", "macosx_12_0_x86_64"},
	{"darwin", "arm64", "macosx_12_0_arm64"},
}

// files holds contents by their slash-separated paths.
type files map[string][]byte

func (f files) names() []string { return slices.Sorted(maps.Keys(f)) }

func (f files) under(folder string) files {
	moved := files{}
	for name, data := range f {
		moved[folder+"/"+name] = data
	}
	return moved
}

// release is what the packages of one target are made from.
type release struct {
	target
	version string
	binary  []byte
	shared  files // below share/
	python  files // below site-packages/
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("dist: ")
	dir := flag.String("o", "dist", "write to this `folder`")
	version := flag.String("version", "", "stamp this `version`, and not the source's")
	flag.Parse()
	for _, name := range flag.Args() {
		if !slices.ContainsFunc(targets, func(t target) bool { return t.String() == name }) {
			log.Fatalf("%s is not a target: use some of %v", name, targets)
		}
	}
	if err := build(*dir, *version, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func build(dir, version string, wanted []string) error {
	work, err := os.MkdirTemp("", "gpuenv-dist-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	local, err := compile(target{os: runtime.GOOS, arch: runtime.GOARCH}, version, work)
	if err != nil {
		return err
	}
	banner, err := exec.Command(local, "--version").Output()
	if err != nil {
		return err
	}
	r := release{version: strings.TrimSpace(strings.TrimPrefix(string(banner), "gpuenv"))}
	if r.shared, err = sharedFiles(local); err != nil {
		return err
	}
	if r.python, err = pythonPackage(); err != nil {
		return err
	}
	made := files{}
	for _, r.target = range targets {
		if len(wanted) > 0 && !slices.Contains(wanted, r.target.String()) {
			continue
		}
		program, err := compile(r.target, version, work)
		if err != nil {
			return err
		}
		if r.binary, err = os.ReadFile(program); err != nil {
			return err
		}
		maps.Copy(made, r.packages())
	}
	return write(dir, made)
}

func compile(t target, version, work string) (program string, err error) {
	program = filepath.Join(work, t.os+"-"+t.arch)
	linker := "-s -w"
	if version != "" {
		linker += " -X gpuenv/cli.release=" + version
	}
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-tags", "urfave_cli_no_docs", "-ldflags", linker, "-o", program, ".")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+t.os, "GOARCH="+t.arch, "GOAMD64=v1", "GOARM64=v8.0")
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("building for %s: %w", t, err)
	}
	return program, nil
}

// sharedFiles gathers the completions, the man page and the manual.
func sharedFiles(gpuenv string) (shared files, err error) {
	shared = files{}
	for shell, name := range map[string]string{
		"bash": "bash-completion/completions/gpuenv", "zsh": "zsh/site-functions/_gpuenv", "fish": "fish/vendor_completions.d/gpuenv.fish",
	} {
		if shared[name], err = exec.Command(gpuenv, "completion", shell).Output(); err != nil {
			return nil, fmt.Errorf("gpuenv completion %s: %w", shell, err)
		}
	}
	for _, pattern := range []string{"README.md", "LICENSE*", "docs/*.md"} {
		names, _ := filepath.Glob(pattern)
		for _, name := range names {
			if shared["doc/gpuenv/"+name], err = os.ReadFile(name); err != nil {
				return nil, err
			}
		}
	}
	shared[manPage], err = os.ReadFile("docs/gpuenv.1")
	return shared, err
}

// pythonPackage gathers the package's source, and none of what Python or a linter has left beside it.
func pythonPackage() (files, error) {
	source, all := os.DirFS("activate/python"), files{}
	err := fs.WalkDir(source, "gpuenv", func(name string, _ fs.DirEntry, err error) error {
		if err == nil && (path.Ext(name) == ".py" || path.Base(name) == "py.typed") {
			all[name], err = fs.ReadFile(source, name)
		}
		return err
	})
	return all, err
}

func write(dir string, made files) error {
	var sums []byte
	for _, name := range made.names() {
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(made[name]), name)
	}
	made["SHA256SUMS"] = sums
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, name := range made.names() {
		if err := os.WriteFile(filepath.Join(dir, name), made[name], 0o644); err != nil {
			return err
		}
		fmt.Println(filepath.Join(dir, name))
	}
	return nil
}
