package store

import (
	"io/fs"
	"slices"

	"gpuenv/resolver/artifact"
)

// Listing is the content of one archive, without its top folder.
type Listing struct {
	Archive artifact.Digest `json:"archive"`
	Name    string          `json:"name"` // the archive's file name
	Source  Source          `json:"source"`
	Files   []File          `json:"files"` // sorted by path; folders are implied
}

// Source says where an archive came from, so that a repair can fetch it again. It holds no credential.
type Source struct {
	Kind   artifact.Kind `json:"kind,omitempty"`   // "" for an archive
	Origin string        `json:"origin,omitempty"` // the index
	URL    string        `json:"url,omitempty"`    // instead, for an archive outside any index
	Path   string        `json:"path"`
	Size   artifact.Size `json:"size,omitempty"`
}

// File is a regular file or a symlink of an archive.
type File struct {
	Path       string          `json:"path"`           // slash-separated: "lib/libcudnn.so.8.9.7"
	Link       string          `json:"link,omitempty"` // a symlink's target: relative, and inside the archive
	Digest     artifact.Digest `json:"sha256,omitzero"`
	Size       artifact.Size   `json:"size,omitempty"`
	Executable bool            `json:"executable,omitempty"`
	Static     bool            `json:"static,omitempty"` // there only when the static libraries are asked for

	// Object is where a regular file's bytes can be read, in this store or a shared one.
	Object string `json:"-"`

	archive artifact.Digest
}

// stored reports whether the file has an object. A link has none, nor has a static library that was left out.
func (f File) stored() bool { return !f.Digest.IsZero() }

// Listing finds an archive whose files are all present. Unless static is set, it leaves the static libraries out,
// so that the answer does not depend on whether another project once asked for them.
func (s *Store) Listing(archive artifact.Digest, static bool) (*Listing, bool) {
	for _, t := range s.trees() {
		if listing, err := t.readListing(archive); err == nil && s.locate(listing, static) {
			return listing, true
		}
	}
	return nil, false
}

// locate fills in each file's Object, and reports whether all of them are there.
func (s *Store) locate(listing *Listing, static bool) (whole bool) {
	if !static {
		listing.Files = slices.DeleteFunc(listing.Files, func(f File) bool { return f.Static })
	}
	for i := range listing.Files {
		file := &listing.Files[i]
		file.archive = listing.Archive
		if file.Link != "" {
			continue
		}
		if file.Object, _ = s.findObject(file.Digest, file.Size); file.Object == "" {
			return false
		}
	}
	return true
}

func (t tree) readListing(archive artifact.Digest) (*Listing, error) {
	var listing Listing
	if err := readSealed(t.listing(archive), &listing); err != nil {
		return nil, err
	}
	hasBadPath := func(f File) bool { return checkEntryPath(f.Path) != nil }
	if listing.Archive != archive || slices.ContainsFunc(listing.Files, hasBadPath) {
		return nil, fs.ErrInvalid
	}
	return &listing, nil
}
