// Command wheeltable writes the built-in catalog's table of wheels.
//
// It opens no connection itself. pip lists each project's releases, without the yanked ones, and uv
// names their files. The only downloads are the wheels of cuda-toolkit, which hold nothing but metadata.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/catalog"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: wheeltable OUTPUT-FILE")
		os.Exit(2)
	}
	if err := generate(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "wheeltable:", err)
		os.Exit(1)
	}
}

func generate(output string) error {
	toolkits, err := readToolkits()
	if err != nil {
		return err
	}
	// One question to uv can hold only one release of a project, so the Nth holds the Nth release of each.
	var questions [][]string
	for _, project := range catalog.Projects() {
		if project.OffPyPI {
			continue
		}
		versions, err := versionsOf(project.Name)
		if err != nil {
			return err
		}
		for i, v := range slices.DeleteFunc(versions, func(v string) bool { return !isRelease(project.Name, v) }) {
			if i == len(questions) {
				questions = append(questions, nil)
			}
			questions[i] = append(questions[i], project.Name+"=="+v)
		}
	}
	var files []artifact.Archive
	for _, pins := range questions {
		more, err := filesOfEach(pins)
		if err != nil {
			return err
		}
		files = append(files, more...)
	}
	var c catalog.Catalog
	c.AddWheels(files, toolkits)
	return os.WriteFile(output, []byte(c.EncodeWheels()), 0o666)
}

func isRelease(project, version string) bool {
	return len(catalog.WheelBuilds(strings.ReplaceAll(project, "-", "_")+"-"+version+"-py3-none-any.whl")) > 0
}

// versionsOf lists the releases that have a wheel for Linux.
func versionsOf(project string) ([]string, error) {
	args := []string{"index", "versions", "--only-binary", ":all:", project}
	// pip takes each tag as it stands. NVIDIA's wheels use these.
	const systems = "manylinux2014 manylinux_2_12 manylinux_2_17 manylinux_2_18 manylinux_2_24 manylinux_2_25 " +
		"manylinux_2_26 manylinux_2_27 manylinux_2_28 manylinux_2_31 manylinux_2_34 manylinux_2_35"
	for _, system := range strings.Fields(systems) {
		args = append(args, "--platform", system+"_x86_64", "--platform", system+"_aarch64")
	}
	listing, err := run("", "pip", args...)
	if err != nil {
		return nil, err
	}
	_, versions, found := strings.Cut(listing, "Available versions: ")
	if !found {
		return nil, fmt.Errorf("pip lists no version of %s", project)
	}
	versions, _, _ = strings.Cut(versions, "\n")
	return strings.Split(versions, ", "), nil
}

// filesOfEach leaves out a release of which uv will take no wheel, and says so.
func filesOfEach(pins []string) ([]artifact.Archive, error) {
	files, err := filesOf(pins)
	switch {
	case err == nil || !strings.Contains(err.Error(), "no usable wheels"):
		return files, err
	case len(pins) == 1:
		fmt.Fprintf(os.Stderr, "wheeltable: left out %s, as uv finds no usable wheel\n", pins[0])
		return nil, nil
	}
	first, firstErr := filesOfEach(pins[:len(pins)/2])
	rest, restErr := filesOfEach(pins[len(pins)/2:])
	return append(first, rest...), errors.Join(firstErr, restErr)
}

func filesOf(pins []string) ([]artifact.Archive, error) {
	answer, err := run(strings.Join(pins, "\n"), "uv", "pip", "compile", "--no-deps", "--no-build", "--universal",
		"--format", "pylock.toml", "-")
	if err != nil {
		return nil, err
	}
	var lock struct {
		Packages []struct {
			Wheels []struct {
				Name, URL string
				Size      artifact.Size
				Hashes    struct{ SHA256 artifact.Digest }
			}
		}
	}
	if _, err := toml.Decode(answer, &lock); err != nil {
		return nil, fmt.Errorf("uv's answer is no pylock.toml: %w", err)
	}
	var files []artifact.Archive
	for _, p := range lock.Packages {
		for _, wheel := range p.Wheels {
			if wheel.Name == "" {
				wheel.Name = path.Base(wheel.URL)
			}
			if strings.HasSuffix(wheel.Name, "-any.whl") {
				continue // on PyPI, such a one holds no library
			}
			if wheel.Hashes.SHA256 == (artifact.Digest{}) {
				return nil, fmt.Errorf("the index gives no sha256 for %s; set uv up with one that does", wheel.Name)
			}
			files = append(files, artifact.Archive{Path: wheel.Name, Digest: wheel.Hashes.SHA256, Size: wheel.Size})
		}
	}
	return files, nil
}

func readToolkits() ([]catalog.Toolkit, error) {
	versions, err := versionsOf(catalog.ToolkitProject)
	if err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp("", "wheeltable")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	var toolkits []catalog.Toolkit
	for _, v := range versions {
		folder := filepath.Join(scratch, v)
		pin := catalog.ToolkitProject + "==" + v
		if _, err := run("", "uv", "pip", "install", "--no-deps", "--no-build", "--target", folder, pin); err != nil {
			return nil, err
		}
		metadata, err := os.ReadFile(filepath.Join(folder, "cuda_toolkit-"+v+".dist-info", "METADATA"))
		if err != nil {
			return nil, err
		}
		toolkit, err := catalog.ReadToolkit(string(metadata))
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", catalog.ToolkitProject, v, err)
		}
		toolkits = append(toolkits, toolkit)
	}
	return toolkits, nil
}

func run(input, program string, args ...string) (string, error) {
	command := exec.Command(program, args...)
	command.Stdin = strings.NewReader(input)
	output, err := command.Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		return "", fmt.Errorf("%s failed: %s", command, failure.Stderr)
	}
	return string(output), err
}
