// Package export describes a project's stack to other systems: notebooks, editors, module systems, containers and auditors.
//
// Paths and names are quoted for each format, so that none is ever read as code. One that a format cannot hold is an error.
package export

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"

	"gpuenv/activate/project"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/problem"
)

// Format is one thing to export.
type Format struct {
	Name, Summary string
	Options       []string // the names of those that it takes, besides the output and locked

	file   string // its usual name, for an output that is a folder
	render func(context.Context, request) ([]byte, error)
}

// Formats lists every format.
func Formats() []Format {
	return []Format{
		{"jupyter", "a kernel that starts through gpuenv run", []string{"install"}, "kernel.json", kernel},
		{"dotenv", "variables for VS Code and systemd", nil, ".env", dotenv},
		{"direnv", "an .envrc", nil, ".envrc", envrc},
		{"modulefile", "a module for Lmod", nil, "gpuenv.lua", modulefile},
		{"dockerfile", "a Dockerfile that syncs the lock", []string{"base"}, "Dockerfile", dockerfile},
		{"oci", "an image with one layer for each component", []string{"base", "tag", "platform"}, "", nil},
		{"cyclonedx", "a bill of materials with digests and licences", []string{"platform"}, "bom.json", billOfMaterials},
		{"excludes", "the nvidia-* wheels that uv can skip", []string{"platform"}, "excludes.txt", excludes},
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
		_, err := out.Write(text)
		return err
	}
	// Jupyter wants a folder for each kernel.
	if info, err := os.Stat(path); err == nil && info.IsDir() || strings.HasSuffix(path, "/") || f.Name == "jupyter" && filepath.Ext(path) != ".json" {
		path = filepath.Join(path, f.file)
	}
	if err := refuseForeign(path); err != nil {
		return err
	}
	if err := replaceFile(path, func(w io.Writer) error { _, err := w.Write(text); return err }); err != nil {
		return err
	}
	p.Settings.Report.Info("Wrote %s", path)
	return nil
}

// signature is in every export that has comments or free text.
const signature = "gpuenv export"

// refuseForeign protects what the user wrote, such as a .env full of secrets.
func refuseForeign(path string) error {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil
	}
	old, err := os.ReadFile(path)
	if err != nil || strings.Contains(string(old), signature) {
		return err
	}
	return problem.BadInput("%s exists, and gpuenv did not write it", path).Hint("name another file, or remove this one; without -o the export is printed")
}

// replaceFile leaves either the old file or the whole new one.
func replaceFile(path string, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() { // such as /dev/stdout
		stream, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return cmp.Or(write(stream), stream.Close())
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".gpuenv-export-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	mode := os.FileMode(0o644)
	if old, err := os.Stat(path); err == nil {
		mode = old.Mode().Perm()
	}
	if err := cmp.Or(write(file), file.Chmod(mode), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
