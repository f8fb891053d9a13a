package export

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/export/internal/oci"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/userfile"
	"gpuenv/resolver/problem"
)

func isArchive(output string) bool { return strings.HasSuffix(output, ".tar") }

// imagePlace gives the real path of the output, unless an image there would destroy something.
func (r request) imagePlace() (string, error) {
	target, err := r.target(filepath.Clean(r.Output), "")
	if err != nil {
		return "", err
	}
	if isArchive(r.Output) {
		return target, r.refuseForeignArchive(target)
	}
	if _, err := r.target(filepath.Join(r.Output, "blobs", "sha256"), r.Output); err != nil && isFolder(target) {
		return "", err
	}
	isEmpty := isFolder(target) && len(slices.DeleteFunc(paths.NamesIn(target), userfile.IsTemporary)) == 0
	if paths.Exists(target) && !isEmpty && !paths.Exists(filepath.Join(target, oci.Mark)) {
		return "", problem.BadInput("%s exists, and is not an image layout", r.Output).Hint("name a new folder")
	}
	return target, nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (r request) refuseForeignArchive(path string) error {
	info, err := os.Stat(path)
	isEmpty := err == nil && info.Size() == 0
	if errors.Is(err, fs.ErrNotExist) || isStream(path) || isEmpty {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if oci.LastLayerOf(file) != lastLayer {
		return foreign(r.Output)
	}
	return nil
}

func (r request) saveImage(ctx context.Context, image *oci.Image, tag string) (digest string, err error) {
	target, err := r.imagePlace()
	if err != nil {
		return "", err
	}
	if isArchive(r.Output) {
		return r.saveArchive(ctx, image, target, tag)
	}
	return r.saveLayout(ctx, image, target, tag)
}

// saveLayout leaves nothing behind on failure, except unlisted blobs in a layout that was there before.
func (r request) saveLayout(ctx context.Context, image *oci.Image, dir, tag string) (digest string, err error) {
	isNewFolder := !paths.Exists(dir)
	claim, err := userfile.Hold(ctx, dir, "the image layout", r.Settings.Report)
	if err != nil {
		return "", err
	}
	isNewLayout := !paths.Exists(filepath.Join(dir, oci.Mark))
	digest, err = image.Write(ctx, claim, dir, tag)
	if err != nil && isNewLayout {
		_ = os.RemoveAll(filepath.Join(dir, "blobs"))
		_ = os.Remove(filepath.Join(dir, oci.Mark))
	}
	claim.Release()
	if err != nil && isNewFolder {
		_ = os.Remove(dir) // unless another export has begun there
	}
	return digest, err
}

func (r request) saveArchive(ctx context.Context, image *oci.Image, path, tag string) (digest string, err error) {
	folder := filepath.Dir(path)
	if isStream(r.Output) {
		folder = filepath.Dir(r.Output)
	}
	claim, err := userfile.Hold(ctx, folder, filepath.Base(path), r.Settings.Report)
	if err != nil {
		return "", err
	}
	defer claim.Release()
	dir, err := claim.Draft()
	if err == nil {
		err = os.Mkdir(dir, 0o700)
	}
	if err == nil {
		digest, err = image.Write(ctx, claim, dir, tag)
	}
	if err != nil {
		return "", err
	}
	pack := func(archive io.Writer) error { return oci.Pack(archive, dir) }
	if isStream(r.Output) {
		return digest, writeStream(r.Output, pack)
	}
	return digest, claim.Replace(path, pack, func() error { return r.refuseForeignArchive(path) })
}
