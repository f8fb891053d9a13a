package export

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"gpuenv/activate"
	"gpuenv/activate/download"
	"gpuenv/activate/environ"
	"gpuenv/activate/export/internal/oci"
	"gpuenv/activate/internal/sh"
	"gpuenv/activate/view"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
	"gpuenv/store"
)

// imageView is the view's place in an image.
const imageView = "/opt/gpuenv"

// lastLayer is the title by which gpuenv knows its own images.
const lastLayer = "links and configuration"

func writeImage(ctx context.Context, r request) error {
	if err := checkImageOptions(r.Options); err != nil {
		return err
	}
	if _, err := r.imagePlace(); err != nil { // before anything is downloaded
		return err
	}
	lock, stack, err := r.stack(ctx)
	if err != nil {
		return err
	}
	image, err := openBase(r.Base, stack.Platform)
	if err != nil {
		return err
	}
	files := download.OpenStore(r.Settings)
	defer files.Close() // until then, gc leaves the files alone
	layout, err := r.layOut(ctx, files, lock, stack)
	if err != nil {
		return err
	}
	image.Layers, image.Env = layersOf(layout), imageEnv(image.Env, stack, layout)
	if err := r.addPerHostPackages(ctx, files, lock, stack, image); err != nil {
		return err
	}
	tag := cmp.Or(r.Tag, "latest")
	digest, err := r.saveImage(ctx, image, tag)
	if _, isExplained := errors.AsType[*problem.Error](err); isExplained {
		return err
	} else if err != nil {
		return cmp.Or(ctx.Err(), error(problem.Failed("%s could not be written: %w", r.Output, err).
			Hint("check the free space; "+
				"for a wrong sha256, run `gpuenv store verify --repair` or copy the base image again")))
	}
	r.Settings.Report.Info("Wrote %s:%s, with %d new layers and the digest %s",
		r.Output, tag, len(image.Layers), digest)
	return nil
}

// layOut makes a view from the store alone: an image has no use for this machine's wheels.
func (r request) layOut(
	ctx context.Context, files *store.Store, lock *lockfile.Lock, stack *lockfile.Stack,
) (*view.Layout, error) {
	listings, err := download.PlanFor(r.Project, files, lock, stack.Components).Run(ctx)
	if err != nil {
		return nil, err
	}
	var sources []view.Source
	for i, c := range stack.Components {
		if listings[i] == nil {
			r.Settings.Report.Warn("the lock names no file of %v, so the image lacks it; install %s there",
				c, nvidia.Named(c.Name).Wheel(c.CUDA))
		} else {
			source := view.Source{Component: c, Kind: listings[i].Source.Kind, Files: listings[i].Files}
			sources = append(sources, source)
		}
	}
	return view.Lay(stack.Toolkit(), sources), nil
}

func checkImageOptions(o Options) error {
	if o.Output == "" || o.Output == "-" {
		return problem.BadInput("an image needs a place to be written to").
			Hint("add `-o DIR` for an image layout, or `-o FILE.tar` for an archive of one")
	}
	if !sh.IsPlain(o.Tag) || strings.ContainsAny(o.Tag, "=,") {
		return problem.BadInput("--tag: %q cannot name an image", o.Tag).Hint("use letters, digits and ._-")
	}
	return nil
}

// openBase reads DIR or DIR:TAG, with or without the oci: that skopeo wants before it.
func openBase(base string, platform artifact.Platform) (*oci.Image, error) {
	arch := "arm64"
	if platform == artifact.X86_64 {
		arch = "amd64"
	}
	if base == "" {
		return oci.Scratch(arch), nil
	}
	dir, tag := strings.TrimPrefix(base, "oci:"), ""
	if _, err := os.Stat(dir); err != nil {
		dir, tag, _ = strings.Cut(dir, ":")
	}
	image, err := oci.Open(dir, tag, arch)
	if err != nil {
		return nil, problem.BadInput("--base: %s cannot be used: %w", base, err).
			Hint("name an image layout on this disk as DIR[:TAG]; " +
				"`skopeo copy docker://ubuntu:24.04 oci:base:24.04` makes one")
	}
	return image, nil
}

// layersOf gives each component a layer of its own, which other images with that release can share.
// Everything else goes into a last layer.
func layersOf(layout *view.Layout) []oci.Layer {
	var layers []oci.Layer
	for _, share := range layout.Shares {
		if len(share.Entries) > 0 {
			layers = append(layers, oci.Layer{Title: share.Component.String(), Entries: inImage(share.Entries)})
		}
	}
	common := slices.Clone(layout.Common)
	for _, name := range layout.Masks(nil) {
		const mask = "The locked release has no such part, and the base image's must not join it.\n"
		common = append(common, store.Entry{Path: "lib/" + name, Text: mask})
	}
	// NVIDIA's container runtime runs ldconfig, and so lists the view for programs that clear their environment.
	conf := store.Entry{Path: "etc/ld.so.conf.d/00-gpuenv.conf", Text: imageView + "/lib\n"}
	return append(layers, oci.Layer{Title: lastLayer, Entries: append(inImage(common), conf)})
}

func inImage(entries []store.Entry) []store.Entry {
	moved := slices.Clone(entries)
	for i, entry := range entries {
		moved[i].Path = path.Join(imageView[1:], entry.Path)
		moved[i].Text = strings.ReplaceAll(entry.Text, store.ViewPath, imageView)
	}
	return moved
}

func imageEnv(base []string, stack *lockfile.Stack, layout *view.Layout) []string {
	env := environ.Parse(base)
	env["PATH"] = cmp.Or(env["PATH"], "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	runtimeNeedsOf(stack).addTo(env)
	env = env.With(activate.ViewChanges(stack, layout, imageView))
	delete(env, "GPUENV_UNDO")
	return env.Pairs()
}
