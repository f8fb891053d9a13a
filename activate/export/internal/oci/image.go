package oci

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"gpuenv/activate/internal/userfile"
)

// epoch is the time of every image, so that it depends on its content alone.
const epoch = "1970-01-01T00:00:00Z"

// Image is a base image, or none, with what is to be added.
type Image struct {
	Env    []string // at first the base's
	Layers []Layer  // above the base's

	base       layout
	baseLayers []descriptor
	config     config
}

type config struct {
	platform
	Created string                     `json:"created"`
	Config  map[string]json.RawMessage `json:"config"`
	RootFS  struct {
		Type    string   `json:"type"`
		DiffIDs []digest `json:"diff_ids"`
	} `json:"rootfs"`
	History []json.RawMessage `json:"history,omitempty"`
}

// Scratch is an image with no base, for a processor in Go's spelling.
func Scratch(arch string) *Image {
	return &Image{config: config{platform: platform{Architecture: arch, OS: "linux"}}}
}

// Open starts from an image of the layout in dir. The tag may be "" if there is only one.
func Open(dir, tag, arch string) (*Image, error) {
	image := &Image{base: layout(dir)}
	m, err := image.base.index()
	if err != nil {
		return nil, err
	}
	// An index may list another index. A blob cannot contain its own digest, so the chain ends.
	for ; m.Config == nil; tag = "" {
		chosen, err := choose(m.Manifests, tag, arch)
		if err != nil {
			return nil, err
		}
		m = manifest{}
		if err := image.base.readJSON(chosen, &m); err != nil {
			return nil, err
		}
	}
	if err := image.base.readJSON(*m.Config, &image.config); err != nil {
		return nil, err
	}
	if found := image.config.platform; found.OS != "linux" || found.Architecture != arch {
		return nil, fmt.Errorf("it is for %s/%s, not linux/%s", found.OS, found.Architecture, arch)
	}
	image.baseLayers = m.Layers
	if env, ok := image.config.Config["Env"]; ok {
		err = json.Unmarshal(env, &image.Env)
	}
	return image, err
}

func choose(all []descriptor, tag, arch string) (descriptor, error) {
	var tags []string
	var fitting []descriptor
	for _, d := range all {
		tags = append(tags, d.Annotations[tagKey])
		hasTag := tag == "" || d.Annotations[tagKey] == tag
		fitsPlatform := d.Platform == nil || d.Platform.OS == "linux" && d.Platform.Architecture == arch
		if hasTag && fitsPlatform {
			fitting = append(fitting, d)
		}
	}
	if len(fitting) != 1 {
		return descriptor{}, fmt.Errorf("%d of its images fit linux/%s and the tag %q; its tags are %q",
			len(fitting), arch, tag, tags)
	}
	return fitting[0], nil
}

func (l layout) readJSON(d descriptor, value any) error {
	if info, err := os.Stat(l.blob(d.Digest)); err == nil && info.Size() > 16<<20 {
		return errors.New("a manifest or configuration is over 16 MiB")
	}
	var data bytes.Buffer
	if err := l.copyBlob(&data, d); err != nil {
		return err
	}
	return json.Unmarshal(data.Bytes(), value)
}

// Write adds the image to the layout in dir, and returns its digest.
// The claim is for dir, or for the folder that holds it.
func (image *Image) Write(ctx context.Context, claim *userfile.Claim, dir, tag string) (string, error) {
	to := writer{layout(dir), claim}
	if err := to.start(); err != nil {
		return "", err
	}
	layers, diffIDs, err := image.writeLayers(ctx, to)
	if err != nil {
		return "", err
	}
	configBlob, err := to.addJSON(configType, image.configWith(diffIDs))
	if err != nil {
		return "", err
	}
	m := manifest{SchemaVersion: 2, MediaType: manifestType, Config: &configBlob, Layers: layers}
	written, err := to.addJSON(manifestType, m)
	if err != nil {
		return "", err
	}
	written.Platform = &image.config.platform
	return fmt.Sprintf("sha256:%x", written.Digest[:]), to.tag(tag, written)
}

// writeLayers returns all the layers, and the digests that the new ones have uncompressed.
func (image *Image) writeLayers(ctx context.Context, to writer) ([]descriptor, []digest, error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	copied, added := slices.Clone(image.baseLayers), make([]descriptor, len(image.Layers))
	diffIDs := make([]digest, len(image.Layers))
	for i, layer := range image.baseLayers {
		const dockerLayerType = "application/vnd.docker.image.rootfs.diff.tar.gzip"
		copied[i].MediaType = strings.Replace(layer.MediaType, dockerLayerType, layerType, 1)
		group.Go(func() error {
			_, err := to.addBlob(layerType, func(w io.Writer) error {
				return image.base.copyBlob(cancellable{ctx, w}, layer)
			})
			return err
		})
	}
	for i, layer := range image.Layers {
		group.Go(func() (err error) {
			added[i], err = to.addBlob(layerType, func(w io.Writer) (err error) {
				diffIDs[i], err = layer.write(cancellable{ctx, w})
				return err
			})
			added[i].Annotations = map[string]string{titleKey: layer.Title}
			return err
		})
	}
	err := group.Wait()
	return append(copied, added...), diffIDs, err
}

func (image *Image) configWith(diffIDs []digest) config {
	c := image.config
	c.Created, c.RootFS.Type = epoch, "layers"
	// A history must account for every layer, or for none.
	if len(c.History) > 0 || len(image.baseLayers) == 0 {
		for _, layer := range image.Layers {
			step, _ := json.Marshal(map[string]string{"created": epoch, "created_by": "gpuenv: " + layer.Title})
			c.History = append(c.History, step)
		}
	}
	c.RootFS.DiffIDs = slices.Concat(c.RootFS.DiffIDs, diffIDs)
	if c.Config == nil {
		c.Config = map[string]json.RawMessage{}
	}
	c.Config["Env"], _ = json.Marshal(image.Env)
	return c
}

type cancellable struct {
	ctx context.Context
	to  io.Writer
}

func (c cancellable) Write(data []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.to.Write(data)
}
