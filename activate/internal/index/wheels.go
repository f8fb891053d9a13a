package index

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"

	"gpuenv/activate/internal/simple"
	"gpuenv/fetch"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/catalog"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// A wheel of cuda-toolkit has about 3 kB.
const maxToolkitSize = 1 << 20

// WheelReader reads one Python package index.
type WheelReader struct {
	Client *fetch.Client
	Index  artifact.Address
	Cache  Cache

	pages     *simple.Index
	hasListed bool // the index has given a true listing
}

// Listing is the wheels of one project. Those that come from the cache have no address.
type Listing struct {
	Project catalog.Project
	Wheels  []simple.Wheel
	Failure error // why the index did not answer; Wheels is then the cache's copy
}

// Gap is the listing's failure as a part of an index that could not be read.
func (l Listing) Gap() Gap { return Gap{catalog.ManifestID{Product: l.Project.Component}, l.Failure} }

// List reads the page of each project.
func (r *WheelReader) List(ctx context.Context, projects []catalog.Project) []Listing {
	if r.pages == nil {
		r.pages = &simple.Index{Client: r.Client, Address: r.Index}
	}
	listings := make([]Listing, len(projects))
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for i, project := range projects {
		reads.Go(func() error {
			wheels, err := r.pages.Wheels(ctx, project.Name)
			listings[i] = Listing{project, wheels, err}
			return nil
		})
	}
	_ = reads.Wait() // the failures are kept one by one
	r.hasListed = r.hasListed || slices.ContainsFunc(listings, func(l Listing) bool { return l.Failure == nil })
	for i, l := range listings {
		kept := r.Cache.wheels(l.Project.Name)
		// Object stores answer 403 for what they lack, and some proxies give an empty page. So does a server that
		// wants a login. That counts as absence only if the index has listed other projects, and the cache has no copy.
		mayLack := errors.Is(l.Failure, fetch.ErrForbidden) || errors.Is(l.Failure, simple.ErrNoFiles)
		isAbsent := mayLack && r.hasListed && len(kept) == 0
		if l.Failure == nil || errors.Is(l.Failure, fetch.ErrNotFound) || isAbsent {
			listings[i].Failure = nil
			r.Cache.keepWheels(l.Project.Name, l.Wheels)
		} else {
			listings[i].Wheels = kept
		}
	}
	return listings
}

// Toolkits reads which wheels each CUDA release holds, for the releases that are not known yet.
func (r *WheelReader) Toolkits(
	ctx context.Context, isKnown func(release version.Version) bool,
) (toolkits []catalog.Toolkit, gaps []Gap) {
	project := catalog.Project{Name: catalog.ToolkitProject, Component: nvidia.Named("cudart").Product}
	listing := r.List(ctx, []catalog.Project{project})[0]
	for _, wheel := range listing.Wheels {
		release, err := version.Parse(wheel.Version)
		isRelease := err == nil && release.Len() >= 3
		if !isRelease || wheel.Yanked || isKnown(release) {
			continue
		}
		if toolkit, err := r.toolkit(ctx, wheel); err == nil {
			toolkits = append(toolkits, toolkit)
		} else if listing.Failure == nil {
			listing.Failure = err
		}
	}
	if listing.Failure != nil {
		gaps = append(gaps, listing.Gap())
	}
	return toolkits, gaps
}

func (r *WheelReader) toolkit(ctx context.Context, wheel simple.Wheel) (catalog.Toolkit, error) {
	if kept := r.Cache.wheel(wheel); kept != nil || wheel.Address.IsZero() {
		return readToolkit(wheel.File, kept)
	}
	var data bytes.Buffer
	got, err := r.Client.Measure(ctx, wheel.Address, maxToolkitSize, &data)
	if err != nil {
		return catalog.Toolkit{}, err
	}
	if !hasListedDigest(wheel, data.Bytes()) {
		return catalog.Toolkit{}, fmt.Errorf("%v has the sha256 %v, and the index lists %v",
			wheel.Address, got.Digest, wheel.Digest)
	}
	toolkit, err := readToolkit(wheel.File, data.Bytes())
	if err == nil {
		r.Cache.keep(wheel.File, data.Bytes())
	}
	return toolkit, err
}

func hasListedDigest(wheel simple.Wheel, data []byte) bool {
	return wheel.Digest == artifact.Digest{} || wheel.Digest == artifact.Sum(data)
}

func readToolkit(name string, wheel []byte) (toolkit catalog.Toolkit, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s: %w", name, err)
		}
	}()
	files, err := zip.NewReader(bytes.NewReader(wheel), int64(len(wheel)))
	if err != nil {
		return toolkit, err
	}
	i := slices.IndexFunc(files.File, func(f *zip.File) bool { return path.Base(f.Name) == "METADATA" })
	if i < 0 {
		return toolkit, errors.New("it has no METADATA")
	}
	file, err := files.File[i].Open()
	if err != nil {
		return toolkit, err
	}
	defer file.Close()
	metadata, err := io.ReadAll(io.LimitReader(file, maxToolkitSize))
	if err != nil {
		return toolkit, err
	}
	return catalog.ReadToolkit(string(metadata))
}
