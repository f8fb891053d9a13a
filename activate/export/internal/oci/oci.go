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

	"gpuenv/activate/internal/userfile"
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

// Mark is the file that makes a folder a layout.
const Mark = "oci-layout"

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

// writer adds to a layout, which the claim keeps other exports out of.
type writer struct {
	layout
	claim *userfile.Claim
}

// addBlob stores what write produces.
func (l writer) addBlob(mediaType string, write func(io.Writer) error) (descriptor, error) {
	draft, err := l.claim.Draft()
	if err != nil {
		return descriptor{}, err
	}
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return descriptor{}, err
	}
	sum := sha256.New()
	buffer := bufio.NewWriterSize(io.MultiWriter(file, sum), 1<<20)
	err = cmp.Or(write(buffer), buffer.Flush())
	size, _ := file.Seek(0, io.SeekCurrent)
	if err := cmp.Or(err, file.Close()); err != nil {
		return descriptor{}, err
	}
	added := descriptor{MediaType: mediaType, Digest: digest(sum.Sum(nil)), Size: size}
	return added, os.Rename(draft, l.blob(added.Digest))
}

func (l writer) addJSON(mediaType string, value any) (descriptor, error) {
	return l.addBlob(mediaType, func(w io.Writer) error { return json.NewEncoder(w).Encode(value) })
}

func (l writer) writeJSON(name string, value any, end string) error {
	return l.claim.Replace(filepath.Join(string(l.layout), name), func(w io.Writer) error {
		text, err := json.Marshal(value)
		if err == nil {
			_, err = w.Write(append(text, end...))
		}
		return err
	}, nil)
}

// start makes the folder a layout. Its mark comes first, so that a killed export leaves a layout or nothing.
func (l writer) start() error {
	if _, err := os.Lstat(filepath.Join(string(l.layout), Mark)); err != nil {
		if err := l.writeJSON(Mark, map[string]string{"imageLayoutVersion": "1.0.0"}, ""); err != nil {
			return err
		}
	}
	blobs, _ := os.ReadDir(l.blobs())
	for _, blob := range blobs {
		if strings.HasPrefix(blob.Name(), ".new-") { // a draft of release 0.1.0
			_ = os.Remove(filepath.Join(l.blobs(), blob.Name()))
		}
	}
	return os.MkdirAll(l.blobs(), 0o777)
}

// tag lists an image in place of any other of that name. It comes last, so the index names only whole images.
// What other tools have put in the index stays, whether gpuenv knows those fields or not.
func (l writer) tag(name string, image descriptor) error {
	image.Annotations = map[string]string{tagKey: name}
	data, err := os.ReadFile(filepath.Join(string(l.layout), "index.json"))
	if errors.Is(err, fs.ErrNotExist) {
		index := manifest{SchemaVersion: 2, MediaType: indexType, Manifests: []descriptor{image}}
		return l.writeJSON("index.json", index, "\n")
	}
	var index map[string]json.RawMessage
	var listed struct{ Manifests []json.RawMessage }
	if err := cmp.Or(err, json.Unmarshal(data, &index), json.Unmarshal(data, &listed)); err != nil {
		return fmt.Errorf("index.json: %w", err)
	} else if index == nil {
		return errors.New("index.json holds no index")
	}
	others := slices.DeleteFunc(listed.Manifests, func(entry json.RawMessage) bool {
		var other struct{ Annotations map[string]string }
		return json.Unmarshal(entry, &other) == nil && other.Annotations[tagKey] == name
	})
	entry, _ := json.Marshal(image)
	index["manifests"], _ = json.Marshal(append(others, entry))
	return l.writeJSON("index.json", index, "\n")
}
