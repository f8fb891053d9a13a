// Package index reads the manifests of an index into a catalog, and keeps copies for when the index is unreachable.
package index

import (
	"context"
	"encoding/json"
	"errors"
	"path"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"gpuenv/activate/report"
	"gpuenv/fetch"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/catalog"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
)

const (
	maxManifestSize = 8 << 20
	parallelReads   = 8
)

// Reader reads one index.
type Reader struct {
	Client  *fetch.Client
	Index   artifact.Address
	Sources []artifact.Address // the index and its mirrors, in the order to try
	Cache   Cache
	Refresh bool // read each manifest whole, even if its server would call the copy current
	Report  *report.Reporter
}

// Gap is a listing or a manifest that could not be read.
// The catalog has the cache's copies in its place, if there are any.
type Gap struct {
	catalog.ManifestID // a listing has no Label
	Cause              error
}

// Extend adds the products' manifests that the catalog does not have yet, and returns what it could not read.
func (r Reader) Extend(ctx context.Context, c *catalog.Catalog, products []string) ([]Gap, error) {
	var gaps []Gap
	var manifests []*manifest
	for _, product := range products {
		listed, err := r.list(ctx, product)
		files := listed
		isOnlyRefusal := len(gaps) == 0 && errors.Is(err, fetch.ErrForbidden)
		if isOnlyRefusal && !r.isKnownToHave(product) {
			r.Report.Warn("%v refuses to list %s/redist; going on as if it had no such folder", r.Index, product)
		} else if err != nil {
			gaps = append(gaps, Gap{catalog.ManifestID{Product: product}, err})
			files = slices.Concat(listed, r.Cache.files(product))
		}
		for _, id := range catalog.Manifests(product, files) {
			if !c.Has(id) {
				isListed := slices.Contains(listed, path.Base(id.Path()))
				manifests = append(manifests, &manifest{id: id, isListed: isListed})
			}
		}
	}
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for _, m := range manifests {
		reads.Go(func() error {
			m.data, m.failure = r.read(ctx, m.id, m.isListed)
			return nil
		})
	}
	_ = reads.Wait() // the failures are kept one by one
	for _, m := range manifests {
		if m.failure != nil {
			if m.data == nil && problem.StatusOf(m.failure) == problem.StatusBadInput {
				return gaps, m.failure
			}
			gaps = append(gaps, Gap{m.id, m.failure})
		}
		if m.data != nil {
			if err := c.AddManifest(m.id, m.data); err != nil {
				return gaps, err
			}
		}
	}
	return gaps, ctx.Err()
}

// manifest is one to read, and what came of that.
type manifest struct {
	id       catalog.ManifestID
	isListed bool // or else only the cache has it
	data     []byte
	failure  error
}

// isKnownToHave reports whether the index should have manifests of a product,
// so that a refusal or an empty page is a failure.
func (r Reader) isKnownToHave(product string) bool {
	return product == nvidia.Named("cudart").Product || len(r.Cache.files(product)) > 0
}

// list gives a product's manifests from the first source that has whole ones, or else says why the index gave none.
// A folder that `gpuenv mirror` wrote has only excerpts, which must not hide newer releases.
func (r Reader) list(ctx context.Context, product string) (files []string, missed error) {
	for i, source := range r.Sources {
		found, err := r.Client.ListManifests(ctx, source, product, source == r.Index || i == len(r.Sources)-1)
		files = append(files, found...)
		if slices.ContainsFunc(found, func(file string) bool { return !strings.HasSuffix(file, "-excerpt.json") }) {
			if missed != nil && !r.Client.Offline {
				r.Report.Warn("%v; going on with what the mirror %v lists", missed, source)
			}
			return files, nil
		}
		switch {
		case source != r.Index:
		case errors.Is(err, fetch.ErrEmptyListing) && r.isKnownToHave(product):
			missed = problem.BadInput("the index %v lists no release in %s/redist", source, product).
				Hint("check that the address serves that folder's listing, and not a login or error page")
		case errors.Is(err, fetch.ErrEmptyListing):
			r.Report.Warn("%v answers for %s/redist with a page that lists no release, perhaps a login page; "+
				"going on as if that folder were empty", source, product)
		case !errors.Is(err, fetch.ErrNotFound):
			missed = err
		}
	}
	return files, missed
}

// read returns a manifest. If the index cannot be asked, it returns the cache's copy, if any, together with the error.
func (r Reader) read(ctx context.Context, id catalog.ManifestID, isListed bool) ([]byte, error) {
	old := r.Cache.read(id)
	if !isListed {
		return old.Data, nil
	}
	request := fetch.PageRequest{Sources: r.Sources, Path: id.Path(), Limit: maxManifestSize}
	request.Check = func(data []byte) error { return check(id, data) }
	if !r.Refresh {
		request.Copy = old
	}
	page, err := r.Client.ReadPage(ctx, request)
	if err != nil {
		return old.Data, err
	}
	if !reflect.DeepEqual(page, old) {
		r.Cache.write(id, page)
	}
	return page.Data, nil
}

// check refuses what is not a manifest. One that yields no build passes, as some of NVIDIA's oldest do.
// It is refused only if it has the fields of a server's error message.
func check(id catalog.ManifestID, data []byte) error {
	var c catalog.Catalog
	if err := c.AddManifest(id, data); err != nil {
		return err
	}
	var errorBody struct{ Error, Errors, Message, Detail json.RawMessage }
	if len(c.Names()) == 0 && json.Unmarshal(data, &errorBody) == nil && !reflect.ValueOf(errorBody).IsZero() {
		return errors.New("it is the server's error message, and no manifest")
	}
	return nil
}
