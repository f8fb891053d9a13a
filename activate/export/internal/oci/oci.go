// Package oci reads and writes images in the OCI image layout. Equal inputs give equal digests.
package oci

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/resolver/artifact"
)

const (
	indexType    = "application/vnd.oci.image.index.v1+json"
	manifestType = "application/vnd.oci.image.manifest.v1+json"
	configType   = "application/vnd.oci.image.config.v1+json"
	layerType    = "application/vnd.oci.image.layer.v1.tar+gzip"
	tagKey       = "org.opencontainers.image.ref.name"
	titleKey     = "org.opencontainers.image.title"
)

// digest is written as sha256:HEX, and so is safe as a file name once it has been read.
type digest artifact.Digest

func (d digest) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "sha256:%x", d[:]), nil }

func (d *digest) UnmarshalText(text []byte) error {
	return (*artifact.Digest)(d).UnmarshalText([]byte(strings.TrimPrefix(string(text), "sha256:")))
}

type platform struct {
	Architecture string `json:"architecture"`
	OS           string `json:"os"`
	Variant      string `json:"variant,omitempty"`
}

type descriptor struct {
	MediaType   string            `json:"mediaType"`
	Digest      digest            `json:"digest"`
	Size        int64             `json:"size"`
	Platform    *platform         `json:"platform,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// manifest is that of an image, or an index of them.
type manifest struct {
	SchemaVersion int          `json:"schemaVersion"`
	MediaType     string       `json:"mediaType,omitempty"`
	Config        *descriptor  `json:"config,omitempty"`
	Layers        []descriptor `json:"layers,omitempty"`
	Manifests     []descriptor `json:"manifests,omitempty"`
}

// layout is the folder of an image layout.
type layout string

func (l layout) blobs() string { return filepath.Join(string(l), "blobs", "sha256") }

func (l layout) blob(d digest) string { return filepath.Join(l.blobs(), artifact.Digest(d).String()) }

func (l layout) index() (index manifest, err error) {
	data, err := os.ReadFile(filepath.Join(string(l), "index.json"))
	if err != nil {
		return index, err
	}
	return index, json.Unmarshal(data, &index)
}

// copyBlob writes a blob out, and fails if it is not what its name says.
func (l layout) copyBlob(to io.Writer, d descriptor) error {
	return copyChecked(to, l.blob(d.Digest), artifact.Digest(d.Digest))
}

func copyChecked(to io.Writer, path string, want artifact.Digest) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	sum := sha256.New()
	if _, err := io.Copy(io.MultiWriter(to, sum), file); err != nil {
		return err
	}
	if artifact.Digest(sum.Sum(nil)) != want {
		return fmt.Errorf("%s does not match its sha256", path)
	}
	return nil
}

// addBlob stores what write produces.
func (l layout) addBlob(mediaType string, write func(io.Writer) error) (descriptor, error) {
	file, err := os.CreateTemp(l.blobs(), ".new-*")
	if err != nil {
		return descriptor{}, err
	}
	defer os.Remove(file.Name())
	sum := sha256.New()
	buffer := bufio.NewWriterSize(io.MultiWriter(file, sum), 1<<20)
	err = cmp.Or(write(buffer), buffer.Flush(), file.Chmod(0o644))
	size, _ := file.Seek(0, io.SeekCurrent)
	if err := cmp.Or(err, file.Close()); err != nil {
		return descriptor{}, err
	}
	added := descriptor{MediaType: mediaType, Digest: digest(sum.Sum(nil)), Size: size}
	return added, os.Rename(file.Name(), l.blob(added.Digest))
}

func (l layout) addJSON(mediaType string, value any) (descriptor, error) {
	return l.addBlob(mediaType, func(w io.Writer) error { return json.NewEncoder(w).Encode(value) })
}

// tag lists an image in place of any other of that name. It comes last, so the index names only whole images.
func (l layout) tag(name string, image descriptor) error {
	index, err := l.index()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	image.Annotations = map[string]string{tagKey: name}
	others := slices.DeleteFunc(index.Manifests, func(d descriptor) bool { return d.Annotations[tagKey] == name })
	written, err := l.addJSON(indexType, manifest{SchemaVersion: 2, MediaType: indexType, Manifests: append(others, image)})
	if err != nil {
		return err
	}
	return os.Rename(l.blob(written.Digest), filepath.Join(string(l), "index.json"))
}
