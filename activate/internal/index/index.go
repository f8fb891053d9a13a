// Package index reads the manifests of an index into a catalog, and keeps copies for when the index is out of reach.
package index

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"gpuenv/activate/internal/atomicfile"
	"gpuenv/activate/internal/paths"
	"gpuenv/fetch"
	"gpuenv/resolver/catalog"
	"gpuenv/resolver/problem"
)

const (
	maxManifestSize = 8 << 20
	parallelReads   = 8
)

// Reader reads one index.
type Reader struct {
	Client  *fetch.Client
	Sources []string // the index and its mirrors, in the order to try
	Cache   string   // a folder for copies of its manifests; "" keeps none
	Refresh bool     // read a manifest again even if there is a copy; NVIDIA has corrected some in place
}

// Extend adds the products' manifests that the catalog does not have yet. Where the index
// does not answer it adds the copies, and returns the first such failure as missed.
func (r Reader) Extend(ctx context.Context, c *catalog.Catalog, products []string) (missed, err error) {
	var ids []catalog.ManifestID
	for _, product := range products {
		files, err := r.list(ctx, product)
		if err != nil {
			missed, files = cmp.Or(missed, err), append(files, r.cachedFiles(product)...)
		}
		for _, id := range catalog.Manifests(product, files) {
			if !c.Has(id) {
				ids = append(ids, id)
			}
		}
	}
	texts, failures := make([][]byte, len(ids)), make([]error, len(ids))
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for i, id := range ids {
		reads.Go(func() error {
			texts[i], failures[i] = r.read(ctx, id)
			return nil
		})
	}
	_ = reads.Wait() // the failures are kept one by one
	for i, id := range ids {
		missed = cmp.Or(missed, failures[i])
		if texts[i] == nil {
			continue
		}
		if err := c.AddManifest(id, texts[i]); err != nil {
			r.forget(id)
			return missed, problem.BadInput("%s: %w", fetch.Redact(r.Sources[0]), err).Hint("check that the index serves NVIDIA's manifests, and not a login or error page")
		}
	}
	return missed, ctx.Err()
}

// list gives a product's manifests from the first source that has whole ones.
// A folder that `gpuenv mirror` wrote has only excerpts, which must not hide newer releases.
func (r Reader) list(ctx context.Context, product string) (files []string, missed error) {
	for _, source := range r.Sources {
		found, err := r.Client.Manifests(ctx, []string{source}, product)
		files = append(files, found...)
		if slices.ContainsFunc(found, func(file string) bool { return !strings.HasSuffix(file, "-excerpt.json") }) {
			return files, nil
		}
		if !errors.Is(err, fetch.ErrNotFound) {
			missed = cmp.Or(missed, err)
		}
	}
	return files, missed
}

// read may return a copy together with the reason why the index gave nothing newer.
func (r Reader) read(ctx context.Context, id catalog.ManifestID) ([]byte, error) {
	var cached []byte
	if r.Cache != "" {
		cached, _ = os.ReadFile(r.copyOf(id))
	}
	if len(cached) > 0 && !r.Refresh {
		return cached, nil
	}
	data, err := r.Client.ReadFile(ctx, r.Sources, id.Path(), maxManifestSize)
	if err != nil {
		return cached, err
	}
	if r.Cache != "" && os.MkdirAll(filepath.Dir(r.copyOf(id)), 0o777) == nil {
		_ = atomicfile.Write(r.copyOf(id), data) // a read-only home only costs the next read
	}
	return data, nil
}

func (r Reader) copyOf(id catalog.ManifestID) string { return filepath.Join(r.Cache, id.Path()) }

func (r Reader) forget(id catalog.ManifestID) {
	if r.Cache != "" {
		_ = os.Remove(r.copyOf(id))
	}
}

func (r Reader) cachedFiles(product string) []string {
	if r.Cache == "" {
		return nil
	}
	return paths.NamesIn(filepath.Join(r.Cache, product, "redist"))
}
