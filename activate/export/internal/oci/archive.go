package oci

import (
	"archive/tar"
	"encoding/json"
	"io"
	"regexp"
)

// LastLayerOf gives the title of the last layer in an archive that Pack wrote of one image, and "" for any other file.
func LastLayerOf(file io.ReadSeeker) (title string) {
	ownName := regexp.MustCompile(`^(blobs/(sha256/([0-9a-f]{64})?)?|index\.json|oci-layout)$`)
	images := 0
	for archive := tar.NewReader(file); ; {
		h, err := archive.Next()
		if err == io.EOF && images == 1 {
			return title
		}
		if err != nil || !ownName.MatchString(h.Name) || h.ModTime.Unix() != 0 {
			return ""
		}
		// The decoder gives up at a layer's first bytes, and the rest is skipped.
		var m manifest
		if json.NewDecoder(io.LimitReader(archive, 16<<20)).Decode(&m) != nil {
			continue
		}
		if images += len(m.Manifests); len(m.Layers) > 0 {
			title = m.Layers[len(m.Layers)-1].Annotations[titleKey]
		}
	}
}
