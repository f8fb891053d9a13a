// Package export describes a project's stack to other systems: notebooks, editors, module systems,
// containers and auditors.
//
// Paths and names are quoted for each format, so that none is ever read as code.
// One that a format cannot hold is an error.
package export

import (
	"context"
	"io"

	"gpuenv/activate/project"
	"gpuenv/resolver/artifact"
)

// Format is one thing to export.
type Format struct {
	Name, Summary string
	Options       []string // the names of the options that it takes, besides the output and locked

	file   string // its usual name, for an output that is a folder
	render func(context.Context, request) ([]byte, error)
	style  style
}

// Formats lists every format.
func Formats() []Format {
	return []Format{
		{"jupyter", "a kernel that starts through gpuenv run", []string{"install"},
			"kernel.json", kernel, kernelStyle{}},
		{"dotenv", "variables for VS Code and systemd", nil, ".env", dotenv, lines{"#"}},
		{"direnv", "an .envrc", nil, ".envrc", envrc, lines{"#"}},
		{"modulefile", "a module for Lmod", nil, "gpuenv.lua", modulefile, lines{"--"}},
		{"dockerfile", "a Dockerfile that syncs the lock", []string{"base"}, "Dockerfile", dockerfile, lines{"#"}},
		{"oci", "an image with one layer for each component", []string{"base", "tag", "platform"}, "", nil, nil},
		{"cyclonedx", "a bill of materials with digests and licences", []string{"platform"},
			"bom.json", billOfMaterials, billStyle{}},
		{"excludes", "the nvidia-* wheels that uv can skip", []string{"platform"},
			"excludes.txt", excludes, lines{"#"}},
		{"constraints", "the locked builds and their NVIDIA wheels, for pip install -c", []string{"platform"},
			"constraints.txt", constraintsFile, lines{"#"}},
	}
}

// Options says how to export.
type Options struct {
	Output   string // "" for the writer
	Locked   bool   // refuse a stale lock, and do not lock again
	Install  bool
	Base     string
	Tag      string
	Platform artifact.Platform // "" for this machine's
	Release  string            // gpuenv's version
}

// request is one export of one project.
type request struct {
	*project.Project
	Options
}

// Export writes the format to the output that the options name, or else to out.
func (f Format) Export(ctx context.Context, p *project.Project, options Options, out io.Writer) error {
	r := request{p, options}
	if f.render == nil {
		return writeImage(ctx, r)
	}
	text, err := f.render(ctx, r)
	if err != nil {
		return err
	}
	path := r.Output
	if r.Install {
		if path, err = kernelDir(r); err != nil {
			return err
		}
	}
	if path == "" || path == "-" {
		if _, hasLines := f.style.(lines); hasLines {
			endLastLine(out)
		}
		_, err := out.Write(f.style.seal(f.Name, text))
		return err
	}
	return f.save(ctx, r, path, text)
}
