// Command filetable writes the table that says which component has a header, a library or a CMake target.
//
// It opens no connection itself. pip downloads NVIDIA's wheels and CMake's, about 3 GB in all and one at a time,
// and micromamba the few packages of conda-forge that have what no wheel has.
package main

import (
	"archive/zip"
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/resolver/catalog"
	"gpuenv/resolver/nvidia"
)

// condaPackages hold the driver's stubs, and the static libraries that the wheels before CUDA 13 lack.
var condaPackages = []struct{ component, spec string }{
	{"cudart", "cuda-driver-dev_linux-64=12.4.127"},
	{"cudart", "cuda-cudart-static_linux-64=12.4.127"},
	{"nvcc", "cuda-nvcc-dev_linux-64=12.4.131"},
	{"nvml", "cuda-nvml-dev=12.4.127"},
	{"cuxxfilt", "cuda-cuxxfilt=12.4.127"},
}

const condaMajor = 12

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: filetable OUTPUT-FILE")
		os.Exit(2)
	}
	if err := generate(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "filetable:", err)
		os.Exit(1)
	}
}

func generate(output string) error {
	var rows []row
	for _, project := range projectsToRead() {
		err := readWheel(project.Name, func(name string, wheel *zip.Reader) error {
			var paths []string
			for _, file := range wheel.File {
				paths = append(paths, file.Name)
			}
			rows = append(rows, rowsOf(project.Component, cmp.Or(project.CUDA, nvidia.NewestMajor()), name, paths)...)
			return nil
		})
		if err != nil {
			return err
		}
	}
	for _, p := range condaPackages {
		paths, err := pathsInConda(p.spec)
		if err != nil {
			return err
		}
		rows = append(rows, rowsOf(p.component, condaMajor, "conda-forge "+p.spec, paths)...)
	}
	err := readWheel("cmake", func(name string, wheel *zip.Reader) error {
		found, _ := fs.Glob(wheel, "cmake/data/share/*/Modules/FindCUDAToolkit.cmake")
		if len(found) != 1 {
			return fmt.Errorf("%s has no FindCUDAToolkit.cmake where it used to be", name)
		}
		module, err := fs.ReadFile(wheel, found[0])
		targets, unknown := targetRows(string(module), "FindCUDAToolkit of "+name, rows)
		fmt.Fprintln(os.Stderr, "filetable: no package that was read has a library for", strings.Join(unknown, " "))
		rows = append(rows, targets...)
		return err
	})
	if err != nil {
		return err
	}
	return os.WriteFile(output, []byte(encode(rows)), 0o666)
}

// projectsToRead gives the newest project of each component. For the small parts of the toolkit it gives
// the older ones too, as files have moved between those or have been dropped.
func projectsToRead() []catalog.Project {
	return slices.DeleteFunc(catalog.Projects(), func(p catalog.Project) bool {
		siblings := catalog.Projects(p.Component)
		isNewest := p == siblings[len(siblings)-1]
		return p.OffPyPI || !isNewest && !nvidia.Named(p.Component).ToolkitVersion
	})
}

// readWheel downloads the newest wheel of a project, and calls read with its name and version and its content.
func readWheel(project string, read func(name string, wheel *zip.Reader) error) error {
	folder, err := os.MkdirTemp("", "filetable")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	err = run("pip", "download", "--no-cache-dir", "--no-deps", "--only-binary", ":all:", "-d", folder, project)
	if err != nil {
		return err
	}
	files, _ := filepath.Glob(filepath.Join(folder, "*-*-*.whl"))
	if len(files) != 1 {
		return fmt.Errorf("pip gave %d wheels for %s", len(files), project)
	}
	wheel, err := zip.OpenReader(files[0])
	if err != nil {
		return fmt.Errorf("%s: %w", filepath.Base(files[0]), err)
	}
	defer wheel.Close()
	return read(project+" "+strings.Split(filepath.Base(files[0]), "-")[1], &wheel.Reader)
}

func pathsInConda(spec string) (paths []string, err error) {
	folder, err := os.MkdirTemp("", "filetable")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	env := filepath.Join(folder, "env")
	err = run("micromamba", "create", "-y", "-q", "--override-channels", "-c", "conda-forge", "--platform", "linux-64",
		"--no-deps", "-p", env, spec)
	if err != nil {
		return nil, err
	}
	err = fs.WalkDir(os.DirFS(env), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, name)
		}
		return err
	})
	return paths, err
}

func run(program string, args ...string) error {
	command := exec.Command(program, args...)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s failed: %w\n%s", command, err, output)
	}
	return nil
}
