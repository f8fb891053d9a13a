package fetch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"sync"

	"gpuenv/resolver/artifact"
)

const maxIndexPage = artifact.Size(8e6)

// ErrEmptyListing is the cause where a server gave a page that names no manifest: an empty folder, or a login page.
// It is also ErrNotFound.
var ErrEmptyListing error = emptyListing{}

type emptyListing struct{}

func (emptyListing) Error() string { return "not found: the page lists no manifest" }

func (emptyListing) Unwrap() error { return ErrNotFound }

var (
	manifestName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^redistrib_[\w.+-]+\.json$`) })
	linkedName   = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i:href)\s*=\s*["']?(?:[^"'\s>]*/)?([^"'\s>/]+)`)
	})
)

// Manifests lists the manifests of the first source that has any. It trusts the sources, as ones that the user named.
func (c *Client) Manifests(ctx context.Context, sources []string, product string) ([]string, error) {
	list := func(folder artifact.Address, last bool) ([]string, error) { return c.manifestsIn(ctx, folder, last) }
	return firstOf(ctx, trusted(sources), product+"/redist/", list)
}

// ListManifests lists the redistrib_*.json names in <product>/redist of a source, sorted as text.
// A busy server is waited for longer if it is the last source that the caller has.
func (c *Client) ListManifests(
	ctx context.Context, source artifact.Address, product string, last bool,
) ([]string, error) {
	list := func(folder artifact.Address, _ bool) ([]string, error) { return c.manifestsIn(ctx, folder, last) }
	return firstOf(ctx, []artifact.Address{source}, product+"/redist/", list)
}

// firstOf reads a path in each source in turn, and returns the first success, or an error that lists every failure.
func firstOf[T any](
	ctx context.Context, sources []artifact.Address, path string,
	read func(location artifact.Address, last bool) (T, error),
) (none T, _ error) {
	var missed misses
	for i, source := range sources {
		location := source.Join(path)
		value, err := read(location, i == len(sources)-1)
		if err == nil {
			return value, nil
		}
		if ctx.Err() != nil {
			return none, ctx.Err()
		}
		// A missing source folder may be an unmounted disk, so it must not count as ErrNotFound.
		if _, absent := os.Stat(source.String()); !source.IsURL() && absent != nil {
			location, err = source, errors.New("the folder does not exist or cannot be read")
		}
		missed.add(location, err)
	}
	return none, missed.problem(path)
}

func (c *Client) manifestsIn(ctx context.Context, folder artifact.Address, last bool) ([]string, error) {
	names, err := c.list(ctx, folder, last)
	names = slices.DeleteFunc(names, func(name string) bool { return !manifestName().MatchString(name) })
	switch {
	case err != nil:
		return nil, err
	case len(names) == 0 && folder.IsURL():
		return nil, ErrEmptyListing
	case len(names) == 0:
		return nil, fmt.Errorf("%w: it lists no manifest", ErrNotFound)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func (c *Client) list(ctx context.Context, folder artifact.Address, last bool) (names []string, _ error) {
	if !folder.IsURL() {
		entries, err := os.ReadDir(folder.String())
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		return names, folderError(err)
	}
	page, err := c.readPage(ctx, folder, maxIndexPage, Page{}, last)
	if errors.Is(err, ErrNotFound) || errors.Is(err, errDenied) { // object stores list no folders
		first := err
		page, err = c.readPage(ctx, folder.Join("index.html"), maxIndexPage, Page{}, last)
		if errors.Is(err, ErrNotFound) {
			err = first // a folder that is denied may well have files
		}
	}
	for _, match := range linkedName().FindAllSubmatch(page.Data, -1) {
		names = append(names, string(match[1]))
	}
	return names, err
}
